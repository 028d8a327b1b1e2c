package onnx

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var poolingOperators = []operator{
	{"AveragePool", 1, 1, 1, averagePool, ""},
	{"GlobalAveragePool", 1, 1, 1, globalAveragePool, ""},
	{"GlobalLpPool", 2, 1, 1, globalLpPool, ""},
	{"GlobalMaxPool", 1, 1, 1, globalMaxPool, ""},
	{"LpPool", 2, 1, 1, lpPool, ""},
	{"MaxPool", 1, 1, 1, maxPool, ""},
	{"MaxUnpool", 9, 2, 3, maxUnpool, "Indices count in `output_shape`, as in ONNX Runtime and PyTorch."},
}

func (n *node) pooling(x *ir.Tensor) sliding {
	n.needs("kernel_shape")
	w := n.sliding(x.Lengths(), n.intsAttr("kernel_shape"))
	n.check(checkShape(w.Kernel))
	if n.flag("ceil_mode") && w.autoPad == "NOTSET" {
		w.Rounding = ops.Ceil
	}
	return w
}

func maxPool(n *node) *ir.Tensor {
	x := n.numbers(0)
	if columnMajor := n.flag("storage_order"); n.wants(1) {
		_, w := n.slide(n.pooling(x), x, nil)
		n.setAs(1, n.must(ops.MaxPoolIndices(n.b, x, w, columnMajor)), typeInt64)
	}
	x, w := n.slide(n.pooling(x), x, ir.Max.Identity(x.DType()))
	return n.must(ops.MaxPool(n.b, x, w))
}

func averagePool(n *node) *ir.Tensor {
	x, divisor, fill := floating(n, 0), ops.CountInput, (*ir.Expr)(nil)
	if n.flag("count_include_pad") {
		divisor, fill = ops.CountPadded, zero
	}
	x, w := n.slide(n.pooling(x), x, fill)
	return n.must(ops.AvgPool(n.b, x, w, divisor))
}

// lpNorm returns (sum of |x|^p)^(1/p), for the attribute p and a way to sum.
func (n *node) lpNorm(x *ir.Tensor, sum func(*ir.Tensor) (*ir.Tensor, error)) *ir.Tensor {
	p := float64(n.intAttr("p", 2))
	n.require(p > 0, "p is %g, but must be positive", p)
	total := n.must(sum(n.each(x, func(e *ir.Expr) *ir.Expr { return e.Abs().Pow(ir.Num(p)) })))
	if p == 2 {
		return n.each(total, (*ir.Expr).Sqrt)
	}
	return n.each(total, func(e *ir.Expr) *ir.Expr { return e.Pow(ir.Num(1 / p)) })
}

func lpPool(n *node) *ir.Tensor {
	return n.lpNorm(floating(n, 0), func(x *ir.Tensor) (*ir.Tensor, error) {
		x, w := n.slide(n.pooling(x), x, zero)
		return ops.SumPool(n.b, x, w)
	})
}

func (n *node) spatialAxes() []int { return ops.Span(2, n.floats(0, 2).Rank()) }

func globalAveragePool(n *node) *ir.Tensor {
	return n.must(ops.Mean(n.b, n.in(0), n.spatialAxes(), true))
}

func globalMaxPool(n *node) *ir.Tensor {
	return n.must(ops.Reduce(n.b, ir.Max, n.in(0), n.spatialAxes(), true))
}

func globalLpPool(n *node) *ir.Tensor {
	return n.lpNorm(floating(n, 0), func(x *ir.Tensor) (*ir.Tensor, error) { return ops.Reduce(n.b, ir.Sum, x, n.spatialAxes(), true) })
}

func maxUnpool(n *node) *ir.Tensor {
	x := floating(n, 0)
	w, shape := n.pooling(x), x.Lengths()
	for d, size := range x.Lengths()[2:] {
		shape[2+d] = w.covered(d, size).Plus(-w.PadBefore[d] - w.PadAfter[d])
	}
	if n.has(2) {
		shape = n.sizes(2)
		n.require(len(shape) == x.Rank(), "output_shape %v does not suit an input of shape %v", shape, x.Lengths())
	}
	n.checkLengths(shape)
	n.shaped(1, x.Lengths()...)
	place := n.subscripts(n.integers(1), shape.Len())
	empty := n.compute(ir.Shape{shape.Len()}, func([]ir.Index) *ir.Expr { return ir.Const(x.DType(), 0) })
	return n.reshape(n.overwrite(empty, x, func(k []ir.Index) []ir.Index { return []ir.Index{place(k...)} }), shape)
}
