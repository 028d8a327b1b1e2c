package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestAGuardThatAReadRepeatsIsDropped(t *testing.T) {
	e := newExample()
	x := e.input("x", 8)
	y := e.Reduce("y", ir.Sum, ir.Dims(8), ir.Dims(1), func(i, _ []ir.Index) *ir.Expr {
		return ir.Select(ir.InRange(i[0].Plus(-1), 8), x.At(i[0].Plus(-1)).StopGradient(), ir.Num(0))
	})
	e.gives(t, passes.Simplify, y, "y[i0<8] = x[i0-1]")
}
