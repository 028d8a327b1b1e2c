package onnx

import (
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var reductionOperators = []operator{
	{"ArgMax", 1, 1, 1, position(ir.ArgMax), ""},
	{"ArgMin", 1, 1, 1, position(ir.ArgMin), ""},
	{"CumProd", 26, 2, 2, cumulative(ir.Product), "No gradient."},
	{"CumSum", 11, 2, 2, cumulative(ir.Sum), ""},
	{"LogCumSumExp", 29, 1, 1, logCumSumExp, ""},
	{"ReduceL1", 1, 1, 2, sumOf((*ir.Expr).Abs, same), ""},
	{"ReduceL2", 1, 1, 2, sumOf(ops.Square, (*ir.Expr).Sqrt), ""},
	{"ReduceLogSum", 1, 1, 2, sumOf(same, (*ir.Expr).Log), ""},
	{"ReduceLogSumExp", 1, 1, 2, reduceLogSumExp, ""},
	{"ReduceMax", 1, 1, 2, reduceBy(ir.Max), ""},
	{"ReduceMean", 1, 1, 2, reduceMean, ""},
	{"ReduceMin", 1, 1, 2, reduceBy(ir.Min), ""},
	{"ReduceProd", 1, 1, 2, reduceBy(ir.Product), ""},
	{"ReduceSum", 1, 1, 2, reduceBy(ir.Sum), ""},
	{"ReduceSumSquare", 1, 1, 2, sumOf(ops.Square, same), ""},
}

func same(x *ir.Expr) *ir.Expr { return x }

func (n *node) over(shape ir.Shape, axes []int, keep bool) ops.Reduction {
	r, err := ops.Over(shape, n.axes(axes, len(shape)), keep)
	n.check(err)
	return r
}

// reduction reads the axes of one of the Reduce operators.
func (n *node) reduction() ops.Reduction {
	x, since := n.in(0), 18
	if n.proto.Op.Name == "ReduceSum" {
		since = 13
	}
	axes := n.movedAxes(1, since)
	if none := n.opset >= since && n.flag("noop_with_empty_axes"); len(axes) == 0 && !none {
		axes = ops.Span(0, x.Rank())
	}
	return n.over(x.Lengths(), axes, n.intAttr("keepdims", 1) != 0)
}

// reduceEach reduces f of each element of x.
func (n *node) reduceEach(r ops.Reduction, reducer ir.Reducer, x *ir.Tensor, f func(*ir.Expr) *ir.Expr) *ir.Tensor {
	return r.Apply(n.b, n.name, reducer, func(at []ir.Index) *ir.Expr { return f(x.At(at...)) })
}

func reduceBy(reducer ir.Reducer) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		if reducer == ir.Sum || reducer == ir.Product {
			n.numbers(0)
		}
		return n.reduceEach(n.reduction(), reducer, n.in(0), same)
	}
}

// sumOf returns the operator that computes outer(sum of inner(x)).
func sumOf(inner, outer func(*ir.Expr) *ir.Expr) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		x := n.numbers(0)
		return n.each(n.reduceEach(n.reduction(), ir.Sum, x, inner), func(sum *ir.Expr) *ir.Expr { return outer(sum).Cast(x.DType()) })
	}
}

func reduceMean(n *node) *ir.Tensor {
	x := n.numbers(0)
	wide := x
	if !x.DType().IsFloat() {
		wide = n.cast(x, ir.I64)
	}
	return n.cast(n.reduction().Mean(n.b, n.name, ops.ElementsOf(wide)), x.DType())
}

func reduceLogSumExp(n *node) *ir.Tensor {
	x, r := n.floats(0, 0), n.reduction()
	shift := n.each(n.reduceEach(r, ir.Max, x, (*ir.Expr).StopGradient), func(top *ir.Expr) *ir.Expr {
		return ir.Select(top.Abs().Less(ir.Num(math.Inf(1))), top, ir.Num(0))
	})
	sum := r.Apply(n.b, n.name, ir.Sum, func(at []ir.Index) *ir.Expr { return x.At(at...).Sub(r.Read(shift, at)).Exp() })
	return n.compute(sum.Lengths(), func(i []ir.Index) *ir.Expr { return sum.At(i...).Log().Add(shift.At(i...)) })
}

func position(extreme ir.Reducer) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		x := n.numbers(0)
		axis, last := n.axis(n.intAttr("axis", 0), x.Rank()), n.flag("select_last_index")
		r := n.over(x.Lengths(), []int{axis}, n.intAttr("keepdims", 1) != 0)
		n.require(n.atMost(ir.Fixed(1), x.Length(axis)), "axis %d is empty", axis)
		found := r.Apply(n.b, n.name, extreme, func(at []ir.Index) *ir.Expr {
			return x.At(with(at, axis, mirrored(at[axis], x.Length(axis), last))...)
		})
		if last {
			found = n.each(found, ir.Value(x.Length(axis).Plus(-1)).Sub)
		}
		n.setAs(0, found, typeInt64)
		return nil
	}
}

// mirrored counts a subscript from the other end of its axis, if asked to.
func mirrored(i, size ir.Index, reverse bool) ir.Index {
	if reverse {
		return size.Plus(-1).Sub(i)
	}
	return i
}

func cumulative(reducer ir.Reducer) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor { return n.accumulate(reducer) }
}

func (n *node) accumulate(reducer ir.Reducer) *ir.Tensor {
	x := n.numbers(0)
	axis, lag, reverse := n.axis(n.knownInt(1), x.Rank()), int(truth(n.flag("exclusive"))), n.flag("reverse")
	sums := n.b.Scan(n.name, reducer, x.Lengths(), axis, func(i []ir.Index) *ir.Expr {
		return x.AtOr(reducer.Identity(x.DType()).Number(), with(i, axis, mirrored(i[axis].Plus(-lag), x.Length(axis), reverse))...)
	})
	if reverse {
		return n.must(ops.Slice(n.b, sums, ops.Range{Axis: axis, Start: x.Length(axis).Plus(-1), Step: -1, Count: x.Length(axis)}))
	}
	return sums
}

// logCumSumExp is a recurrence, since no one offset keeps the exponentials of every prefix in range.
func logCumSumExp(n *node) *ir.Tensor {
	x := floating(n, 0)
	axis, order := n.axis(n.intAttr("axis", 0), x.Rank()), ops.Span(0, x.Rank())
	if isEmpty(x) {
		return x
	}
	order[0], order[axis] = axis, 0
	x = n.must(ops.Transpose(n.b, x, order))
	y := ir.NewShaped(ir.Computed, n.name, x.DType(), x.Lengths())
	n.b.Loop(x.Length(0), false, func(ir.Index) {
		n.b.Define(y, func(i []ir.Index) *ir.Expr {
			a, b := y.AtOr(math.Inf(-1), with(i, 0, i[0].Plus(-1))...), x.At(i...)
			high, low := ir.Select(a.Less(b), b, a), ir.Select(a.Less(b), a, b)
			return ir.Select(high.Equal(low).And(high.Abs().Equal(ir.Num(math.Inf(1)))), high, high.Add(low.Sub(high).Exp().Log1p()))
		})
	})
	return n.must(ops.Transpose(n.b, y, order))
}
