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
	// runsPerTrial is how often a trial of a long kernel runs it, on average.
	runsPerTrial = 6
)

// prospect is a decision that has options left to try.
type prospect struct {
	*decision
	untried []string
	stake   float64       // the time that its launches take beyond their roofs
	cost    time.Duration // of a trial
	reach   []int         // its launches, with all of their loops
}

func (s *search) prospects() (all []*prospect) {
	c := s.best
	for _, d := range c.decisions {
		p := &prospect{decision: d}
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
			for m := loop.First; m < loop.End; m++ {
				p.reach = append(p.reach, m)
			}
		}
		p.cost = s.perTrial + runsPerTrial*c.distinctTime(p.reach)
		if p.untried != nil && float64(c.time(d.launches)) >= leastShare*float64(total(c.times)) {
			all = append(all, p)
		}
	}
	return all
}

// distinctTime returns the time of some launches, with one of each kind.
func (c *candidate) distinctTime(launches []int) time.Duration {
	times := map[call]time.Duration{}
	for _, n := range launches {
		times[c.call(n)] = c.times[n]
	}
	return total(slices.Collect(maps.Values(times)))
}

// slate is moves that share no launch, so that one plan can make them all.
type slate struct {
	moves []move
	taken []int
}

// propose returns the moves that promise most for their cost, in at most so many slates. Their trials
// should take about the wanted time, and none more than the time that is left.
func (s *search) propose(wanted, left time.Duration, plans int) []slate {
	prospects, hopes, slates := s.prospects(), maps.Clone(s.beliefs), make([]slate, plans)
	room := func(p *prospect) int {
		return slices.IndexFunc(slates, func(l slate) bool { return !overlap(l.taken, p.reach) })
	}
	for first := 0.0; wanted > 0; {
		prospects = slices.DeleteFunc(prospects, func(p *prospect) bool { return len(p.untried) == 0 || room(p) < 0 || p.cost > left })
		p, option, promise := mostPromising(prospects, hopes)
		if first = max(first, promise); p == nil || promise*roundSpread < first {
			break
		}
		l := &slates[room(p)]
		wanted, left = wanted-p.cost, left-p.cost
		l.moves, l.taken = append(l.moves, move{p.Key, option}), append(l.taken, p.reach...)
		p.untried = slices.DeleteFunc(p.untried, func(other string) bool { return other == option })
		// Supposing that it does as predicted makes the round's other moves ask other questions.
		hopes.learn(p.decision, option, hopes.predict(p.decision, option).mean)
	}
	return slices.DeleteFunc(slates, func(l slate) bool { return l.moves == nil })
}

func mostPromising(prospects []*prospect, b beliefs) (best *prospect, option string, most float64) {
	for _, p := range prospects {
		for _, untried := range p.untried {
			if promise := p.stake * b.predict(p.decision, untried).improvement() / float64(p.cost); best == nil || promise > most {
				best, option, most = p, untried, promise
			}
		}
	}
	return best, option, most
}
