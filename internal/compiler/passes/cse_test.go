package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestEqualStagesAreComputedOnce(t *testing.T) {
	e := newExample()
	x := e.input("x", 4)
	a, b := e.apply("a", x, (*ir.Expr).Exp), e.apply("b", x, (*ir.Expr).Exp)
	y := e.Map("y", ir.Dims(4), func(i []ir.Index) *ir.Expr { return a.At(i...).Mul(b.At(i...)) })
	e.gives(t, passes.CSE, y, "a[i0<4] = exp(x[i0])", "y[i0<4] = (a[i0] * a[i0])")
}
