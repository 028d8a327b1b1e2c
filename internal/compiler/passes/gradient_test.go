package passes_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestEveryOperationHasItsDerivative(t *testing.T) {
	x := ir.NewTensor(ir.Input, "x", ir.F64, 2, 3)
	values := judge.Values{"x": array.Of([]float64{0.3, 0.55, 0.8, 0.7, 0.2, 0.35}, 2, 3)}
	for op := ir.OpNeg; op <= ir.OpMax; op++ {
		b := ir.NewBuilder(&ir.Program{}, ir.F64)
		y := b.Map("y", ir.Dims(3), func(i []ir.Index) *ir.Expr {
			first, second := x.At(ir.Fixed(0), i[0]), x.At(ir.Fixed(1), i[0])
			switch {
			case op >= ir.OpAdd:
				return ir.Binary(op, first, second)
			case op == ir.OpAcosh:
				first = first.Add(ir.Num(1))
			}
			return ir.Unary(op, first).Cast(ir.F64)
		})
		if err := judge.Gradients(b.Program(), y, []*ir.Tensor{x}, values); err != nil {
			t.Errorf("%s: %v", op, err)
		}
	}
}

func TestGradientsAtKinks(t *testing.T) {
	x := ir.NewTensor(ir.Input, "x", ir.F64, 4)
	reduce := func(reducer ir.Reducer) func(*ir.Builder) *ir.Tensor {
		return func(b *ir.Builder) *ir.Tensor {
			return b.Reduce("y", reducer, nil, ir.Dims(4), func(_, k []ir.Index) *ir.Expr { return x.At(k[0]) })
		}
	}
	apply := func(f func(*ir.Expr) *ir.Expr) func(*ir.Builder) *ir.Tensor {
		return func(b *ir.Builder) *ir.Tensor {
			return b.Map("y", ir.Dims(4), func(i []ir.Index) *ir.Expr { return f(x.At(i[0])) })
		}
	}
	zero := ir.Num(0)
	for name, c := range map[string]struct {
		build       func(*ir.Builder) *ir.Tensor
		input, want []float64
	}{
		"the branch not taken": {apply(func(x *ir.Expr) *ir.Expr { return ir.Select(zero.Less(x), x.Sqrt(), zero) }), []float64{-1, 0, 4, 1}, []float64{0, 0, 0.25, 0.5}},
		"abs":                  {apply((*ir.Expr).Abs), []float64{-1, 0, 4, 1}, []float64{-1, 0, 1, 1}},
		"relu":                 {apply(zero.Max), []float64{-1, 0, 4, 1}, []float64{0, 0, 1, 1}},
		"tied maxima":          {reduce(ir.Max), []float64{1, 5, 5, 5}, []float64{0, 1, 0, 0}},
		"a product with a 0":   {reduce(ir.Product), []float64{2, 0, 3, 4}, []float64{0, 24, 0, 0}},
		"a product with two":   {reduce(ir.Product), []float64{2, 0, 3, 0}, []float64{0, 0, 0, 0}},
	} {
		p := &ir.Program{}
		y := c.build(ir.NewBuilder(p, ir.F64))
		gradients, err := passes.Differentiate(p, ir.F64, map[*ir.Tensor]*ir.Tensor{y: nil}, []*ir.Tensor{x})
		if err != nil {
			t.Fatal(err)
		}
		p.Outputs = []ir.Output{{Name: "dx", Tensor: gradients[x]}}
		got, err := judge.Run(p, judge.Values{"x": array.Of(c.input, 4)})
		if err != nil || !slices.Equal(got["dx"].Floats(), c.want) {
			t.Errorf("%s: got %v (%v), want %v", name, got["dx"].Floats(), err, c.want)
		}
	}
}

func TestTheBackwardPassStartsAfterAllForwardStages(t *testing.T) {
	e := newExample()
	x := e.input("x", 1, 1, 12, 12)
	y, _ := ops.MaxPool(e.Builder, x, ops.Window{Kernel: []int{7}})
	_, first, err := passes.Backward(e.Program(), ir.F64, map[*ir.Tensor]*ir.Tensor{y: nil}, []*ir.Tensor{x})
	if err != nil || first != 2 || e.Program().Stages[first-1].Out != y {
		t.Errorf("it starts at %d (%v) in\n%s", first, err, e.Program())
	}
}
