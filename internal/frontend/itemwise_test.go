package frontend

import (
	"testing"

	"github.com/latte/latte/internal/ir"
)

type (
	at  = []ir.Index
	net func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor // x is [n, 4, 6]
)

func reshape(b *ir.Builder, x *ir.Tensor, shape ...int) *ir.Tensor {
	return b.Map("reshape", ir.Dims(shape...), func(i at) *ir.Expr { return x.At(ir.Unflatten(ir.Flatten(i, shape), x.Shape())...) })
}

func swap(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
	return b.Map("swap", ir.Dims(x.Dim(1), x.Dim(0), x.Dim(2)), func(i at) *ir.Expr { return x.At(i[1], i[0], i[2]) })
}

func dense(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
	w := ir.NewTensor(ir.Param, "w", ir.F32, 6, x.Dim(1))
	return b.Reduce("dense", ir.Sum, ir.Dims(x.Dim(0), 6), ir.Dims(x.Dim(1)), func(i, k at) *ir.Expr { return x.At(i[0], k[0]).Mul(w.At(i[1], k[0])) })
}

func each(body func(b *ir.Builder, x *ir.Tensor, i at, n int) *ir.Expr) net {
	return func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor {
		return b.Map("y", x.Lengths(), func(i at) *ir.Expr { return body(b, x, i, n) })
	}
}

var independent = map[string]net{
	"flatten":          func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor { return dense(b, reshape(b, x, n, 24)) },
	"merged with time": func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor { return dense(b, reshape(b, x, n*4, 6)) },
	"time first": func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor {
		return swap(b, reshape(b, dense(b, reshape(b, swap(b, x), 4*n, 6)), 4, n, 6))
	},
	"padded window": each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr {
		return x.At(i[0], i[1].Plus(-1), i[2].Plus(1))
	}),
	"gather": each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr { return x.At(i[0], x.At(i...).Index(), i[2]) }),
	"repeated state": each(func(b *ir.Builder, x *ir.Tensor, i at, n int) *ir.Expr {
		state := b.Map("state", ir.Dims(n, 6), func(i at) *ir.Expr { return ir.Value(i[1]).Cast(ir.F32) })
		zeros := ir.NewConstant("zeros", ir.F32, make([]byte, 4*n*6), n, 6)
		return x.At(i...).Add(state.At(i[0], i[2])).Add(zeros.At(i[0], i[2]))
	}),
	"deep function of a weight": each(func(b *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr {
		w := ir.NewTensor(ir.Param, "w", ir.F32, 6)
		for range 60 { // There are 2^60 paths through these stages.
			branch := b.Map("branch", w.Lengths(), func(i at) *ir.Expr { return w.At(i...).Tanh() })
			w = b.Map("sum", w.Lengths(), func(i at) *ir.Expr { return w.At(i...).Add(branch.At(i...)) })
		}
		return x.At(i...).Mul(w.At(i[2]))
	}),
	"scatter": func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor {
		return b.Scatter("y", ir.Sum, ir.Dims(n, 9), x.Lengths(), func(k at) (at, *ir.Expr) { return at{k[0], k[1].Add(k[2])}, x.At(k...) })
	},
	"recurrent": func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor {
		h := ir.NewTensor(ir.Computed, "h", ir.F32, 4, n, 6)
		b.Loop(ir.Fixed(4), false, func(ir.Index) {
			past := b.Map("past", h.Lengths(), func(i at) *ir.Expr { return h.At(i[0].Plus(-1), i[1], i[2]).Tanh() })
			b.Define(h, func(i at) *ir.Expr { return past.At(i...).Add(x.At(i[1], i[0], i[2])) })
		})
		return swap(b, h)
	},
}

var dependent = map[string]net{
	"batch mean": each(func(b *ir.Builder, x *ir.Tensor, i at, n int) *ir.Expr {
		return x.At(i...).Sub(b.Reduce("sum", ir.Sum, ir.Dims(6), ir.Dims(n, 4), func(i, k at) *ir.Expr { return x.At(k[0], k[1], i[0]) }).At(i[2]))
	}),
	"neighbour": each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr {
		return x.At(i...).Add(x.At(i[0].Plus(1), i[1], i[2]))
	}),
	"first item": each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr { return x.At(ir.Fixed(0), i[1], i[2]) }),
	"position":   each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr { return x.At(i...).Add(ir.Value(i[0])) }),
	"batch size": each(func(_ *ir.Builder, x *ir.Tensor, i at, n int) *ir.Expr { return x.At(i...).Div(ir.Num(float64(n))) }),
	"random": each(func(b *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr {
		return x.At(i...).Mul(b.Random(ir.Flatten(i, x.Shape())))
	}),
	"gather across": each(func(_ *ir.Builder, x *ir.Tensor, i at, _ int) *ir.Expr { return x.At(x.At(i...).Index(), i[1], i[2]) }),
	"batch last":    func(b *ir.Builder, x *ir.Tensor, _ int) *ir.Tensor { return swap(b, x) },
	"running sum": func(b *ir.Builder, x *ir.Tensor, _ int) *ir.Tensor {
		return b.Scan("y", ir.Sum, x.Lengths(), 0, func(i at) *ir.Expr { return x.At(i...) })
	},
	"window over merged items": func(b *ir.Builder, x *ir.Tensor, n int) *ir.Tensor {
		rows := reshape(b, x, n*4, 6)
		return b.Map("y", rows.Lengths(), func(i at) *ir.Expr { return rows.At(i[0].Plus(1), i[1]) })
	},
}

func interchangeable(t *testing.T, build net, first, second int) bool {
	t.Helper()
	prover := NewItemProver()
	prove := func(n int) (ItemSignature, bool) {
		p, x := &ir.Program{}, ir.NewTensor(ir.Input, "x", ir.F32, n, 4, 6)
		y := build(ir.NewBuilder(p, ir.F32), x, n)
		p.Outputs = []ir.Output{{Name: "y", Tensor: y}}
		if err := p.Verify(); err != nil {
			t.Fatal(err)
		}
		return prover.Prove(p, []*ir.Tensor{x}, n)
	}
	a, provedA := prove(first)
	b, provedB := prove(second)
	return provedA && provedB && a == b
}

func TestProve(t *testing.T) {
	for _, sizes := range [][2]int{{7, 1}, {7, 4}, {6, 4}, {2, 1}, {100, 64}} {
		for name, build := range independent {
			if !interchangeable(t, build, sizes[0], sizes[1]) {
				t.Errorf("%s: sizes %v were not proved alike", name, sizes)
			}
		}
		for name, build := range dependent {
			if interchangeable(t, build, sizes[0], sizes[1]) {
				t.Errorf("%s: sizes %v were wrongly proved alike", name, sizes)
			}
		}
	}
}
