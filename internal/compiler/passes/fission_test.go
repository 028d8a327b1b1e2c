package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

// state defines, in a loop, a tensor that next makes of its value at the step before.
func (e *example) state(name string, shape []int, next func(i []ir.Index, before *ir.Expr) *ir.Expr) *ir.Tensor {
	h := ir.NewTensor(ir.Computed, name, ir.F64, shape...)
	e.Define(h, func(i []ir.Index) *ir.Expr { return next(i, h.At(append([]ir.Index{i[0].Plus(-1)}, i[1:]...)...)) })
	return h
}

func TestOnlyCyclesStayInLoops(t *testing.T) {
	e := newExample()
	x := e.input("x", 5, 3)
	var y *ir.Tensor
	e.Loop(ir.Fixed(5), false, func(ir.Index) {
		z := e.apply("z", x, (*ir.Expr).Exp)
		g := e.state("g", x.Shape(), func(i []ir.Index, before *ir.Expr) *ir.Expr { return before.Add(z.At(i...)) })
		h := e.state("h", x.Shape(), func(i []ir.Index, before *ir.Expr) *ir.Expr { return before.Sub(g.At(i...)) })
		y = e.Scatter("y", ir.Sum, x.Lengths(), ir.Dims(3), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			step := e.Program().Stages[0].Loop.Step.Index()
			return []ir.Index{step, k[0].Div(2)}, h.At(step, k[0])
		})
	})
	e.after(t, func(p *ir.Program) {
		passes.Fission(p)
		if z, g, h, y := p.Stages[0].Loop, p.Stages[1].Loop, p.Stages[2].Loop, p.Stages[3].Loop; z != nil || g == nil || h == nil || g == h || y != nil {
			t.Errorf("want a loop for g, one for h, and no other stage in one:\n%s", p)
		}
	}, y)
}
