// Package autotune searches the decisions of a back end for a faster step.
//
// Compiling costs far more than measuring, so each round changes many decisions that
// share no launch, profiles that plan in turns with the best so far, and judges each
// change by its own launches. Plans run in a child process, on copies of all data.
package autotune

import (
	"context"
	"errors"
	"time"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Problem is a step to tune.
type Problem struct {
	Program *ir.Program
	Compile func(*ir.Program, kernel.Chooser) (*plan.Plan, error)
	Device  Device
	// Hardware is the key of the records.
	Hardware string
	// Values holds the parameters and the inputs that results are checked on. Timed holds other
	// inputs, so that nothing that timing leaves in memory can pass for a right result.
	Values, Timed map[string]array.Array
	Tolerance     Tolerance

	Deadline time.Time
	Progress func(Progress)
	Warn     func(format string, args ...any)
}

// Device tells the child process what to open.
type Device struct {
	Backend, Precision string
	Threads, Index     int
}

// Tolerance is the error allowed in outputs and in the changes of parameters, relative to the largest in the tensor.
type Tolerance struct{ Outputs, Updates float64 }

// Progress counts the options tried so far, those of them that failed, and the decisions that differ from the cost model's.
type Progress struct {
	Tried, Dropped, Changed int
	// Speedup is an estimate, over the step that the search started from.
	Speedup float64
}

// Measured is a plan with the time of its step, and of each launch.
type Measured struct {
	Plan     *plan.Plan
	Step     time.Duration
	Launches []time.Duration
}

// Result compares the cost model's step with the tuned one.
type Result struct {
	Progress
	Before, After Measured
	// Complete says that no option worth trying is left.
	Complete bool
}

// Tune searches until the deadline, and records the winners. Once the cost model's own
// step has been measured, cancelling ctx only ends the search early, and is no error.
func Tune(ctx context.Context, p Problem) (result *Result, err error) {
	s := &search{
		Problem: p, budget: time.Until(p.Deadline), progress: Progress{Speedup: 1},
		winners: Records{Kind: Winners, Hardware: p.Hardware}, trials: Records{Kind: Trials, Hardware: p.Hardware},
	}
	s.Program = labelled(p.Program)
	s.rig = &rig{problem: &s.Problem}
	defer func() { err = errors.Join(err, s.rig.stop()) }()
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	searching, cancel := context.WithDeadline(ctx, p.Deadline.Add(-s.finalCost()))
	defer cancel()
	complete, err := s.run(searching)
	if err != nil && searching.Err() == nil {
		return nil, err
	}
	if result, err = s.finish(context.WithoutCancel(ctx)); err == nil {
		result.Complete, result.Before.Plan, result.After.Plan = complete, unlabelled(result.Before.Plan), unlabelled(result.After.Plan)
	}
	return result, err
}

// finalTurns is the fewest whole steps that the winner and the default each take at the end.
const finalTurns = 5

func (s *search) finalSchedule() Turns {
	return schedule(finalTurns, min(s.budget/25, 2*time.Second))
}

// finalCost allows for a duel, for a second one or a profile, and for a new child.
func (s *search) finalCost() time.Duration {
	return 2*s.cost(s.finalSchedule()) + s.rig.checking
}

// duel times the cost model's step and the best. Before noise can undo the search, it looks twice as long.
func (s *search) duel(ctx context.Context) ([]Times, error) {
	steps, err := s.rig.time(ctx, s.finalSchedule(), s.model, s.best)
	if err != nil || steps[1].Beats(steps[0]) {
		return steps, err
	}
	more, err := s.rig.time(ctx, s.finalSchedule(), s.model, s.best)
	for n := range more {
		steps[n] = append(steps[n], more[n]...)
	}
	return steps, err
}

// finish times the best step against the cost model's once more, and takes back what is not really faster.
func (s *search) finish(ctx context.Context) (*Result, error) {
	if s.best.changed() == 0 {
		m := Measured{s.best.plan, total(s.best.times), s.best.times}
		s.progress.Changed, s.progress.Speedup = 0, 1
		return &Result{Progress: s.progress, Before: m, After: m}, nil
	}
	steps, err := s.duel(ctx)
	if err == nil && time.Until(s.Deadline) > s.cost(s.roundSchedule()) { // Otherwise the search's own profiles serve.
		err = s.rig.profile(ctx, s.roundSchedule(), s.model, s.best)
	}
	if err != nil {
		return nil, err
	}
	r := &Result{Before: Measured{s.model.plan, steps[0].Calm(), s.model.times}, After: Measured{s.best.plan, steps[1].Calm(), s.best.times}}
	if !steps[1].Beats(steps[0]) {
		// A mere tie is no reason to lose what an earlier search has won.
		kept := s.start
		if steps[0].Beats(steps[1]) && s.best == s.start {
			kept = s.model
		}
		r.After, err = r.Before, errors.Join(s.forget(s.best, kept), s.adopt(kept))
	}
	r.Progress = s.progress
	r.Changed, r.Speedup = s.best.changed(), float64(r.Before.Step)/float64(max(r.After.Step, 1))
	return r, err
}

func total(times []time.Duration) (sum time.Duration) {
	for _, t := range times {
		sum += t
	}
	return sum
}
