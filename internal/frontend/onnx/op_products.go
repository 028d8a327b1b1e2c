package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var productOperators = []operator{
	{"CausalConvWithState", 27, 2, 4, causalConv, ""},
	{"Col2Im", 18, 3, 3, col2Im, ""},
	{"Conv", 1, 2, 3, conv, ""},
	{"ConvTranspose", 1, 2, 3, convTranspose, ""},
	{"Einsum", 12, 1, many, einsum, ""},
	{"Gemm", 1, 2, 3, gemm, ""},
	{"GroupedMatMul", 29, 3, 4, groupedMatMul, ""},
	{"MatMul", 1, 2, 2, matMul, ""},
}

func matMul(n *node) *ir.Tensor {
	n.sameType(n.numbers(0), n.in(1))
	return n.must(ops.MatMul(n.b, n.in(0), n.in(1)))
}

// transposedIf swaps the last two axes of x, if an attribute says so and x has two.
func (n *node) transposedIf(x *ir.Tensor, attribute string) *ir.Tensor {
	if last := x.Rank() - 1; n.flag(attribute) && last > 0 {
		return n.must(ops.Transpose(n.b, x, append(ops.Span(0, last-1), last, last-1)))
	}
	return x
}

// matrixProduct multiplies as Gemm does. Before opset 29, the left operand too must be a matrix.
func (n *node) matrixProduct(a, b *ir.Tensor) *ir.Tensor {
	n.require(b.Rank() == 2 && (a.Rank() == 2 || n.opset >= 29), "its inputs have shapes %v and %v, but must be matrices", a.Lengths(), b.Lengths())
	if a = n.transposedIf(a, "transA"); n.flag("transB") {
		return n.must(ops.Linear(n.b, a, b, nil))
	}
	return n.must(ops.MatMul(n.b, a, b))
}

func gemm(n *node) *ir.Tensor {
	n.ignore("broadcast")
	n.sameType(n.numbers(0), n.in(1), n.optional(2))
	product := n.matrixProduct(n.in(0), n.in(1))
	alpha, beta, c := n.floatAttr("alpha", 1), n.floatAttr("beta", 1), n.optional(2)
	if c == nil && alpha == 1 {
		return product
	}
	return n.compute(product.Lengths(), func(i []ir.Index) *ir.Expr {
		y := product.At(i...).Mul(ir.Num(alpha))
		if c != nil && beta != 0 {
			y = y.Add(n.broadcast(c, product.Lengths())(i).Mul(ir.Num(beta)))
		}
		return y.Cast(product.DType())
	})
}

// groupedMatMul multiplies each row by the matrices that it selects, as a mixture of experts does.
func groupedMatMul(n *node) *ir.Tensor {
	x, weights, groups := n.floats(0, 2), n.transposedIf(n.like(1), "transB"), n.integers(2)
	fits := x.Rank() == 2 && weights.Rank() == 3 && groups.Rank() == 2 && weights.Dim(1) == x.Dim(1) && n.b.Same(groups.Length(0), x.Length(0))
	n.require(fits, "rows %v, weights %v and indices %v do not fit together", x.Lengths(), n.in(1).Lengths(), groups.Lengths())
	n.b.Check(groups, 0, weights.Dim(0)-1, "group index")
	y := n.sumOver(append(groups.Lengths(), weights.Length(2)), ir.Shape{x.Length(1)}, func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0], k[0]).Mul(weights.At(groups.At(i[:2]...).Index(), k[0], i[2]))
	})
	if n.shaped(3, weights.Length(0), weights.Length(2)) == nil {
		return y
	}
	return n.combine(y, n.gather(n.like(3), groups, 0), (*ir.Expr).Add)
}

// sliding is the window of a convolution or pool, with its automatic padding still to be worked out.
type sliding struct {
	ops.Window
	autoPad string
}

func (n *node) sliding(shape ir.Shape, kernel []int) sliding {
	axes := len(shape) - 2
	n.require(axes > 0, "its input has shape %v, but needs at least 3 axes", shape)
	n.require(len(kernel) == axes, "a kernel of %v does not suit an input of shape %v", kernel, shape)
	w := sliding{ops.Window{Kernel: kernel, Stride: n.sizesAttr("strides", axes, 1, 1), Dilation: n.sizesAttr("dilations", axes, 1, 1)}, "NOTSET"}
	if n.stringAttr("auto_pad", "") != "" {
		w.autoPad = n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
	}
	pads := n.sizesAttr("pads", 2*axes, 0, 0)
	if w.autoPad != "NOTSET" {
		clear(pads)
	}
	w.PadBefore, w.PadAfter = pads[:axes], pads[axes:]
	return w
}

func (w sliding) same() bool { return w.autoPad == "SAME_UPPER" || w.autoPad == "SAME_LOWER" }

// covered returns how much of an axis so many windows span.
func (w sliding) covered(d int, windows ir.Index) ir.Index {
	return windows.Plus(-1).Times(w.Stride[d]).Plus((w.Kernel[d]-1)*w.Dilation[d] + 1)
}

// share splits the padding of an axis between its two ends.
func (w sliding) share(total ir.Index) (before, after ir.Index) {
	total = total.Max(ir.Fixed(0))
	if w.autoPad == "SAME_UPPER" {
		return total.Div(2), total.Plus(1).Div(2)
	}
	return total.Plus(1).Div(2), total.Div(2)
}

// slide returns the window with its padding, and what it slides over. That is x, unless the padding depends on a
// length that varies: then it is x, padded with the fill. A nil fill has no such copy made.
func (n *node) slide(w sliding, x *ir.Tensor, fill *ir.Expr) (*ir.Tensor, ops.Window) {
	if !w.same() {
		return x, w.Window
	}
	shape, offsets := x.Lengths(), make([]ir.Index, x.Rank())
	for d, size := range shape[2:] {
		before, after := w.share(w.covered(d, size.Plus(w.Stride[d]-1).Div(w.Stride[d])).Sub(size))
		if before.IsFixed() && after.IsFixed() || fill == nil {
			w.PadBefore[d], w.PadAfter[d] = before.Int(), after.Int()
		} else {
			shape[2+d], offsets[2+d] = size.Add(before).Add(after), before
		}
	}
	if !shape.Equal(x.Lengths()) {
		x = n.padded(x, shape, offsets, "constant", fill.Cast(x.DType()))
	}
	return x, w.Window
}

// convolution reads the window of a convolution, whose kernel is that of its weights.
func (n *node) convolution(x, weight *ir.Tensor) sliding {
	n.require(weight.Rank() == x.Rank() && x.Rank() > 2, "weights of shape %v do not fit an input of shape %v", weight.Lengths(), x.Lengths())
	kernel, stated := weight.Shape()[2:], n.intsAttr("kernel_shape")
	n.require(len(stated) == 0 || slices.Equal(stated, kernel), "kernel_shape %v differs from weights of shape %v", stated, weight.Lengths())
	return n.sliding(x.Lengths(), kernel)
}

func conv(n *node) *ir.Tensor { return n.convolve(floating(n, 0), n.in(1), n.optional(2)) }

func (n *node) convolve(x, weight, bias *ir.Tensor) *ir.Tensor {
	n.sameType(x, weight, bias)
	x, w := n.slide(n.convolution(x, weight), x, zero)
	return n.must(ops.Conv(n.b, x, weight, bias, w, n.intAttr("group", 1)))
}

// causalConv convolves each channel after the steps that its state holds, and hands on the last ones.
func causalConv(n *node) *ir.Tensor {
	x, weight, dilation := n.floats(0, 3), n.floats(1, 3), n.sizeAttr("dilation", 1)
	n.sameType(x, weight, n.optional(2))
	n.require(x.Rank() == 3 && weight.Len() > 0 && weight.Dim(2) <= maxSize, "weights of shape %v do not fit an input of shape %v", weight.Lengths(), x.Lengths())
	kept := ir.Fixed((weight.Dim(2) - 1) * dilation)
	steps := n.padded(x, with(x.Lengths(), 2, kept.Add(x.Length(2))), ir.Shape{2: kept}, "constant", zero)
	if past := n.shaped(3, with(x.Lengths(), 2, kept)...); past != nil {
		steps = n.concat([]*ir.Tensor{past, x}, 2)
	}
	n.set(1, n.section(steps, 2, x.Length(2), kept))
	plain := n.choice("activation", "none", "silu", "swish") == "none"
	if isEmpty(x) {
		return x
	}
	y := n.must(ops.Conv(n.b, steps, weight, n.optional(2), ops.Window{Dilation: []int{dilation}}, x.Dim(1)))
	if plain {
		return y
	}
	return n.each(y, func(e *ir.Expr) *ir.Expr { return swish(e, one) })
}

func convTranspose(n *node) *ir.Tensor {
	x, weight, bias := floating(n, 0), n.in(1), n.optional(2)
	n.sameType(x, weight, bias)
	w, spatial := n.convolution(x, weight), x.Lengths()[2:]
	extra, asked := n.sizesAttr("output_padding", len(spatial), 0, 0), n.intsAttr("output_shape")
	if len(asked) == x.Rank() {
		asked = asked[2:]
	}
	n.require(len(asked) == 0 || len(asked) == len(spatial), "output_shape %v does not suit an input of shape %v", asked, x.Lengths())
	for d, size := range spatial {
		full := w.covered(d, size).Plus(extra[d])
		output := full.Plus(-w.PadBefore[d] - w.PadAfter[d])
		if len(asked) > 0 || w.same() {
			if output = size.Times(w.Stride[d]); len(asked) > 0 {
				output = ir.Fixed(asked[d])
			}
			before, after := w.share(full.Sub(output))
			w.PadBefore[d], w.PadAfter[d] = before.Int(), after.Int()
		}
		n.require(n.atMost(ir.Fixed(1), output), "its padding leaves no output for an input of shape %v", x.Lengths())
		w.Output = append(w.Output, output)
	}
	return n.must(ops.ConvTranspose(n.b, x, weight, bias, w.Window, n.intAttr("group", 1)))
}

// col2Im adds each element of [N, C*kernel, windows] to its place in an image.
func col2Im(n *node) *ir.Tensor {
	x, image, kernel := n.floats(0, 3), n.sizes(1), n.knownInts(2)
	n.checkLengths(image)
	n.check(checkShape(kernel))
	misfit := volume(kernel) == 0 || x.Rank() != 3 || x.Dim(1)%volume(kernel) != 0
	n.require(!misfit, "an input of shape %v does not hold blocks of %v", x.Lengths(), kernel)
	shape := slices.Concat(ir.Shape{x.Length(0), x.Length(1).Div(volume(kernel))}, image)
	w, windows := n.sliding(shape, kernel), make(ir.Shape, len(image))
	for d, size := range image {
		windows[d] = size.Sub(w.covered(d, ir.Fixed(0))).Plus(w.PadBefore[d] + w.PadAfter[d]).Div(w.Stride[d]).Max(ir.Fixed(0))
	}
	blocks := n.reshape(x, slices.Concat(shape[:2], ir.Dims(kernel...), windows))
	return n.b.Scatter(n.name, ir.Sum, shape, blocks.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		at := slices.Clone(k[:2])
		for d := range image {
			at = append(at, k[2+len(image)+d].Times(w.Stride[d]).Add(k[2+d].Times(w.Dilation[d])).Plus(-w.PadBefore[d]))
		}
		return at, blocks.At(k...)
	})
}
