package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var slicingOperators = []operator{
	{"CenterCropPad", 18, 2, 2, centerCropPad, ""},
	{"Concat", 4, 1, many, concat, ""},
	{"Pad", 2, 1, 4, pad, ""},
	{"ReverseSequence", 10, 2, 2, reverseSequence, ""},
	{"Slice", 1, 1, 5, slice, ""},
	{"Split", 2, 1, 2, split, ""},
	{"Trilu", 14, 1, 2, trilu, ""},
}

func concat(n *node) *ir.Tensor {
	n.needs("axis")
	parts := n.allInputs()
	// Exporters write an empty list as shape [0], whatever it is joined to.
	if full := slices.DeleteFunc(slices.Clone(parts), func(t *ir.Tensor) bool { return t.Rank() == 1 && t.Len() == 0 }); len(full) > 0 {
		parts = full
	}
	return n.concat(parts, n.axis(n.intAttr("axis", 0), parts[0].Rank()))
}

func (n *node) concat(parts []*ir.Tensor, axis int) *ir.Tensor {
	n.checkLength(len(parts))
	n.sameType(parts...)
	if len(parts) == 1 {
		return parts[0]
	}
	return n.must(ops.Concat(n.b, axis, parts...))
}

// section takes count positions of an axis.
func (n *node) section(x *ir.Tensor, axis, start, count int) *ir.Tensor {
	if start == 0 && count == x.Dim(axis) {
		return x
	}
	return n.must(ops.Slice(n.b, x, ops.Range{Axis: axis, Start: start, Step: 1, Count: count}))
}

func slice(n *node) *ir.Tensor {
	x := n.in(0)
	starts, ends, axes := n.movedInts("starts", 1, 10), n.movedInts("ends", 2, 10), n.movedInts("axes", 3, 10)
	n.require(starts != nil && ends != nil, "its starts or ends are missing")
	steps := slices.Repeat([]int{1}, len(starts))
	if n.has(4) {
		steps = n.knownInts(4)
	}
	if axes == nil {
		axes = ops.Span(0, len(starts))
	}
	n.require(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts), "its starts, ends, axes and steps differ in length")
	var ranges []ops.Range
	for k, d := range n.axes(axes, x.Rank()) {
		n.require(steps[k] != 0, "a step is 0")
		// Unlike Python, ONNX starts a backward slice at 0 at the lowest.
		ranges = append(ranges, ops.Between(d, x.Dim(d), max(starts[k], -x.Dim(d)), ends[k], steps[k]))
	}
	return n.must(ops.Slice(n.b, x, ranges...))
}

func split(n *node) *ir.Tensor {
	x, parts := n.in(0), len(n.outputs)
	axis, sizes := n.axis(n.intAttr("axis", 0), x.Rank()), n.movedInts("split", 1, 13)
	uneven := n.opset >= 18 && n.hasAttribute("num_outputs")
	if uneven {
		n.require(n.intAttr("num_outputs", 0) == parts, "num_outputs differs from its %d outputs", parts)
	}
	if len(sizes) == 0 {
		n.require(uneven || x.Dim(axis)%parts == 0, "size %d does not make %d equal parts", x.Dim(axis), parts)
		each := ceilDiv(x.Dim(axis), parts)
		for k := range parts {
			sizes = append(sizes, clamp(x.Dim(axis)-k*each, 0, each))
		}
	}
	n.require(len(sizes) == parts, "it has %d sizes for %d outputs", len(sizes), parts)
	for k, part := range n.cut(x, axis, sizes) {
		n.set(k, part)
	}
	return nil
}

// cut splits an axis into parts of the given sizes.
func (n *node) cut(x *ir.Tensor, axis int, sizes []int) []*ir.Tensor {
	parts, start := make([]*ir.Tensor, len(sizes)), 0
	for k, size := range sizes {
		last := k == len(sizes)-1
		n.require(size >= 0 && size <= x.Dim(axis)-start && (!last || start+size == x.Dim(axis)), "the parts do not add up to size %d", x.Dim(axis))
		parts[k], start = n.section(x, axis, start, size), start+size
	}
	return parts
}

func pad(n *node) *ir.Tensor {
	x, pads, mode := n.in(0), n.movedInts("pads", 1, 11), n.choice("mode", "constant", "reflect", "edge", "wrap")
	axes, fill := ops.Span(0, x.Rank()), ir.Num(0)
	if n.opset < 11 {
		fill = ir.Num(n.floatAttr("value", 0))
	} else if n.has(2) && n.in(2).Len() > 0 {
		fill = n.scalar(2, fill)
	}
	if n.has(3) {
		axes = n.axes(n.knownInts(3), x.Rank())
	}
	n.require(len(pads) == 2*len(axes), "it has %d pads for %d axes", len(pads), len(axes))
	before, shape := make([]int, x.Rank()), x.Shape()
	for k, d := range axes {
		front, back := pads[k], pads[k+len(axes)]
		n.require(max(front, back) <= maxSize && min(front, back) >= -maxSize, "pads %v are out of range", pads)
		before[d], shape[d] = front, shape[d]+front+back
		if kept := x.Dim(d) + min(front, 0) + min(back, 0); mode != "constant" {
			n.require(kept > 0 || shape[d] == 0, "axis %d has nothing to repeat", d)
			x, before[d] = n.section(x, d, -min(front, 0), kept), max(front, 0)
		}
	}
	return n.padded(x, shape, before, mode, fill.Cast(x.DType()))
}

// padded places x at an offset in a larger or smaller shape.
func (n *node) padded(x *ir.Tensor, shape, before []int, mode string, fill *ir.Expr) *ir.Tensor {
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(i))
		for d := range at {
			at[d] = extend(i[d].Plus(-before[d]), x.Dim(d), mode)
		}
		if fill.Op() == ir.OpConst {
			return x.AtOr(fill.Number(), at...)
		}
		return ir.Select(ir.Inside(at, x.Shape()), x.At(at...), fill)
	})
}

// extend brings a subscript back into its axis, as a mode of Pad does.
func extend(i ir.Index, size int, mode string) ir.Index {
	switch {
	case mode == "constant" || i.Within(size):
		return i
	case size <= 1:
		return ir.Fixed(0)
	case mode == "wrap":
		return i.Mod(size)
	case mode == "reflect":
		phase := i.Mod(2*size - 2)
		i = ir.Value(phase).Min(ir.Value(phase.Times(-1).Plus(2*size - 2))).Index()
	}
	return ir.Value(i).Max(ir.Num(0)).Min(ir.Num(float64(size - 1))).Index()
}

func centerCropPad(n *node) *ir.Tensor {
	x, sizes, axes := n.in(0), n.knownInts(1), n.intsAttr("axes")
	if axes == nil {
		axes = ops.Span(0, x.Rank())
	}
	n.require(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
	before, shape := make([]int, x.Rank()), x.Shape()
	for k, d := range n.axes(axes, x.Rank()) {
		before[d], shape[d] = (sizes[k]-shape[d])/2, sizes[k]
	}
	return n.padded(x, shape, before, "constant", ir.Num(0))
}

func trilu(n *node) *ir.Tensor {
	x, upper := n.in(0), n.intAttr("upper", 1) != 0
	n.require(x.Rank() >= 2, "its input has shape %v, but needs at least 2 axes", x.Shape())
	offset := n.scalar(1, ir.Num(0)).Cast(ir.I64)
	return n.compute(x.Shape(), func(i []ir.Index) *ir.Expr {
		diagonal := ir.Value(i[len(i)-1].Sub(i[len(i)-2]))
		kept := diagonal.LessEq(offset)
		if upper {
			kept = offset.LessEq(diagonal)
		}
		return ir.Select(kept, x.At(i...), ir.Const(x.DType(), 0))
	})
}

func reverseSequence(n *node) *ir.Tensor {
	x := n.in(0)
	axes := n.axes([]int{n.intAttr("time_axis", 0), n.intAttr("batch_axis", 1)}, x.Rank())
	n.shaped(1, x.Dim(axes[1]))
	n.b.Check(n.integers(1), 0, x.Dim(axes[0]), "sequence length")
	lengths, time, batch := n.in(1), axes[0], axes[1]
	return n.compute(x.Shape(), func(i []ir.Index) *ir.Expr {
		step, length := ir.Value(i[time]), lengths.At(i[batch]).Cast(ir.I64)
		from := ir.Select(step.Less(length), length.Sub(step).Sub(ir.Num(1)), step)
		return x.At(with(i, time, from.Index())...)
	})
}
