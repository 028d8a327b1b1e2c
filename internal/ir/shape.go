package ir

import (
	"slices"
	"strings"
)

// Shape has the length of each axis: a constant, or a limit, which is an index of sizes.
type Shape []Index

// Dims returns the shape of fixed lengths.
func Dims(lengths ...int) Shape {
	shape := make(Shape, len(lengths))
	for d, n := range lengths {
		shape[d] = Fixed(n)
	}
	return shape
}

// IsFixed reports whether no axis has a limit.
func (s Shape) IsFixed() bool {
	return !slices.ContainsFunc(s, func(n Index) bool { return !n.IsFixed() })
}

// Extents returns the Extent of each axis.
func (s Shape) Extents() []int { return each(s, Index.Extent) }

// Ints returns the Int of each axis, and so pins its sizes.
func (s Shape) Ints() []int { return each(s, Index.Int) }

// Usual returns the number of elements at the typical sizes.
func (s Shape) Usual() int { return count(each(s, Index.Usual)) }

// Given returns the lengths at some values of the sizes. None is negative.
func (s Shape) Given(value func(*Size) int) []int {
	return each(s, func(n Index) int { return max(n.Given(value).offset, 0) })
}

func each(s Shape, f func(Index) int) []int {
	if s == nil {
		return nil
	}
	numbers := make([]int, len(s))
	for d, n := range s {
		numbers[d] = f(n)
	}
	return numbers
}

// Equal reports whether two shapes are sure to be the same.
func (s Shape) Equal(other Shape) bool { return slices.EqualFunc(s, other, Index.Equal) }

// Len returns the number of elements.
func (s Shape) Len() Index {
	count := Fixed(1)
	for _, n := range s {
		count = count.Mul(n)
	}
	return count
}

// Inside returns whether every subscript is within its axis.
func (s Shape) Inside(at []Index) *Expr {
	inside := Const(Bool, 1)
	for d, i := range at {
		inside = inside.And(Below(i, s[d]))
	}
	return inside
}

// Flatten returns the row-major position of the subscripts, in an array with no gaps.
func (s Shape) Flatten(at []Index) Index {
	var flat Index
	for d, i := range at {
		flat = flat.Mul(s[d]).Add(i)
	}
	return flat
}

// Unflatten is the inverse of Flatten. A position beyond the array gives a first subscript beyond it.
func (s Shape) Unflatten(flat Index) []Index {
	at := make([]Index, len(s))
	for d := len(s) - 1; d > 0; d-- {
		n := s[d]
		if n.IsFixed() {
			n = Fixed(max(n.offset, 1))
		}
		at[d], flat = flat.ModBy(n), flat.DivBy(n)
	}
	if len(at) > 0 {
		at[0] = flat
	}
	return at
}

// String returns the shape as Go prints a slice.
func (s Shape) String() string {
	return "[" + strings.ReplaceAll(join(s, Index.String), ", ", " ") + "]"
}

// Below returns whether 0 <= i < n, where n may be a limit.
func Below(i, n Index) *Expr {
	if n.IsFixed() {
		return InRange(i, n.offset)
	}
	inside := Const(Bool, 1)
	if !i.IsNonNegative() {
		inside = InRange(i, n.Extent())
	}
	// Where i is not negative, what is left of the axis is less than its extent.
	if left := n.Plus(-1).Sub(i); !left.IsNonNegative() {
		inside = inside.And(InRange(left, n.Extent()))
	}
	return inside
}
