package passes_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// optimised returns p after the passes, having checked that its outputs stay the same.
func optimised(t *testing.T, p *ir.Program, values judge.Values, tile int) *ir.Program {
	t.Helper()
	q := &ir.Program{Stages: slices.Clone(p.Stages), Outputs: p.Outputs, Updates: p.Updates}
	winograd := func(p *ir.Program) {
		passes.Winograd(p, func(c passes.Convolution) int { return min(tile, passes.MaxWinogradPoints+1-c.Taps) })
	}
	if err := passes.Optimise(q, passes.Options{Fixed: func(*ir.Tensor) bool { return false }, Algorithms: winograd, Verify: true}); err != nil {
		t.Fatal(err)
	}
	want, err := judge.Evaluate(p, values)
	if err != nil {
		t.Fatal(err)
	}
	got, err := judge.Evaluate(q, values)
	if err != nil {
		t.Fatal(err)
	}
	for name := range want {
		if distance, at := array.Distance(got[name].Floats(), want[name].Floats()); !(distance < 1e-10) {
			t.Fatalf("%s is off by %g at element %d\nbefore:\n%safter:\n%s", name, distance, at, p, q)
		}
	}
	return q
}

func TestPassesKeepResults(t *testing.T) {
	for n, c := range slices.Concat(judge.Forms(), judge.Nets(100, 10), judge.Programs(100, 40), judge.Steps(100, 12), judge.Exact(100, 40), judge.Corners()) {
		t.Run(c.Name, func(t *testing.T) {
			p, values := c.Build(t, ir.F64)
			optimised(t, p, values, 1+n%4)
		})
	}
}

func TestAffineScattersBecomeGathers(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 400 {
		over := []int{1 + r.IntN(7), 1 + r.IntN(4), 1 + r.IntN(3)}
		x, b := ir.NewTensor(ir.Input, "x", ir.F64, over...), ir.NewBuilder(&ir.Program{}, ir.F64)
		y := b.Scatter("y", ir.Sum, []int{1 + r.IntN(20), 1 + r.IntN(6)}, over, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			first := k[0].Times(r.IntN(9) - 3).Add(k[1].Times(r.IntN(6) - 2)).Plus(r.IntN(7) - 2)
			return []ir.Index{first, k[2].Times(r.IntN(3)).Plus(r.IntN(2))}, x.At(k...)
		})
		b.Program().Outputs = []ir.Output{{Name: "y", Tensor: y}}
		if p := optimised(t, b.Program(), judge.Random(1, x), 1); strings.Contains(p.String(), "scatter") {
			t.Fatalf("a scatter is left:\n%s", p)
		}
	}
}

func TestAnyScatterKeepsItsResult(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 400 {
		over := []int{1 + r.IntN(13), 1 + r.IntN(5)}
		x, b := ir.NewTensor(ir.Input, "x", ir.F64, over...), ir.NewBuilder(&ir.Program{}, ir.F64)
		y := b.Scatter("y", ir.Sum, []int{1 + r.IntN(9), 1 + r.IntN(9)}, over, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			n := 1 + r.IntN(4)
			parts := []ir.Index{k[0], k[1], k[0].Div(n), k[0].Mod(n), k[0].Add(k[1]), k[0].Times(over[1]).Add(k[1]).Div(n), k[0].Div(n).Times(2).Add(k[1])}
			return []ir.Index{parts[r.IntN(len(parts))], parts[r.IntN(len(parts))]}, x.At(k...)
		})
		b.Program().Outputs = []ir.Output{{Name: "y", Tensor: y}}
		optimised(t, b.Program(), judge.Random(1, x), 1)
	}
}

func TestStridedGradientWastesNoTerms(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F64)
	x, w := ir.NewTensor(ir.Input, "x", ir.F64, 2, 20), ir.NewTensor(ir.Input, "w", ir.F64, 16, 2, 3)
	y := b.Reduce("y", ir.Sum, []int{16, 10}, []int{2, 3}, func(i, k []ir.Index) *ir.Expr {
		return x.At(k[0], i[1].Times(2).Add(k[1]).Plus(-1)).Mul(w.At(i[0], k[0], k[1]))
	})
	p, err := judge.WithGradients(b.Program(), y, []*ir.Tensor{x})
	if err != nil {
		t.Fatal(err)
	}
	p.Outputs = p.Outputs[1:]
	terms := 0
	for _, s := range optimised(t, p, judge.Random(1, x, w), 1).Stages {
		if s.Kind == ir.Reduce {
			terms += ir.Volume(s.Vars())
		}
	}
	if forward := 16 * 10 * 2 * 3; terms != forward {
		t.Errorf("the gradient sums %d terms, and the convolution %d", terms, forward)
	}
}

func TestBroadcastIsNeverStored(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F64)
	x, w := ir.NewTensor(ir.Input, "x", ir.F64, 24, 19), ir.NewTensor(ir.Param, "w", ir.F64, 28, 19)
	difference := b.Map("difference", []int{24, 28, 19}, func(i []ir.Index) *ir.Expr { return x.At(i[0], i[2]).Sub(w.At(i[1], i[2])) })
	size := b.Map("size", difference.Shape(), func(i []ir.Index) *ir.Expr { return difference.At(i...).Abs() })
	y := b.Reduce("y", ir.Sum, []int{24, 28}, []int{19}, func(i, k []ir.Index) *ir.Expr { return size.At(i[0], i[1], k[0]) })
	p, err := judge.WithGradients(b.Program(), y, []*ir.Tensor{x, w})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range optimised(t, p, judge.Random(1, x, w), 1).Stages {
		if s.Out.Len() > y.Len() {
			t.Errorf("stored: %s", s)
		}
	}
}

func TestEveryOperationHasItsDerivative(t *testing.T) {
	x := ir.NewTensor(ir.Input, "x", ir.F64, 2, 3)
	values := judge.Values{"x": array.Of([]float64{0.3, 0.55, 0.8, 0.7, 0.2, 0.35}, 2, 3)}
	for op := ir.OpNeg; op <= ir.OpMax; op++ {
		b := ir.NewBuilder(&ir.Program{}, ir.F64)
		y := b.Map("y", []int{3}, func(i []ir.Index) *ir.Expr {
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
			return b.Reduce("y", reducer, nil, []int{4}, func(_, k []ir.Index) *ir.Expr { return x.At(k[0]) })
		}
	}
	apply := func(f func(*ir.Expr) *ir.Expr) func(*ir.Builder) *ir.Tensor {
		return func(b *ir.Builder) *ir.Tensor {
			return b.Map("y", []int{4}, func(i []ir.Index) *ir.Expr { return f(x.At(i[0])) })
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
