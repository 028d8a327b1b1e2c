package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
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
	case f.encoding.ChannelsLast:
		return f.Shape[len(f.Shape)-1], 1
	case f.kind == format.Picture:
		count = f.stored.Shape[1]
	default:
		count = f.Shape[0]
	}
	return count, f.itemLen / count
}

// prepareScaling scales as the source says, and in what it leaves out as the training data was.
func (f *feed) prepareScaling(s *Set) error {
	source, e := &f.Source, &f.encoding
	floats := f.kind != format.Table && f.kind != format.Picture && f.stored.DType.IsFloat()
	if !source.Scales() && (!e.Scales() || floats && !e.ScalesFloats) {
		return nil
	}
	e.Adopt(*source)
	if err := e.checkScaling(); err != nil {
		return err
	}
	e.ScalesFloats = e.ScalesFloats || floats || source.Standardize
	e.ChannelsLast = e.ChannelsLast || f.kind == format.Picture && f.imageOptions().ChannelsLast
	count, run := f.channels()
	scale, err := perChannel("scale", e.Scale, 1, count)
	if err != nil {
		return err
	}
	if source.Standardize && e.Mean == nil {
		if err := f.standardize(s, scale, run); err != nil {
			return err
		}
	}
	mean, err := perChannel("mean", e.Mean, 0, count)
	if err != nil {
		return err
	}
	std, err := perChannel("std", e.Std, 1, count)
	if err != nil {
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
	if count == 1 {
		return nil, fmt.Errorf("%s has %d numbers, but an item has only one channel", name, len(values))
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
