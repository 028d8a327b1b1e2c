package autotune

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/plan"
)

// candidate is a plan with the decisions that led to it.
type candidate struct {
	plan      *plan.Plan
	decisions []*decision // in the order in which they first arose
	byKey     map[string]*decision
	times     []time.Duration // of each launch, as last profiled
}

// decision is all the places in a program that have one key.
type decision struct {
	kernel.Decision
	chosen   string
	launches []int // of the step, that it shapes
}

func (d *decision) isDefault() bool { return d.chosen == d.Options[0] }

// newCandidate compiles with the options that choose gives. A back end that panics has only failed.
func (p *Problem) newCandidate(choose kernel.Chooser) (c *candidate, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c, err = nil, fmt.Errorf("internal error: %v", cause)
		}
	}()
	c = &candidate{byKey: map[string]*decision{}}
	c.plan, err = p.Compile(p.Program, func(asked kernel.Decision) string {
		d := c.byKey[asked.Key]
		if d == nil {
			d = &decision{Decision: asked, chosen: asked.Options[max(0, slices.Index(asked.Options, choose(asked)))]}
			c.byKey[d.Key], c.decisions = d, append(c.decisions, d)
		} else {
			d.Layers = slices.Concat(d.Layers, asked.Layers)
		}
		return d.chosen
	})
	if err != nil {
		return nil, err
	}
	for _, d := range c.decisions {
		// A decision that comes before there are kernels is known only by its stage's label.
		if d.launches = c.find(func(l *plan.Launch) bool { return slices.Contains(l.Decisions, d.Key) }); d.launches == nil {
			d.launches = c.find(func(l *plan.Launch) bool { return overlap(l.Layers, d.Layers) })
		}
	}
	return c, nil
}

func (c *candidate) find(wanted func(*plan.Launch) bool) (launches []int) {
	for n := c.plan.Setup; n < len(c.plan.Launches); n++ {
		if wanted(&c.plan.Launches[n]) {
			launches = append(launches, n)
		}
	}
	return launches
}

func overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(x T) bool { return slices.Contains(b, x) })
}

// changed counts the decisions that differ from the cost model's.
func (c *candidate) changed() (count int) {
	for _, d := range c.decisions {
		if !d.isDefault() {
			count++
		}
	}
	return count
}

// move gives one decision another option.
type move struct{ key, option string }

// with returns c's choices after the moves. A move may change the keys of later decisions.
// Those keep what has won in their place, if they still have that option.
func (c *candidate) with(moves []move) kernel.Chooser {
	return func(asked kernel.Decision) string {
		if n := slices.IndexFunc(moves, func(m move) bool { return m.key == asked.Key }); n >= 0 {
			return moves[n].option
		}
		if d := c.byKey[asked.Key]; d != nil {
			return d.chosen
		}
		for _, d := range c.decisions {
			if !d.isDefault() && d.Kind == asked.Kind && slices.Contains(d.Layers, cmp.Or(asked.Layers...)) && slices.Contains(asked.Options, d.chosen) {
				return d.chosen
			}
		}
		return ""
	}
}

// call is what two launches have in common if no move has touched them.
type call struct {
	symbol, layers string
	tasks, threads int
}

func (c *candidate) call(launch int) call {
	l := &c.plan.Launches[launch]
	k := &c.plan.Kernels[l.Kernel]
	return call{k.Symbol, fmt.Sprintf("%q", l.Layers), k.Tasks, k.Threads}
}

// charges shares the time of the launches that the rival lacks among the moves that set the two apart.
// So a move pays for the copies that it needs, and for what its layout does to the kernels after it.
func (c *candidate) charges(rival *candidate, moves []move) []time.Duration {
	shared := map[call]int{}
	for n := rival.plan.Setup; n < len(rival.plan.Launches); n++ {
		shared[rival.call(n)]++
	}
	charges := make([]time.Duration, len(moves))
	for n := c.plan.Setup; n < len(c.plan.Launches); n++ {
		if call := c.call(n); shared[call] > 0 {
			shared[call]--
		} else {
			charges[c.cause(n, moves)] += c.times[n]
		}
	}
	return charges
}

// cause returns the move most likely to have changed a launch: the nearest
// in its own layers, or else the nearest before it, or else the nearest after it.
func (c *candidate) cause(launch int, moves []move) (cause int) {
	far := len(c.plan.Launches)
	least := 3 * far
	for n, m := range moves {
		d := c.byKey[m.key]
		ownLayer := overlap(d.Layers, c.plan.Launches[launch].Layers)
		for _, shaped := range d.launches {
			distance := max(launch-shaped, shaped-launch)
			if !ownLayer && shaped < launch {
				distance += far
			} else if !ownLayer && shaped > launch {
				distance += 2 * far
			}
			if distance < least {
				cause, least = n, distance
			}
		}
	}
	return cause
}
