package autotune

import (
	"maps"
	"slices"
	"time"
)

const (
	// runsPerTrial is how often a trial of a long kernel runs it, on average.
	runsPerTrial = 6
	// surprise is how many times its expected cost a trial may take. Beyond that it waits until it is worth its true cost.
	surprise = 3
)

// pace is what the work of a search takes, as lately measured.
type pace struct {
	planning  time.Duration // the step once
	sampling  time.Duration // the operands of a round
	compiling time.Duration // a kernel, among others
	// ripples holds the costs of the moves that change far more launches than their own, as a new layout can.
	ripples map[ripple]time.Duration
}

// ripple stands for all options of a decision that begin to differ from the chosen one with the same phrase.
type ripple struct{ key, phrase string }

func rippleOf(d *decision, option string) ripple {
	if gained := phrases(option, d.chosen); gained != nil {
		return ripple{d.Key, gained[0]}
	}
	return ripple{d.Key, option}
}

// trialCost returns what it takes to compile so many kernels, and to time some launches.
func (p *pace) trialCost(kernels int, c *candidate, launches []int) time.Duration {
	return time.Duration(kernels)*p.compiling + trialTurns.Total + runsPerTrial*total(slices.Collect(maps.Values(c.distinct(launches))))
}

// ownCost returns that of a trial which changes only a decision's own launches.
func (p *pace) ownCost(c *candidate, d *decision) time.Duration {
	return p.trialCost(len(c.distinct(d.launches)), c, c.withLoops(d.launches))
}

// distinct returns the time of one launch of each kind.
func (c *candidate) distinct(launches []int) map[call]time.Duration {
	times := map[call]time.Duration{}
	for _, n := range launches {
		times[c.call(n)] = c.times[n]
	}
	return times
}

// withLoops returns the launches with the others of their loops.
func (c *candidate) withLoops(launches []int) (all []int) {
	for _, n := range launches {
		for loop := c.plan.LoopOf(n); loop.First < loop.End; loop.First++ {
			all = append(all, loop.First)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// postpone reports whether a planned trial costs far more than its moves were expected to, and if so notes what they cost.
func (s *search) postpone(t *trial) bool {
	if !t.runs() {
		return false
	}
	c, kernels, expected := t.sides[before], 0, time.Duration(0)
	for _, k := range t.excerpts[after].Kernels {
		if !s.rig.built[k.Source] {
			kernels++
		}
	}
	for _, m := range t.moves {
		d := c.byKey[m.key]
		expected += max(s.ownCost(c, d), s.ripples[rippleOf(d, m.option)])
	}
	cost := s.trialCost(kernels, c, t.launches(before))
	if cost <= surprise*expected {
		return false
	}
	for _, m := range t.moves {
		s.ripples[rippleOf(c.byKey[m.key], m.option)] = cost
	}
	return true
}
