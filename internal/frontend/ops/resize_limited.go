package ops

import (
	"cmp"

	"github.com/latte/latte/internal/ir"
)

// atRunTime resizes an axis whose lengths are limits, so stages work out the tables that taps makes for fixed ones.
// It returns nil for a filter whose width, or whose region, would depend on the lengths.
func (r Resampling) atRunTime(b *ir.Builder, x *ir.Tensor, axis int) *ir.Tensor {
	from, to := x.Length(axis), r.Shape[axis]
	whole := len(r.Scales) == 0 || r.Scales[axis] == 1
	switch {
	case r.Coordinates == cropAndResize:
		return nil
	case from.Equal(to) && whole:
		return x
	case r.Antialias || r.ExcludeOutside:
		return nil
	}
	b.Require(from.Plus(-1), "it has something to resize")
	if r.Mode == "nearest" {
		nearest := r.nearestAtRunTime(b, axis, from)
		return b.Map("resize", replaced(x.Lengths(), axis, to), func(i []ir.Index) *ir.Expr { return x.At(replaced(i, axis, nearest(i[axis]))...) })
	}
	x = Floating(b, x)
	reach, last := int(filterRadius[r.Mode]), from.Plus(-1)
	place := b.Map("resize_places", ir.Shape{to}, func(o []ir.Index) *ir.Expr {
		at := r.coordinate(axis, from, o[0], x.DType())
		return at.Max(ir.Num(float64(-reach))).Min(ir.Value(last.Plus(reach - 1))) // Further out, every tap is the border too.
	})
	firsts := Apply(b, "resize_positions", place, func(at *ir.Expr) *ir.Expr { return at.Floor().Cast(ir.I64).Add(ir.Num(float64(1 - reach))) })
	weights := b.Reduce("resize_weights", ir.Sum, ir.Shape{to, ir.Fixed(2 * reach)}, ir.Dims(2*reach), func(i, k []ir.Index) *ir.Expr {
		first := firsts.At(i[0])
		tap := first.Add(ir.Value(k[0]))
		inside := tap.Max(ir.Num(0)).Min(ir.Value(last)) // a tap outside hands its weight to the border
		return ir.Select(inside.Equal(first.Add(ir.Value(i[1]))), r.weight(place.At(i[0]).Sub(tap).Abs()), ir.Num(0))
	})
	return mix(b, x, axis, func(o ir.Index) ir.Index { return firsts.At(o).Index() }, weights)
}

// nearestAtRunTime returns the input position of each output position. It is affine if the axis grows by a whole factor.
func (r Resampling) nearestAtRunTime(b *ir.Builder, axis int, from ir.Index) func(ir.Index) ir.Index {
	to := r.Shape[axis]
	times, exact := to.Over(from)
	// A power of two is exact in float32, so the pattern of a few positions goes on for ever.
	if n := times.Offset(); exact && times.IsFixed() && n > 0 && n&(n-1) == 0 && n < maxTaps && r.Coordinates != "align_corners" && (len(r.Scales) == 0 || r.Scales[axis] == float64(n)) {
		const sample = 4
		if table, err := r.taps(r.line(axis, sample, sample*n)); err == nil && table.first[n-1] == 0 && table.first[n] == 1 {
			return func(o ir.Index) ir.Index { return o.Div(n) }
		}
	}
	positions := b.Map("resize_positions", ir.Shape{to}, func(o []ir.Index) *ir.Expr {
		at := r.coordinate(axis, from, o[0], ir.F32)
		rounded := map[string]*ir.Expr{
			"round_prefer_floor": at.Sub(ir.Num(0.5)).Ceil(), "round_prefer_ceil": at.Add(ir.Num(0.5)).Floor(), "floor": at.Floor(), "ceil": at.Ceil(),
		}[r.Nearest]
		return rounded.Cast(ir.I64).Max(ir.Num(0)).Min(ir.Value(from.Plus(-1)))
	})
	return func(o ir.Index) ir.Index { return positions.At(o).Index() }
}

// coordinate is the table of coordinates as an expression.
func (r Resampling) coordinate(axis int, length, position ir.Index, dtype ir.DType) *ir.Expr {
	from, to, o := ir.Value(length).Cast(dtype), ir.Value(r.Shape[axis]).Cast(dtype), ir.Value(position).Cast(dtype)
	scale, one, half := to.Div(from), ir.Num(1), ir.Num(0.5)
	if len(r.Scales) > 0 {
		scale = ir.Const(dtype, r.Scales[axis])
	}
	unscale := func(o *ir.Expr) *ir.Expr {
		if r.ByStep && len(r.Scales) == 0 {
			return o.Mul(from.Div(to))
		} else if r.ByStep {
			return o.Mul(one.Div(scale))
		}
		return o.Div(scale)
	}
	halfPixel := unscale(o.Add(half)).Sub(half)
	return map[string]*ir.Expr{
		"half_pixel":           halfPixel,
		"half_pixel_symmetric": from.Sub(unscale(to)).Mul(half).Add(halfPixel),
		"pytorch_half_pixel":   ir.Select(to.Equal(one), ir.Num(0), halfPixel),
		"align_corners":        o.Mul(from.Sub(one)).Div(to.Sub(one).Max(one)),
		"asymmetric":           unscale(o),
		"tf_half_pixel_for_nn": unscale(o.Add(half)),
	}[r.Coordinates]
}

// weight is filter as an expression, for a distance within the filter's radius.
func (r Resampling) weight(d *ir.Expr) *ir.Expr {
	if r.Mode == "linear" {
		return ir.Num(1).Sub(d)
	}
	a := cmp.Or(r.CubicA, -0.75)
	near := d.Mul(ir.Num(a + 2)).Sub(ir.Num(a + 3)).Mul(d).Mul(d).Add(ir.Num(1))
	far := d.Sub(ir.Num(5)).Mul(d).Add(ir.Num(8)).Mul(d).Sub(ir.Num(4)).Mul(ir.Num(a))
	return ir.Select(d.LessEq(ir.Num(1)), near, far)
}
