package autotune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
)

const (
	// A move must bring its launches' time down to these shares, when it is tried and when it is tried again.
	firstWin, secondWin = 0.985, 0.99
	// tolerableStep is how much longer a whole step may seem, from noise, when moves that have won twice are made.
	tolerableStep = 1.02
	// leastShare is the share of a step below which a decision's launches are not worth a compilation.
	leastShare = 0.002
	// roundSpread is how much less promising than a round's first move its last may be.
	roundSpread = 8
	// leastRounds is how many rounds a budget should last, since each builds on the one before.
	leastRounds = 6
)

type search struct {
	Problem
	budget          time.Duration
	rig             *rig
	winners, trials Records
	tried           map[string]string
	progress        Progress
	// model has the cost model's choices, and start the recorded ones.
	model, start, best *candidate
	// What a round took apart from compiling kernels, and what compiling took for each move.
	overhead, perMove time.Duration
}

func (m move) String() string { return m.key + " " + m.option }

func schedule(count int, duration time.Duration) Turns {
	return Turns{Turns: count, Total: duration, Turn: min(duration/12, 20*time.Millisecond)}
}

// roundSchedule gives a long step the two turns that a calm time needs, and others three or more.
func (s *search) roundSchedule() Turns {
	count, duration := 3, min(s.budget/100, 300*time.Millisecond)
	if total(s.best.times) > duration {
		count = 2
	}
	return schedule(count, duration)
}

// cost estimates how long two candidates take to measure.
func (s *search) cost(schedule Turns) time.Duration {
	return max(schedule.Total, time.Duration(2*schedule.Turns)*total(s.best.times))
}

// begin measures the cost model's step, and then the recorded one if that differs.
func (s *search) begin(ctx context.Context) (err error) {
	began := time.Now()
	if s.model, err = s.newCandidate(func(kernel.Decision) string { return "" }); err != nil {
		return err
	}
	planning := time.Since(began)
	s.best, s.rig.reference, s.rig.points = s.model, s.model, evaluate(ctx, &s.Problem, s.budget/20)
	once := schedule(2, s.roundSchedule().Total/2)
	if err := s.rig.profile(ctx, once, s.model); err != nil {
		return err
	}
	if recorded := s.winners.Read(); slices.ContainsFunc(s.model.decisions, func(d *decision) bool { return d.Among(recorded) != "" }) {
		if err := s.resume(ctx, once, recorded); err != nil {
			return err
		}
	}
	if s.tried = s.trials.Read(); s.tried == nil {
		s.tried = map[string]string{}
	}
	s.start, s.overhead, s.perMove = s.best, 2*(planning+s.cost(s.roundSchedule()))+s.rig.checking, min(s.budget/30, 400*time.Millisecond)
	return nil
}

func (s *search) resume(ctx context.Context, once Turns, recorded map[string]string) error {
	c, err := s.newCandidate(func(d kernel.Decision) string { return d.Among(recorded) })
	if err == nil {
		err = s.rig.profile(ctx, once, c)
	}
	if err == nil {
		s.best = c
	} else if ctx.Err() == nil {
		s.Warn("dropping the recorded schedules: %v", err)
		return s.adopt(s.model)
	}
	return err
}

// run plays rounds while there is time for one, and reports whether it ran out of moves instead.
func (s *search) run(ctx context.Context) (complete bool, err error) {
	deadline, _ := ctx.Deadline()
	for {
		s.progress.Changed = s.best.changed()
		s.Progress(s.progress)
		moves := s.propose()
		allowed := min(time.Until(deadline), max(s.budget/leastRounds, 5*s.overhead/2, s.overhead+s.perMove))
		count := min(len(moves), int((allowed-s.overhead)/max(s.perMove, 1)))
		if count <= 0 {
			return len(moves) == 0, nil
		}
		began, compiling := time.Now(), s.rig.compiling
		if err := s.try(ctx, moves[:count]); err != nil {
			return false, err
		}
		compiling = s.rig.compiling - compiling
		s.overhead, s.perMove = (s.overhead+time.Since(began)-compiling)/2, (s.perMove+compiling/time.Duration(count))/2
	}
}

// prospect is a decision's next move, and the time at stake in it, discounted.
type prospect struct {
	move
	launches []int
	promise  float64
}

// prospects discounts an option by its place in the cost model's order, and by the open decisions that could undo it.
func (s *search) prospects() (all []prospect) {
	step := float64(total(s.best.times))
	for _, d := range s.best.decisions {
		next := slices.IndexFunc(d.Options, func(o string) bool {
			return o != d.chosen && o != d.Options[0] && s.tried[move{d.Key, o}.String()] == ""
		})
		stake, discount := 0.0, float64(next)
		for _, n := range d.launches {
			stake += float64(s.best.times[n])
		}
		for _, earlier := range all {
			if overlap(earlier.launches, d.launches) {
				discount += 0.5
			}
		}
		if next >= 0 && stake >= leastShare*step {
			all = append(all, prospect{move{d.Key, d.Options[next]}, d.launches, stake / discount})
		}
	}
	return all
}

// propose returns moves that share no launch, the most promising first.
func (s *search) propose() (moves []move) {
	all := s.prospects()
	slices.SortStableFunc(all, func(a, b prospect) int { return cmp.Compare(b.promise, a.promise) })
	var taken []int
	for _, p := range all {
		if p.promise*roundSpread >= all[0].promise && !overlap(p.launches, taken) {
			moves, taken = append(moves, p.move), append(taken, p.launches...)
		}
	}
	return moves
}

// try makes the moves that win. If together they fail, it halves them until the culprits stand alone.
func (s *search) try(ctx context.Context, moves []move) error {
	moves = slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return s.best.byKey[m.key] == nil })
	if len(moves) == 0 {
		return nil
	}
	trial, made, err := s.measure(ctx, nil, moves)
	switch {
	case ctx.Err() != nil || errors.Is(err, errRig):
		return cmp.Or(ctx.Err(), err)
	case err == nil && len(made) > 0:
		if err := s.confirm(ctx, trial, made); err != nil {
			return err
		}
		return s.note("measured", made...)
	case len(moves) > 1:
		if err := s.try(ctx, moves[:len(moves)/2]); err != nil {
			return err
		}
		return s.try(ctx, moves[len(moves)/2:])
	}
	s.progress.Dropped++
	s.Warn("dropped the schedule %q: %v", moves[0].option, cmp.Or(err, errors.New("its decision did not arise again")))
	return s.note("dropped", moves...)
}

// measure profiles the best step after the moves, which it compiles unless c is that step already.
// It returns the moves that were made: one may do away with another's decision.
func (s *search) measure(ctx context.Context, c *candidate, moves []move) (_ *candidate, made []move, err error) {
	if c == nil {
		if c, err = s.newCandidate(s.best.with(moves)); err != nil {
			return nil, nil, fmt.Errorf("planning: %w", err)
		}
	}
	made = slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return c.byKey[m.key] == nil })
	return c, made, s.rig.profile(ctx, s.roundSchedule(), s.best, c)
}

// verdict holds the moves that have won, the time that they save, and that time less what the others lose.
type verdict struct {
	winners    []move
	saved, net time.Duration
}

// judge lets the moves win that have cut their launches' time to the given share.
func (s *search) judge(c *candidate, moves []move, share float64) (v verdict) {
	if len(moves) == 0 {
		return v
	}
	before, after := s.best.charges(c, moves), c.charges(s.best, moves)
	for n, m := range moves {
		if v.net += before[n] - after[n]; float64(after[n]) < share*float64(before[n]) {
			v.winners, v.saved = append(v.winners, m), v.saved+before[n]-after[n]
		}
	}
	return v
}

// confirm measures a trial's winners again without its losers, and adopts them once they hold.
func (s *search) confirm(ctx context.Context, c *candidate, moves []move) (err error) {
	for v := s.judge(c, moves, firstWin); len(v.winners) > 0; {
		if len(v.winners) < len(moves) {
			c = nil
		}
		if c, moves, err = s.measure(ctx, c, v.winners); err != nil {
			return ctx.Err() // Winners that fail together are merely lost.
		}
		if v = s.judge(c, moves, secondWin); len(v.winners) == 0 || 4*v.net < 3*v.saved {
			continue // What the others lose is worth another measurement.
		}
		before := float64(total(s.best.times))
		if s.slowsStep(c) && (s.rig.profile(ctx, s.roundSchedule(), s.best, c) != nil || s.slowsStep(c)) {
			return ctx.Err()
		}
		s.progress.Speedup *= before / (before - float64(v.net))
		return s.adopt(c)
	}
	return nil
}

// slowsStep reports whether c loses more in the launches that it has not changed, as by what it leaves in the caches.
func (s *search) slowsStep(c *candidate) bool {
	return float64(total(c.times)) > tolerableStep*float64(total(s.best.times))
}

// adopt makes c the best step, and records it at once.
func (s *search) adopt(c *candidate) error {
	changes := map[string]string{}
	for _, d := range c.decisions {
		changes[d.FormerKey] = ""
		if changes[d.Key] = d.chosen; d.isDefault() {
			changes[d.Key] = ""
		}
	}
	s.best = c
	return s.winners.Update(changes)
}

// forget removes the records that c has and kept lacks, and lets a later search try them again.
func (s *search) forget(c, kept *candidate) error {
	winners, trials := map[string]string{}, map[string]string{}
	for _, d := range c.decisions {
		if other := kept.byKey[d.Key]; !d.isDefault() && (other == nil || other.chosen != d.chosen) {
			winners[d.Key], trials[move{d.Key, d.chosen}.String()] = "", ""
		}
	}
	return errors.Join(s.winners.Update(winners), s.trials.Update(trials))
}

func (s *search) note(outcome string, moves ...move) error {
	changes := map[string]string{}
	for _, m := range moves {
		changes[m.String()], s.tried[m.String()] = outcome, outcome
	}
	s.progress.Tried += len(moves)
	return s.trials.Update(changes)
}
