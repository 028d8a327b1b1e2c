package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Rounding says what becomes of a last window that overhangs the padded input.
type Rounding uint8

// The roundings.
const (
	// Floor drops it.
	Floor Rounding = iota
	// Ceil keeps it unless it starts past the input, as PyTorch and ONNX do.
	Ceil
	// CeilCaffe keeps it, and makes that exception only if there is padding.
	CeilCaffe
)

// Window slides over the spatial axes of [N, C, spatial...]. Each list has a
// number for each of those axes, or one for all, or is empty for its default.
type Window struct {
	Kernel    []int // a convolution takes it from its weights
	Stride    []int // 1
	Dilation  []int // 1
	PadBefore []int // 0; a negative pad crops
	PadAfter  []int // 0
	Rounding  Rounding
	// Output gives the result's spatial sizes, in place of those that follow from the rest. Some may be Open.
	Output ir.Shape
}

// maxExtent keeps products of a window's numbers far from overflow.
const maxExtent = 1 << 30

// PerAxis returns one number for each of n axes, from a list of n, of one for all, or of none.
func PerAxis[T any](name string, list []T, n int, otherwise T) ([]T, error) {
	switch len(list) {
	case n:
		return slices.Clone(list), nil
	case 0:
		return slices.Repeat([]T{otherwise}, n), nil
	case 1:
		return slices.Repeat(list, n), nil
	}
	return nil, fmt.Errorf("%s %v has %d sizes, but the input has %d spatial axes", name, list, len(list), n)
}

// expand fills in every list, for sliding over x.
func (w Window) expand(x *ir.Tensor) (Window, error) {
	if x.Rank() < 3 {
		return w, fmt.Errorf("the input has shape %v, but needs a batch axis, channels and at least one spatial axis", x.Shape())
	}
	for _, list := range []struct {
		name             string
		sizes            *[]int
		otherwise, least int
	}{
		{"kernel", &w.Kernel, 1, 1}, {"stride", &w.Stride, 1, 1}, {"dilation", &w.Dilation, 1, 1},
		{"pad", &w.PadBefore, 0, -maxExtent}, {"pad", &w.PadAfter, 0, -maxExtent},
	} {
		sizes, err := PerAxis(list.name, *list.sizes, x.Rank()-2, list.otherwise)
		if err != nil {
			return w, err
		}
		if slices.Min(sizes) < list.least || slices.Max(sizes) > maxExtent {
			return w, fmt.Errorf("%s %v is outside %d to %d", list.name, sizes, list.least, maxExtent)
		}
		*list.sizes = sizes
	}
	output, err := PerAxis("output size", w.Output, x.Rank()-2, Open)
	if w.Output = output; err == nil && (slices.Min(w.Output.Extents()) < -1 || slices.Max(w.Output.Extents()) > maxExtent) {
		err = fmt.Errorf("output size %v is outside -1 to %d", w.Output, maxExtent)
	}
	return w, err
}

// settle is expand with the sizes of Output worked out.
func (w Window) settle(b *ir.Builder, x *ir.Tensor) (Window, error) {
	w, err := w.expand(x)
	if err != nil {
		return w, err
	}
	for d, size := range x.Lengths()[2:] {
		if w.Output[d].Equal(Open) {
			w.Output[d] = w.count(d, size)
		}
		if !b.Require(w.Output[d].Plus(-1), "its window fits its input") {
			return w, fmt.Errorf("a window of %v (dilation %v) does not fit an input of shape %v with pad %v",
				w.Kernel, w.Dilation, x.Shape(), w.PadBefore)
		}
	}
	return w, nil
}

// reach returns how much of an axis one window spans.
func (w Window) reach(d int) int { return (w.Kernel[d]-1)*w.Dilation[d] + 1 }

// count returns how many windows there are on an axis of the given size. That is less than 1 if none fits.
func (w Window) count(d int, size ir.Index) ir.Index {
	room := size.Plus(w.PadBefore[d] + w.PadAfter[d] - w.reach(d))
	if w.Rounding != Floor {
		room = room.Plus(w.Stride[d] - 1)
	}
	last := room.Div(w.Stride[d])
	if w.Rounding == Ceil || w.Rounding == CeilCaffe && slices.Max(w.PadBefore) > 0 {
		starting := size.Plus(w.PadBefore[d] + w.Stride[d] - 1).Div(w.Stride[d]) // before the input ends
		return last.Max(last.Plus(1).Min(starting))
	}
	return last.Plus(1)
}

// at returns the spatial subscripts of element k of the window at position i.
func (w Window) at(i, k []ir.Index) []ir.Index {
	at := make([]ir.Index, len(i))
	for d := range at {
		at[d] = i[d].Times(w.Stride[d]).Add(k[d].Times(w.Dilation[d])).Plus(-w.PadBefore[d])
	}
	return at
}

// channelsFirst puts a batch and a channel before spatial sizes or subscripts.
func channelsFirst[T any](n, c T, spatial []T) []T { return append([]T{n, c}, spatial...) }
