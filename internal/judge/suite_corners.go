package judge

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Corners returns programs that sit just outside what a pass or a schedule usually meets.
func Corners() []Case {
	return []Case{
		{"slice of one piece", sliceOfOnePiece}, {"any and all", anyAndAll}, {"empty window", emptyWindow},
		{"variable names", variableNames}, {"strided windows", stridedWindows}, {"prime length", primeLength},
		{"broadcast factor", broadcastFactor}, {"diagonal", diagonal}, {"padded rows", paddedRows},
		{"many operands", manyOperands}, {"many branches", manyBranches},
	}
}

// sliceOfOnePiece makes a select collapse into a plain read when it is inlined.
func sliceOfOnePiece(m *maker) {
	joined := m.must(ops.Concat(m.Builder, 1, m.input(3, 5), m.input(3, 4)))
	m.output(m.must(ops.Slice(m.Builder, joined, ops.Range{Axis: 1, Start: ir.Fixed(5), Step: 1, Count: ir.Fixed(3)})))
}

// anyAndAll reduces bools across the lanes of a mask.
func anyAndAll(m *maker) {
	x := m.given(m.Float(), func(n int) float64 { return float64(n - 100) }, 3, 64)
	positive := m.apply(x, ir.Num(0).Less)
	for _, reducer := range []ir.Reducer{ir.Max, ir.Min} {
		m.output(m.must(ops.Reduce(m.Builder, reducer, positive, []int{1}, false)))
	}
}

// emptyWindow has a maximum of nothing, which no rectifier may raise.
func emptyWindow(m *maker) {
	x := m.apply(m.input(5), ops.ReLU)
	m.output(m.Reduce("pooled", ir.Max, ir.Dims(5), ir.Dims(0), func(i, k []ir.Index) *ir.Expr { return x.At(i[0].Add(k[0])) }))
}

// variableNames has names that are no use in C.
func variableNames(m *maker) {
	for _, name := range []string{"", "$", "é", "axis"} {
		x, v := m.input(40), ir.NewVar(name, 40)
		m.output(m.Add("running", x.Lengths(), ir.Stage{Kind: ir.Scan, Axes: []*ir.Var{v}, Body: x.At(v.Index())}))
	}
}

// stridedWindows slides overlapping windows over data that is strided along the best vector.
func stridedWindows(m *maker) {
	x, w, b := m.input(32, 28), m.param(28, 3, 32), m.param(28, 3, 32)
	m.output(m.Reduce("windows", ir.Sum, ir.Dims(28, 32), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
		return x.At(i[1], i[0].Add(k[0]).Plus(-1)).Mul(w.At(i[0], k[0], i[1])).Add(b.At(i[0], k[0], i[1]))
	}))
}

// primeLength has a long sum that can only be cut into single terms.
func primeLength(m *maker) {
	x := m.input(8191, 8)
	m.output(m.Reduce("sum", ir.Sum, ir.Dims(8), ir.Dims(8191), func(i, k []ir.Index) *ir.Expr {
		return x.At(k[0], i[0]).Tanh().Exp().Tanh().Exp()
	}))
}

// broadcastFactor has a deep product with a factor that varies only along the outermost summed axis.
func broadcastFactor(m *maker) {
	x := m.input(2, 2048, 32)
	m.output(m.Reduce("product", ir.Sum, ir.Dims(12, 32), ir.Dims(2, 2048), func(i, k []ir.Index) *ir.Expr {
		return ir.Value(k[0].Add(i[0])).Mul(x.At(k[0], k[1], i[1]))
	}))
}

// diagonal uses the axis that a pipeline would cut in two subscripts.
func diagonal(m *maker) {
	x, w := m.input(6, 9), m.param(9, 6)
	square := m.must(ops.MatMul(m.Builder, x, w))
	m.output(m.Map("diagonal", ir.Dims(6), func(i []ir.Index) *ir.Expr { return square.At(i[0], i[0]) }))
}

// paddedRows has a padded product whose operand comes from the same pipeline, which runs along two axes.
func paddedRows(m *maker) {
	shape := []int{7, 31, 40}
	x, w := m.input(append(shape, 3)...), m.param(9, 16)
	rows := m.Reduce("rows", ir.Max, ir.Dims(shape...), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0], i[1], i[2], k[0])
	})
	filtered := m.Reduce("filtered", ir.Sum, ir.Dims(append(shape, 16)...), ir.Dims(9), func(i, k []ir.Index) *ir.Expr {
		return rows.At(i[0], i[1], i[2].Add(k[0]).Plus(-4)).Mul(w.At(k[0], i[3]))
	})
	m.output(filtered, m.Map("turned", ir.Dims(40, 31, 3), func(i []ir.Index) *ir.Expr { return rows.At(i[2], i[1], i[0]) }))
}

// manyOperands reads more tensors than one kernel takes: in a sum, in a sum within a loop, and in a concatenation.
func manyOperands(m *maker) {
	var parts []*ir.Tensor
	for range 70 {
		parts = append(parts, m.input(3, 5))
	}
	sum := func(total *ir.Expr, i []ir.Index) *ir.Expr {
		for _, part := range parts {
			total = total.Add(part.At(i...))
		}
		return total
	}
	state := ir.NewTensor(ir.Computed, "state", m.Float(), 3, 5)
	m.Loop(ir.Fixed(3), false, func(step ir.Index) {
		m.Define(state, func(i []ir.Index) *ir.Expr { return sum(state.At(step.Plus(-1), i[1]), i) })
	})
	m.output(state, m.Map("sum", ir.Dims(2, 3, 5), func(i []ir.Index) *ir.Expr { return sum(ir.Num(1), i[1:]) }))
	m.output(m.must(ops.Concat(m.Builder, 1, parts...)))
}

// manyBranches makes many choices between scalars, each of which leaves its mark on the result.
func manyBranches(m *maker) {
	const count = 80
	x := m.input(count)
	m.output(m.Map("chosen", nil, func([]ir.Index) *ir.Expr {
		total := ir.Const(m.Float(), 0)
		for n := range count {
			term := x.At(ir.Fixed(n))
			total = ir.Select(term.Less(ir.Num(0)), total.Sub(term), total)
		}
		return total
	}))
}
