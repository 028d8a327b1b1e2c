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
	if full := slices.DeleteFunc(slices.Clone(parts), func(t *ir.Tensor) bool { return t.Rank() == 1 && isEmpty(t) }); len(full) > 0 {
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
	var total ir.Index
	for _, part := range parts {
		n.require(part.Rank() == parts[0].Rank(), "shapes %v and %v differ outside the axis that joins them", parts[0].Lengths(), part.Lengths())
		total = total.Add(part.Length(axis))
	}
	if len(total.Terms()) > maxTerms && isCounted(total) {
		return n.concatCounted(parts, axis, n.count(total.Extent(), ir.Value(total)))
	}
	return n.must(ops.Concat(n.b, axis, parts...))
}

// maxTerms is the most counts that a length adds up. A longer sum is a count itself, since every kernel works its limits out.
const maxTerms = 3

// concatCounted lays the parts out at their bounds, and then closes the gaps. No subscript then depends on every count.
//
//	spaced  a a . b . . c c c    lengths 2 1 3
//	source  0 1 3 6 7 8          each position, plus the gaps of the parts that end before it
func (n *node) concatCounted(parts []*ir.Tensor, axis int, total ir.Index) *ir.Tensor {
	var counts ir.Shape
	var padded []*ir.Tensor
	for _, part := range parts {
		counts = append(counts, part.Length(axis))
		padded = append(padded, n.compute(with(part.Lengths(), axis, ir.Fixed(part.Length(axis).Extent())), ops.ElementsOf(part)))
	}
	spaced, lengths, rooms := n.must(ops.Concat(n.b, axis, padded...)), n.list(counts, len(parts)), intConstant(n.name, counts.Extents(), len(parts))
	ends := n.b.Scan(n.name, ir.Sum, lengths.Lengths(), 0, ops.ElementsOf(lengths))
	gaps := n.sumOver(ir.Shape{total}, lengths.Lengths(), func(i, k []ir.Index) *ir.Expr {
		return ir.Select(ends.At(k...).LessEq(ir.Value(i[0])), rooms.At(k...).Sub(lengths.At(k...)), zero)
	})
	return n.compute(with(spaced.Lengths(), axis, total), func(i []ir.Index) *ir.Expr {
		return spaced.At(with(i, axis, i[axis].Add(gaps.At(i[axis]).Index()))...)
	})
}

// section takes count positions of an axis.
func (n *node) section(x *ir.Tensor, axis int, start, count ir.Index) *ir.Tensor {
	if start.Equal(ir.Fixed(0)) && count.Equal(x.Length(axis)) {
		return x
	}
	return n.must(ops.Slice(n.b, x, ops.Range{Axis: axis, Start: start, Step: 1, Count: count}))
}

func slice(n *node) *ir.Tensor {
	x := n.in(0)
	starts, ends, axes := n.moved("starts", 1, 10, n.indices), n.moved("ends", 2, 10, n.indices), n.movedAxes(3, 10)
	n.require(starts != nil && ends != nil, "its starts or ends are missing")
	strides := slices.Repeat([]int{1}, len(starts))
	if n.has(4) {
		strides = n.knownInts(4)
	}
	if axes == nil {
		axes = ops.Span(0, len(starts))
	}
	n.require(len(ends) == len(starts) && len(axes) == len(starts) && len(strides) == len(starts), "its starts, ends, axes and steps differ in length")
	shape, axes := x.Lengths(), n.axes(axes, x.Rank())
	for k, d := range axes {
		n.require(strides[k] != 0, "a step is 0")
		length, most := shape[d], shape[d].Extent()+1
		strides[k] = clamp(strides[k], -most, most)
		// Unlike Python, ONNX starts a backward slice at 0 at the lowest.
		backward := int(truth(strides[k] < 0))
		starts[k] = n.place(starts[k], length, 0, backward)
		shape[d] = n.settle(steps(starts[k], n.place(ends[k], length, backward, backward), strides[k]).Max(ir.Fixed(0)), "its length")
	}
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		for k, d := range axes {
			i[d] = starts[k].AddTimes(i[d], strides[k])
		}
		return x.At(i...)
	})
}

// place resolves an end of a slice, which counts back from the length if it is negative, and holds it from -before to length-short.
func (n *node) place(i, length ir.Index, before, short int) ir.Index {
	if most := length.Extent() + 1; i.IsFixed() {
		i = ir.Fixed(clamp(i.Offset(), -most, most))
	}
	switch {
	case i.IsNonNegative():
	case i.Times(-1).Plus(-1).IsNonNegative():
		i = i.Add(length)
	case !canAssume(i):
		i = wrapNegative(ir.Value(i), length).Index()
	case !n.assume(i, "an end of its slice has the sign that it was compiled for"):
		i = i.Add(length)
	}
	return i.Max(ir.Fixed(-before)).Min(length.Plus(-short))
}

func split(n *node) *ir.Tensor {
	x, parts := n.in(0), len(n.outputs)
	axis, sizes := n.axis(n.intAttr("axis", 0), x.Rank()), n.moved("split", 1, 13, n.sizes)
	uneven := n.opset >= 18 && n.hasAttribute("num_outputs")
	if uneven {
		n.require(n.intAttr("num_outputs", 0) == parts, "num_outputs differs from its %d outputs", parts)
	}
	if length := x.Length(axis); len(sizes) == 0 {
		each := length.Plus(parts - 1).Div(parts)
		n.require(uneven || n.b.Same(each.Times(parts), length), "size %v does not make %d equal parts", length, parts)
		for k := range parts {
			if sizes = append(sizes, each); uneven {
				sizes[k] = length.AddTimes(each, -k).Min(each).Max(ir.Fixed(0))
			}
		}
	}
	n.require(len(sizes) == parts, "it has %d sizes for %d outputs", len(sizes), parts)
	for k, part := range n.cut(x, axis, sizes) {
		n.set(k, part)
	}
	return nil
}

// cut splits an axis into parts of the given sizes.
func (n *node) cut(x *ir.Tensor, axis int, sizes ir.Shape) []*ir.Tensor {
	parts, start, length := make([]*ir.Tensor, len(sizes)), ir.Fixed(0), x.Length(axis)
	for k, size := range sizes {
		fits := size.Extent() <= maxElements && n.atMost(ir.Fixed(0), size) && n.atMost(start.Add(size), length)
		n.require(fits && (k < len(sizes)-1 || n.b.Same(start.Add(size), length)), "the parts do not add up to size %v", length)
		parts[k], start = n.section(x, axis, start, size), start.Add(size)
	}
	return parts
}

func pad(n *node) *ir.Tensor {
	x, pads, mode := n.in(0), n.moved("pads", 1, 11, n.sizes), n.choice("mode", "constant", "reflect", "edge", "wrap")
	axes, fill := ops.Span(0, x.Rank()), ir.Num(0)
	if n.opset < 11 {
		fill = ir.Num(n.floatAttr("value", 0))
	} else if n.has(2) && !isEmpty(n.in(2)) {
		fill = n.scalar(2, fill)
	}
	if n.has(3) {
		axes = n.axes(n.knownInts(3), x.Rank())
	}
	n.require(len(pads) == 2*len(axes), "it has %d pads for %d axes", len(pads), len(axes))
	before, shape, none := make([]ir.Index, x.Rank()), x.Lengths(), ir.Fixed(0)
	for k, d := range axes {
		front, back := pads[k], pads[k+len(axes)]
		n.require(isModest(front) && isModest(back), "pads %v are out of range", pads)
		before[d], shape[d] = front, shape[d].Add(front).Add(back)
		if kept := x.Length(d).Add(front.Min(none)).Add(back.Min(none)); mode != "constant" && !(front.Equal(none) && back.Equal(none)) {
			n.require(shape[d].Equal(none) || n.atMost(ir.Fixed(1), kept), "axis %d has nothing to repeat", d)
			once := kept.IsFixed() || mode == "edge" || n.atMost(front, kept.Plus(-1)) && n.atMost(back, kept.Plus(-1))
			n.require(once, "pads %v are longer than an axis that varies", pads)
			x, before[d] = n.section(x, d, front.Min(none).Times(-1), kept), front.Max(none)
		}
	}
	return n.padded(x, shape, before, mode, fill.Cast(x.DType()))
}

func isModest(i ir.Index) bool {
	low, high := i.Bounds()
	return low >= -maxSize && high <= maxSize
}

// padded places x at an offset in a larger or smaller shape.
func (n *node) padded(x *ir.Tensor, shape ir.Shape, before []ir.Index, mode string, fill *ir.Expr) *ir.Tensor {
	return n.compute(shape, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(i))
		for d := range at {
			at[d] = extend(i[d].Sub(before[d]), x.Length(d), mode)
		}
		if fill.Op() == ir.OpConst {
			return x.AtOr(fill.Number(), at...)
		}
		return ir.Select(x.Inside(at), x.At(at...), fill)
	})
}

// extend brings a subscript back into its axis, as a mode of Pad does. If the length varies, it is less than that length outside.
func extend(i, length ir.Index, mode string) ir.Index {
	last := length.Plus(-1)
	switch size := length.Offset(); {
	case mode == "constant" || ir.Below(i, length).Is(1):
		return i
	case !length.IsFixed() && mode == "wrap":
		return i.Add(length).ModBy(length)
	case !length.IsFixed() && mode == "reflect":
		i = i.Max(i.Times(-1))
		i = i.Min(last.Times(2).Sub(i))
	case !length.IsFixed():
	case size <= 1:
		return ir.Fixed(0)
	case mode == "wrap":
		return i.Mod(size)
	case mode == "reflect":
		phase := i.Mod(2*size - 2)
		i = ir.Value(phase).Min(ir.Value(phase.Times(-1).Plus(2*size - 2))).Index()
	}
	return ir.Value(i).Max(zero).Min(ir.Value(last)).Index()
}

func centerCropPad(n *node) *ir.Tensor {
	x, sizes, axes := n.in(0), n.sizes(1), n.intsAttr("axes")
	if axes == nil {
		axes = ops.Span(0, x.Rank())
	}
	n.require(len(sizes) == len(axes), "it has %d sizes for %d axes", len(sizes), len(axes))
	before, shape := make([]ir.Index, x.Rank()), x.Lengths()
	for k, d := range n.axes(axes, x.Rank()) {
		n.checkLengths(sizes[k : k+1])
		half := func(excess ir.Index) ir.Index { return excess.Max(ir.Fixed(0)).Div(2) }
		before[d], shape[d] = half(sizes[k].Sub(shape[d])).Sub(half(shape[d].Sub(sizes[k]))), sizes[k]
	}
	return n.padded(x, shape, before, "constant", ir.Num(0))
}

func trilu(n *node) *ir.Tensor {
	x, upper := n.in(0), n.intAttr("upper", 1) != 0
	n.require(x.Rank() >= 2, "its input has shape %v, but needs at least 2 axes", x.Lengths())
	offset := n.folder.resolve(n.scalar(1, ir.Num(0)).Cast(ir.I64))
	return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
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
	n.shaped(1, x.Length(axes[1]))
	n.checkRange(n.integers(1), ir.Fixed(0), x.Length(axes[0]), "sequence length")
	lengths, time, batch := n.in(1), axes[0], axes[1]
	return n.compute(x.Lengths(), func(i []ir.Index) *ir.Expr {
		step, length := ir.Value(i[time]), lengths.At(i[batch]).Cast(ir.I64)
		from := ir.Select(step.Less(length), length.Sub(step).Sub(ir.Num(1)), step)
		return x.At(with(i, time, from.Index())...)
	})
}
