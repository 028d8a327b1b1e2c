package data

import (
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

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
