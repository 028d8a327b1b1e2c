package judge

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Planes returns windows and movements over images that lie plane by plane, as a net's input does, at awkward sizes.
func Planes() []Case {
	scaled := func(m *maker, shape ...int) *ir.Tensor { return m.apply(m.input(shape...), (*ir.Expr).Tanh) }
	window := func(stride, dilation, pad int) ops.Window {
		return ops.Window{Kernel: []int{5}, Stride: []int{stride}, Dilation: []int{dilation}, PadBefore: []int{pad}, PadAfter: []int{pad}}
	}
	return []Case{
		{"transpositions", func(m *maker) {
			for _, shape := range [][]int{{2, 17, 33}, {1, 9, 300}, {3, 16, 16}} {
				m.output(m.must(ops.Transpose(m.Builder, scaled(m, shape...), []int{0, 2, 1})))
			}
		}},
		{"depthwise", func(m *maker) {
			m.output(m.must(ops.Conv(m.Builder, scaled(m, 1, 16, 9, 47), m.param(16, 1, 7, 7), nil, window(1, 1, 3), 16)))
			m.output(m.must(ops.Conv(m.Builder, scaled(m, 1, 3, 9, 37), m.param(3, 1, 3, 3), nil, window(1, 2, 2), 3)))
		}},
		{"dilated", func(m *maker) {
			m.differentiate(m.must(ops.Conv(m.Builder, scaled(m, 1, 19, 41), m.param(40, 19, 5), nil, window(2, 3, 4), 1)))
		}},
		{"mostly padding", func(m *maker) {
			m.output(m.must(ops.Conv(m.Builder, scaled(m, 13, 24, 5, 5), m.param(48, 24, 5, 5), nil, window(1, 2, 4), 1)))
		}},
		{"pools", func(m *maker) {
			m.differentiate(m.must(ops.MaxPool(m.Builder, scaled(m, 1, 17, 11, 19), window(1, 1, 2))))
			m.output(m.must(ops.AvgPool(m.Builder, scaled(m, 2, 16, 21, 21), window(2, 1, 2), ops.CountInput)))
		}},
		{"groups of channels", func(m *maker) {
			x := m.must(ops.Conv(m.Builder, m.input(2, 3, 9, 8), m.param(24, 3, 5, 5), nil, window(1, 1, 2), 1))
			m.differentiate(m.must(ops.GroupNorm(m.Builder, x, ops.Norm{Weight: m.param(24), Eps: 1e-5}, 4)))
		}},
		{"residues", func(m *maker) {
			m.output(m.must(ops.ConvTranspose(m.Builder, scaled(m, 1, 32, 9, 8), m.param(32, 17, 2, 2), nil, ops.Window{Stride: []int{2}}, 2)))
		}},
		{"costly epilogue", func(m *maker) {
			m.output(m.apply(m.must(ops.Reduce(m.Builder, ir.Sum, m.input(401, 32), []int{1}, false)), (*ir.Expr).Tanh))
		}},
	}
}
