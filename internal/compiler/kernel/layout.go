package kernel

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Layout maps a tensor's subscripts to a position in memory.
type Layout struct {
	Strides []int // in elements
	// Block, if above 1, cuts the axis Blocked into runs of that many adjacent
	// elements, the last one padded. That axis's stride leads from run to run.
	Blocked, Block int
	Size           int // in elements, with padding
	// Dense, if not nil, is a shape with limits whose rows follow one another with no gap, as a caller's do. Strides then are bounds.
	Dense ir.Shape
}

// String lists the fields that are in use.
func (l Layout) String() string {
	if l.Dense != nil {
		return fmt.Sprint(l.Dense)
	}
	return fmt.Sprintf("{%v %d %d %d}", l.Strides, l.Blocked, l.Block, l.Size)
}

// Arrangement asks for a Layout.
type Arrangement struct {
	Order          []int // the axes, outermost first
	Blocked, Block int
	// Skewed lists axes whose neighbouring slices are in use at the same time.
	// Their strides are padded so that the slices do not compete for cache sets.
	Skewed []int
}

const (
	cacheLine = 64
	cacheWay  = 4096
)

// Arrange returns the layout of t that a asks for.
func Arrange(t *ir.Tensor, a Arrangement) Layout {
	l := Layout{Strides: make([]int, t.Rank()), Blocked: a.Blocked, Block: a.Block, Size: max(a.Block, 1)}
	for _, axis := range slices.Backward(a.Order) {
		size := t.Dim(axis)
		if a.Block > 1 && axis == a.Blocked {
			size = CeilDiv(size, a.Block)
		}
		if bytes := l.Size * t.DType().Size(); bytes >= cacheWay && bytes%(2*cacheLine) == 0 && slices.Contains(a.Skewed, axis) {
			l.Size += cacheLine / t.DType().Size()
		}
		l.Strides[axis], l.Size = l.Size, l.Size*size
	}
	return l
}

// Innermost returns the order of the axes of t that has the given one last, if it is not -1.
func Innermost(t *ir.Tensor, axis int) []int {
	var order []int
	for d := range t.Rank() {
		if d != axis {
			order = append(order, d)
		}
	}
	if axis >= 0 {
		order = append(order, axis)
	}
	return order
}

// Address returns the position of an element.
func (l Layout) Address(at []ir.Index) ir.Index {
	if l.Dense != nil {
		return l.Dense.Flatten(at)
	}
	var address ir.Index
	for d, i := range at {
		if l.Block > 1 && d == l.Blocked {
			address, i = address.Add(i.Mod(l.Block)), i.Div(l.Block)
		}
		address = address.AddTimes(i, l.Strides[d])
	}
	return address
}

// CeilDiv returns a / b rounded up, for positive numbers.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// Contiguous reports whether an address moves by one element with v, and by nothing else that depends on v.
func Contiguous(address ir.Index, v *ir.Var) bool {
	return address.Scale(v) == 1 && !address.Sub(v.Index()).Uses(v)
}

// Stride returns how far an address moves when v goes from 0 to n, with all other variables at 0.
func Stride(address ir.Index, v *ir.Var, n int) int {
	origin := map[*ir.Var]ir.Index{}
	for _, other := range address.Vars() {
		origin[other] = ir.Index{}
	}
	from := address.Substitute(origin).Typical()
	origin[v] = ir.Fixed(n)
	distance := address.Substitute(origin).Typical().Offset() - from.Offset()
	return max(distance, -distance)
}
