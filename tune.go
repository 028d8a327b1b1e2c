package latte

import (
	"context"
	"fmt"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/engine"
)

// Peak is the most that a machine was measured to do in a second, in billions of
// operations and of bytes to and from its main memory.
type Peak struct {
	GFLOPS      float64 `json:"gflops"`
	GBPerSecond float64 `json:"gb_per_second"`
}

// TuningProgress says how far a search has come.
type TuningProgress struct {
	// Tried counts the schedules tried. Dropped counts those of them that were wrong, crashed, hung or did not compile.
	Tried, Dropped int
	// Changed counts the decisions that now differ from the cost model's.
	Changed int
	// Speedup is estimated while the search goes on, and measured at its end.
	Speedup float64
}

// Tuning is the outcome of [Net.Tune].
type Tuning struct {
	TuningProgress
	Summary *Summary
	// Before is the cost model's step, and After the one that is used from now on.
	Before, After TunedStep
	Peak          Peak
	// Complete says that a longer search would have nothing left to try.
	Complete bool
}

// TunedStep is the time of a step, and of each launch in it.
type TunedStep struct {
	Time    time.Duration
	Profile []Launch
}

// WithTuningProgress has [Net.Tune] call report once the step as it stands is timed, and after each trial.
func WithTuningProgress(report func(TuningProgress)) Option {
	return func(s *settings) { s.tuning = report }
}

// Tune spends up to the budget on finding faster schedules for one step, and records them in the cache.
// Whatever compiles the same kernels for the same hardware then uses them, and another call goes on from there.
// The step as it stands is compiled and timed even if that takes longer.
// Once that is done, cancelling ctx ends the search early, with its results and no error.
//
// Trials run on copies of the weights, in a second process of this program that serves them during package
// initialisation. It never reaches main, but other packages' init functions may run in it.
func (n *Net) Tune(ctx context.Context, mode Mode, budget time.Duration, options ...Option) (*Tuning, error) {
	if budget <= 0 {
		return nil, fmt.Errorf("a budget of %s leaves no time to tune", budget)
	}
	if mode == Feed {
		return nil, fmt.Errorf("the mode %s cannot be tuned", mode)
	}
	deadline := time.Now().Add(budget)
	return withJob(n, options, func(job *engine.Job, s *settings) (*Tuning, error) {
		step, err := mode.step(ctx, job)
		if err != nil {
			return nil, err
		}
		peak, err := job.Target.Peak(ctx)
		if err != nil {
			return nil, err
		}
		problem, err := step.Problem(peak)
		if err != nil {
			return nil, err
		}
		problem.Deadline, problem.Progress = deadline, func(p autotune.Progress) {
			if s.tuning != nil {
				s.tuning(TuningProgress(p))
			}
		}
		r, err := autotune.Tune(ctx, problem)
		if err != nil {
			return nil, err
		}
		return &Tuning{TuningProgress(r.Progress), summarise(job, mode, step, r.After.Plan), tuned(r.Before), tuned(r.After), Peak(peak), r.Complete}, nil
	})
}

func tuned(m autotune.Measured) TunedStep {
	return TunedStep{m.Step, profile(&engine.Timing{Plan: m.Plan, Launches: m.Launches})}
}
