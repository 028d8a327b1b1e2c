package offload

import (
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
		for n := range loop.Count {
			step := n
			if loop.Reverse {
				step = loop.Count - 1 - n
			}
			for i := loop.First; i < loop.End; i++ {
				if k := &p.Kernels[p.Launches[i].Kernel]; k.Tasks > 0 {
					calls = append(calls, Call{Launch: i, Kernel: k, Step: int64(step)})
				}
			}
		}
		first = loop.End
	}
	return calls
}

// aliases lists, for each buffer, those that share memory with it, itself included.
func aliases(p *plan.Plan) [][]int {
	shared := make([][]int, len(p.Buffers))
	for i := range p.Buffers {
		shared[i] = append(shared[i], i)
		a := &p.Buffers[i]
		for j := i + 1; j < len(p.Buffers) && a.Space >= plan.Derived; j++ {
			if b := &p.Buffers[j]; b.Space == a.Space && a.Offset < b.Offset+b.Bytes && b.Offset < a.Offset+a.Bytes {
				shared[i], shared[j] = append(shared[i], j), append(shared[j], i)
			}
		}
	}
	return shared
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
	shared := aliases(p)
	written, used := make([]clock, len(p.Buffers)), make([]clock, len(p.Buffers))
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
			for _, alias := range shared[arg] {
				needs.join(conflicts[alias])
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
			if used[arg].join(needs); n < launch.Writes {
				written[arg] = needs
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
