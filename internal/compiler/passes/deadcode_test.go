package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestUnreadStagesAreDropped(t *testing.T) {
	e := newExample()
	x := e.input("x", 4)
	e.apply("b", e.apply("a", x, (*ir.Expr).Exp), (*ir.Expr).Exp)
	e.gives(t, passes.DeadCode, e.apply("y", x, (*ir.Expr).Abs), "y[i0<4] = abs(x[i0])")
}
