package onnx

import (
	"math"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

const asProduct = "A matrix product, so its work grows with the square of the length."

const maxTransform = 1 << 14

var spectralOperators = []operator{
	{"DFT", 17, 1, 3, fourier, asProduct},
	{"STFT", 17, 2, 4, shortTimeFourier, asProduct},
}

// signal returns the first input, whose last axis holds real parts, and perhaps imaginary ones.
func (n *node) signal() *ir.Tensor {
	x := n.floats(0, 2)
	n.require(x.Dim(-1) == 1 || x.Dim(-1) == 2, "its input has shape %v, but the last axis must have size 1 or 2", x.Lengths())
	return x
}

// transform applies the discrete Fourier transform of a length along an axis. The direction is -1 forwards and 1 back.
func (n *node) transform(x *ir.Tensor, axis, length int, direction float64, onesided bool) *ir.Tensor {
	n.require(length > 0 && length <= maxTransform, "length %d is outside 1 to %d", length, maxTransform)
	bins, samples, last, scale := length, x.Length(axis).Min(ir.Fixed(length)), x.Rank()-1, 1.0
	if onesided {
		bins = length/2 + 1
	}
	if direction > 0 {
		scale = 1 / float64(length)
	}
	// Multiplying by a root of unity is a real 2 x 2 matrix. The table is made here, since a float32 angle is too coarse.
	n.scan(4 * length)
	var matrices []float64
	for k := range length {
		sin, cos := math.Sincos(direction * 2 * math.Pi * float64(k) / float64(length))
		matrices = append(matrices, scale*cos, -scale*sin, scale*sin, scale*cos)
	}
	table := constant(n.name, array.FromFloats(x.DType(), matrices, length, 2, 2))
	roots := n.compute(ir.Shape{ir.Fixed(bins), ir.Fixed(2), samples, x.Length(last)}, func(i []ir.Index) *ir.Expr {
		return table.At(ir.Binary(ir.OpRem, ir.Value(i[0]).Mul(ir.Value(i[2])), ir.Num(float64(length))).Index(), i[1], i[3])
	})
	return n.sumOver(with(with(x.Lengths(), axis, ir.Fixed(bins)), last, ir.Fixed(2)), ir.Shape{samples, x.Length(last)}, func(i, k []ir.Index) *ir.Expr {
		return x.At(with(with(i, axis, k[0]), last, k[1])...).Mul(roots.At(i[axis], i[last], k[0], k[1]))
	})
}

func fourier(n *node) *ir.Tensor {
	x, axis, onesided := n.signal(), -2, n.flag("onesided")
	if n.opset < 20 {
		axis = n.intAttr("axis", 1)
	} else if n.has(2) {
		axis = n.knownInt(2)
	}
	axis = n.axis(axis, x.Rank())
	n.require(axis < x.Rank()-1, "the last axis holds real and imaginary parts, and cannot be transformed")
	length, inverse := 0, n.flag("inverse")
	if n.has(1) {
		length = n.knownInt(1)
	} else if length = x.Dim(axis); inverse && onesided {
		length = 2 * (length - 1)
	}
	switch {
	case !inverse:
		return n.transform(x, axis, length, -1, onesided)
	case !onesided:
		return n.transform(x, axis, length, 1, false)
	}
	// The missing bins are the conjugates of those between 0 and length/2, and so add as much to the real part.
	doubled := n.compute(with(x.Lengths(), axis, x.Length(axis).Min(ir.Fixed(max(length/2+1, 0)))), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Mul(ir.Select(ir.InRange(i[axis].Plus(-1), max(length-1, 0)/2), ir.Num(2), one).Cast(x.DType()))
	})
	return n.section(n.transform(doubled, axis, length, 1, false), x.Rank()-1, ir.Fixed(0), ir.Fixed(1))
}

func shortTimeFourier(n *node) *ir.Tensor {
	x, step, taper := n.floats(0, 2), n.knownInt(1), n.like(2)
	if x.Rank() == 2 { // PyTorch leaves out the last axis of a real signal.
		x = n.reshape(x, append(x.Lengths(), ir.Fixed(1)))
	} else {
		n.signal()
	}
	n.require(x.Rank() == 3, "its input has shape %v, but needs 3 axes", x.Lengths())
	var length int
	switch {
	case n.has(3):
		length = n.knownInt(3)
	case taper != nil:
		length = taper.Len()
	default:
		length = x.Dim(1)
	}
	n.shaped(2, ir.Fixed(length))
	n.require(step > 0 && length > 0 && n.atMost(ir.Fixed(length), x.Length(1)), "frames of %d, %d apart, do not fit %v samples", length, step, x.Length(1))
	frames := n.compute(ir.Shape{x.Length(0), x.Length(1).Plus(-length).Div(step).Plus(1), ir.Fixed(length), x.Length(2)}, func(i []ir.Index) *ir.Expr {
		sample := x.At(i[0], i[1].Times(step).Add(i[2]), i[3])
		if taper != nil {
			return sample.Mul(taper.At(i[2]))
		}
		return sample
	})
	return n.transform(frames, 2, length, -1, n.intAttr("onesided", 1) != 0)
}
