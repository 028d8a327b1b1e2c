package ensemble

import (
	"cmp"
	"fmt"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/ir"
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
	case in[0].Dim(axis)%l.Count != 0:
		return nil, fmt.Errorf("axis %d of items of shape %v cannot be cut into %d equal parts", l.Axis, item(in[0]), l.Count)
	}
	size := in[0].Dim(axis) / l.Count
	return ops.Slice(s.builder, in[0], ops.Range{Axis: axis, Start: l.Index * size, Step: 1, Count: size})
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
		if like.Rank() != x.Rank() || offset > x.Dim(axis)-like.Dim(axis) {
			return nil, fmt.Errorf("items of shape %v do not hold shape %v at offset %v", item(x), item(like), offsets)
		}
		ranges = append(ranges, ops.Range{Axis: axis, Start: offset, Step: 1, Count: like.Dim(axis)})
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
	start, end := math.MinInt, math.MaxInt
	if l.Step < 0 {
		start, end = end, start
	}
	taken := ops.Between(axis, in[0].Dim(axis), orDefault(l.Start, start), orDefault(l.End, end), cmp.Or(l.Step, 1))
	if taken.Count == 0 {
		return nil, fmt.Errorf("it takes nothing from axis %d of items of shape %v", l.Axis, item(in[0]))
	}
	return ops.Slice(s.builder, in[0], taken)
}
