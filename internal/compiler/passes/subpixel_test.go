package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestEachResidueGetsItsOwnSum(t *testing.T) {
	e := newExample()
	x, w := e.input("x", 8, 4), e.input("w", 8, 3)
	y := e.Reduce("y", ir.Sum, ir.Dims(8), ir.Dims(8, 2), func(i, k []ir.Index) *ir.Expr {
		tap := i[0].Mod(2).Add(k[1].Times(2))
		return ir.Select(ir.InRange(tap, 3), x.At(k[0], i[0].Div(2).Sub(k[1])).Mul(w.At(k[0], tap)), ir.Num(0))
	})
	e.gives(t, passes.Subpixel, y,
		"y.residue0[i0<4] = sum(k0<8, k1<2) (x[k0, -k1+i0] * w[k0, 2*k1])",
		"y.residue1[i0<4] = sum(k0<8, k1<1) (x[k0, i0] * w[k0, 1])",
		"y[i0<8] = choose((i0%2): y.residue0[(i0/2)], y.residue1[(i0/2)])")
}
