package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Reshape gives x's elements, in row-major order, another shape. One size may be -1, for whatever is left.
func Reshape(b *ir.Builder, x *ir.Tensor, shape []int) (*ir.Tensor, error) {
	settled, err := SettleShape(x.Shape(), shape)
	if err != nil {
		return nil, err
	}
	return reshape(b, x, settled...), nil
}

// SettleShape replaces a -1 in shape, and checks that it has as many elements as from.
func SettleShape(from, shape []int) ([]int, error) {
	settled, free := slices.Clone(shape), slices.Index(shape, -1)
	known := 1.0 // a float, which cannot wrap round
	for d, size := range shape {
		if d == free {
			continue
		}
		if size < 0 {
			return nil, fmt.Errorf("shape %v may have only one -1, and no other negative size", shape)
		}
		known *= float64(size)
	}
	total := product(from)
	if free >= 0 && known > 0 {
		settled[free] = int(float64(total) / known)
		known *= float64(settled[free])
	}
	if known != float64(total) || slices.Contains(settled, -1) {
		return nil, fmt.Errorf("the %d elements of shape %v do not fit shape %v", total, from, shape)
	}
	return settled, nil
}

func reshape(b *ir.Builder, x *ir.Tensor, shape ...int) *ir.Tensor {
	if slices.Equal(x.Shape(), shape) {
		return x
	}
	return b.Map("reshape", ir.Dims(shape...), func(i []ir.Index) *ir.Expr {
		return x.At(ir.Unflatten(ir.Flatten(i, shape), x.Shape())...)
	})
}

// Transpose makes axis order[d] of x the result's axis d.
func Transpose(b *ir.Builder, x *ir.Tensor, order []int) (*ir.Tensor, error) {
	if !slices.Equal(slices.Sorted(slices.Values(order)), Span(0, x.Rank())) {
		return nil, fmt.Errorf("order %v does not name each axis of shape %v once", order, x.Shape())
	}
	shape := make([]int, len(order))
	for d, axis := range order {
		shape[d] = x.Dim(axis)
	}
	return b.Map("transpose", ir.Dims(shape...), func(i []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(order))
		for d, axis := range order {
			at[axis] = i[d]
		}
		return x.At(at...)
	}), nil
}

// Range is Count positions on an axis: Start, Start + Step, and so on. Step may be negative.
type Range struct{ Axis, Start, Step, Count int }

// Between returns the range that Python writes start:end:step, on an axis of the given size.
// Negative bounds count from the end, and both are clamped. Step must not be 0.
func Between(axis, size, start, end, step int) Range {
	low, high := 0, size
	if step < 0 {
		low, high = -1, size-1
	}
	bound := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, low), high)
	}
	step = min(max(step, -size-1), size+1)
	start, end = bound(start), bound(end)
	distance, stride := end-start, step
	if step < 0 {
		distance, stride = -distance, -step
	}
	return Range{Axis: axis, Start: start, Step: step, Count: max(0, (distance+stride-1)/stride)}
}

// Slice takes ranges of x, and the whole of its other axes.
func Slice(b *ir.Builder, x *ir.Tensor, ranges ...Range) (*ir.Tensor, error) {
	shape, byAxis := x.Shape(), map[int]Range{}
	for _, r := range ranges {
		axis, err := Axis(r.Axis, x.Rank())
		if err != nil {
			return nil, err
		}
		if _, twice := byAxis[axis]; twice {
			return nil, fmt.Errorf("axis %d is sliced twice", axis)
		}
		last := r.Start + (r.Count-1)*r.Step
		if r.Count < 0 || r.Count > 0 && (min(r.Start, last) < 0 || max(r.Start, last) >= x.Dim(axis)) {
			return nil, fmt.Errorf("positions %d to %d are outside axis %d of shape %v", r.Start, last, axis, x.Shape())
		}
		shape[axis], byAxis[axis] = r.Count, r
	}
	return b.Map("slice", ir.Dims(shape...), func(i []ir.Index) *ir.Expr {
		for axis, r := range byAxis {
			i[axis] = i[axis].Times(r.Step).Plus(r.Start)
		}
		return x.At(i...)
	}), nil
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
	others := replaced(parts[0].Shape(), axis, 0)
	for _, part := range parts {
		if part.Rank() != len(others) || !slices.Equal(replaced(part.Shape(), axis, 0), others) {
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
	total := 0
	for _, part := range parts {
		total += part.Dim(axis)
	}
	return b.Map("concat", ir.Dims(replaced(parts[0].Shape(), axis, total)...), func(i []ir.Index) *ir.Expr {
		var joined *ir.Expr
		start := total
		for _, part := range slices.Backward(parts) {
			start -= part.Dim(axis)
			within := i[axis].Plus(-start)
			if element := part.At(replaced(i, axis, within)...); joined == nil {
				joined = element
			} else {
				joined = ir.Select(ir.InRange(within, part.Dim(axis)), element, joined)
			}
		}
		return joined
	})
}
