package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var arithmeticOperators = []operator{
	{"Abs", 1, 1, 1, unary(numeric, ir.OpAbs), ""},
	{"Acos", 7, 1, 1, unary(floating, ir.OpAcos), ""},
	{"Acosh", 9, 1, 1, unary(floating, ir.OpAcosh), ""},
	{"Add", 1, 2, 2, binaryOperator(numeric, ir.OpAdd), ""},
	{"And", 1, 2, 2, binaryOperator(logical, ir.OpAnd), ""},
	{"Asin", 7, 1, 1, unary(floating, ir.OpAsin), ""},
	{"Asinh", 9, 1, 1, unary(floating, ir.OpAsinh), ""},
	{"Atan", 7, 1, 1, unary(floating, ir.OpAtan), ""},
	{"Atanh", 9, 1, 1, unary(floating, ir.OpAtanh), ""},
	{"BitShift", 11, 2, 2, bitShift, ""},
	{"BitwiseAnd", 18, 2, 2, binaryOperator(integral, ir.OpAnd), ""},
	{"BitwiseNot", 18, 1, 1, unary(integral, ir.OpNot), ""},
	{"BitwiseOr", 18, 2, 2, binaryOperator(integral, ir.OpOr), ""},
	{"BitwiseXor", 18, 2, 2, binaryOperator(integral, ir.OpXor), ""},
	{"Ceil", 1, 1, 1, unary(floating, ir.OpCeil), ""},
	{"Clip", 1, 1, 3, clip, ""},
	{"Cos", 7, 1, 1, unary(floating, ir.OpCos), ""},
	{"Cosh", 9, 1, 1, unary(floating, ir.OpCosh), ""},
	{"Div", 1, 2, 2, binaryOperator(numeric, ir.OpDiv), "An integer divided by 0 is 0."},
	{"Equal", 1, 2, 2, binaryOperator((*node).in, ir.OpEqual), ""},
	{"Erf", 9, 1, 1, unary(floating, ir.OpErf), ""},
	{"Exp", 1, 1, 1, unary(floating, ir.OpExp), ""},
	{"Expm1", 29, 1, 1, unary(floating, ir.OpExpm1), ""},
	{"Floor", 1, 1, 1, unary(floating, ir.OpFloor), ""},
	{"Greater", 1, 2, 2, swapped(ir.OpLess), ""},
	{"GreaterOrEqual", 12, 2, 2, swapped(ir.OpLessEq), ""},
	{"IsInf", 10, 1, 1, isInf, ""},
	{"IsNaN", 9, 1, 1, isNaN, ""},
	{"Less", 1, 2, 2, binaryOperator(numeric, ir.OpLess), ""},
	{"LessOrEqual", 12, 2, 2, binaryOperator(numeric, ir.OpLessEq), ""},
	{"Log", 1, 1, 1, unary(floating, ir.OpLog), ""},
	{"Log1p", 29, 1, 1, unary(floating, ir.OpLog1p), ""},
	{"Max", 1, 1, many, variadic(ir.OpMax), ""},
	{"Mean", 1, 1, many, mean, ""},
	{"Min", 1, 1, many, variadic(ir.OpMin), ""},
	{"Mod", 10, 2, 2, modulo, ""},
	{"Mul", 1, 2, 2, binaryOperator(numeric, ir.OpMul), ""},
	{"Neg", 1, 1, 1, unary(numeric, ir.OpNeg), ""},
	{"Not", 1, 1, 1, unary(logical, ir.OpNot), ""},
	{"Or", 1, 2, 2, binaryOperator(logical, ir.OpOr), ""},
	{"Pow", 1, 2, 2, power, ""},
	{"Reciprocal", 1, 1, 1, reciprocal, ""},
	{"Round", 11, 1, 1, unary(floating, ir.OpRound), ""},
	{"Sign", 9, 1, 1, unary(numeric, ir.OpSign), ""},
	{"Sin", 7, 1, 1, unary(floating, ir.OpSin), ""},
	{"Sinh", 9, 1, 1, unary(floating, ir.OpSinh), ""},
	{"Sqrt", 1, 1, 1, unary(floating, ir.OpSqrt), ""},
	{"Sub", 1, 2, 2, binaryOperator(numeric, ir.OpSub), ""},
	{"Sum", 1, 1, many, variadic(ir.OpAdd), ""},
	{"Tan", 7, 1, 1, unary(floating, ir.OpTan), ""},
	{"Where", 9, 3, 3, where, ""},
	{"Xor", 1, 2, 2, binaryOperator(logical, ir.OpXor), ""},
}

// A domain returns input i, once it has checked its type.
type domain func(n *node, i int) *ir.Tensor

var numeric, integral domain = (*node).numbers, (*node).integers

func floating(n *node, i int) *ir.Tensor { return n.floats(i, 0) }

func logical(n *node, i int) *ir.Tensor {
	n.require(n.in(i).DType() == ir.Bool, "its input %d is %s, but must be bool", i, n.inputs[i].elem)
	return n.in(i)
}

func unary(input domain, op ir.Op) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		return n.each(input(n, 0), func(x *ir.Expr) *ir.Expr { return ir.Unary(op, x) })
	}
}

func binaryOperator(input domain, op ir.Op) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		return n.pairwise(input, func(a, b *ir.Expr) *ir.Expr { return ir.Binary(op, a, b) })
	}
}

func swapped(op ir.Op) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		return n.pairwise(numeric, func(a, b *ir.Expr) *ir.Expr { return ir.Binary(op, b, a) })
	}
}

// pairwise combines two inputs of one type.
func (n *node) pairwise(input domain, f func(a, b *ir.Expr) *ir.Expr) *ir.Tensor {
	a, b := input(n, 0), input(n, 1)
	n.sameType(a, b)
	if a.DType() == ir.I64 && a.Role() == ir.Constant && b.Role() == ir.Constant && isSingle(a) {
		a = n.each(a, same) // Two plain numbers would be combined at once, in float64.
	}
	return n.combine(a, b, f)
}

// combine broadcasts as NumPy does, or before opset 7 from the axis that the node names.
func (n *node) combine(a, b *ir.Tensor, f func(a, b *ir.Expr) *ir.Expr) *ir.Tensor {
	if n.opset < 7 {
		if n.ignore("broadcast"); n.hasAttribute("axis") {
			b = n.alignAt(b, n.axis(n.intAttr("axis", 0), a.Rank()), a.Rank())
		}
	}
	return n.must(ops.Elementwise(n.b, n.name, func(x []*ir.Expr) *ir.Expr { return f(x[0], x[1]) }, n.stretched(a, b)...))
}

// alignAt adds axes of size 1 to t, so that it broadcasts to a shape of the given rank from an axis on.
func (n *node) alignAt(t *ir.Tensor, axis, rank int) *ir.Tensor {
	return n.reshape(t, slices.Concat(t.Lengths(), slices.Repeat(ir.Dims(1), max(rank-axis-t.Rank(), 0))))
}

func variadic(op ir.Op) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		n.numbers(0)
		n.checkLength(len(n.inputs))
		n.sameType(n.allInputs()...)
		return n.must(ops.Fold(n.b, n.name, op, n.stretched(n.allInputs()...)...))
	}
}

func mean(n *node) *ir.Tensor {
	return n.each(variadic(ir.OpAdd)(n), func(sum *ir.Expr) *ir.Expr { return sum.Div(ir.Num(float64(len(n.inputs)))) })
}

func reciprocal(n *node) *ir.Tensor { return n.each(floating(n, 0), ir.Num(1).Div) }

func power(n *node) *ir.Tensor {
	base := n.numbers(0)
	n.numbers(1)
	exact := base.DType()
	if !exact.IsFloat() {
		exact = ir.F64
	}
	return n.combine(base, n.setting(1), func(x, y *ir.Expr) *ir.Expr { return x.Cast(exact).Pow(y.Cast(exact)).Cast(base.DType()) })
}

func modulo(n *node) *ir.Tensor {
	truncated := n.flag("fmod")
	return n.pairwise(numeric, func(a, b *ir.Expr) *ir.Expr {
		rest := ir.Binary(ir.OpRem, a, b)
		if truncated || a.DType() == ir.U8 {
			return rest
		}
		opposed := rest.Less(zero).And(zero.Less(b)).Or(zero.Less(rest).And(b.Less(zero)))
		return ir.Select(opposed, rest.Add(b), rest)
	})
}

// bitShift multiplies or divides by a power of two, in int64. A shift that is too long, or negative, reads 0 for that.
func bitShift(n *node) *ir.Tensor {
	n.needs("direction")
	left := n.choice("direction", "LEFT", "RIGHT") == "LEFT"
	limits, narrow := ranges[n.inputs[0].elem]
	n.require(narrow, "its input is %s, but must be an integer of up to 32 bits", n.inputs[0].elem)
	var powers []int
	for p := 1; float64(p) < limits.high-limits.low; p *= 2 {
		powers = append(powers, p)
	}
	factors := intConstant(n.name, powers, len(powers))
	return n.pairwise(integral, func(x, by *ir.Expr) *ir.Expr {
		factor := factors.At(by.Index())
		if left {
			return x.Mul(factor).Cast(x.DType())
		}
		// The complement of a negative number is not negative, and its zeros come back as the sign.
		return ir.Select(x.Less(zero), x.Not().Div(factor).Not(), x.Div(factor)).Cast(x.DType())
	})
}

func clip(n *node) *ir.Tensor {
	x := n.numbers(0)
	low, high := n.bound("min", 1), n.bound("max", 2)
	return n.each(x, func(e *ir.Expr) *ir.Expr {
		if low != nil {
			e = e.Max(low.Cast(x.DType()))
		}
		if high != nil {
			e = e.Min(high.Cast(x.DType()))
		}
		return e
	})
}

// bound returns a limit of Clip, or nil.
func (n *node) bound(name string, i int) *ir.Expr {
	if n.opset < 11 && n.hasAttribute(name) {
		return ir.Num(n.floatAttr(name, 0))
	}
	return n.scalar(i, nil)
}

func isNaN(n *node) *ir.Tensor {
	return n.each(floating(n, 0), func(x *ir.Expr) *ir.Expr { return x.Equal(x).Not() })
}

func isInf(n *node) *ir.Tensor {
	return n.each(floating(n, 0), func(x *ir.Expr) *ir.Expr {
		detect := func(name string, sign int) *ir.Expr {
			return x.Equal(ir.Num(math.Inf(sign))).And(ir.Const(ir.Bool, float64(n.intAttr(name, 1))))
		}
		return detect("detect_positive", 1).Or(detect("detect_negative", -1))
	})
}

func where(n *node) *ir.Tensor {
	n.sameType(n.in(1), n.in(2))
	operands := n.stretched(logical(n, 0), n.in(1), n.in(2))
	return n.must(ops.Elementwise(n.b, n.name, func(x []*ir.Expr) *ir.Expr { return ir.Select(x[0], x[1], x[2]) }, operands...))
}
