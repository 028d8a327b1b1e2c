package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Open stands for a length that is to be worked out.
var Open = ir.Fixed(-1)

// Reshape gives x's elements, in row-major order, another shape. One length may be Open, for whatever is left.
func Reshape(b *ir.Builder, x *ir.Tensor, shape ir.Shape) (*ir.Tensor, error) {
	settled, err := SettleShape(b, x.Lengths(), shape)
	if err != nil {
		return nil, err
	}
	return reshape(b, x, settled), nil
}

// SettleShape replaces an Open length in shape, and checks that it has as many elements as from.
func SettleShape(b *ir.Builder, from, shape ir.Shape) (ir.Shape, error) {
	settled, free := slices.Clone(shape), slices.IndexFunc(shape, Open.Equal)
	if free >= 0 {
		settled[free] = ir.Fixed(1)
	}
	most := 1.0 // a float, which cannot wrap round
	for _, size := range settled {
		if !b.Require(size, "no size of its shape is negative") {
			return nil, fmt.Errorf("shape %v may have only one -1, and no other negative size", shape)
		}
		most *= float64(size.Extent())
	}
	total, known := from.Len(), settled.Len()
	fits := most < 1<<53
	if fits && free >= 0 {
		if fits = b.Require(known.Plus(-1), "the sizes of its shape leave one to work out"); fits {
			settled[free] = total.DivBy(known)
		}
	}
	if !fits || !b.Same(settled.Len(), total) {
		return nil, fmt.Errorf("the %v elements of shape %v do not fit shape %v", total, from, shape)
	}
	return settled, nil
}

func reshape(b *ir.Builder, x *ir.Tensor, shape ir.Shape) *ir.Tensor {
	if x.Lengths().Equal(shape) {
		return x
	}
	return b.Map("reshape", shape, func(i []ir.Index) *ir.Expr { return x.At(x.Lengths().Unflatten(shape.Flatten(i))...) })
}

// Transpose makes axis order[d] of x the result's axis d.
func Transpose(b *ir.Builder, x *ir.Tensor, order []int) (*ir.Tensor, error) {
	if !slices.Equal(slices.Sorted(slices.Values(order)), Span(0, x.Rank())) {
		return nil, fmt.Errorf("order %v does not name each axis of shape %v once", order, x.Shape())
	}
	shape := make(ir.Shape, len(order))
	for d, axis := range order {
		shape[d] = x.Length(axis)
	}
	return b.Map("transpose", shape, func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(order))
		for d, axis := range order {
			at[axis] = i[d]
		}
		return x.At(at...)
	}), nil
}

// Range is Count positions on an axis: Start, Start + Step, and so on. Step may be negative.
type Range struct {
	Axis, Step   int
	Start, Count ir.Index
}

// Between returns the range that Python writes start:end:step, on an axis of the given size.
// Negative bounds count from the end, and both are clamped. Step must not be 0.
func Between(axis int, size, start, end ir.Index, step int) Range {
	low, high, far := ir.Fixed(0), size, size.Extent()+1
	if step < 0 {
		low, high = ir.Fixed(-1), size.Plus(-1)
	}
	bound := func(i ir.Index) ir.Index {
		if !i.IsNonNegative() && !i.Times(-1).Plus(-1).IsNonNegative() { // it may count from either end
			i = ir.Fixed(i.Int())
		}
		if i.IsFixed() {
			i = ir.Fixed(min(max(i.Offset(), -far), far))
		}
		if !i.IsNonNegative() {
			i = i.Add(size)
		}
		return i.Max(low).Min(high)
	}
	step, start, end = min(max(step, -far), far), bound(start), bound(end)
	distance, stride := end.Sub(start), step
	if step < 0 {
		distance, stride = distance.Times(-1), -step
	}
	return Range{Axis: axis, Start: start, Step: step, Count: distance.Plus(stride - 1).Div(stride).Max(ir.Fixed(0))}
}

// Slice takes ranges of x, and the whole of its other axes.
func Slice(b *ir.Builder, x *ir.Tensor, ranges ...Range) (*ir.Tensor, error) {
	shape, byAxis := x.Lengths(), map[int]Range{}
	for _, r := range ranges {
		axis, err := Axis(r.Axis, x.Rank())
		if err != nil {
			return nil, err
		}
		if _, twice := byAxis[axis]; twice {
			return nil, fmt.Errorf("axis %d is sliced twice", axis)
		}
		if !r.fits(b, shape[axis]) {
			return nil, fmt.Errorf("positions %v to %v are outside axis %d of shape %v", r.Start, r.last(), axis, x.Shape())
		}
		shape[axis], byAxis[axis] = r.Count, r
	}
	return b.Map("slice", shape, func(i []ir.Index) *ir.Expr {
		for axis, r := range byAxis {
			i[axis] = i[axis].Times(r.Step).Add(r.Start)
		}
		return x.At(i...)
	}), nil
}

func (r Range) last() ir.Index { return r.Start.AddTimes(r.Count.Plus(-1), r.Step) }

// fits requires that the range lies in an axis. One that may be empty can start just outside.
func (r Range) fits(b *ir.Builder, size ir.Index) bool {
	const what = "its slice lies in its input"
	low, high := r.Start, r.last()
	if r.Step < 0 {
		low, high = high, low
	}
	return r.Count.Equal(ir.Fixed(0)) || b.Require(r.Count, what) && b.Require(low, what) && b.Require(size.Plus(-1).Sub(high), what)
}

// Concat joins tensors along an axis. Their other sizes must be equal.
func Concat(b *ir.Builder, axis int, parts ...*ir.Tensor) (*ir.Tensor, error) {
	if len(parts) == 0 {
		return nil, errors.New("there is nothing to concatenate")
	}
	axis, err := Axis(axis, parts[0].Rank())
	if err != nil {
		return nil, err
	}
	others := replaced(parts[0].Lengths(), axis, Open)
	for _, part := range parts {
		if part.Rank() != len(others) || !b.SameShape(replaced(part.Lengths(), axis, Open), others) {
			return nil, fmt.Errorf("shapes %v and %v differ outside the axis that joins them", parts[0].Shape(), part.Shape())
		}
	}
	return concat(b, axis, parts), nil
}

// maxJoined is the most tensors that one stage joins, since each of its elements may have to choose among them all.
const maxJoined = 48

func concat(b *ir.Builder, axis int, parts []*ir.Tensor) *ir.Tensor {
	if len(parts) > maxJoined {
		var groups []*ir.Tensor
		for group := range slices.Chunk(parts, maxJoined) {
			groups = append(groups, concat(b, axis, group))
		}
		return concat(b, axis, groups)
	}
	var total ir.Index
	for _, part := range parts {
		total = total.Add(part.Length(axis))
	}
	return b.Map("concat", replaced(parts[0].Lengths(), axis, total), func(i []ir.Index) *ir.Expr {
		var joined *ir.Expr
		start := total
		for _, part := range slices.Backward(parts) {
			start = start.Sub(part.Length(axis))
			within := i[axis].Sub(start)
			if element := part.At(replaced(i, axis, within)...); joined == nil {
				joined = element
			} else {
				joined = ir.Select(ir.Below(within, part.Length(axis)), element, joined)
			}
		}
		return joined
	})
}
