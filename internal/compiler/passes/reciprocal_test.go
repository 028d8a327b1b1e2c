package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestADivisionStaysWhereAStepFollows(t *testing.T) {
	half := ir.Num(0.5)
	for name, c := range map[string]struct {
		divisor float64
		then    func(*ir.Expr) *ir.Expr
		stays   bool
	}{
		"smooth":         {0.1, (*ir.Expr).Erf, false},
		"rounded":        {0.1, (*ir.Expr).Round, true},
		"truncated":      {0.1, func(x *ir.Expr) *ir.Expr { return x.Cast(ir.I32) }, true},
		"compared":       {0.1, half.Less, true},
		"a power of two": {0.25, (*ir.Expr).Round, false},
		"a whole number": {3, (*ir.Expr).Erf, true},
	} {
		e := newExample()
		quotient := e.apply("q", e.input("x", 4), func(x *ir.Expr) *ir.Expr { return x.Div(ir.Num(c.divisor)) })
		y := e.apply("y", e.apply("shifted", quotient, half.Add), c.then)
		if stages := e.after(t, passes.Reciprocal, y); strings.Contains(stages, " / ") != c.stays {
			t.Errorf("%s:\n%s", name, stages)
		}
	}
}
