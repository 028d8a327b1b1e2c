package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var productOperators = []operator{
	{"Col2Im", 18, 3, 3, col2Im, ""},
	{"Conv", 1, 2, 3, conv, ""},
	{"ConvTranspose", 1, 2, 3, convTranspose, ""},
	{"Einsum", 12, 1, many, einsum, ""},
	{"Gemm", 1, 2, 3, gemm, ""},
	{"MatMul", 1, 2, 2, matMul, ""},
}

func matMul(n *node) *ir.Tensor {
	n.sameType(n.numbers(0), n.in(1))
	return n.must(ops.MatMul(n.b, n.in(0), n.in(1)))
}

// matrix returns the shape and the elements of input i, transposed if an attribute says so.
func (n *node) matrix(i int, transposed string) (rows, columns int, at func(row, column ir.Index) *ir.Expr) {
	t := n.numbers(i)
	n.require(t.Rank() == 2, "its input %d has shape %v, but must be a matrix", i, t.Shape())
	if n.flag(transposed) {
		return t.Dim(1), t.Dim(0), func(row, column ir.Index) *ir.Expr { return t.At(column, row) }
	}
	return t.Dim(0), t.Dim(1), func(row, column ir.Index) *ir.Expr { return t.At(row, column) }
}

func gemm(n *node) *ir.Tensor {
	n.ignore("broadcast")
	n.sameType(n.in(0), n.in(1), n.optional(2))
	rows, inner, a := n.matrix(0, "transA")
	depth, columns, b := n.matrix(1, "transB")
	n.require(inner == depth, "matrices of shapes [%d %d] and [%d %d] cannot be multiplied", rows, inner, depth, columns)
	product := n.sumOver([]int{rows, columns}, []int{inner}, func(i, k []ir.Index) *ir.Expr { return a(i[0], k[0]).Mul(b(k[0], i[1])) })
	alpha, beta, c := n.floatAttr("alpha", 1), n.floatAttr("beta", 1), n.optional(2)
	if c == nil && alpha == 1 {
		return product
	}
	return n.compute(product.Shape(), func(i []ir.Index) *ir.Expr {
		y := product.At(i...).Mul(ir.Num(alpha))
		if c != nil && beta != 0 {
			n.broadcastsTo(c, product.Shape())
			y = y.Add(ops.Broadcast(c, i).Mul(ir.Num(beta)))
		}
		return y.Cast(product.DType())
	})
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
	return n.b.Scatter(n.name, ir.Sum, shape, blocks.Shape(), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		at := slices.Clone(k[:2])
		for d := range image {
			at = append(at, k[2+len(image)+d].Times(w.Stride[d]).Add(k[2+d].Times(w.Dilation[d])).Plus(-w.PadBefore[d]))
		}
		return at, blocks.At(k...)
	})
}
