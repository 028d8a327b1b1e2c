package ensemble

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Concat joins its sources along an Axis of the item. Their other sizes must be equal.
type Concat struct {
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l Concat) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := batched(in); err != nil {
		return nil, err
	}
	axis, err := itemAxis(in[0], l.Axis)
	if err != nil {
		return nil, err
	}
	return ops.Concat(s.builder, axis, in...)
}

// Reshape gives each item another Shape, with its elements in the same order. One size
// may be -1, for whatever is left, and a 0 keeps the size that the item has on that axis.
type Reshape struct {
	Shape []int `yaml:"shape" option:"required,min=-1"`
}

// Build implements [Layer].
func (l Reshape) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "one source"); err != nil {
		return nil, err
	}
	shape, from, written := ir.Dims(l.Shape...), item(in[0]), s.lowering.writtenItem(in[0])
	kept := true // whether all axes so far stay as they are
	for d := range min(len(shape), len(from)) {
		if kept = kept && (l.Shape[d] == 0 || shape[d].Equal(written[d])); kept || l.Shape[d] == 0 {
			shape[d] = from[d]
		}
	}
	shape, err := ops.SettleShape(s.builder, from, shape)
	if err != nil {
		return nil, err
	}
	return ops.Reshape(s.builder, in[0], append(ir.Shape{in[0].Length(0)}, shape...))
}

// Flatten makes each item a vector.
type Flatten struct{}

// Build implements [Layer].
func (Flatten) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return Reshape{Shape: []int{-1}}.Build(s, in)
}

// Transpose makes axis Order[d] of each item its axis d. With no Order it swaps the last two.
type Transpose struct {
	Order []int `yaml:"order" option:"min=0"`
}

// Build implements [Layer].
func (l Transpose) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "one source"); err != nil {
		return nil, err
	}
	x := in[0]
	order := ops.Span(0, x.Rank())
	switch {
	case len(l.Order) == 0 && x.Rank() < 3:
		return nil, misshapen(x, "...rows", "columns")
	case len(l.Order) == 0:
		slices.Reverse(order[x.Rank()-2:])
	case !slices.Equal(slices.Sorted(slices.Values(l.Order)), ops.Span(0, x.Rank()-1)):
		return nil, fmt.Errorf("order %v must name each axis of items of shape %v once, from 0", l.Order, item(x))
	}
	for d, axis := range l.Order {
		order[d+1] = axis + 1
	}
	return ops.Transpose(s.builder, x, order)
}
