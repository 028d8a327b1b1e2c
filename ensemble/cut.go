package ensemble

import (
	"cmp"
	"fmt"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Chunk cuts an Axis of the item into Count equal parts, and takes the one numbered Index, from 0.
type Chunk struct {
	Count int `yaml:"count" option:"required,min=1"`
	Index int `yaml:"index" option:"min=0"`
	Axis  int `yaml:"axis"`
}

// Build implements [Layer].
func (l Chunk) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "one source"); err != nil {
		return nil, err
	}
	axis, err := itemAxis(in[0], l.Axis)
	switch {
	case err != nil:
		return nil, err
	case l.Index >= l.Count:
		return nil, fmt.Errorf("index is %d, but must be below the count of %d", l.Index, l.Count)
	case !s.builder.Same(in[0].Length(axis).Mod(l.Count), ir.Fixed(0)):
		return nil, fmt.Errorf("axis %d of items of shape %v cannot be cut into %d equal parts", l.Axis, item(in[0]), l.Count)
	}
	size := in[0].Length(axis).Div(l.Count)
	return ops.Slice(s.builder, in[0], ops.Range{Axis: axis, Start: size.Times(l.Index), Step: 1, Count: size})
}

// Crop cuts the item's axes from Axis (1) on to the sizes that a second source
// has. Offset says where each starts, with one number for all or one for each.
type Crop struct {
	Axis   *int  `yaml:"axis"`
	Offset []int `yaml:"offset" option:"min=0"`
}

// Build implements [Layer].
func (l Crop) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "values", "reference"); err != nil {
		return nil, err
	}
	x, like := in[0], in[1]
	first, err := itemAxis(x, orDefault(l.Axis, 1))
	if err != nil {
		return nil, err
	}
	offsets, err := ops.PerAxis("offset", l.Offset, x.Rank()-first, 0)
	if err != nil {
		return nil, err
	}
	var ranges []ops.Range
	for d, offset := range offsets {
		axis := first + d
		if like.Rank() != x.Rank() || offset > x.Length(axis).Extent() ||
			!s.builder.Require(x.Length(axis).Sub(like.Length(axis)).Plus(-offset), "its values hold its reference") {
			return nil, fmt.Errorf("items of shape %v do not hold shape %v at offset %v", item(x), item(like), offsets)
		}
		ranges = append(ranges, ops.Range{Axis: axis, Start: ir.Fixed(offset), Step: 1, Count: like.Length(axis)})
	}
	return ops.Slice(s.builder, x, ranges...)
}

// Slice takes what Python writes Start:End:Step along an Axis of the item.
// Negative bounds count from the end, and a negative Step runs backwards.
type Slice struct {
	Axis  int  `yaml:"axis"`
	Start *int `yaml:"start"`
	End   *int `yaml:"end"`
	Step  int  `yaml:"step"`
}

// Build implements [Layer].
func (l Slice) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "one source"); err != nil {
		return nil, err
	}
	axis, err := itemAxis(in[0], l.Axis)
	if err != nil {
		return nil, err
	}
	length := in[0].Length(axis)
	far := length.Extent() + 1
	bound := func(option *int, otherwise int) ir.Index {
		return ir.Fixed(min(max(orDefault(option, otherwise), -far), far))
	}
	start, end := -far, far
	if l.Step < 0 {
		start, end = end, start
	}
	taken := ops.Between(axis, length, bound(l.Start, start), bound(l.End, end), cmp.Or(l.Step, 1))
	if !s.builder.Require(taken.Count.Plus(-1), "its slice takes something") {
		return nil, fmt.Errorf("it takes nothing from axis %d of items of shape %v", l.Axis, item(in[0]))
	}
	return ops.Slice(s.builder, in[0], taken)
}
