package distribute

import "github.com/latte/latte/internal/data/array"

// Span is the elements of a flat array from Lo up to Hi.
type Span struct{ Lo, Hi int }

// Len returns the number of elements.
func (s Span) Len() int { return s.Hi - s.Lo }

// Part returns the i'th of n nearly equal parts: it starts floor(i*Len/n) elements in.
func (s Span) Part(i, n int) Span { return Span{s.Lo + i*s.Len()/n, s.Lo + (i+1)*s.Len()/n} }

// Within returns the elements that s shares with outer, counted from outer's start.
func (s Span) Within(outer Span) Span {
	clamp := func(at int) int { return min(max(at, outer.Lo), outer.Hi) - outer.Lo }
	return Span{clamp(s.Lo), clamp(s.Hi)}
}

// Of returns those elements of a, without copying them.
func (s Span) Of(a array.Array) array.Array {
	width := a.DType.Size()
	return array.Array{DType: a.DType, Shape: []int{s.Len()}, Data: a.Data[s.Lo*width : s.Hi*width]}
}

// Whole returns the span of all of a.
func Whole(a array.Array) Span { return Span{0, len(a.Data) / a.DType.Size()} }

// A bucket should be worth the latency of a message, and early ones should leave while backward still has work.
const (
	bucketsWanted  = 8
	smallestBucket = 256 << 10
	largestBucket  = 25 << 20
)

// Buckets cuts an array of elements of the given width into buckets, from its end to its start, as
// backward fills it. It cuts only at starts, which rise. Every rank gets the same, whatever its plan.
func Buckets(length, width int, starts []int) (buckets []Span) {
	least, end := min(max(length*width/bucketsWanted, smallestBucket), largestBucket)/width, length
	for i := len(starts) - 1; i >= 0; i-- {
		if start := starts[i]; end-start >= least && start > 0 {
			buckets, end = append(buckets, Span{start, end}), start
		}
	}
	return append(buckets, Span{0, end})
}
