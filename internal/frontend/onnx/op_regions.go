package onnx

import (
	"github.com/latte/latte/internal/ir"
)

// regionAxis places the samples of RoiAlign along one axis of an image. Each box is cut into bins, and each bin
// has ratio samples, or if that is 0 as many as it is wide, rounded up: a box from 2 to 7 has, in two bins, three
// samples each, at 2 + (k + 1/2) * 5/6.
type regionAxis struct {
	size          ir.Index
	bins, ratio   int
	start, extent func(box ir.Index) *ir.Expr
}

// count returns how many samples each bin of a box has. It may be 0.
func (a regionAxis) count(box ir.Index) *ir.Expr {
	if a.ratio > 0 {
		return ir.Num(float64(a.ratio))
	}
	return a.extent(box).Div(ir.Num(float64(a.bins))).Ceil().Max(zero)
}

// visited bounds the samples that matter in any bin. Where a bin has more than the image is wide, they are
// nearly 1 apart, so this many reach across the image and its margins, with one beyond each end.
func (a regionAxis) visited() ir.Index {
	if a.ratio > 0 {
		return ir.Fixed(a.ratio)
	}
	return a.size.Plus(5)
}

// sample returns the taps of the kth sample that is visited, and whether the bin has it. Outside the image they weigh nothing.
func (a regionAxis) sample(box, bin, k ir.Index) (taps []tap, exists *ir.Expr) {
	extent, count, half, size := a.extent(box), a.count(box), ir.Num(0.5), ir.Value(a.size).Cast(a.extent(box).DType())
	width := extent.Div(ir.Num(float64(a.bins)))
	start, spacing, number := a.start(box).Add(ir.Value(bin).Cast(extent.DType()).Mul(width)), width.Div(count.Max(one)), ir.Value(k).Cast(extent.DType())
	exists = ir.Const(ir.Bool, 1)
	if a.ratio == 0 {
		skipped := ir.Select(one.Less(count), ir.Num(-1).Sub(start).Div(spacing).Sub(half).Floor().Min(count.Sub(one)).Max(zero), zero)
		number = number.Add(skipped)
		exists = number.Less(count)
	}
	at := start.Add(number.Add(half).Mul(spacing))
	inside := ir.Num(-1).LessEq(at).And(at.LessEq(size))
	taps = linearTaps(at.Max(zero).Min(size.Sub(one)))
	for k := range taps {
		taps[k].weight = ir.Select(inside, taps[k].weight, zero)
	}
	return taps, exists
}

// regionAxes returns the rows and the columns.
func (n *node) regionAxes(x, boxes *ir.Tensor) (axes [2]regionAxis) {
	ratio, scale := n.intAttr("sampling_ratio", 0), ir.Num(n.floatAttr("spatial_scale", 1))
	n.require(ratio >= 0, "sampling_ratio %d is negative", ratio)
	halfPixel := n.opset >= 16 && n.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel"
	for d, name := range []string{"output_height", "output_width"} {
		edge := func(box ir.Index, at int) *ir.Expr {
			return boxes.At(box, ir.Fixed(at-d)).Mul(scale).Sub(ir.Num(0.5 * float64(truth(halfPixel))))
		}
		axes[d] = regionAxis{size: x.Length(2 + d), bins: n.sizeAttr(name, 1), ratio: ratio}
		axes[d].start = func(box ir.Index) *ir.Expr { return edge(box, 1) }
		axes[d].extent = func(box ir.Index) *ir.Expr {
			if halfPixel {
				return edge(box, 3).Sub(edge(box, 1))
			}
			return edge(box, 3).Sub(edge(box, 1)).Max(one)
		}
	}
	return axes
}

func roiAlign(n *node) *ir.Tensor {
	x, boxes, items := n.floats(0, 4), n.like(1), n.integers(2)
	n.require(x.Rank() == 4, "its input has shape %v, but needs 4 axes", x.Lengths())
	count := items.Lengths().Len()
	n.shaped(1, count, ir.Fixed(4))
	n.shaped(2, count)
	axes, item, reducer := n.regionAxes(x, boxes), n.subscripts(items, x.Length(0)), ir.Sum
	if n.choice("mode", "avg", "max") == "max" {
		reducer = ir.Max // of the weighted corners, as ONNX defines it, and not of their sums
	}
	rows, columns := axes[0], axes[1]
	shape, visits := ir.Shape{count, x.Length(1), ir.Fixed(rows.bins), ir.Fixed(columns.bins)}, ir.Shape{rows.visited(), columns.visited()}
	n.checkLengths(shape)
	n.checkLengths(visits)
	var pooled *ir.Tensor
	if reducer == ir.Sum && rows.ratio == 0 {
		// A sum takes one axis at a time, and then costs two products in place of a visit to every pair of samples.
		down, across := n.binWeights(rows, count), n.binWeights(columns, count)
		strips := n.sumOver(with(shape, 3, columns.size), ir.Shape{rows.size}, func(i, k []ir.Index) *ir.Expr {
			return down.At(i[0], i[2], k[0]).Mul(x.At(item(i[0]), i[1], k[0], i[3]))
		})
		pooled = n.sumOver(shape, ir.Shape{columns.size}, func(i, k []ir.Index) *ir.Expr {
			return strips.At(with(i, 3, k[0])...).Mul(across.At(i[0], i[3], k[0]))
		})
	} else {
		pooled = n.b.Reduce(n.name, reducer, shape, visits, func(i, k []ir.Index) *ir.Expr {
			down, hasRow := rows.sample(i[0], i[2], k[0])
			across, hasColumn := columns.sample(i[0], i[3], k[1])
			sample := interpolate(x, reducer.Op(), []ir.Index{item(i[0]), i[1]}, [][]tap{down, across})
			return ir.Select(hasRow.And(hasColumn), sample, reducer.Identity(x.DType()))
		})
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		y, count := pooled.At(i...), rows.count(i[0]).Mul(columns.count(i[0]))
		if reducer == ir.Max {
			return ir.Select(zero.Less(count), y, zero)
		}
		return y.Div(count.Max(one))
	})
}

// binWeights returns [box, bin, position]: the total weight that a bin's samples give each position of the axis.
func (n *node) binWeights(a regionAxis, boxes ir.Index) *ir.Tensor {
	return n.sumOver(ir.Shape{boxes, ir.Fixed(a.bins), a.size}, ir.Shape{a.visited()}, func(i, k []ir.Index) *ir.Expr {
		taps, exists := a.sample(i[0], i[1], k[0])
		weight := zero
		for _, t := range taps {
			weight = weight.Add(ir.Select(exists.And(t.position.Equal(ir.Value(i[2]))), t.weight, zero))
		}
		return weight
	})
}
