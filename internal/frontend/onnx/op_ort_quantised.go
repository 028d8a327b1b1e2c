package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const inFloats = "Computed in floats, and rounded once."

var ortQuantisedOperators = []operator{
	{"DequantizeLinear", 1, 2, 3, dequantizeLinear, ""},
	{"DynamicQuantizeLSTM", 1, 3, 12, dynamicQuantizeLSTM, "Operands are rounded to their levels, and multiplied as floats."},
	{"DynamicQuantizeMatMul", 1, 3, 5, dynamicQuantizeMatMul, inWideIntegers},
	{"GatherBlockQuantized", 1, 3, 4, gatherBlockQuantized, "An index out of range is an error."},
	{"MatMulBnb4", 1, 3, 3, matMulBnb4, ""},
	{"MatMulIntegerToFloat", 1, 4, 7, matMulIntegerToFloat, inWideIntegers},
	{"MatMulNBits", 1, 3, 6, matMulNBits, "Of 2, 4 or 8 bits. The input may be rounded to 8 bits if `accuracy_level` is 4."},
	{"NhwcMaxPool", 1, 1, 1, channelsLast(maxPool, 1), ""},
	{"QEmbedLayerNormalization", 1, 1, 18, qEmbedLayerNormalization, ""},
	{"QGemm", 1, 2, 9, qGemm, inWideIntegers},
	{"QLinearAdd", 1, 2, 8, qLinear(2, binaryOperator(numeric, ir.OpAdd)), inFloats},
	{"QLinearAveragePool", 1, 2, 5, channelsLast(qLinear(1, averagePool), 0), inFloats},
	{"QLinearConcat", 1, 5, many, qLinearConcat, inFloats},
	{"QLinearConv", 1, 8, 9, channelsLast(qLinearConv, 0), inWideIntegers},
	{"QLinearGlobalAveragePool", 1, 2, 5, channelsLast(qLinear(1, globalAveragePool), 0), inFloats},
	{"QLinearLeakyRelu", 1, 2, 5, qLinear(1, activation("LeakyRelu")), inFloats},
	{"QLinearMul", 1, 2, 8, qLinear(2, binaryOperator(numeric, ir.OpMul)), inFloats},
	{"QLinearSigmoid", 1, 2, 5, qLinear(1, activation("Sigmoid")), inFloats},
	{"QLinearSoftmax", 1, 2, 5, qLinearSoftmax, inFloats},
	{"QLinearWhere", 1, 9, 9, qLinearWhere, inFloats},
	{"QuantizeLinear", 1, 2, 3, quantizeLinear, ""},
}

// real returns the numbers that input i stands for. Its scale and its zero point follow it.
func (n *node) real(i int) *ir.Tensor { return n.dequantized(i, i+1, i+2, 1, 0) }

// levels sets the first output to x quantised, by the scale in an input and the zero point after it.
func (n *node) levels(x *ir.Tensor, scale int, elem dataType) *ir.Tensor {
	floating(n, scale)
	step, origin := n.scalar(scale, nil), n.scalar(scale+1, zero)
	return n.quantize(x.Lengths(), elem, func(i []ir.Index) *ir.Expr { return x.At(i...).Div(step) }, func([]ir.Index) *ir.Expr { return origin })
}

// qLinear makes the quantised form of an operator with so many operands.
func qLinear(operands int, lower func(*node) *ir.Tensor) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		reals := make([]*ir.Tensor, operands)
		for k := range reals {
			reals[k] = n.real(3 * k)
		}
		return n.levels(lower(n.on(reals...)), 3*operands, n.inputs[0].elem)
	}
}

// channelsLast lets the attribute of that name, which has a default, move the channels of the first input and output.
func channelsLast(lower func(*node) *ir.Tensor, otherwise int) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor {
		if n.intAttr("channels_last", otherwise) == 0 {
			return lower(n)
		}
		x, elem, last := n.in(0), n.inputs[0].elem, n.in(0).Rank()-1
		n.require(last > 1, "its input has shape %v, but needs at least 3 axes", x.Lengths())
		moved := *n
		moved.inputs = with(n.inputs, 0, &value{tensor: n.must(ops.Transpose(n.b, x, slices.Insert(ops.Span(0, last), 1, last))), elem: elem})
		y := lower(&moved)
		if y == nil {
			y, elem = n.outputs[0].tensor, n.outputs[0].elem
		}
		n.outputs[0] = &value{tensor: n.must(ops.Transpose(n.b, y, slices.Concat([]int{0}, ops.Span(2, last+1), []int{1}))), elem: elem}
		return nil
	}
}

// qLinearSoftmax follows the opset that an attribute names. Like ONNX Runtime, it takes a whole
// number of levels for a probability of 1: 254 for the usual scale, the float32 just above 1/255.
func qLinearSoftmax(n *node) *ir.Tensor {
	x, scale, origin := n.real(0), n.known(3), n.scalar(4, zero)
	n.require(scale.Len() == 1, "its input 3 has shape %v, but must be one number", scale.Shape)
	y := n.must(ops.Softmax(n.b, x, n.on(x).softmaxAxesIn(n.intAttr("opset", n.opset), -1)...))
	whole := ir.Num(math.Floor(float64(1 / float32(scale.At(0)))))
	return n.quantize(y.Lengths(), n.inputs[0].elem,
		func(i []ir.Index) *ir.Expr { return y.At(i...).Mul(whole) }, func([]ir.Index) *ir.Expr { return origin })
}

func qLinearConcat(n *node) *ir.Tensor {
	var parts []*ir.Tensor
	for i := 2; i < len(n.inputs); i += 3 {
		parts = append(parts, n.real(i))
	}
	return n.levels(concat(n.on(parts...)), 0, n.inputs[1].elem)
}

func qLinearWhere(n *node) *ir.Tensor {
	return n.levels(where(n.on(n.in(0), n.real(1), n.real(4))), 7, n.inputs[8].elem)
}

func qGemm(n *node) *ir.Tensor {
	const bias, scale, zeroPoint = 6, 7, 8
	columns := 1 - int(truth(n.flag("transB")))
	sums := n.biased(n.matrixProduct(n.centred(0, 2, 0, 0), n.centred(3, 5, columns, 0)), bias)
	y := n.each(n.scaled(sums, 1, 4), ir.Num(n.floatAttr("alpha", 1)).Mul)
	if !n.has(scale) {
		return y
	}
	return n.levels(y, scale, n.value(zeroPoint).elem)
}

// scaled multiplies integer sums by the scales of their rows and of their columns, which two inputs hold.
func (n *node) scaled(sums *ir.Tensor, rows, columns int) *ir.Tensor {
	floating(n, rows)
	floating(n, columns)
	left, right := n.spread(rows, sums, -2, 0), n.spread(columns, sums, -1, 0)
	return n.compute(sums.Lengths(), func(i []ir.Index) *ir.Expr { return sums.At(i...).Mul(left(i).Mul(right(i))) })
}

func (n *node) scaledProduct(a, b *ir.Tensor, rows, columns int) *ir.Tensor {
	return n.scaled(n.must(ops.MatMul(n.b, a, b)), rows, columns)
}

func matMulIntegerToFloat(n *node) *ir.Tensor {
	return n.biased(n.scaledProduct(n.centred(0, 4, -2, 0), n.centred(1, 5, -1, 0), 2, 3), 6)
}

func dynamicQuantizeMatMul(n *node) *ir.Tensor {
	levels, scale, origin := n.quantizeByRange(floating(n, 0), 0)
	return matMulIntegerToFloat(n.on(levels, n.in(1), scale, n.in(2), origin, n.optional(3), n.optional(4)))
}

// dynamicQuantizeLSTM has weights [directions, inputs, rows], with a scale for each direction or row.
// It quantises the whole sequence by its range, and the hidden state by that of each step.
func dynamicQuantizeLSTM(n *node) *ir.Tensor {
	rounded := func(x *ir.Tensor, apart int) *ir.Tensor {
		levels, scale, origin := n.quantizeByRange(x, apart)
		return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
			return levels.At(i...).Cast(ir.I32).Sub(origin.At(i[:apart]...)).Mul(scale.At(i[:apart]...))
		})
	}
	weight := func(i, scale int) *ir.Tensor {
		stored := n.must(ops.Transpose(n.b, n.integers(i), []int{0, 2, 1}))
		return n.on(stored, n.alignAt(n.in(scale), 0, 3), n.alignAt(n.in(scale+1), 0, 3)).real(0)
	}
	inputs := []*ir.Tensor{rounded(floating(n, 0), 0), weight(inputWeights, 8), weight(hiddenWeights, 10)}
	for i := gateBiases; i <= peepholes; i++ {
		inputs = append(inputs, n.optional(i))
	}
	return n.on(inputs...).longShortTerm(func(hidden *ir.Tensor) *ir.Tensor { return rounded(hidden, 1) })
}

func qEmbedLayerNormalization(n *node) *ir.Tensor {
	inputs := []*ir.Tensor{n.in(0), n.optional(1), nil, nil, nil, nil, nil, n.optional(7)}
	for i := 2; i < 7; i++ {
		if n.has(i) {
			inputs[i] = n.dequantized(i, i+6, i+11, 0, 0)
		}
	}
	return embedLayerNormalization(n.on(inputs...))
}

// codeBits returns the width of the codes that are packed into bytes.
func (n *node) codeBits() int {
	bits := n.intAttr("bits", 4)
	n.require(bits == 2 || bits == 4 || bits == 8, "codes of %d bits are not supported: use 2, 4 or 8", bits)
	return bits
}

// unpacked returns the first count codes of each row of bytes.
func (n *node) unpacked(bytes *ir.Tensor, bits, count int) *ir.Tensor {
	last := bytes.Rank() - 1
	fits := bytes.DType() == ir.U8 && last >= 0 && count <= bytes.Dim(last)*8/bits
	n.require(fits, "%s of shape %v does not hold rows of %d codes of %d bits", bytes.DType(), bytes.Lengths(), count, bits)
	return n.compute(with(bytes.Lengths(), last, ir.Fixed(count)), func(i []ir.Index) *ir.Expr {
		return code(i[last], bits, func(at ir.Index) *ir.Expr { return bytes.At(with(i, last, at)...) })
	})
}

func (n *node) rows(t *ir.Tensor, count int) *ir.Tensor {
	return n.reshape(t, ir.Dims(count, t.Len()/count))
}

// midpoint is the zero point of packed codes that have none.
func (n *node) midpoint(bits int) *ir.Tensor { return intConstant(n.name, []int{1 << (bits - 1)}) }

// matMulNBits has a row of packed codes for each output, in blocks that each have a scale and a zero point.
func matMulNBits(n *node) *ir.Tensor {
	const zeroPoints, groups, bias = 3, 4, 5
	const inBytes = 4 // the accuracy_level that lets the input be rounded to int8
	n.refuseFlags("weight_prepacked")
	x, bits, depth, units, block := floating(n, 0), n.codeBits(), n.sizeAttr("K", 0), n.sizeAttr("N", 0), n.sizeAttr("block_size", 0)
	blocks := ir.Dims(units, ceilDiv(depth, block))
	codes, scales := n.unpacked(n.rows(n.in(1), units), bits, depth), n.reshape(n.like(2), blocks)
	origins := n.midpoint(bits)
	if given := n.optional(zeroPoints); given != nil && given.DType().IsFloat() {
		origins = n.reshape(n.like(zeroPoints), blocks)
	} else if given != nil {
		origins = n.unpacked(n.rows(given, units), bits, blocks[1].Int())
	}
	blockOf := func(k ...ir.Index) ir.Index { return k[0].Div(block) }
	if n.has(groups) {
		blockOf = n.subscripts(n.section(n.flat(n.integers(groups)), 0, ir.Fixed(0), ir.Fixed(depth)), blocks[1])
	}
	weight := n.compute(codes.Lengths(), func(i []ir.Index) *ir.Expr {
		at := []ir.Index{i[0], blockOf(i[1])}
		return codes.At(i...).Sub(ops.Broadcast(origins, at)).Mul(scales.At(at...))
	})
	y := n.must(ops.Linear(n.b, x, weight, nil))
	n.definition(y).Coarse = n.intAttr("accuracy_level", 0) == inBytes
	return n.must(ops.AddBias(n.b, y, n.like(bias), y.Rank()-1))
}

func gatherBlockQuantized(n *node) *ir.Tensor {
	codes, scales, origins, bits := n.integers(0), n.floats(2, 1), n.optional(3), n.codeBits()
	axis := n.axis(n.intAttr("gather_axis", 0), codes.Rank())
	if codes.DType() == ir.U8 { // The types of 4 bits are unpacked already.
		if codes = n.unpacked(codes, bits, codes.Dim(-1)*8/bits); origins != nil {
			origins = n.unpacked(origins, bits, scales.Dim(-1))
		} else {
			origins = n.midpoint(bits)
		}
	}
	table := n.on(codes, scales, origins).dequantized(0, 1, 2, n.intAttr("quantize_axis", 1), n.sizeAttr("block_size", 128))
	return n.gather(table, n.integers(1), axis)
}

// codebooks holds the values of the codes of bitsandbytes: FP4, and then NF4.
var codebooks = [][]float64{
	{0, 1.0 / 192, 2.0 / 3, 1, 1.0 / 3, 0.5, 1.0 / 6, 0.25, 0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25},
	{
		-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
		0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
	},
}

// matMulBnb4 packs the weights [N, K] as one list, with the first of two codes in a byte's high half.
func matMulBnb4(n *node) *ir.Tensor {
	n.ignore("training_mode")
	x, shape, block, kind := floating(n, 0), []int{n.sizeAttr("N", 0), n.sizeAttr("K", 0)}, n.sizeAttr("block_size", 0), n.intAttr("quant_type", -1)
	n.require(kind == 0 || kind == 1, "quant_type %d is not supported", kind)
	codes := n.unpacked(n.flat(n.in(1)), 4, 2*ceilDiv(volume(shape), 2))
	scales, book := n.reshape(n.like(2), ir.Dims(ceilDiv(volume(shape), block))), n.floatConstant(codebooks[kind], 16)
	weight := n.compute(ir.Dims(shape...), func(i []ir.Index) *ir.Expr {
		at := ir.Flatten(i, shape)
		return book.At(codes.At(at.Plus(1).AddTimes(at.Mod(2), -2)).Index()).Mul(scales.At(at.Div(block)))
	})
	if n.intAttr("transB", 1) == 0 {
		return n.must(ops.MatMul(n.b, x, weight))
	}
	return n.must(ops.Linear(n.b, x, weight, nil))
}
