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
	n.require(b.Rank() == 2 && (a.Rank() == 2 || n.opset >= 29), "its inputs have shapes %v and %v, but must be matrices", a.Shape(), b.Shape())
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
	return n.compute(product.Shape(), func(i []ir.Index) *ir.Expr {
		y := product.At(i...).Mul(ir.Num(alpha))
		if c != nil && beta != 0 {
			y = y.Add(n.broadcast(c, product.Shape())(i).Mul(ir.Num(beta)))
		}
		return y.Cast(product.DType())
	})
}

// groupedMatMul multiplies each row by the matrices that it selects, as a mixture of experts does.
func groupedMatMul(n *node) *ir.Tensor {
	x, weights, groups := n.floats(0, 2), n.transposedIf(n.like(1), "transB"), n.integers(2)
	fits := x.Rank() == 2 && weights.Rank() == 3 && groups.Rank() == 2 && weights.Dim(1) == x.Dim(1) && groups.Dim(0) == x.Dim(0)
	n.require(fits, "rows %v, weights %v and indices %v do not fit together", x.Shape(), n.in(1).Shape(), groups.Shape())
	n.b.Check(groups, 0, weights.Dim(0)-1, "group index")
	y := n.sumOver(append(groups.Shape(), weights.Dim(2)), []int{x.Dim(1)}, func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0], k[0]).Mul(weights.At(groups.At(i[:2]...).Index(), k[0], i[2]))
	})
	if n.shaped(3, weights.Dim(0), weights.Dim(2)) == nil {
		return y
	}
	return n.combine(y, n.gather(n.like(3), groups, 0), (*ir.Expr).Add)
}

// sliding is the window of a convolution or pool, with its automatic padding still to be worked out.
type sliding struct {
	ops.Window
	autoPad string
}

func (n *node) sliding(shape, kernel []int) sliding {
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
func (w sliding) covered(d, windows int) int {
	return (windows-1)*w.Stride[d] + (w.Kernel[d]-1)*w.Dilation[d] + 1
}

// share splits the padding of an axis between its two ends.
func (w sliding) share(d, total int) {
	total = max(total, 0)
	if w.PadBefore[d] = total - total/2; w.autoPad == "SAME_UPPER" {
		w.PadBefore[d] = total / 2
	}
	w.PadAfter[d] = total - w.PadBefore[d]
}

// over returns the window that slides over x.
func (w sliding) over(x *ir.Tensor) ops.Window {
	for d, size := range x.Shape()[2:] {
		if w.same() {
			w.share(d, w.covered(d, ceilDiv(size, w.Stride[d]))-size)
		}
	}
	return w.Window
}

// convolution reads the window of a convolution, whose kernel is that of its weights.
func (n *node) convolution(x, weight *ir.Tensor) sliding {
	n.require(weight.Rank() == x.Rank() && x.Rank() > 2, "weights of shape %v do not fit an input of shape %v", weight.Shape(), x.Shape())
	kernel, stated := weight.Shape()[2:], n.intsAttr("kernel_shape")
	n.require(len(stated) == 0 || slices.Equal(stated, kernel), "kernel_shape %v differs from weights of shape %v", stated, weight.Shape())
	return n.sliding(x.Shape(), kernel)
}

func conv(n *node) *ir.Tensor { return n.convolve(floating(n, 0), n.in(1), n.optional(2)) }

func (n *node) convolve(x, weight, bias *ir.Tensor) *ir.Tensor {
	n.sameType(x, weight, bias)
	return n.must(ops.Conv(n.b, x, weight, bias, n.convolution(x, weight).over(x), n.intAttr("group", 1)))
}

// causalConv convolves each channel after the steps that its state holds, and hands on the last ones.
func causalConv(n *node) *ir.Tensor {
	x, weight, dilation := n.floats(0, 3), n.floats(1, 3), n.sizeAttr("dilation", 1)
	n.sameType(x, weight, n.optional(2))
	n.require(x.Rank() == 3 && weight.Len() > 0 && weight.Dim(2) <= maxSize, "weights of shape %v do not fit an input of shape %v", weight.Shape(), x.Shape())
	kept := (weight.Dim(2) - 1) * dilation
	steps := n.padded(x, with(x.Shape(), 2, kept+x.Dim(2)), []int{0, 0, kept}, "constant", zero)
	if past := n.shaped(3, with(x.Shape(), 2, kept)...); past != nil {
		steps = n.concat([]*ir.Tensor{past, x}, 2)
	}
	n.set(1, n.section(steps, 2, x.Dim(2), kept))
	plain := n.choice("activation", "none", "silu", "swish") == "none"
	if x.Len() == 0 {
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
	w, spatial := n.convolution(x, weight), x.Shape()[2:]
	extra, asked := n.sizesAttr("output_padding", len(spatial), 0, 0), n.intsAttr("output_shape")
	if len(asked) == x.Rank() {
		asked = asked[2:]
	}
	n.require(len(asked) == 0 || len(asked) == len(spatial), "output_shape %v does not suit an input of shape %v", asked, x.Shape())
	for d, size := range spatial {
		full := w.covered(d, size) + extra[d]
		output := full - w.PadBefore[d] - w.PadAfter[d]
		if len(asked) > 0 || w.same() {
			if output = size * w.Stride[d]; len(asked) > 0 {
				output = asked[d]
			}
			w.share(d, full-output)
		}
		n.require(output > 0, "its padding leaves no output for an input of shape %v", x.Shape())
		w.Output = append(w.Output, output)
	}
	return n.must(ops.ConvTranspose(n.b, x, weight, bias, w.Window, n.intAttr("group", 1)))
}

// col2Im adds each element of [N, C*kernel, windows] to its place in an image.
func col2Im(n *node) *ir.Tensor {
	x, image, kernel := n.floats(0, 3), n.knownInts(1), n.knownInts(2)
	n.check(checkShape(image))
	n.check(checkShape(kernel))
	misfit := volume(kernel) == 0 || x.Rank() != 3 || x.Dim(1)%volume(kernel) != 0
	n.require(!misfit, "an input of shape %v does not hold blocks of %v", x.Shape(), kernel)
	shape := slices.Concat([]int{x.Dim(0), x.Dim(1) / volume(kernel)}, image)
	w, windows := n.sliding(shape, kernel), make([]int, len(image))
	for d, size := range image {
		windows[d] = max((size+w.PadBefore[d]+w.PadAfter[d]-w.covered(d, 1)+w.Stride[d])/w.Stride[d], 0)
	}
	blocks := n.reshape(x, slices.Concat(shape[:2], kernel, windows))
	return n.b.Scatter(n.name, ir.Sum, ir.Dims(shape...), blocks.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		at := slices.Clone(k[:2])
		for d := range image {
			at = append(at, k[2+len(image)+d].Times(w.Stride[d]).Add(k[2+d].Times(w.Dilation[d])).Plus(-w.PadBefore[d]))
		}
		return at, blocks.At(k...)
	})
}
