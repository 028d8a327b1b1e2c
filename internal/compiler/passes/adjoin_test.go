package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestOnlyNeighbouringPartsOfTheSameDataAreAdjoined(t *testing.T) {
	e := newExample()
	x, w := e.input("x", 3), ir.NewTensor(ir.Param, "w", ir.F64, 9, 3)
	e.inputs = append(e.inputs, w)
	part := func(name string, data *ir.Tensor, first int) *ir.Tensor {
		return e.Reduce(name, ir.Sum, ir.Dims(2), ir.Dims(3), func(i, k []ir.Index) *ir.Expr { return data.At(k[0]).Mul(w.At(i[0].Plus(first), k[0])) })
	}
	q, k, apart, other := part("q", x, 0), part("k", x, 2), part("apart", x, 5), part("other", e.input("z", 3), 7)
	y := e.Map("y", ir.Dims(2), func(i []ir.Index) *ir.Expr { return q.At(i...).Mul(k.At(i...)).Add(apart.At(i...).Mul(other.At(i...))) })
	e.gives(t, func(p *ir.Program) { passes.Adjoin(p, func(*ir.Tensor) bool { return true }) }, y,
		"q.adjoined[i0<4] = sum(k0<3) (x[k0] * w[i0, k0])",
		"q[i0<2] = q.adjoined[i0]",
		"k[i0<2] = q.adjoined[i0+2]",
		"apart[i0<2] = sum(k0<3) (x[k0] * w[i0+5, k0])",
		"other[i0<2] = sum(k0<3) (z[k0] * w[i0+7, k0])",
		"y[i0<2] = ((q[i0] * k[i0]) + (apart[i0] * other[i0]))")
}
