package dataset

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/format"
	"github.com/latte/latte/ir"
)

// scaling maps x to x*gain + offset, with a pair for each channel.
// An item is runs of equal length, which go through the channels in turn.
type scaling struct {
	gain, offset []float64
	run          int
}

// channels returns their number in an item, and the length of a run of one channel.
func (f *feed) channels() (count, run int) {
	switch {
	case len(f.Shape) == 0:
		return 1, 1
	case f.kind == format.Picture && f.imageOptions().ChannelsLast:
		return f.Shape[2], 1
	case f.kind == format.Picture:
		count = f.stored.Shape[1]
	default:
		count = f.Shape[0]
	}
	return count, f.itemLen / count
}

func (f *feed) prepareScaling(s *Set) error {
	source := &f.Source
	if !source.scales() && f.encoding.Mean == nil {
		return nil
	}
	count, run := f.channels()
	scale, err := perChannel("scale", source.Scale, 1, count)
	if err != nil {
		return err
	}
	if source.Standardize && f.encoding.Mean == nil {
		if err := f.standardize(s, scale, run); err != nil {
			return err
		}
	}
	mean, std := []float64(source.Mean), []float64(source.Std)
	if f.encoding.Mean != nil {
		mean, std = f.encoding.Mean, f.encoding.Std
	}
	if mean, err = perChannel("mean", mean, 0, count); err != nil {
		return err
	}
	if std, err = perChannel("std", std, 1, count); err != nil {
		return err
	}
	f.scaling = newScaling(scale, mean, std, run)
	return nil
}

func newScaling(scale, mean, std []float64, run int) *scaling {
	s := &scaling{run: run}
	for c := range scale {
		s.gain, s.offset = append(s.gain, scale[c]/std[c]), append(s.offset, -mean[c]/std[c])
	}
	if slices.Min(s.gain) == slices.Max(s.gain) && slices.Min(s.offset) == slices.Max(s.offset) {
		return &scaling{s.gain[:1], s.offset[:1], math.MaxInt} // One long run is quicker.
	}
	return s
}

func perChannel(name string, values []float64, fallback float64, count int) ([]float64, error) {
	switch len(values) {
	case count:
		return values, nil
	case 0:
		return slices.Repeat([]float64{fallback}, count), nil
	case 1:
		return slices.Repeat(values, count), nil
	}
	return nil, fmt.Errorf("%s has %d numbers, but an item has %d channels: give 1 or %d", name, len(values), count, count)
}

// standardize learns each channel's mean and deviation by Welford's method, in which nothing cancels.
func (f *feed) standardize(s *Set, scale []float64, run int) error {
	count := len(scale)
	seen, mean, squares := make([]float64, count), make([]float64, count), make([]float64, count)
	err := f.eachItem(s, func(row int, item array.Array) error {
		for i := range f.itemLen {
			c := i / run % count
			v := item.At(i) * scale[c]
			delta := v - mean[c]
			seen[c]++
			mean[c] += delta / seen[c]
			squares[c] += delta * (v - mean[c])
			if math.IsNaN(squares[c]) || math.IsInf(squares[c], 0) {
				return fmt.Errorf("%s: cannot standardize the value %v", f.place(row), item.At(i))
			}
		}
		return nil
	})
	std := make([]float64, count)
	for c := range std {
		if std[c] = math.Sqrt(squares[c] / seen[c]); std[c] == 0 {
			std[c] = 1 // A constant channel is only centred.
		}
	}
	f.encoding.Mean, f.encoding.Std = mean, std
	return err
}

type number interface {
	float32 | float64 | int32 | int64 | uint8
}

// convert copies an item to another type, scaled unless s is nil.
func convert(to, from array.Array, s *scaling) {
	if to.DType == from.DType && s == nil {
		copy(to.Data, from.Data)
		return
	}
	switch to.DType {
	case ir.F32:
		convertTo(array.View[float32](to), from, s)
	case ir.F64:
		convertTo(array.View[float64](to), from, s)
	case ir.I32:
		convertTo(array.View[int32](to), from, s)
	case ir.I64:
		convertTo(array.View[int64](to), from, s)
	case ir.U8, ir.Bool:
		convertTo(to.Data, from, s)
	}
}

func convertTo[To number](to []To, from array.Array, s *scaling) {
	switch from.DType {
	case ir.F32:
		convertValues(to, array.View[float32](from), s)
	case ir.F64:
		convertValues(to, array.View[float64](from), s)
	case ir.I32:
		convertValues(to, array.View[int32](from), s)
	case ir.I64:
		convertValues(to, array.View[int64](from), s)
	case ir.U8, ir.Bool:
		convertValues(to, from.Data, s)
	}
}

func convertValues[To, From number](to []To, from []From, s *scaling) {
	if s == nil {
		to = to[:len(from)]
		for i, v := range from {
			to[i] = To(v)
		}
		return
	}
	for c := 0; len(from) > 0; c++ {
		if c == len(s.gain) {
			c = 0
		}
		n, gain, offset := min(s.run, len(from)), s.gain[c], s.offset[c]
		run := to[:n]
		for i, v := range from[:n] {
			run[i] = To(float64(float64(v)*gain) + offset) // Rounded twice, so that no CPU fuses it.
		}
		to, from = to[n:], from[n:]
	}
}
