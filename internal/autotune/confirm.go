package autotune

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
)

// How long whole steps are timed: at the start, to confirm winners, and at the end.
func (s *search) glance() Turns       { return schedule(1, min(s.budget/200, 200*time.Millisecond)) }
func (s *search) confirmation() Turns { return schedule(3, min(s.budget/100, time.Second)) }
func (s *search) final() Turns        { return schedule(3, min(s.budget/40, 2*time.Second)) }

func schedule(count int, duration time.Duration) Turns {
	return Turns{Turns: count, Total: duration, Turn: min(duration/12, 20*time.Millisecond)}
}

// finishingCost allows for the longer look that a close race takes, unless the step is long.
func (s *search) finishingCost() time.Duration {
	rivals := 2
	if s.kept != s.model {
		rivals++
	}
	return s.rig.cost(s.final(), rivals) + s.final().Total
}

// race checks whole steps against the first, and times them in turns. Each candidate then has its own times.
func (s *search) race(ctx context.Context, turns Turns, spare time.Duration, rivals ...*candidate) (map[*candidate]Times, error) {
	o, err := s.rig.race(ctx, turns, spare, rivals)
	if err != nil {
		return nil, err
	}
	steps := map[*candidate]Times{}
	for n, c := range rivals {
		steps[c], c.step, c.times = o.Steps[n], o.Steps[n].Calm(), o.Launches[n]
		for launch := c.plan.Setup; launch < len(c.times); launch++ {
			s.known[c.call(launch)] = c.times[launch]
		}
	}
	return steps, nil
}

// resume goes on from what earlier searches have recorded, if that step is still right.
func (s *search) resume(ctx context.Context) error {
	maps.Copy(s.tried, s.trials.Read())
	recorded := s.winners.Read()
	if !slices.ContainsFunc(s.model.decisions, func(d *decision) bool { return d.Among(recorded) != "" }) {
		return nil
	}
	c, err := s.newCandidate(func(d kernel.Decision) string { return d.Among(recorded) })
	if err == nil {
		_, err = s.race(ctx, s.glance(), 0, s.model, c)
	}
	switch {
	case err == nil:
		s.kept, s.best = c, c
	case ctx.Err() != nil:
	case isFatal(ctx, err):
		return err
	default:
		s.Warn("dropping the recorded schedules: %v", err)
		return s.keep(s.model)
	}
	return nil
}

// confirm records the winners if the whole step is faster with them. It then takes
// back any that are slower among the other launches, whose data is in the caches, than they were alone.
func (s *search) confirm(ctx context.Context) error {
	kept, best := s.kept, s.best
	if best == kept {
		return nil
	}
	steps, err := s.race(ctx, s.confirmation(), s.confirmation().Total, kept, best)
	if err != nil {
		return s.giveUp(ctx, err)
	}
	if best.speedup = kept.speedup / steps[best].over(steps[kept]); steps[best].Beats(steps[kept]) {
		err = s.keep(best)
	}
	var lost []move
	for _, d := range differences(kept, best) {
		if d.time(after) > d.time(before) {
			lost = append(lost, d.moves...)
		}
	}
	return errors.Join(err, s.takeBack(kept, lost))
}

// takeBack undoes some of the moves that lead from an earlier candidate to the best.
func (s *search) takeBack(earlier *candidate, moves []move) error {
	switch best := s.best; {
	case len(moves) == 0:
		return nil
	case len(moves) == len(earlier.movesTo(best)):
		s.best = s.kept
	default:
		err := s.replan(func(asked kernel.Decision) string {
			if d := earlier.byKey[asked.Key]; d != nil && (best.byKey[d.Key] == nil || slices.Contains(moves, move{d.Key, best.byKey[d.Key].chosen})) {
				return d.chosen
			}
			return best.with(nil)(asked)
		})
		if err != nil {
			s.best = s.kept
		}
	}
	return s.note(moves)
}

// giveUp drops the winners that have not been confirmed, since together they fail.
func (s *search) giveUp(ctx context.Context, cause error) error {
	if isFatal(ctx, cause) || s.best == s.kept {
		return cause
	}
	moves := s.kept.movesTo(s.best)
	s.drop(moves, cause)
	s.best = s.kept
	return s.note(moves)
}

// finish times the best step, the recorded one and the cost model's, and leaves the records of the fastest.
func (s *search) finish(ctx context.Context) error {
	if rivals := slices.Compact([]*candidate{s.model, s.kept, s.best}); len(rivals) > 1 {
		cost := s.rig.cost(s.final(), len(rivals))
		steps, err := s.race(ctx, s.final(), max(min(time.Until(s.Deadline)-cost, cost), s.final().Total), rivals...)
		if err != nil {
			if err := s.giveUp(ctx, err); err != nil {
				return err
			}
			return s.finish(ctx)
		}
		// A mere tie is no reason to lose what has been confirmed.
		winner := s.kept
		if steps[s.model].Beats(steps[winner]) {
			winner = s.model
		}
		if steps[s.best].Beats(steps[winner]) && steps[s.best].Beats(steps[s.model]) {
			winner = s.best
		}
		if err := s.keep(winner); err != nil {
			return err
		}
	}
	s.progress.Changed, s.progress.Speedup = s.best.changed(), float64(max(s.model.step, 1))/float64(max(s.best.step, 1))
	return nil
}

// keep makes c the best step, and its choices the records in place of those of the step that was kept.
func (s *search) keep(c *candidate) error {
	changes := map[string]string{}
	for _, d := range slices.Concat(s.kept.decisions, c.decisions) {
		changes[d.FormerKey], changes[d.Key] = "", ""
	}
	for _, d := range c.decisions {
		if !d.isDefault() {
			changes[d.Key] = d.chosen
		}
	}
	s.kept, s.best = c, c
	return s.winners.Update(changes)
}
