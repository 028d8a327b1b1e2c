package compiler

import (
	"slices"
	"sort"

	"github.com/latte/latte/internal/plan"
)

// occupancy says which bytes of a space are taken during which launches. It is a segment tree over the launches
// whose nodes join adjacent spans, so a search steps over a whole stack of live buffers at once.
type occupancy struct {
	launches   plan.Range
	throughout spans // of lives that cover these launches, but not the parent's
	sometime   spans // of those, and of all that the halves hold
	halves     *[2]occupancy
}

func (o *occupancy) misses(life plan.Range) bool {
	return life.End <= o.launches.First || life.First >= o.launches.End
}

func (o *occupancy) liesWithin(life plan.Range) bool {
	return life.First <= o.launches.First && life.End >= o.launches.End
}

// add takes a span for a life.
func (o *occupancy) add(life plan.Range, s span) {
	if o.misses(life) {
		return
	}
	o.sometime.add(s)
	if o.liesWithin(life) {
		o.throughout.add(s)
		return
	}
	if o.halves == nil {
		first, end := o.launches.First, o.launches.End
		middle := (first + end) / 2
		o.halves = &[2]occupancy{{launches: plan.Range{First: first, End: middle}}, {launches: plan.Range{First: middle, End: end}}}
	}
	o.halves[0].add(life, s)
	o.halves[1].add(life, s)
}

// lowestGap returns the lowest offset from which so many bytes are free throughout a life.
func (o *occupancy) lowestGap(life plan.Range, bytes int64) (offset int64) {
	obstacles := o.during(life, make([]spans, 0, 64))
	for settled := false; !settled; {
		before := offset
		for _, taken := range obstacles {
			offset = taken.gapFrom(offset, bytes)
		}
		settled = offset == before
	}
	return offset
}

// during appends sets of spans that together are all that is taken at some time in a life.
func (o *occupancy) during(life plan.Range, found []spans) []spans {
	switch {
	case o.misses(life):
		return found
	case o.liesWithin(life) || o.halves == nil:
		return append(found, o.sometime)
	}
	return o.halves[1].during(life, o.halves[0].during(life, append(found, o.throughout)))
}

// span is the bytes from start up to end.
type span struct{ start, end int64 }

// spans is a set of bytes, as spans in order that do not touch.
type spans []span

// reaching returns the position of the first span that ends at or after an offset.
func (all spans) reaching(offset int64) int {
	return sort.Search(len(all), func(n int) bool { return all[n].end >= offset })
}

func (all *spans) add(s span) {
	first := all.reaching(s.start)
	end := first
	for ; end < len(*all) && (*all)[end].start <= s.end; end++ {
		s = span{min(s.start, (*all)[end].start), max(s.end, (*all)[end].end)}
	}
	*all = slices.Replace(*all, first, end, s)
}

// gapFrom returns the first offset, from the given one on, at which so many bytes are outside the set.
func (all spans) gapFrom(offset, bytes int64) int64 {
	for _, s := range all[all.reaching(offset+1):] {
		if offset+bytes <= s.start {
			break
		}
		offset = s.end
	}
	return offset
}
