package onnx

import (
	"cmp"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const inWideIntegers = "Exact, on integer kernels."

var conversionOperators = []operator{
	{"Cast", 6, 1, 1, castTo, "A cast to float16 or bfloat16 rounds."},
	{"CastLike", 15, 2, 2, castLike, ""},
	{"ConvInteger", 10, 2, 4, convInteger, inWideIntegers},
	{"DequantizeLinear", 10, 2, 3, dequantizeLinear, ""},
	{"DynamicQuantizeLinear", 11, 1, 1, dynamicQuantizeLinear, ""},
	{"MatMulInteger", 10, 2, 4, matMulInteger, inWideIntegers},
	{"QLinearConv", 10, 8, 9, qLinearConv, inWideIntegers},
	{"QLinearMatMul", 10, 8, 8, qLinearMatMul, inWideIntegers},
	{"QuantizeLinear", 10, 2, 3, quantizeLinear, "To integers of 2 to 16 bits."},
}

func castTo(n *node) *ir.Tensor {
	n.needs("to")
	return n.convert(dataType(n.intAttr("to", 0)))
}

func castLike(n *node) *ir.Tensor {
	n.in(1)
	return n.convert(n.inputs[1].elem)
}

func (n *node) convert(elem dataType) *ir.Tensor {
	n.ignore("saturate", "round_mode") // Both are for 8-bit floats.
	if x := n.in(0); elem == n.inputs[0].elem {
		n.outputs[0] = n.inputs[0]
	} else if _, half := halves[elem]; half {
		n.setAs(0, n.each(n.cast(x, n.dtype(elem)), func(e *ir.Expr) *ir.Expr { return roundedTo(e, elem) }), elem)
	} else {
		n.setAs(0, n.cast(x, n.dtype(elem)), elem)
	}
	return nil
}

// spread returns the reader of input i, a scale or zero point, at subscripts of x. It holds one
// number, or one for each position or block of an axis, or it broadcasts. An omitted one is 0.
func (n *node) spread(i int, x *ir.Tensor, axis, block int) element {
	t := n.optional(i)
	switch {
	case t == nil || isSingle(t):
		number := n.scalar(i, zero)
		return func([]ir.Index) *ir.Expr { return number }
	case block > 0:
		axis = n.axis(axis, x.Rank())
		n.shaped(i, with(x.Lengths(), axis, ir.Fixed(ceilDiv(x.Dim(axis), block)))...)
		return func(at []ir.Index) *ir.Expr { return t.At(with(at, axis, at[axis].Div(block))...) }
	case t.Rank() == 1:
		axis = n.axis(axis, x.Rank())
		n.shaped(i, x.Length(axis))
		return func(at []ir.Index) *ir.Expr { return t.At(at[axis]) }
	}
	return n.broadcast(t, x.Lengths())
}

// centred returns input i less the zero point in another input, as int32.
func (n *node) centred(i, zeroPoint, axis, block int) *ir.Tensor {
	x := n.levelsIn(i)
	origin := n.spread(zeroPoint, x, axis, block)
	return n.compute(x.Lengths(), func(at []ir.Index) *ir.Expr { return x.At(at...).Cast(ir.I32).Sub(origin(at).Cast(ir.I32)) })
}

// dequantized returns the numbers that input i stands for, by the scale and the zero point in two others.
func (n *node) dequantized(i, scale, zeroPoint, axis, block int) *ir.Tensor {
	floating(n, scale)
	x := n.centred(i, zeroPoint, axis, block)
	step := n.spread(scale, x, axis, block)
	return n.compute(x.Lengths(), func(at []ir.Index) *ir.Expr { return x.At(at...).Mul(step(at)) })
}

func dequantizeLinear(n *node) *ir.Tensor {
	y := n.dequantized(0, 1, 2, n.intAttr("axis", 1), n.intAttr("block_size", 0))
	elem := cmp.Or(dataType(n.intAttr("output_dtype", 0)), n.inputs[1].elem)
	n.setAs(0, n.cast(y, n.dtype(elem)), elem)
	return nil
}

// saturated returns levels that are rounded, moved by a zero point and held within a type's range.
func (n *node) saturated(shape ir.Shape, elem dataType, level, origin element) *ir.Tensor {
	limits, narrow := ranges[elem]
	n.require(narrow && limits.high < 1<<16, "it cannot quantise to %s", elem)
	levels := n.compute(shape, level)
	clamped := func(excess float64, dtype ir.DType) *ir.Tensor {
		return n.compute(shape, func(i []ir.Index) *ir.Expr {
			level := levels.At(i...).Round().Add(origin(i).Add(ir.Num(excess)))
			return level.Max(ir.Num(limits.low + excess)).Min(ir.Num(limits.high + excess)).Cast(dtype)
		})
	}
	if elem == typeInt8 {
		return fromBytes(n.b, n.name, clamped(-limits.low, ir.U8))
	}
	return clamped(0, n.dtype(elem))
}

// quantize sets the first output to saturated levels.
func (n *node) quantize(shape ir.Shape, elem dataType, level, origin element) *ir.Tensor {
	n.outputs[0] = &value{tensor: n.saturated(shape, elem, level, origin), elem: elem}
	return nil
}

func quantizeLinear(n *node) *ir.Tensor {
	n.ignore("saturate", "precision")
	x, axis, block := n.numbers(0), n.intAttr("axis", 1), n.intAttr("block_size", 0)
	elem := dataType(n.intAttr("output_dtype", 0))
	if floating(n, 1); n.has(2) {
		elem = n.inputs[2].elem
	} else if elem == typeUndefined {
		elem = typeUint8
	}
	scale := n.spread(1, x, axis, block)
	return n.quantize(x.Lengths(), elem, func(i []ir.Index) *ir.Expr { return x.At(i...).Div(scale(i)) }, n.spread(2, x, axis, block))
}

// quantizeByRange spreads x's range, with 0, over uint8. Each position of the first few axes has a range apart.
func (n *node) quantizeByRange(x *ir.Tensor, apart int) (levels, scale, origin *ir.Tensor) {
	rest, top := n.over(x.Lengths(), ops.Span(apart, x.Rank()), false), ir.Num(255)
	low, high := n.reduceEach(rest, ir.Min, x, zero.Min), n.reduceEach(rest, ir.Max, x, zero.Max)
	scale = n.compute(low.Lengths(), func(i []ir.Index) *ir.Expr {
		return ir.Select(low.At(i...).Equal(high.At(i...)), one, high.At(i...).Sub(low.At(i...)).Div(top))
	})
	origin = n.compute(low.Lengths(), func(i []ir.Index) *ir.Expr {
		return low.At(i...).Neg().Div(scale.At(i...)).Min(top).Round().Cast(ir.U8)
	})
	return n.saturated(x.Lengths(), typeUint8,
		func(i []ir.Index) *ir.Expr { return x.At(i...).Div(rest.Read(scale, i)) },
		func(i []ir.Index) *ir.Expr { return rest.Read(origin, i) }), scale, origin
}

func dynamicQuantizeLinear(n *node) *ir.Tensor {
	levels, scale, origin := n.quantizeByRange(floating(n, 0), 0)
	n.set(1, scale)
	n.set(2, origin)
	return levels
}

func matMulInteger(n *node) *ir.Tensor {
	n.setAs(0, n.must(ops.MatMul(n.b, n.centred(0, 2, -2, 0), n.centred(1, 3, -1, 0))), typeInt32)
	return nil
}

func convInteger(n *node) *ir.Tensor {
	n.setAs(0, n.convolve(n.centred(0, 2, 1, 0), n.centred(1, 3, 0, 0), nil), typeInt32)
	return nil
}

func qLinearMatMul(n *node) *ir.Tensor {
	return n.requantize(n.must(ops.MatMul(n.b, n.centred(0, 2, -2, 0), n.centred(3, 5, -1, 0))), -2, -1)
}

func qLinearConv(n *node) *ir.Tensor {
	return n.requantize(n.convolve(n.centred(0, 2, 1, 0), n.centred(3, 5, 0, 0), n.optional(8)), 1, 1)
}

// requantize finishes a QLinear operator. The scales of its two operands run along the given axes of the sums.
func (n *node) requantize(sums *ir.Tensor, leftAxis, rightAxis int) *ir.Tensor {
	floating(n, 1)
	left, right, result := n.spread(1, sums, leftAxis, 0), n.spread(4, sums, rightAxis, 0), n.spread(6, sums, leftAxis, 0)
	return n.quantize(sums.Lengths(), n.inputs[7].elem, func(i []ir.Index) *ir.Expr {
		return sums.At(i...).Mul(left(i).Mul(right(i)).Div(result(i)))
	}, n.spread(7, sums, leftAxis, 0))
}
