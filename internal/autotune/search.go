package autotune

import (
	"context"
	"strings"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
)

// searchPerConfirmation is how many times as long as a confirmation the search goes on between two.
const searchPerConfirmation = 8

type search struct {
	Problem
	budget          time.Duration
	rig             *rig
	winners, trials Records
	tried           map[string]string
	beliefs         beliefs
	progress        Progress
	// model has the cost model's choices, kept the recorded ones, and best those that have won their trials since.
	model, kept, best *candidate
	// known holds the time of every kernel that has run.
	known map[call]time.Duration
	pace
}

func newSearch(p Problem) *search {
	s := &search{
		Problem: p, budget: time.Until(p.Deadline), pace: pace{compiling: 200 * time.Millisecond, ripples: map[ripple]time.Duration{}},
		winners: Records{Winners, p.Hardware}, trials: Records{trials, p.Hardware},
		tried: map[string]string{}, beliefs: beliefs{}, known: map[call]time.Duration{},
	}
	s.Program, s.rig = labelled(p.Program), &rig{problem: &s.Problem}
	return s
}

// begin compiles and profiles the cost model's step.
func (s *search) begin(ctx context.Context) (err error) {
	s.planning, err = clock(func() (err error) {
		s.model, err = s.newCandidate(func(kernel.Decision) string { return "" })
		return err
	})
	if err == nil {
		_, err = s.race(ctx, s.glance(), 0, s.model)
	}
	s.kept, s.best = s.model, s.model
	return err
}

// run plays rounds until only the time to finish is left, and reports whether it ran out of moves instead.
func (s *search) run(ctx context.Context) (complete bool, err error) {
	s.report()
	for confirmed := time.Now(); err == nil && ctx.Err() == nil; {
		left := time.Until(s.Deadline) - s.finishingCost()
		slates := s.propose(s.roundLength(), left-2*s.planning-s.sampling, s.plansPerRound())
		if len(slates) == 0 {
			return len(s.prospects()) == 0, nil
		}
		err = s.round(ctx, slates, time.Now().Add(left-s.planning))
		cost := s.rig.cost(s.confirmation(), 2)
		if err == nil && time.Since(confirmed) > searchPerConfirmation*cost && time.Until(s.Deadline) > s.finishingCost()+3*cost {
			err, confirmed = s.confirm(ctx), time.Now()
		}
	}
	if ctx.Err() != nil {
		return false, nil
	}
	return false, err
}

// replan changes the best step, and takes its launches' times from what is known.
func (s *search) replan(choose kernel.Chooser) error {
	c, err := s.newCandidate(choose)
	if err != nil {
		return err
	}
	c.times = make([]time.Duration, len(c.plan.Launches))
	for n := c.plan.Setup; n < len(c.times); n++ {
		c.times[n] = s.known[c.call(n)]
	}
	s.best, c.speedup = c, s.best.speedup
	return nil
}

func (s *search) drop(moves []move, cause error) {
	options := make([]string, len(moves))
	for n, m := range moves {
		options[n] = m.option
	}
	s.progress.Dropped += len(moves)
	s.Warn("dropped the schedule %q: %v", strings.Join(options, "; "), cause)
}

// note records that moves have lost, so that no search makes them again.
func (s *search) note(moves []move) error {
	changes := map[string]string{}
	for _, m := range moves {
		changes[m.String()], s.tried[m.String()] = "lost", "lost"
	}
	return s.trials.Update(changes)
}

func (s *search) report() {
	s.progress.Changed, s.progress.Speedup = s.best.changed(), s.best.speedup
	s.Progress(s.progress)
}

func total(times []time.Duration) (sum time.Duration) {
	for _, t := range times {
		sum += t
	}
	return sum
}
