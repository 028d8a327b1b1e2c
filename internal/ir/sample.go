package ir

import "math"

// Sample is one of a few calls that stand for all those that the ranges of the sizes allow. A schedule that is best for the typical
// call may leave threads idle in a small one, or overflow a cache in a large one, so cost models weigh them all.
//
//	n from 1 to 512, typically 128    =>    8, 32, 128 and 512
type Sample int

// The samples.
const (
	TypicalCall Sample = iota
	SmallCall
	MediumCall
	LargeCall
)

func (s Sample) value(size *Size) int {
	least, most := size.Index().Bounds()
	switch s {
	case SmallCall: // a third of the way up, in ratios
		return min(int(math.Round(math.Cbrt(math.Pow(float64(max(least, 1)), 2)*float64(most)))), size.typical)
	case MediumCall:
		return int(math.Round(math.Sqrt(float64(SmallCall.value(size)) * float64(size.typical))))
	case LargeCall:
		return most
	}
	return size.typical
}

// Of returns the product of some lengths in the call. One with a limit counts as at least 1.
func (s Sample) Of(lengths ...Index) int {
	return count(each(lengths, func(n Index) int {
		if n.IsFixed() {
			return n.offset
		}
		_, high := n.Given(s.value).Bounds()
		return max(high, 1)
	}))
}

// Volume returns how many combinations of values the variables have in the call.
func (s Sample) Volume(vars ...*Var) int { return s.Of(ShapeOf(vars)...) }

// Overall returns the geometric mean of a cost over the samples, so that a tenth lost counts the same in each.
// If vars have no limits, all calls are typical.
func Overall(vars []*Var, cost func(Sample) float64) float64 {
	if ShapeOf(vars).IsFixed() {
		return cost(TypicalCall)
	}
	return math.Sqrt(math.Sqrt(cost(SmallCall)*cost(MediumCall)) * math.Sqrt(cost(TypicalCall)*cost(LargeCall)))
}
