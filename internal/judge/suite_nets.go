package judge

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Nets returns seeded random convolutional nets with awkward shapes. Those with
// an even seed have gradients; the others are inference, with constant weights.
func Nets(firstSeed, count int) []Case {
	var cases []Case
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("net ", seed), func(m *maker) {
			n := netMaker{m, rand.New(rand.NewPCG(uint64(seed), 7))}
			x := m.input(n.pick(1, 2, 3, 13), n.pick(1, 3, 17), n.pick(5, 8, 11), n.pick(4, 7, 17))
			layers := []func(*ir.Tensor) *ir.Tensor{n.conv, n.conv, n.pool, n.activate, n.normalise, n.residual, n.concat, n.deconv}
			x = n.conv(x)
			for range 3 {
				x = layers[n.IntN(len(layers))](x)
			}
			if x = n.dense(x); seed%2 == 0 {
				m.differentiate(x)
			} else {
				m.output(x)
			}
		}})
	}
	return cases
}

// Convolutions returns the forms that back ends have special algorithms for, large enough to get them.
func Convolutions() []Case {
	var cases []Case
	for _, c := range []struct{ batch, channels, filters, size, kernel, stride, pad, groups int }{
		{2, 17, 20, 9, 3, 1, 1, 1}, {1, 16, 16, 14, 3, 1, 0, 1}, {13, 16, 18, 7, 5, 1, 0, 1}, {2, 18, 17, 9, 3, 2, 1, 1},
		{2, 3, 17, 13, 7, 2, 3, 1}, {2, 19, 19, 7, 3, 1, 1, 19}, {2, 19, 19, 8, 3, 2, 1, 19}, {2, 16, 33, 6, 1, 2, 0, 1},
	} {
		cases = append(cases, Case{fmt.Sprint("conv ", c), func(m *maker) {
			x := m.apply(m.input(c.batch, c.channels, c.size, c.size+1), (*ir.Expr).Tanh)
			weight, both := m.param(c.filters, c.channels/c.groups, c.kernel, c.kernel), func(n int) []int { return []int{n, n} }
			window := ops.Window{Kernel: both(c.kernel), Stride: both(c.stride), PadBefore: both(c.pad), PadAfter: both(c.pad)}
			m.differentiate(m.must(ops.Conv(m.Builder, x, weight, m.param(c.filters), window, c.groups)))
		}})
	}
	return cases
}

// Windows returns convolutions along one, two and three axes, some of them dilated, with their gradients.
func Windows() []Case {
	var cases []Case
	for _, c := range []struct {
		size             []int
		kernel, dilation int
	}{{[]int{45}, 5, 1}, {[]int{77}, 3, 7}, {[]int{9, 13}, 3, 2}, {[]int{3, 4, 5}, 3, 1}} {
		cases = append(cases, Case{fmt.Sprint("window ", c), func(m *maker) {
			const channels, filters = 17, 16
			x := m.apply(m.input(append([]int{1, channels}, c.size...)...), (*ir.Expr).Tanh)
			weight := m.param(append([]int{filters, channels}, slices.Repeat([]int{c.kernel}, len(c.size))...)...)
			window := ops.Window{Dilation: []int{c.dilation}, PadBefore: []int{c.dilation * (c.kernel - 1)}}
			m.differentiate(m.must(ops.Conv(m.Builder, x, weight, m.param(filters), window, 1)))
		}})
	}
	return cases
}

// Stacks returns runs of layers that back ends fuse: convolutions, an inverted residual block and attention.
func Stacks() []Case {
	window := func(kernel, stride int) ops.Window {
		return ops.Window{Kernel: []int{kernel}, Stride: []int{stride}, PadBefore: []int{kernel / 2}, PadAfter: []int{kernel / 2}}
	}
	conv := func(m *maker, x *ir.Tensor, filters, kernel, groups int) *ir.Tensor {
		weight := netMaker{maker: m}.weight(filters, x.Dim(1)/groups, kernel, kernel)
		return m.apply(m.must(ops.Conv(m.Builder, x, weight, m.param(filters), window(kernel, 1), groups)), (*ir.Expr).Tanh)
	}
	return []Case{
		{"convolutions", func(m *maker) {
			x := conv(m, conv(m, m.input(7, 3, 11, 9), 64, 3, 1), 16, 3, 1)
			m.output(m.must(ops.MaxPool(m.Builder, x, window(3, 2))))
		}},
		{"inverted residual", func(m *maker) {
			m.differentiate(conv(m, conv(m, conv(m, m.input(1, 8, 19, 17), 96, 1, 1), 96, 3, 96), 8, 1, 1))
		}},
		{"attention", func(m *maker) {
			scores := m.must(ops.MatMul(m.Builder, m.input(1, 6, 35, 16), m.input(1, 6, 16, 35)))
			m.differentiate(m.must(ops.MatMul(m.Builder, m.must(ops.Softmax(m.Builder, scores, 3)), m.input(1, 6, 35, 16))))
		}},
	}
}

type netMaker struct {
	*maker
	*rand.Rand
}

func (n netMaker) pick(options ...int) int { return options[n.IntN(len(options))] }

// weight returns a parameter scaled so that values keep their size from layer to layer.
func (n netMaker) weight(shape ...int) *ir.Tensor {
	w := n.param(shape...)
	values := n.values[w.Name()]
	for i := range values.Len() {
		values.Set(i, values.At(i)*math.Sqrt(3*float64(shape[0])/float64(w.Len())))
	}
	return w
}

func (n netMaker) window(x *ir.Tensor, dilations ...int) ops.Window {
	var w ops.Window
	for _, size := range x.Shape()[2:] {
		kernel, dilation := min(n.pick(1, 2, 3, 3, 5), size), n.pick(dilations...)
		if (kernel-1)*dilation >= size {
			dilation = 1
		}
		w.Kernel, w.Stride, w.Dilation = append(w.Kernel, kernel), append(w.Stride, n.pick(1, 1, 2, 3)), append(w.Dilation, dilation)
		w.PadBefore, w.PadAfter = append(w.PadBefore, n.IntN(kernel/2+1)), append(w.PadAfter, n.IntN(kernel/2+1))
	}
	return w
}

func (n netMaker) conv(x *ir.Tensor) *ir.Tensor {
	groups, filters, w := 1, n.pick(1, 6, 9, 17, 32), n.window(x, 1, 1, 2)
	if divisor := n.pick(2, 3, x.Dim(1)); x.Dim(1)%divisor == 0 {
		groups, filters = divisor, divisor*n.pick(1, 2, 5)
	}
	return n.must(ops.Conv(n.Builder, x, n.weight(filters, x.Dim(1)/groups, w.Kernel[0], w.Kernel[1]), n.param(filters), w, groups))
}

func (n netMaker) deconv(x *ir.Tensor) *ir.Tensor {
	w := ops.Window{Kernel: []int{n.pick(2, 3), n.pick(1, 4)}, Stride: []int{2, n.pick(1, 2)}}
	return n.must(ops.ConvTranspose(n.Builder, x, n.weight(x.Dim(1), 5, w.Kernel[0], w.Kernel[1]), nil, w, 1))
}

func (n netMaker) pool(x *ir.Tensor) *ir.Tensor {
	if n.IntN(2) == 0 {
		return n.must(ops.AvgPool(n.Builder, x, n.window(x, 1), ops.Divisor(n.IntN(2))))
	}
	return n.must(ops.MaxPool(n.Builder, n.apply(x, ops.ReLU), n.window(x, 1)))
}

func (n netMaker) activate(x *ir.Tensor) *ir.Tensor {
	return n.apply(x, []ops.Activation{ops.ReLU, ops.GELU, (*ir.Expr).Tanh, (*ir.Expr).Sigmoid}[n.IntN(4)])
}

func (n netMaker) normalise(x *ir.Tensor) *ir.Tensor {
	if n.IntN(3) == 0 {
		return n.must(ops.Softmax(n.Builder, x, n.pick(1, 3)))
	}
	y, _, err := ops.BatchNormTraining(n.Builder, n.activate(x), ops.Norm{Weight: n.param(x.Dim(1)), Bias: n.param(x.Dim(1)), Eps: 0.01})
	return n.must(y, err)
}

func (n netMaker) residual(x *ir.Tensor) *ir.Tensor {
	w := ops.Window{Kernel: []int{3, 3}, PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}
	branch := n.must(ops.Conv(n.Builder, n.activate(x), n.weight(x.Dim(1), x.Dim(1), 3, 3), nil, w, 1))
	return n.must(ops.Fold(n.Builder, "residual", []ir.Op{ir.OpAdd, ir.OpMul}[n.IntN(2)], x, branch))
}

func (n netMaker) concat(x *ir.Tensor) *ir.Tensor {
	return n.must(ops.Concat(n.Builder, n.pick(1, 1, 3), n.activate(x), x))
}

func (n netMaker) dense(x *ir.Tensor) *ir.Tensor {
	flat, units := n.must(ops.Reshape(n.Builder, x, ir.Dims(x.Dim(0), -1))), n.pick(3, 10, 33)
	return n.must(ops.Linear(n.Builder, flat, n.weight(units, flat.Dim(1)), n.param(units)))
}
