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
	// ids names each buffer, alike in all plans that hold the same values in the same layout. writers lists the launches that write it.
	ids     []string
	writers [][]int
	step    time.Duration   // as last measured
	times   []time.Duration // of each launch, measured or estimated
	speedup float64         // estimated, over the step that the search started from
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
	c = &candidate{byKey: map[string]*decision{}, speedup: 1}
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
	c.identify()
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

// identify knows a buffer by its tensor, its layout and the stages that make it. Any that still look alike are told apart by their order.
func (c *candidate) identify() {
	p := c.plan
	c.ids, c.writers = make([]string, len(p.Buffers)), make([][]int, len(p.Buffers))
	for n, l := range p.Launches {
		for _, arg := range l.Args[:l.Writes] {
			c.writers[arg] = append(c.writers[arg], n)
		}
	}
	seen := map[string]int{}
	for n, b := range p.Buffers {
		text := fmt.Sprint(b.Name, b.Space, b.DType, b.Shape, b.Layout)
		if isTemporary(b) && c.writers[n] != nil {
			text += fmt.Sprintf("%q", p.Launches[c.writers[n][0]].Layers)
		}
		if b.Space != plan.Constant {
			seen[text]++
		}
		c.ids[n] = b.Name + "@" + kernel.Digest(fmt.Sprint(text, seen[text]))
	}
}

// isTemporary reports whether the layout of a buffer is the compiler's business.
func isTemporary(b plan.Buffer) bool {
	return b.Space == plan.Derived || b.Space == plan.Arena || b.Space == plan.Local
}

// call is what two launches have in common if they take the same time.
type call struct {
	symbol         string
	tasks, threads int
	repeats        int
	parallel       bool
}

func (c *candidate) call(launch int) call {
	k, loop := &c.plan.Kernels[c.plan.Launches[launch].Kernel], c.plan.LoopOf(launch)
	return call{k.Symbol, k.Tasks, k.Threads, loop.Count, loop.Parallel}
}

// time returns the time of some launches.
func (c *candidate) time(launches []int) (sum time.Duration) {
	for _, n := range launches {
		sum += c.times[n]
	}
	return sum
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

func (c *candidate) measured() Measured { return Measured{unlabelled(c.plan), c.step, c.times} }

// move gives one decision another option.
type move struct{ key, option string }

func (m move) String() string { return m.key + " " + m.option }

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

// movesTo returns the moves among c's own decisions that another candidate has made.
func (c *candidate) movesTo(other *candidate) (moves []move) {
	for _, d := range c.decisions {
		if theirs := other.byKey[d.Key]; theirs != nil && theirs.chosen != d.chosen {
			moves = append(moves, move{d.Key, theirs.chosen})
		}
	}
	return moves
}
