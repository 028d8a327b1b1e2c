package engine

import (
	"fmt"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// GEMM returns the net c[m, n] = a[m, k] b[k, n]. Both are inputs, so each step packs them.
func GEMM(m, n, k int) *Net {
	return &Net{Name: fmt.Sprintf("gemm %dx%dx%d", m, n, k), Source: gemm{m, n, k}}
}

type gemm struct{ m, n, k int }

func (g gemm) Inputs() []frontend.Input {
	return []frontend.Input{{Name: "a", Shape: []int{g.m, g.k}}, {Name: "b", Shape: []int{g.k, g.n}}}
}

func (g gemm) Lower(r frontend.Request) (*frontend.Graph, error) {
	a, b := ir.NewTensor(ir.Input, "a", r.Float, g.m, g.k), ir.NewTensor(ir.Input, "b", r.Float, g.k, g.n)
	builder := ir.NewBuilder(&ir.Program{}, r.Float)
	builder.SetLayer("c")
	c := builder.Reduce("c", ir.Sum, ir.Dims(g.m, g.n), ir.Dims(g.k), func(i, k []ir.Index) *ir.Expr {
		return a.At(i[0], k[0]).Mul(b.At(k[0], i[1]))
	})
	return &frontend.Graph{
		Program: builder.Program(), Inputs: []*ir.Tensor{a, b}, Outputs: []ir.Output{{Name: "c", Tensor: c}},
		Layers: []frontend.Layer{{Name: "c", Type: "matmul", From: []string{"a", "b"}, Value: c}},
	}, builder.Program().Verify()
}

func (gemm) Close() error { return nil }
