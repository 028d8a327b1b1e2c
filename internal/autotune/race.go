package autotune

import (
	"context"
	"slices"
	"time"

	"github.com/latte/latte/internal/plan"
)

// race asks a worker to check plans against the first of them, and to time them in turns.
type race struct {
	Plans []*plan.Plan
	// Weights, in a trial, says how often each launch counts. Whole steps have none.
	Weights   [][]int
	Turns     Turns
	Tolerance Tolerance
	Points    []point
}

// outcome holds each plan's time for each turn, and for each of its launches.
type outcome struct {
	Steps    []Times
	Launches [][]time.Duration
	// Opening is what it took to load and check the plans. Doubt says how the first differs from the evaluator, if it does.
	Opening time.Duration
	Doubt   string
}

const (
	// longRun is a time beside which cold caches and the cost of profiling are slight.
	longRun = 20 * time.Millisecond
	// A trial has clearly lost if, after n turns and leastTiming, it is slower by a share of clearLoss/n².
	clearLoss   = 0.25
	leastTiming = 10 * time.Millisecond
	// A trial that wins by less than this ratio is timed twice as long.
	narrowWin = 0.95
)

func (r *race) isTrial() bool { return r.Weights != nil }

func (r *race) run(ctx context.Context, w *worker) (o outcome, err error) {
	began := time.Now()
	slots, s := make([]*slot, len(r.Plans)), &standard{Tolerance: r.Tolerance, points: r.Points}
	s.rerun = func(inputs arrays) (*slot, error) { return w.start(ctx, r.Plans[0], inputs) }
	for n, p := range r.Plans {
		if slots[n], err = w.start(ctx, p, w.checked); err != nil {
			return o, err
		}
		if n == 0 {
			o.Doubt, err = s.adopt(slots[0], w.checked)
		} else {
			err = s.check(slots[n])
		}
		if err != nil {
			return o, err
		}
	}
	o.Opening = time.Since(began)
	if o.Steps, err = r.time(ctx, slots, w.timed); err != nil {
		return o, err
	}
	for _, s := range slots {
		o.Launches = append(o.Launches, s.medians())
	}
	return o, nil
}

// time counts the run that was checked as the first turn, if that was long. Otherwise a whole step is
// timed apart from its launches, as it always is on a device that runs launches at once unless it profiles them.
func (r *race) time(ctx context.Context, slots []*slot, inputs arrays) ([]Times, error) {
	_, remote := slots[0].instance.(plan.Remote)
	long, times, spent := r.latest(slots, 0) >= longRun && (r.isTrial() || !remote), make([]Times, len(slots)), time.Duration(0)
	for n, s := range slots {
		if long {
			times[n], spent = Times{r.latest(slots, n)}, spent+r.latest(slots, n)
		}
		if err := s.bind(inputs, true); err != nil {
			return nil, err
		}
	}
	for began := time.Now(); !r.isOver(times, spent+time.Since(began)); {
		err := r.Turns.round(ctx, times, func(n int) (time.Duration, error) {
			if err := slots[n].profile(); err != nil || long || r.isTrial() {
				return r.latest(slots, n), err
			}
			return clock(slots[n].run)
		})
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

// latest returns the time of a plan's last profile.
func (r *race) latest(slots []*slot, n int) (sum time.Duration) {
	for launch, t := range slots[n].latest {
		if r.isTrial() {
			t *= time.Duration(r.Weights[n][launch])
		}
		sum += t
	}
	return sum
}

func (r *race) isOver(times []Times, spent time.Duration) bool {
	turns, last := len(times[0]), len(times)-1
	took := func(multiple int) bool {
		return turns >= multiple*r.Turns.Turns && spent >= time.Duration(multiple)*r.Turns.Total
	}
	switch {
	case turns == 0:
		return false
	case r.isTrial():
		ratio := times[after].over(times[before])
		if narrowWin < ratio && ratio < 1 {
			return took(2)
		}
		return took(1) || spent >= leastTiming && ratio > 1+clearLoss/float64(turns*turns)
	case r.Turns.Turns > 1 && slices.ContainsFunc(times[:last], func(rival Times) bool { return !times[last].Beats(rival) }):
		return took(2) // Before noise can undo the search, it looks twice as long.
	}
	return took(1)
}
