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
		size := ir.Value(x.Length(len(at))).Cast(t.position.DType())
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
	size          *ir.Expr
	corners       bool
	mode, padding string
}

func (a gridAxis) taps(normalised *ir.Expr) []tap {
	x := normalised.Add(one).Mul(a.size).Sub(one).Mul(ir.Num(0.5))
	if a.corners {
		x = normalised.Add(one).Mul(a.size.Sub(one).Mul(ir.Num(0.5)))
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
		low, width = 0, a.size.Sub(one)
	}
	switch {
	case a.padding == "zeros":
		return x
	case a.padding == "reflection":
		period := width.Add(width).Max(one) // With no width there is one position anyway.
		phase := ir.Binary(ir.OpRem, x.Sub(ir.Num(low)).Abs(), period)
		x = phase.Min(period.Sub(phase)).Add(ir.Num(low))
	}
	return a.size.Sub(one).Min(zero.Max(x))
}

func gridSample(n *node) *ir.Tensor {
	x, grid := n.floats(0, 3), n.like(1)
	axes := x.Rank() - 2
	fits := axes <= 3 && grid.Rank() == x.Rank() && n.b.Same(grid.Length(0), x.Length(0)) && grid.Dim(-1) == axes
	n.require(fits, "a grid of shape %v does not suit an input of shape %v", grid.Lengths(), x.Lengths())
	axis := gridAxis{
		corners: n.flag("align_corners"), padding: n.choice("padding_mode", "zeros", "border", "reflection"),
		mode: n.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic"),
	}
	return n.compute(slices.Concat(x.Lengths()[:2], grid.Lengths()[1:1+axes]), func(i []ir.Index) *ir.Expr {
		taps := make([][]tap, axes)
		for d := range taps {
			axis.size = ir.Value(x.Length(2 + d)).Cast(x.DType())
			taps[d] = axis.taps(grid.At(append(without(i, 1), ir.Fixed(axes-1-d))...))
		}
		return interpolate(x, ir.OpAdd, i[:2], taps).Cast(x.DType())
	})
}

// affineGrid applies matrices [N, D, D+1] to the normalised coordinates of each position of an image.
func affineGrid(n *node) *ir.Tensor {
	size, corners := n.sizes(1), n.flag("align_corners")
	n.require(len(size) == 4 || len(size) == 5, "size %v must have 4 or 5 axes", size)
	n.checkLengths(size)
	axes, spatial := len(size)-2, size[2:]
	theta := floating(n, 0)
	n.shaped(0, size[0], ir.Fixed(axes), ir.Fixed(axes+1))
	return n.compute(slices.Concat(size[:1], spatial, ir.Dims(axes)), func(i []ir.Index) *ir.Expr {
		row := i[1+axes]
		sum := theta.At(i[0], row, ir.Fixed(axes))
		for d, extent := range spatial {
			twice, steps := i[1+d].Times(2).Plus(1), extent
			if corners {
				twice, steps = i[1+d].Times(2), extent.Plus(-1).Max(ir.Fixed(1))
			}
			coordinate := ir.Value(twice).Cast(theta.DType()).Div(ir.Value(steps)).Sub(one)
			sum = sum.Add(coordinate.Mul(theta.At(i[0], row, ir.Fixed(axes-1-d))))
		}
		return sum
	})
}
