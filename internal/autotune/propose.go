package autotune

import (
	"maps"
	"slices"
	"time"
)

const (
	// leastShare is the share of a step below which a decision's launches are not worth a compilation.
	leastShare = 0.002
	// leastHeadroom is left to a launch at its roof, since another algorithm may do less work, and caches are faster than memory.
	leastHeadroom = 0.2
	// roundSpread is how much less promising than a round's first move its last may be.
	roundSpread = 16
)

// prospect is a decision that has options left to try.
type prospect struct {
	*decision
	untried []string
	stake   float64       // the time that its launches take beyond their roofs
	cost    time.Duration // of a trial that changes no other launches
	reach   []int         // its launches, with all of their loops
}

func (s *search) prospects() (all []*prospect) {
	c := s.best
	for _, d := range c.decisions {
		p := &prospect{decision: d, cost: s.ownCost(c, d), reach: c.withLoops(d.launches)}
		for _, option := range d.Options {
			// The cost model's option has lost to any other that was chosen.
			if option != d.chosen && option != d.Options[0] && s.tried[move{d.Key, option}.String()] == "" {
				p.untried = append(p.untried, option)
			}
		}
		for _, n := range d.launches {
			k, loop := &c.plan.Kernels[c.plan.Launches[n].Kernel], c.plan.LoopOf(n)
			share, _ := s.Peak.Share(int64(loop.Count)*k.FLOPs, int64(loop.Count)*k.Traffic, c.times[n])
			p.stake += float64(c.times[n]) * max(leastHeadroom, 1-share)
		}
		if p.untried != nil && float64(c.time(d.launches)) >= leastShare*float64(total(c.times)) {
			all = append(all, p)
		}
	}
	return all
}

// slate is moves that share no launch, so that one plan can make them all.
type slate struct {
	moves []move
	taken []int
	full  bool // its move changes launches all over the plan
}

// offer is an option of a prospect, with the first slate that has room for it.
type offer struct {
	*prospect
	option  string
	slate   int
	cost    time.Duration
	promise float64 // the time that it is expected to save, for its cost
}

// propose returns the moves that promise most for their cost, in at most so many slates.
// Their trials should take about the wanted time, and not more than is left.
func (s *search) propose(wanted, left time.Duration, plans int) []slate {
	prospects, hopes, slates := s.prospects(), maps.Clone(s.beliefs), make([]slate, plans)
	for first := 0.0; wanted > 0; {
		o := s.bestOffer(prospects, hopes, slates, left)
		if first = max(first, o.promise); o.prospect == nil || o.promise*roundSpread < first {
			break
		}
		l := slates[o.slate]
		slates[o.slate] = slate{append(l.moves, move{o.Key, o.option}), append(l.taken, o.reach...), o.cost > o.prospect.cost}
		o.untried = slices.DeleteFunc(o.untried, func(other string) bool { return other == o.option })
		wanted, left = wanted-o.cost, left-o.cost
		// Supposing that it does as predicted makes the round's other moves ask other questions.
		hopes.learn(o.decision, o.option, hopes.predict(o.decision, o.option).mean)
	}
	return slices.DeleteFunc(slates, func(l slate) bool { return l.moves == nil })
}

func (s *search) bestOffer(prospects []*prospect, b beliefs, slates []slate, left time.Duration) (best offer) {
	empty := slices.IndexFunc(slates, func(l slate) bool { return l.moves == nil })
	for _, p := range prospects {
		room := slices.IndexFunc(slates, func(l slate) bool { return !l.full && !overlap(l.taken, p.reach) })
		for _, option := range p.untried {
			o := offer{p, option, room, p.cost, 0}
			if cost := s.ripples[rippleOf(p.decision, option)]; cost > o.cost {
				o.slate, o.cost = empty, cost
			}
			if o.slate < 0 || o.cost > left {
				continue
			}
			if o.promise = p.stake * b.predict(p.decision, option).improvement() / float64(o.cost); best.prospect == nil || o.promise > best.promise {
				best = o
			}
		}
	}
	return best
}
