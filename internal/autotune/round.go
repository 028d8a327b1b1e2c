package autotune

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// winningRatio is the share of its launches' time that a move must come down to.
	winningRatio = 0.985
	// longestRound is for the trials of a round, since each round learns from the one before. Slow planning lengthens it.
	longestRound = 4 * time.Second
	// mostPlans is the most that a round makes at once.
	mostPlans = 16
)

// roundLength returns the time for a round's trials: enough that planning and sampling are a small part of the round.
// The first round is the shortest, since what a trial takes is not yet known.
func (s *search) roundLength() time.Duration {
	length := max(1, min(s.budget/12, longestRound))
	if s.progress.Tried == 0 {
		return max(1, length/3)
	}
	return max(length, 3*(2*s.planning+s.sampling))
}

// plansPerRound has every core plan, and twice if that is cheap. Then even a step of one kernel keeps all compilers busy.
func (s *search) plansPerRound() int {
	plans := runtime.GOMAXPROCS(0)
	if s.planning < s.compiling {
		plans *= 2
	}
	return min(plans, mostPlans)
}

// round tries the moves until the deadline, and makes those that win. Work in hand gets some grace, since ending it costs a new child.
func (s *search) round(ctx context.Context, slates []slate, deadline time.Time) error {
	trying, cancel := context.WithDeadline(ctx, deadline.Add(s.finishingCost()/2))
	defer cancel()
	var tried []*trial
	err := s.try(trying, slates, deadline, func(t *trial) {
		tried, s.progress.Tried = append(tried, t), s.progress.Tried+len(t.moves)
		s.report()
	})
	if trying.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.advance(tried))
}

// plan returns the trials of the slates, which it plans all at once. A slate is planned again without
// the moves that are postponed, since those may have hidden the decisions of its others.
func (s *search) plan(slates []slate) (all []*trial) {
	var planners sync.WaitGroup
	staged := make([][]*trial, len(slates))
	for n, l := range slates {
		planners.Go(func() { staged[n] = s.stage(s.best, l.moves) })
	}
	planners.Wait()
	var again []slate
	for n, trials := range staged {
		hidden, postponed := slices.Clone(slates[n].moves), false
		for _, t := range trials {
			hidden = slices.DeleteFunc(hidden, func(m move) bool { return slices.Contains(t.moves, m) })
			if s.postpone(t) {
				postponed = true
			} else {
				all = append(all, t)
			}
		}
		if postponed && len(hidden) > 1 {
			again = append(again, slate{moves: hidden})
		}
	}
	if again == nil {
		return all
	}
	return append(all, s.plan(again)...)
}

// try compiles the kernels of the slates' trials all at once, and then takes the trials one by one.
func (s *search) try(ctx context.Context, slates []slate, deadline time.Time, done func(*trial)) error {
	all, built, spent := s.plan(slates), len(s.rig.built), s.rig.spent
	if err := s.rig.prepare(ctx, slices.DeleteFunc(slices.Clone(all), func(t *trial) bool { return !t.runs() })); isFatal(ctx, err) {
		return err // The trial that is to blame for any other error meets it again.
	}
	if kernels := len(s.rig.built) - built; kernels > 0 {
		s.compiling = (s.compiling + (s.rig.spent.compiling-spent.compiling)/time.Duration(kernels)) / 2
	}
	s.sampling = (s.sampling + s.rig.spent.sampling - spent.sampling) / 2
	for n, t := range all {
		if n > 0 && time.Now().After(deadline) {
			break
		}
		if t.runs() {
			if t.err = s.judge(ctx, t); isFatal(ctx, t.err) {
				return t.err
			}
		}
		if m := t.moves[0]; t.err != nil {
			s.drop(t.moves, t.err)
		} else if len(t.moves) == 1 {
			s.beliefs.learn(s.best.byKey[m.key], m.option, math.Log(t.ratio))
		}
		done(t)
	}
	return nil
}

// isFatal reports whether an error is no candidate's fault.
func isFatal(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() != nil || errors.Is(err, errRig)
}

func (s *search) judge(ctx context.Context, t *trial) error {
	o, err := s.rig.try(ctx, t)
	if err != nil {
		return err
	}
	t.ratio, t.won = o.Steps[after].paired(o.Steps[before])
	t.won = t.won && t.ratio < winningRatio
	for n, origin := range t.excerpts[after].origins {
		if call := t.sides[after].call(origin); s.known[call] == 0 {
			s.known[call] = o.Launches[after][n]
		}
	}
	return nil
}

// advance makes the winning moves, those that save most first, and notes the losers.
// A winner whose launches another decision's has taken is tried again later.
func (s *search) advance(tried []*trial) error {
	var made slate
	var lost []move
	var winners []*trial
	for _, t := range tried {
		if t.won {
			winners = append(winners, t)
		} else {
			lost = append(lost, t.moves...)
		}
	}
	slices.SortStableFunc(winners, func(a, b *trial) int { return cmp.Compare(b.saved(), a.saved()) })
	step, saved := total(s.best.times), time.Duration(0)
	for _, t := range winners {
		if !overlap(made.taken, t.launches(before)) {
			made, saved = slate{moves: append(made.moves, t.moves...), taken: append(made.taken, t.launches(before)...)}, saved+t.saved()
		}
	}
	if made.moves != nil {
		for _, m := range made.moves {
			// Neither the move nor the option that it replaces is tried again, in this search at least.
			s.tried[m.String()], s.tried[move{m.key, s.best.byKey[m.key].chosen}.String()] = "won", "won"
		}
		if err := s.replan(s.best.with(made.moves)); err != nil {
			s.drop(made.moves, err)
		} else {
			s.best.speedup *= float64(step) / float64(max(step-saved, 1))
		}
	}
	return s.note(lost)
}
