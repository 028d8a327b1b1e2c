package data

import (
	"fmt"
	"math"
	"strconv"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/ir"
)

// integerRanges holds, for each type, its least value and the first that is too great.
var integerRanges = map[ir.DType][2]float64{
	ir.Bool: {0, 2}, ir.U8: {0, 1 << 8}, ir.I32: {math.MinInt32, 1 << 31}, ir.I64: {math.MinInt64, 1 << 63},
}

func (f *feed) checkRange(s *Set, lo, hi float64) error {
	return f.checkItems(s, func(row int, item array.Array) error {
		for i := range f.itemLen {
			switch v := item.At(i); {
			case v != math.Trunc(v):
				return fmt.Errorf("%s: %v is not a whole number", f.place(row), v)
			case v < lo || v >= hi:
				return fmt.Errorf("%s: %s is out of range: it must be from %.0f to %.0f", f.place(row), f.describe(v), lo, hi-1)
			}
		}
		return nil
	})
}

func (f *feed) mayOverflow() bool { return f.stored.DType == ir.F64 && f.DType == ir.F32 }

// checkOverflow refuses a finite value of an item that became infinite when it was converted.
func (f *feed) checkOverflow(converted, item array.Array, row int) error {
	for i, v := range array.View[float32](converted) {
		if math.IsInf(float64(v), 0) && !math.IsInf(item.At(i), 0) {
			return fmt.Errorf("%s: %g is too large for float32, which ends at %.2g: correct it, or set `scale`", f.place(row), item.At(i), math.MaxFloat32)
		}
	}
	return nil
}

func (f *feed) describe(v float64) string {
	number := strconv.FormatFloat(v, 'f', -1, 64)
	if labels := f.encoding.Labels; v >= 0 && v < float64(len(labels)) {
		return fmt.Sprintf("class %s (%q) of %s", number, labels[int(v)], message.List(labels))
	}
	return "value " + number
}
