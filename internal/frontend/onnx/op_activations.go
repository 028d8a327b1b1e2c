package onnx

import (
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var activationOperators = []operator{
	{"Celu", 12, 1, 1, activate, ""},
	{"Dropout", 1, 1, 3, dropout, runsSeed},
	{"Elu", 1, 1, 1, activate, ""},
	{"GeGLU", 29, 2, 2, gated(gelu), ""},
	{"Gelu", 20, 1, 1, gelu, ""},
	{"HardSigmoid", 1, 1, 1, activate, ""},
	{"HardSwish", 14, 1, 1, activate, ""},
	{"Hardmax", 1, 1, 1, hardmax, ""},
	{"LeakyRelu", 1, 1, 1, activate, ""},
	{"LogSoftmax", 1, 1, 1, logSoftmax, ""},
	{"Mish", 18, 1, 1, activate, ""},
	{"PRelu", 1, 2, 2, prelu, ""},
	{"Relu", 1, 1, 1, activate, ""},
	{"Selu", 1, 1, 1, activate, ""},
	{"Shrink", 9, 1, 1, activate, ""},
	{"Sigmoid", 1, 1, 1, activate, ""},
	{"Softmax", 1, 1, 1, softmax, ""},
	{"Softplus", 1, 1, 1, activate, ""},
	{"Softsign", 1, 1, 1, activate, ""},
	{"SwiGLU", 28, 2, 2, gated(activation("Swish")), ""},
	{"Swish", 24, 1, 1, activate, ""},
	{"Tanh", 1, 1, 1, activate, ""},
	{"ThresholdedRelu", 10, 1, 1, activate, ""},
}

// A coefficient returns the number of that name, from a node's attributes or a recurrent net's lists.
type coefficient func(name string, otherwise float64) *ir.Expr

var zero, one = ir.Num(0), ir.Num(1)

// activations holds the functions of one element, for operators, for what is fused into them, and for the gates of recurrent nets.
var activations = map[string]func(c coefficient) ops.Activation{
	"Relu":     plain(ops.ReLU),
	"Sigmoid":  plain((*ir.Expr).Sigmoid),
	"Tanh":     plain((*ir.Expr).Tanh),
	"Softplus": plain(ops.Softplus),
	"Softsign": plain(func(x *ir.Expr) *ir.Expr { return x.Div(one.Add(x.Abs())) }),
	"Mish":     plain(func(x *ir.Expr) *ir.Expr { return x.Mul(ops.Softplus(x).Tanh()) }),
	"HardSwish": plain(func(x *ir.Expr) *ir.Expr {
		return x.Mul(hardSigmoid(x, ir.Num(1.0/6), ir.Num(0.5)))
	}),

	"LeakyRelu":       withAlpha(0.01, ops.LeakyReLU),
	"Elu":             withAlpha(1, ops.ELU),
	"Celu":            withAlpha(1, func(x, alpha *ir.Expr) *ir.Expr { return ir.Select(zero.Less(x), x, alpha.Mul(x.Div(alpha).Expm1())) }),
	"Swish":           withAlpha(1, swish),
	"QuickGelu":       withAlpha(float64(float32(1.702)), swish),
	"ThresholdedRelu": withAlpha(1, func(x, alpha *ir.Expr) *ir.Expr { return ir.Select(x.LessEq(alpha), zero, x) }),

	"HardSigmoid": withTwo("alpha", 0.2, "beta", 0.5, hardSigmoid),
	"Clip":        withTwo("min", math.Inf(-1), "max", math.Inf(1), func(x, low, high *ir.Expr) *ir.Expr { return x.Max(low).Min(high) }),
	"Affine":      withTwo("alpha", 1, "beta", 0, func(x, alpha, beta *ir.Expr) *ir.Expr { return x.Mul(alpha).Add(beta) }),
	"ScaledTanh":  withTwo("alpha", 1, "beta", 1, func(x, alpha, beta *ir.Expr) *ir.Expr { return alpha.Mul(x.Mul(beta).Tanh()) }),
	"Selu": withTwo("alpha", 1.67326319217681884765625, "gamma", 1.05070102214813232421875, func(x, alpha, gamma *ir.Expr) *ir.Expr {
		return gamma.Mul(ops.ELU(x, alpha))
	}),
	"Shrink": withTwo("lambd", 0.5, "bias", 0, func(x, limit, bias *ir.Expr) *ir.Expr {
		return ir.Select(x.Less(limit.Neg()), x.Add(bias), ir.Select(limit.Less(x), x.Sub(bias), zero))
	}),
}

func plain(f ops.Activation) func(coefficient) ops.Activation {
	return func(coefficient) ops.Activation { return f }
}

func withAlpha(otherwise float64, f func(x, alpha *ir.Expr) *ir.Expr) func(coefficient) ops.Activation {
	return func(c coefficient) ops.Activation {
		alpha := c("alpha", otherwise)
		return func(x *ir.Expr) *ir.Expr { return f(x, alpha) }
	}
}

func withTwo(first string, a float64, second string, b float64, f func(x, a, b *ir.Expr) *ir.Expr) func(coefficient) ops.Activation {
	return func(c coefficient) ops.Activation {
		a, b := c(first, a), c(second, b)
		return func(x *ir.Expr) *ir.Expr { return f(x, a, b) }
	}
}

func swish(x, alpha *ir.Expr) *ir.Expr { return x.Mul(x.Mul(alpha).Sigmoid()) }

func hardSigmoid(x, alpha, beta *ir.Expr) *ir.Expr { return one.Min(zero.Max(x.Mul(alpha).Add(beta))) }

func activate(n *node) *ir.Tensor { return activation(n.proto.Op.Name)(n) }

func activation(name string) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		x := n.numbers(0)
		f := activations[name](func(name string, otherwise float64) *ir.Expr { return ir.Num(n.floatAttr(name, otherwise)) })
		return n.each(x, func(e *ir.Expr) *ir.Expr { return f(e).Cast(x.DType()) })
	}
}

// gated multiplies the second input by an activation of the first.
func gated(gate func(*node) *ir.Tensor) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		n.sameType(floating(n, 0), n.shaped(1, n.in(0).Lengths()...))
		return n.combine(gate(n), n.in(1), (*ir.Expr).Mul)
	}
}

func gelu(n *node) *ir.Tensor {
	if n.choice("approximate", "none", "tanh") == "tanh" {
		return n.each(floating(n, 0), ops.GELUTanh)
	}
	return n.each(floating(n, 0), ops.GELU)
}

func prelu(n *node) *ir.Tensor {
	x, slope := n.numbers(0), n.in(1)
	n.sameType(x, slope)
	if n.opset < 7 && slope.Rank() == 1 {
		slope = n.alignAt(slope, 1, x.Rank())
	}
	y := n.combine(x, slope, ops.LeakyReLU)
	n.require(n.b.SameShape(y.Lengths(), x.Lengths()), "a slope of shape %v does not suit an input of shape %v", slope.Lengths(), x.Lengths())
	return y
}

func (n *node) softmaxAxes() []int { return n.softmaxAxesIn(n.opset, 1) }

// softmaxAxesIn returns one axis. Before opset 13 it returns all from that one on, which has another default.
func (n *node) softmaxAxesIn(opset, oldDefault int) []int {
	rank := n.floats(0, 1).Rank()
	if opset < 13 {
		return ops.Span(n.axis(n.intAttr("axis", oldDefault), rank), rank)
	}
	return []int{n.axis(n.intAttr("axis", -1), rank)}
}

func softmax(n *node) *ir.Tensor { return n.must(ops.Softmax(n.b, n.in(0), n.softmaxAxes()...)) }

func logSoftmax(n *node) *ir.Tensor { return n.must(ops.LogSoftmax(n.b, n.in(0), n.softmaxAxes()...)) }

func hardmax(n *node) *ir.Tensor {
	x, axes := n.in(0), n.softmaxAxes()
	r, first, end := n.over(x.Lengths(), axes, false), axes[0], axes[0]+len(axes)
	best := n.reduceEach(r, ir.ArgMax, x, same)
	return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
		return r.Read(best, i).Equal(ir.Value(x.Lengths()[first:end].Flatten(i[first:end]))).Cast(x.DType())
	})
}

func dropout(n *node) *ir.Tensor {
	x := floating(n, 0)
	y, kept := x, (*ir.Tensor)(nil)
	if rate := n.dropoutRate(); rate > 0 {
		y, kept = ops.Dropout(n.b, x, rate)
	} else if n.wants(1) {
		kept = n.compute(x.Lengths(), func([]ir.Index) *ir.Expr { return ir.Const(ir.Bool, 1) })
	}
	if n.wants(1) && n.opset < 10 {
		kept = n.cast(kept, x.DType())
	}
	if n.wants(1) {
		n.set(1, kept)
	}
	return y
}

// dropoutRate is 0 unless the node is in training mode, which before opset 12 is the runtime's choice.
func (n *node) dropoutRate() float64 {
	rate, active := 0.5, n.Training
	if n.opset < 12 {
		rate, active = n.floatAttr("ratio", rate), !n.flag("is_test") && active
	} else {
		n.ignore("seed")
		active = n.trainingMode() && n.has(2) && n.holds(n.inputs[2])
	}
	if !active {
		return 0
	}
	if n.has(1) {
		given := n.known(1)
		n.require(given.Len() == 1, "its ratio has shape %v, but must be one number", given.Shape)
		rate = given.At(0)
	}
	n.require(rate >= 0 && rate < 1, "its ratio is %g, but must be at least 0 and below 1", rate)
	return rate
}
