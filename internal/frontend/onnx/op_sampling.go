package onnx

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// A tap is one whole position on an axis, as a float, and its share of a sample.
type tap struct{ position, weight *ir.Expr }

func linearTaps(x *ir.Expr) []tap {
	left := x.Floor()
	return []tap{{left, one.Sub(x.Sub(left))}, {left.Add(one), x.Sub(left)}}
}

func cubicTaps(x *ir.Expr) []tap {
	const a = -0.75
	near := func(d *ir.Expr) *ir.Expr { return d.Mul(ir.Num(a + 2)).Sub(ir.Num(a + 3)).Mul(d).Mul(d).Add(one) }
	far := func(d *ir.Expr) *ir.Expr {
		return d.Sub(ir.Num(5)).Mul(d).Add(ir.Num(8)).Mul(d).Sub(ir.Num(4)).Mul(ir.Num(a))
	}
	left, two := x.Floor(), ir.Num(2)
	t := x.Sub(left)
	return []tap{{left.Sub(one), far(t.Add(one))}, {left, near(t)}, {left.Add(one), near(one.Sub(t))}, {left.Add(two), far(two.Sub(t))}}
}

// interpolate combines the weighted elements of x that the taps of each axis after the given ones name.
func interpolate(x *ir.Tensor, combine ir.Op, at []ir.Index, taps [][]tap) (result *ir.Expr) {
	if len(taps) == 0 {
		return x.At(at...)
	}
	for k, t := range taps[0] {
		// Every position outside reads 0, so the far ones and NaN need not reach the conversion to an integer.
		size := ir.Num(float64(x.Dim(len(at))))
		position := ir.Select(zero.LessEq(t.position), t.position.Min(size), size)
		if term := t.weight.Mul(interpolate(x, combine, append(slices.Clip(at), position.Index()), taps[1:])); k == 0 {
			result = term
		} else {
			result = ir.Binary(combine, result, term)
		}
	}
	return result
}

// gridAxis is how GridSample treats one axis.
type gridAxis struct {
	size          float64
	corners       bool
	mode, padding string
}

func (a gridAxis) taps(normalised *ir.Expr) []tap {
	x := normalised.Add(one).Mul(ir.Num(a.size)).Sub(one).Mul(ir.Num(0.5))
	if a.corners {
		x = normalised.Add(one).Mul(ir.Num((a.size - 1) / 2))
	}
	switch a.mode {
	case "nearest":
		return []tap{{ir.Unary(ir.OpRound, a.confine(x)), one}}
	case "cubic", "bicubic":
		taps := cubicTaps(x)
		for k := range taps {
			taps[k].position = a.confine(taps[k].position)
		}
		return taps
	}
	return linearTaps(a.confine(x))
}

// confine applies the padding mode to a coordinate.
func (a gridAxis) confine(x *ir.Expr) *ir.Expr {
	low, width := -0.5, a.size
	if a.corners {
		low, width = 0, a.size-1
	}
	switch {
	case a.padding == "zeros":
		return x
	case a.padding == "reflection" && width > 0:
		phase := ir.Binary(ir.OpRem, x.Sub(ir.Num(low)).Abs(), ir.Num(2*width))
		x = phase.Min(ir.Num(2 * width).Sub(phase)).Add(ir.Num(low))
	}
	return ir.Num(a.size - 1).Min(zero.Max(x))
}

func gridSample(n *node) *ir.Tensor {
	x, grid := n.floats(0, 3), n.like(1)
	axes := x.Rank() - 2
	fits := axes <= 3 && grid.Rank() == x.Rank() && grid.Dim(0) == x.Dim(0) && grid.Dim(-1) == axes
	n.require(fits, "a grid of shape %v does not suit an input of shape %v", grid.Shape(), x.Shape())
	axis := gridAxis{
		corners: n.flag("align_corners"), padding: n.choice("padding_mode", "zeros", "border", "reflection"),
		mode: n.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic"),
	}
	return n.compute(slices.Concat(x.Shape()[:2], grid.Shape()[1:1+axes]), func(i []ir.Index) *ir.Expr {
		taps := make([][]tap, axes)
		for d := range taps {
			axis.size = float64(x.Dim(2 + d))
			taps[d] = axis.taps(grid.At(append(without(i, 1), ir.Fixed(axes-1-d))...))
		}
		return interpolate(x, ir.OpAdd, i[:2], taps).Cast(x.DType())
	})
}

// affineGrid applies matrices [N, D, D+1] to the normalised coordinates of each position of an image.
func affineGrid(n *node) *ir.Tensor {
	size, corners := n.knownInts(1), n.flag("align_corners")
	n.require(len(size) == 4 || len(size) == 5, "size %v must have 4 or 5 axes", size)
	axes, spatial := len(size)-2, size[2:]
	theta := floating(n, 0)
	n.shaped(0, size[0], axes, axes+1)
	return n.compute(slices.Concat(size[:1], spatial, []int{axes}), func(i []ir.Index) *ir.Expr {
		row := i[1+axes]
		sum := theta.At(i[0], row, ir.Fixed(axes))
		for d, extent := range spatial {
			twice, steps := i[1+d].Times(2).Plus(1), extent
			if corners {
				twice, steps = i[1+d].Times(2), max(extent-1, 1)
			}
			coordinate := ir.Value(twice).Cast(theta.DType()).Div(ir.Num(float64(steps))).Sub(one)
			sum = sum.Add(coordinate.Mul(theta.At(i[0], row, ir.Fixed(axes-1-d))))
		}
		return sum
	})
}
