package gpu

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/plan"
)

// maxLanes is the most launches that may run at once.
const maxLanes = 4

// unroll lists the launches of a range in the order of a serial run, with each loop
// written out. It leaves out kernels with nothing to do, and fills in no address.
func unroll(p *plan.Plan, r plan.Range) (calls []Call) {
	loops := map[int]plan.Loop{}
	for _, loop := range p.Loops {
		if loop.End > loop.First {
			loops[loop.First] = loop
		}
	}
	for first := r.First; first < r.End; {
		loop, found := loops[first]
		if !found {
			loop = plan.Loop{Range: plan.Range{First: first, End: first + 1}, Count: 1}
		}
		calls, first = append(calls, unrollSteps(p, loop, 0, loop.Count)...), loop.End
	}
	return calls
}

// unrollSteps is unroll for the steps of a loop from first up to end.
func unrollSteps(p *plan.Plan, loop plan.Loop, first, end int) (calls []Call) {
	for n := range end - first {
		step := first + n
		if loop.Reverse {
			step = end - 1 - n
		}
		for i := loop.First; i < loop.End; i++ {
			if k := &p.Kernels[p.Launches[i].Kernel]; k.Tasks > 0 {
				calls = append(calls, Call{Launch: i, Kernel: k, Step: int64(step)})
			}
		}
	}
	return calls
}

// stretch is the pieces of memory from first up to end.
type stretch struct{ first, end int }

// stretches cuts all memory into pieces, at both ends of every buffer. It returns each buffer's, and their number.
func stretches(p *plan.Plan) (all []stretch, pieces int) {
	type place struct {
		block  int
		offset int64
	}
	compare := func(a, b place) int { return cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.offset, b.offset)) }
	var ends []place
	for i, b := range p.Buffers {
		if b.Space >= plan.Derived && b.Space != plan.State {
			ends = append(ends, place{-int(b.Space), b.Offset}, place{-int(b.Space), b.Offset + b.Bytes})
		} else {
			ends = append(ends, place{i, 0}, place{i, 1})
		}
	}
	cuts := slices.Compact(slices.SortedFunc(slices.Values(ends), compare))
	for pair := range slices.Chunk(ends, 2) {
		first, _ := slices.BinarySearchFunc(cuts, pair[0], compare)
		end, _ := slices.BinarySearchFunc(cuts, pair[1], compare)
		all = append(all, stretch{first, end})
	}
	return all, len(cuts)
}

// clock stands for a set of calls with all that they wait for. Calls are dealt to lanes, each of
// which runs in order, so it is enough to hold one more than the set's last call in each lane.
type clock [maxLanes]int

func (c *clock) join(other clock) {
	for lane := range c {
		c[lane] = max(c[lane], other[lane])
	}
}

// order fills in each call's After, so that any run gives what a serial one does, with at most that many lanes.
func order(p *plan.Plan, calls []Call, lanes int) {
	memory, pieces := stretches(p)
	written, used := make([]clock, pieces), make([]clock, pieces)
	clocks := make([]clock, len(calls))
	var tails clock
	for i := range calls {
		launch := &p.Launches[calls[i].Launch]
		var needs clock
		for n, arg := range launch.Args {
			conflicts := written
			if n < launch.Writes {
				conflicts = used
			}
			for _, earlier := range conflicts[memory[arg].first:memory[arg].end] {
				needs.join(earlier)
			}
		}
		lane := chooseLane(needs, tails, lanes)
		if tails[lane] > 0 {
			needs.join(clocks[tails[lane]-1])
		}
		calls[i].After = frontier(needs, clocks)
		needs[lane], tails[lane] = i+1, i+1
		clocks[i] = needs
		for n, arg := range launch.Args {
			for piece := memory[arg].first; piece < memory[arg].end; piece++ {
				if used[piece].join(needs); n < launch.Writes {
					written[piece] = needs
				}
			}
		}
	}
}

// chooseLane prefers the latest lane whose last call must be waited for anyway, and then the one longest idle.
func chooseLane(needs, tails clock, lanes int) int {
	best := -1
	for lane, tail := range tails[:lanes] {
		if needs[lane] == tail && (best < 0 || tail > tails[best]) {
			best = lane
		}
	}
	if best < 0 {
		return slices.Index(tails[:], slices.Min(tails[:lanes]))
	}
	return best
}

// frontier returns the calls in needs that no other one in it waits for.
func frontier(needs clock, clocks []clock) (calls []int) {
	for lane, end := range needs {
		implied := slices.ContainsFunc(needs[:], func(other int) bool { return other > end && clocks[other-1][lane] >= end })
		if end > 0 && !implied {
			calls = append(calls, end-1)
		}
	}
	return calls
}
