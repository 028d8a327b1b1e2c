package judge

import (
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Forms returns a case for each form of stage and expression, at awkward sizes.
func Forms() []Case {
	return []Case{
		{"real functions", realFunctions}, {"special values", specialValues}, {"integers", integers},
		{"reducers", reducers}, {"long sums", longSums}, {"views", views}, {"gather and scatter", gatherAndScatter},
		{"scan and sort", scanAndSort}, {"loop", loop}, {"updates", updates}, {"random", random},
		{"products", products}, {"deep product", deepProduct}, {"distance", distance}, {"empty", empty},
	}
}

func (m *maker) apply(x *ir.Tensor, f func(*ir.Expr) *ir.Expr) *ir.Tensor {
	return ops.Apply(m.Builder, "f", x, f)
}

// each outputs op(x) for each operation, in one kernel.
func (m *maker) each(x *ir.Tensor, operations ...ir.Op) {
	base := m.apply(x, func(x *ir.Expr) *ir.Expr { return x.Max(x) })
	for _, op := range operations {
		m.output(m.apply(base, func(x *ir.Expr) *ir.Expr { return ir.Unary(op, x) }))
	}
}

func realFunctions(m *maker) {
	ramp := func(from, to float64) *ir.Tensor {
		return m.given(m.Float(), func(n int) float64 { return from + (to-from)*float64(n)/100 }, 101)
	}
	m.each(ramp(-6, 6), ir.OpNeg, ir.OpAbs, ir.OpSign, ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpExp, ir.OpExpm1,
		ir.OpTanh, ir.OpSigmoid, ir.OpErf, ir.OpSin, ir.OpCos, ir.OpAtan, ir.OpSinh, ir.OpCosh, ir.OpAsinh)
	m.each(ramp(-0.9, 0.9), ir.OpTan, ir.OpAsin, ir.OpAcos, ir.OpAtanh, ir.OpLog1p)
	positive := ramp(1.01, 40)
	m.each(positive, ir.OpSqrt, ir.OpLog, ir.OpAcosh)
	m.output(m.apply(positive, func(x *ir.Expr) *ir.Expr {
		return x.Pow(ir.Num(-0.75)).Add(ir.Num(1.1).Pow(x)).Add(ir.Binary(ir.OpRem, x, ir.Num(7.3)))
	}))
}

func specialValues(m *maker) {
	inf := math.Inf(1)
	x := m.cycling(m.Float(), []float64{math.NaN(), inf, -inf, 0, 1, -1, -200}, 3, 19)
	m.each(x, ir.OpExp, ir.OpLog, ir.OpTanh, ir.OpSigmoid, ir.OpErf, ir.OpSqrt, ir.OpSign)
	m.output(m.apply(x, ops.ReLU), m.apply(x, func(x *ir.Expr) *ir.Expr { return x.Min(ir.Num(0.5)) }))
	one := m.given(m.Float(), func(n int) float64 { return map[bool]float64{true: math.NaN(), false: float64(n)}[n%38 == 0] }, 37, 37)
	for _, reducer := range []ir.Reducer{ir.Max, ir.Min, ir.ArgMax} {
		m.output(m.must(ops.Reduce(m.Builder, reducer, one, []int{0}, false)), m.must(ops.Reduce(m.Builder, reducer, one, []int{1}, false)))
	}
	large := m.given(m.Float(), func(n int) float64 { return 100 - float64(n%7)*30 }, 3, 11)
	m.output(m.must(ops.Softmax(m.Builder, large, 1)))
}

func integers(m *maker) {
	for _, dtype := range []ir.DType{ir.I32, ir.I64, ir.U8} {
		a, b := m.cycling(dtype, []float64{7, -7, 0, 100, -128, 3, 255}, 2, 21), m.cycling(dtype, []float64{2, -3, 0, -1, 5}, 21)
		m.output(m.must(ops.Elementwise(m.Builder, "f", func(x []*ir.Expr) *ir.Expr {
			mixed := x[0].Div(x[1]).Add(ir.Binary(ir.OpRem, x[0], x[1])).Sub(x[0].Abs().Min(x[1].Not()))
			return ir.Select(x[0].Less(x[1]), mixed, ir.Binary(ir.OpXor, x[0].Mul(x[1]), x[0].And(x[1])))
		}, a, b)))
		m.output(m.must(ops.Reduce(m.Builder, ir.Sum, a, []int{1}, false)), m.apply(a, func(x *ir.Expr) *ir.Expr { return x.Cast(m.Float()) }))
	}
	flags, x := m.cycling(ir.Bool, []float64{1, 0, 0}, 4, 19), m.input(4, 19)
	both := m.must(ops.Elementwise(m.Builder, "f", func(x []*ir.Expr) *ir.Expr { return x[0].Equal(x[1].Less(ir.Num(0))) }, flags, x))
	m.output(both, m.must(ops.Reduce(m.Builder, ir.Min, both, []int{0}, false)), m.must(ops.Reduce(m.Builder, ir.Sum, both, []int{1}, false)))
}

func reducers(m *maker) {
	for _, reducer := range []ir.Reducer{ir.Sum, ir.Product, ir.Max, ir.Min} {
		for _, axis := range []int{0, 2} {
			m.differentiate(m.must(ops.Reduce(m.Builder, reducer, m.input(5, 3, 17), []int{axis}, false)))
		}
	}
	tied := m.cycling(m.Float(), []float64{1, 3, 3, 0, 0}, 9, 23)
	m.output(m.must(ops.Reduce(m.Builder, ir.ArgMax, tied, []int{1}, false)), m.must(ops.Reduce(m.Builder, ir.ArgMin, tied, []int{0}, false)))
}

func longSums(m *maker) {
	x := m.input(6, 701, 11)
	for _, axes := range [][]int{{0, 1}, {0, 1, 2}, {1, 2}} {
		m.output(m.must(ops.Reduce(m.Builder, ir.Sum, x, axes, false)), m.must(ops.Reduce(m.Builder, ir.Max, x, axes, false)))
	}
	shifted := m.given(m.Float(), func(n int) float64 { return 30000 + float64(n) }, 4, 1)
	y, _, err := ops.BatchNormTraining(m.Builder, shifted, ops.Norm{Eps: 1e-5})
	m.output(m.must(y, err))
}

func views(m *maker) {
	b := m.Builder
	turned := m.must(ops.Transpose(b, m.must(ops.Reshape(b, m.input(6, 4, 15), ir.Dims(4, 9, 10))), []int{2, 0, 1}))
	joined := m.must(ops.Concat(b, 2, m.apply(turned, (*ir.Expr).Tanh), m.input(10, 4, 13), turned))
	m.differentiate(m.must(ops.Slice(b, joined, ops.Range{Axis: 2, Start: ir.Fixed(29), Step: -3, Count: ir.Fixed(9)})))
	x := m.input(3, 5, 7)
	m.differentiate(b.Map("upsampled", ir.Dims(3, 10, 21), func(i []ir.Index) *ir.Expr { return x.At(i[0], i[1].Div(2), i[2].Div(3)) }))
	y, bias := m.input(3, 4), m.input(1, 4)
	m.differentiate(m.must(ops.Fold(b, "sum", ir.OpAdd, y, bias)))
	z := m.input(19)
	m.differentiate(b.Map("chosen", ir.Dims(3, 19), func(i []ir.Index) *ir.Expr {
		root := ir.Select(ir.Num(0).Less(z.At(i[1])), z.At(i[1]).Sqrt(), ir.Num(0))
		return ir.Choose(i[0], root, z.AtOr(2, i[1].Plus(-3)), z.At(ir.Value(i[1].Plus(4)).Min(ir.Num(18)).Index()))
	}))
}

func gatherAndScatter(m *maker) {
	table, rows := m.param(11, 19), m.cycling(ir.I64, []float64{3, 10, 0, 3, -1, 11, 1 << 40, 7}, 3, 5)
	m.differentiate(m.Map("looked up", ir.Dims(3, 5, 19), func(i []ir.Index) *ir.Expr { return table.At(rows.At(i[0], i[1]).Index(), i[2]) }))
	logits, labels := m.input(7, 13), m.cycling(ir.I64, []float64{12, 0, 5}, 7)
	m.differentiate(m.must(ops.CrossEntropy(m.Builder, logits, labels, 1)))
	x := m.input(3, 5)
	for _, reducer := range []ir.Reducer{ir.Max, ir.Product} {
		m.output(m.Scatter("scattered", reducer, ir.Dims(3, 11), ir.Dims(3, 5), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			return []ir.Index{k[0], rows.At(k...).Index()}, x.At(k...)
		}))
	}
}

func scanAndSort(m *maker) {
	for axis := range 2 {
		x := m.input(11, 19)
		m.differentiate(m.Scan("running", ir.Sum, x.Lengths(), axis, func(i []ir.Index) *ir.Expr { return x.At(i...) }))
		tied := m.cycling(m.Float(), []float64{2, math.NaN(), 1, 2, -5, 0.5, 1}, 11, 19)
		for _, order := range []ir.Reducer{ir.ArgMin, ir.ArgMax} {
			m.output(m.Sort("order", order, x.Lengths(), axis, func(i []ir.Index) *ir.Expr { return tied.At(i...) }))
		}
	}
}

func loop(m *maker) {
	const steps, batch, units = 5, 3, 11
	for _, reverse := range []bool{false, true} {
		x, w := m.input(steps, batch, units), m.param(units, units)
		state := ir.NewTensor(ir.Computed, "state", m.Float(), steps, batch, units)
		m.Loop(ir.Fixed(steps), reverse, func(step ir.Index) {
			before := step.Plus(map[bool]int{false: -1, true: 1}[reverse])
			mixed := m.Reduce("mixed", ir.Sum, state.Lengths(), ir.Dims(units), func(i, k []ir.Index) *ir.Expr {
				return state.At(before, i[1], k[0]).Mul(w.At(i[2], k[0]))
			})
			m.Define(state, func(i []ir.Index) *ir.Expr {
				return mixed.At(i...).Add(x.At(i...)).Tanh().Add(state.At(before, i[1], i[2]).Mul(ir.Num(0.5)))
			})
		})
		m.differentiate(state)
	}
}

// updates has parameters that are read after their new values are known, in other places than they are written.
func updates(m *maker) {
	a, b, square := m.param(19), m.param(19), m.param(9, 9)
	turned := m.must(ops.Transpose(m.Builder, square, []int{1, 0}))
	doubled := m.apply(a, func(x *ir.Expr) *ir.Expr { return x.Add(x) })
	m.output(m.must(ops.Reduce(m.Builder, ir.Sum, m.must(ops.Fold(m.Builder, "f", ir.OpMul, b, doubled)), []int{0}, false)), a)
	m.Program().Updates = []ir.Update{{Target: a, Value: b}, {Target: b, Value: doubled}, {Target: square, Value: turned}}
}

func random(m *maker) {
	seed := m.cycling(ir.I64, []float64{1<<ir.SeedBits - 5})
	m.values[ir.SeedInput] = m.values[seed.Name()]
	y, kept := ops.Dropout(m.Builder, m.input(5, 37), 0.3)
	m.output(kept)
	m.differentiate(y)
}

func products(m *maker) {
	for _, size := range [][3]int{{1, 1, 1}, {1, 67, 35}, {7, 17, 13}, {33, 3, 49}, {25, 65, 9}} {
		y := m.must(ops.Linear(m.Builder, m.input(size[0], size[2]), m.param(size[1], size[2]), m.param(size[1])))
		m.differentiate(m.apply(y, ops.GELU))
	}
	m.differentiate(m.must(ops.MatMul(m.Builder, m.input(2, 3, 13, 11), m.input(3, 11, 19))))
}

func deepProduct(m *maker) {
	m.output(m.must(ops.MatMul(m.Builder, m.input(13, 4099), m.input(4099, 71))))
	m.output(m.must(ops.MatMul(m.Builder, m.input(7, 4096), m.input(4096, 19))))
}

func distance(m *maker) {
	for _, reducer := range []ir.Reducer{ir.Sum, ir.Max} {
		x, w := m.input(11, 29), m.param(21, 29)
		m.differentiate(m.Reduce("distance", reducer, ir.Dims(11, 21), ir.Dims(29), func(i, k []ir.Index) *ir.Expr {
			return x.At(i[0], k[0]).Sub(w.At(i[1], k[0])).Abs()
		}))
	}
}

func empty(m *maker) {
	x := m.input(3, 0)
	m.output(m.apply(x, ops.ReLU), m.must(ops.Reduce(m.Builder, ir.Sum, x, []int{1}, false)), m.must(ops.Concat(m.Builder, 1, x, m.input(3, 2))))
}

// Golden returns the small cases whose generated code is kept in codegen/testdata.
func Golden() []Case {
	return []Case{
		{"gemm", func(m *maker) {
			m.output(m.apply(m.must(ops.Linear(m.Builder, m.input(192, 512), m.param(256, 512), m.param(256))), ops.ReLU))
		}},
		{"convolution", func(m *maker) {
			x, w := m.input(8, 25, 25, 32), m.param(64, 3, 3, 32)
			m.output(m.Reduce("y", ir.Sum, ir.Dims(8, 12, 12, 64), ir.Dims(3, 3, 32), func(i, k []ir.Index) *ir.Expr {
				return x.At(i[0], i[1].Times(2).Add(k[0]), i[2].Times(2).Add(k[1]), k[2]).Mul(w.At(i[3], k[0], k[1], k[2]))
			}))
		}},
		{"softmax", func(m *maker) { m.output(m.must(ops.Softmax(m.Builder, m.input(64, 256), 1))) }},
	}
}
