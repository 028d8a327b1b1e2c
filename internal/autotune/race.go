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
	Weights [][]int
	Turns   Turns
	// Spare is the time beyond Turns that a close race may take.
	Spare     time.Duration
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
	// narrowWin is the ratio of times above which a whole step's win is close.
	narrowWin = 0.95
)

func (r *race) isTrial() bool { return r.Weights != nil }

func (r *race) run(ctx context.Context, w *worker) (o outcome, err error) {
	if err := w.workspace.reserve(append(slices.Clip(r.Plans), r.Plans[0])...); err != nil { // The standard may run the first again.
		return o, err
	}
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
	long, times, spent := total(slots[0].latest) >= longRun && (r.isTrial() || !remote), make([]Times, len(slots)), time.Duration(0)
	for n, s := range slots {
		if long {
			times[n], spent = Times{r.latest(slots, n)}, spent+total(s.latest)
		}
		s.results = slots[0].results // Where an output lies in memory must not favour either.
		if err := s.bind(inputs, true); err != nil {
			return nil, err
		}
	}
	turns := r.Turns
	if long {
		turns.Turn = 0
	}
	for began := time.Now(); !r.isOver(times, spent+time.Since(began)); {
		err := turns.round(ctx, times, func(n int) (time.Duration, error) {
			if err := slots[n].profile(); err != nil || long || r.isTrial() {
				return r.latest(slots, n), err
			}
			return clock(slots[n].run)
		})
		if err != nil {
			return nil, err
		}
		for n := 0; n < len(slots) && long && !r.isTrial(); n++ {
			times[n] = slots[n].steadied()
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
	turns, last := len(times[0]), times[len(times)-1]
	if turns == 0 {
		return false
	}
	round := spent / time.Duration(turns)
	done := turns >= r.Turns.Turns && spent >= r.Turns.Total
	hasSpare := spent+round <= max(r.Turns.Total, time.Duration(r.Turns.Turns)*round)+r.Spare
	if r.isTrial() {
		ratio, surely := last.paired(times[before])
		lost := spent >= leastTiming && ratio > 1+clearLoss/float64(turns*turns)
		return lost || done && (surely || ratio > winningRatio || !hasSpare)
	}
	isClose := slices.ContainsFunc(times[:len(times)-1], func(rival Times) bool { return !last.Beats(rival) || last.over(rival) > narrowWin })
	return done && !(isClose && hasSpare)
}
