package autotune

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/plan"
)

// trial is a difference, cut out of its plans to be checked and timed.
type trial struct {
	*difference
	excerpts [2]excerpt
	// weights counts the launches of the step that each launch of an excerpt stands for.
	weights [2][]int
	// Its outcome is a failure, or else the time that it takes as a share of the time before.
	err   error
	ratio float64
	won   bool
}

// stage plans the step after the moves, and returns their trials. If that fails, it halves them until the culprits stand alone.
// A move that does away with another's decision leaves that one for later.
func (p *Problem) stage(from *candidate, moves []move) (trials []*trial) {
	to, err := p.newCandidate(from.with(moves))
	if err == nil {
		for _, d := range differences(from, to) {
			trials = append(trials, newTrial(d))
		}
	}
	switch {
	case trials != nil:
		return trials
	case len(moves) > 1:
		return append(p.stage(from, moves[:len(moves)/2]), p.stage(from, moves[len(moves)/2:])...)
	}
	return []*trial{{difference: &difference{moves: moves}, err: fmt.Errorf("planning: %w", cmp.Or(err, errors.New("its decision did not arise again")))}}
}

// newTrial takes one of each kind of site, so that twelve equal layers cost no more than one.
func newTrial(d *difference) *trial {
	var distinct []site
	var counts []int
	for _, s := range d.sites {
		if n := slices.IndexFunc(distinct, func(other site) bool { return d.alike(s, other) }); n >= 0 {
			counts[n]++
		} else {
			distinct, counts = append(distinct, s), append(counts, 1)
		}
	}
	t, results := &trial{difference: d, ratio: 1}, d.sides[before].results(distinct)
	for side, c := range d.sides {
		weights, launches := map[int]int{}, []int(nil)
		for n, s := range distinct {
			for _, launch := range s[side] {
				weights[launch], launches = counts[n], append(launches, launch)
			}
		}
		t.excerpts[side] = c.excerpt(launches, func(string) bool { return true }, func(id string) bool { return results[id] })
		for _, origin := range t.excerpts[side].origins {
			t.weights[side] = append(t.weights[side], weights[origin])
		}
	}
	return t
}

func (d *difference) alike(a, b site) bool {
	for side, c := range d.sides {
		if !slices.EqualFunc(a[side], b[side], func(m, n int) bool { return c.call(m) == c.call(n) }) {
			return false
		}
	}
	return true
}

// results returns the ids of what is written in one of the sites, and read outside it. c is their side before.
func (c *candidate) results(sites []site) map[string]bool {
	results := map[string]bool{}
	for _, s := range sites {
		for n, l := range c.plan.Launches {
			for _, arg := range l.Args[l.Writes:] {
				if overlap(c.writers[arg], s[before]) && !slices.Contains(s[before], n) {
					results[c.ids[arg]] = true
				}
			}
		}
	}
	return results
}

// runs reports whether there is anything to time: a move may change no code, or only that of the setup.
func (t *trial) runs() bool {
	return t.err == nil && !slices.ContainsFunc(t.excerpts[:], func(e excerpt) bool { return e.Setup == len(e.Launches) })
}

// operands returns the buffers of the step before that the excerpts take as inputs.
func (t *trial) operands() (buffers []int) {
	for _, e := range t.excerpts {
		for _, b := range e.Buffers {
			if b.Space == plan.Input {
				if n := slices.Index(t.sides[before].ids, b.Name); n >= 0 {
					buffers = append(buffers, n)
				}
			}
		}
	}
	return buffers
}

// saved estimates what the trial takes off the step.
func (t *trial) saved() time.Duration { return time.Duration((1 - t.ratio) * float64(t.time(before))) }
