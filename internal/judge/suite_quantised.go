package judge

import (
	"fmt"
	"math/rand/v2"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// codes draws a tensor of bytes from low to high, in which both of those are common.
func (m *maker) codes(role ir.Role, low, high int, shape ...int) *ir.Tensor {
	random, a := rand.New(rand.NewPCG(uint64(len(m.values)), uint64(len(m.Program().Stages)))), array.New(ir.U8, shape...)
	for i := range a.Data {
		a.Data[i] = byte([]int{low, high, low + random.IntN(high-low+1)}[min(random.IntN(6), 2)])
	}
	name := fmt.Sprint("codes", len(m.values))
	if m.values[name] = a; role == ir.Constant {
		return ir.NewConstant(name, ir.U8, a.Data, shape...)
	}
	return ir.NewTensor(role, name, ir.U8, shape...)
}

// centred returns codes less their origin.
func (m *maker) centred(codes *ir.Tensor, origin func(i []ir.Index) *ir.Expr) *ir.Tensor {
	return m.Map("centred", codes.Lengths(), func(i []ir.Index) *ir.Expr { return codes.At(i...).Cast(ir.I32).Sub(origin(i).Cast(ir.I32)) })
}

func fixedOrigin(origin float64) func([]ir.Index) *ir.Expr {
	return func([]ir.Index) *ir.Expr { return ir.Num(origin) }
}

// originsAlong returns an origin for each position of an axis, or one for all if that is -1.
func (m *maker) originsAlong(role ir.Role, codes *ir.Tensor, axis int) func([]ir.Index) *ir.Expr {
	if axis < 0 {
		origin := m.codes(role, 3, 250, 1)
		return func([]ir.Index) *ir.Expr { return origin.At(ir.Index{}) }
	}
	origins := m.codes(role, 3, 250, codes.Dim(axis))
	return func(i []ir.Index) *ir.Expr { return origins.At(i[axis]) }
}

// IntegerProducts returns sums of products of bytes, whose results must be the evaluator's to the last bit.
func IntegerProducts() []Case {
	padded := ops.Window{PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}
	return []Case{
		{"extreme bytes", func(m *maker) {
			for _, weight := range []int{0, 255} {
				x, w := m.codes(ir.Input, 255, 255, 3, 600), m.codes(ir.Param, weight, weight, 600, 9)
				m.output(m.must(ops.MatMul(m.Builder, m.centred(x, fixedOrigin(0)), m.centred(w, fixedOrigin(128)))))
			}
		}},
		{"narrow weights", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 7, 45), fixedOrigin(9))
			m.output(m.must(ops.Linear(m.Builder, x, m.centred(m.codes(ir.Constant, 64, 192, 19, 45), fixedOrigin(128)), nil)))
			m.output(m.must(ops.Linear(m.Builder, x, m.centred(m.codes(ir.Constant, 0, 15, 17, 45), fixedOrigin(8)), nil)))
		}},
		{"origins at run time", func(m *maker) {
			x, w := m.codes(ir.Input, 0, 255, 2, 5, 22), m.codes(ir.Input, 0, 255, 2, 22, 11)
			m.output(m.must(ops.MatMul(m.Builder, m.centred(x, m.originsAlong(ir.Input, x, 1)), m.centred(w, m.originsAlong(ir.Input, w, 2)))))
		}},
		{"padded windows", func(m *maker) {
			x, w := m.codes(ir.Input, 0, 255, 2, 3, 6, 5), m.codes(ir.Param, 0, 255, 16, 3, 3, 3)
			weights := m.centred(w, m.originsAlong(ir.Constant, w, 0))
			m.output(m.must(ops.Conv(m.Builder, m.centred(x, m.originsAlong(ir.Input, x, -1)), weights, nil, padded, 1)))
			sums := m.must(ops.Conv(m.Builder, m.centred(x, fixedOrigin(131)), weights, nil, padded, 1))
			bytes := ops.Apply(m.Builder, "bytes", sums, func(sum *ir.Expr) *ir.Expr { return sum.Cast(ir.U8) })
			m.output(m.must(ops.Conv(m.Builder, m.centred(bytes, fixedOrigin(7)), m.centred(m.codes(ir.Constant, 70, 190, 12, 8, 3, 3), fixedOrigin(128)), nil, padded, 2)))
		}},
	}
}

// DeepProducts returns products with whole vectors of words for their terms, as a matrix unit needs, and with rows and columns to spare.
func DeepProducts() []Case {
	weights := func(m *maker, shape ...int) *ir.Tensor {
		return m.centred(m.codes(ir.Constant, 0, 255, shape...), fixedOrigin(128))
	}
	return []Case{
		{"deep rows", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 51, 128), fixedOrigin(9))
			m.output(m.must(ops.Linear(m.Builder, x, weights(m, 41, 128), nil)))
		}},
		{"any deep rows", func(m *maker) {
			x := ir.NewShaped(ir.Input, "x", ir.U8, ir.Shape{m.size(0, 70, 40), ir.Fixed(128)})
			m.values["x"] = m.values[m.codes(ir.Constant, 0, 255, x.Shape()...).Name()]
			m.output(m.must(ops.Linear(m.Builder, m.centred(x, fixedOrigin(9)), weights(m, 32, 128), nil)))
		}},
		{"deep windows", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 1, 64, 7, 6), fixedOrigin(131))
			m.output(m.must(ops.Conv(m.Builder, x, weights(m, 52, 64, 3, 3), nil, ops.Window{PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}, 1)))
		}},
		{"strided windows of groups", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 2, 40, 5, 27), fixedOrigin(131))
			window := ops.Window{Stride: []int{2, 2}, PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}
			m.output(m.must(ops.Conv(m.Builder, x, weights(m, 64, 20, 3, 3), nil, window, 2)))
		}},
	}
}

// RandomProducts returns pairs of convolutions of bytes, of any window and in one or two groups, with a quantiser between them.
func RandomProducts(firstSeed, count int) (cases []Case) {
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("products ", seed), func(m *maker) {
			n := netMaker{m, rand.New(rand.NewPCG(uint64(seed), 7))}
			codes := m.codes(ir.Input, 0, 255, n.pick(1, 1, 3), n.pick(4, 24, 64, 100), n.pick(1, 7, 9), n.pick(7, 14, 17, 32))
			for range 2 {
				taps, groups, stride := n.pick(1, 1, 2, 3), n.pick(1, 1, 2), n.pick(1, 1, 2)
				window := ops.Window{Stride: []int{1, stride}, Dilation: []int{1, n.pick(1, 1, 2)}, PadBefore: []int{taps / 2, taps - 1}, PadAfter: []int{taps / 2, taps / 2}}
				weights := m.centred(m.codes(ir.Constant, 0, 255, n.pick(18, 32, 64, 80), codes.Dim(1)/groups, taps, taps), fixedOrigin(128))
				sums := m.must(ops.Conv(m.Builder, m.centred(codes, fixedOrigin(131)), weights, nil, window, groups))
				codes = ops.Apply(m.Builder, "bytes", sums, func(sum *ir.Expr) *ir.Expr { return sum.And(ir.Num(255)).Cast(ir.U8) })
			}
			m.output(codes)
		}})
	}
	return cases
}

// RoundedResidual returns a sum with the data of a product in bfloat16, which are large enough to be kept only so.
func RoundedResidual() []Case {
	return []Case{{"residual", func(m *maker) {
		x := ops.Apply(m.Builder, "x", m.input(2048, 32), (*ir.Expr).Abs)
		y := m.must(ops.Linear(m.Builder, x, m.param(32, 32), nil))
		m.output(m.Map("sum", y.Lengths(), func(i []ir.Index) *ir.Expr { return y.At(i...).Add(x.At(i...)) }))
		passes.Quantise(m.Program(), 16, func(string) bool { return true })
	}}}
}

// BetweenProducts returns the other work on bytes that a quantised net has, which must be exact too.
func BetweenProducts() []Case {
	return []Case{
		{"windows of bytes", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 1, 19, 6, 9), fixedOrigin(131))
			for _, stride := range []int{1, 2} { // which go through a copy, and do not
				window := ops.Window{Stride: []int{stride, stride}, PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}
				m.output(m.must(ops.Conv(m.Builder, x, m.centred(m.codes(ir.Constant, 0, 255, 19, 1, 3, 3), fixedOrigin(128)), nil, window, 19)))
			}
			decoded := ops.Apply(m.Builder, "decoded", x, func(code *ir.Expr) *ir.Expr { return code.Cast(ir.F32).Mul(ir.Num(0.25)) })
			m.output(m.must(ops.MaxPool(m.Builder, decoded, ops.Window{Kernel: []int{3, 3}, Stride: []int{2, 2}, PadBefore: []int{1, 1}, PadAfter: []int{1, 1}})))
		}},
		{"levels", func(m *maker) {
			x := m.centred(m.codes(ir.Input, 0, 255, 301), fixedOrigin(100))
			for _, origin := range []float64{0, 123} { // half of the numbers are ties, and some are beyond each bound
				bytes := ops.Apply(m.Builder, "bytes", x, func(code *ir.Expr) *ir.Expr {
					return code.Cast(ir.F32).Mul(ir.Num(2.5)).Round().Add(ir.Num(origin)).Max(ir.Num(0)).Min(ir.Num(255)).Cast(ir.U8)
				})
				m.output(bytes)
				m.output(ops.Apply(m.Builder, "decoded", m.centred(bytes, fixedOrigin(128)), func(code *ir.Expr) *ir.Expr { return code.Cast(ir.F32) }))
			}
		}},
	}
}

// ScaledProducts returns products of floats that are decoded from codes.
func ScaledProducts() []Case {
	decoded := func(m *maker, codes *ir.Tensor, origin func([]ir.Index) *ir.Expr, block int) *ir.Tensor {
		centred, shape := m.centred(codes, origin), codes.Shape()
		shape[1] = (shape[1] + block - 1) / block
		scales := m.param(shape...)
		return m.Map("decoded", codes.Lengths(), func(i []ir.Index) *ir.Expr { return centred.At(i...).Mul(scales.At(i[0], i[1].Div(block))) })
	}
	return []Case{
		{"blocks of both", func(m *maker) {
			for _, rows := range []int{1, 7} {
				x := decoded(m, m.codes(ir.Input, 0, 255, rows, 80), fixedOrigin(100), 32)
				m.output(m.must(ops.Linear(m.Builder, x, decoded(m, m.codes(ir.Constant, 0, 15, 21, 80), fixedOrigin(8), 64), nil)))
			}
		}},
		{"floats by codes", func(m *maker) {
			nibbles, origins := m.codes(ir.Constant, 0, 15, 21, 75), m.codes(ir.Constant, 0, 15, 21, 3)
			w := decoded(m, nibbles, func(i []ir.Index) *ir.Expr { return origins.At(i[0], i[1].Div(32)) }, 32)
			m.output(m.must(ops.Linear(m.Builder, m.input(1, 75), w, nil)))
			m.output(m.must(ops.Linear(m.Builder, m.input(8, 75), w, nil)))
			m.output(m.must(ops.Linear(m.Builder, m.input(1, 50), decoded(m, m.codes(ir.Param, 0, 255, 9, 50), fixedOrigin(128), 50), nil)))
		}},
	}
}

// RoundingTolerance is how far a product whose data are rounded to 7 bits, in blocks, may be from the evaluator's.
const RoundingTolerance = 2e-2

// RoundedProducts returns float layers whose weights are quantised to some width, and whose data a back end may round.
func RoundedProducts(bits int) []Case {
	quantised := func(name string, build func(m *maker)) Case {
		return Case{fmt.Sprint(name, " in ", bits, " bits"), func(m *maker) {
			build(m)
			if stored := passes.Quantise(m.Program(), bits, func(string) bool { return true }); len(stored) == 0 {
				m.t.Fatal("no weights were quantised")
			}
		}}
	}
	return []Case{
		quantised("rows", func(m *maker) {
			m.output(m.must(ops.Linear(m.Builder, m.input(1, 96), m.param(41, 96), m.param(41))))
			m.output(m.must(ops.MatMul(m.Builder, m.input(2, 7, 51), m.param(51, 12))))
			m.output(m.must(ops.MatMul(m.Builder, m.input(1, 352), m.param(352, 130))))
		}),
		quantised("any rows", func(m *maker) {
			x := ir.NewShaped(ir.Input, "x", ir.F32, ir.Shape{m.size(0, 15, 8), ir.Fixed(64)})
			m.values["x"] = Random(1, x)["x"]
			m.output(m.must(ops.Linear(m.Builder, x, m.param(24, 64), nil)))
		}),
		quantised("many rows", func(m *maker) {
			m.output(m.must(ops.Linear(m.Builder, m.input(37, 100), m.param(50, 100), m.param(50))))
		}),
		quantised("windows", func(m *maker) {
			padded := ops.Window{PadBefore: []int{1, 1}, PadAfter: []int{1, 1}}
			m.output(m.must(ops.Conv(m.Builder, m.input(2, 20, 5, 4), m.param(8, 20, 3, 3), nil, padded, 1)))
			picture := m.must(ops.Conv(m.Builder, m.input(1, 3, 6, 13), m.param(32, 3, 5, 5), nil, padded, 1))
			m.output(m.must(ops.Conv(m.Builder, picture, m.param(18, 32, 1, 1), nil, ops.Window{}, 1)))
		}),
	}
}
