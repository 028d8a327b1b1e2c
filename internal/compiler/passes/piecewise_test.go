package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestAReflectedBorderIsThreeReads(t *testing.T) {
	e := newExample()
	x := e.input("x", 4)
	y := e.Map("y", ir.Dims(8), func(i []ir.Index) *ir.Expr {
		return x.At(ir.Value(i[0].Plus(-2)).Abs().Min(ir.Value(ir.Fixed(8).Sub(i[0]))).Index())
	})
	e.gives(t, passes.Piecewise, y, "y[i0<8] = select((0 <= i0 < 3), x[-i0+2], select((0 <= i0 < 6), x[i0-2], x[-i0+8]))")
}
