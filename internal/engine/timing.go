package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Timing is the result of Step.Time.
type Timing struct {
	Plan *plan.Plan
	// Steps holds the time of each whole step, in rising order.
	Steps []time.Duration
	// Launches holds the median time of each launch, if a profile was asked for.
	Launches []time.Duration
	// Atypical says that the step's sizes are not those for which the plan counts each kernel's work.
	Atypical bool
}

// benchRate is a learning rate at which any number of steps on one random batch leaves the weights much as they were.
const benchRate = 1e-7

// Time runs the step on random data for about the given time, and for as long again if it is to profile.
func (s *Step) Time(ctx context.Context, duration time.Duration, profile bool) (timing *Timing, err error) {
	r, free, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, free()) }()
	inputs := frontend.SampleInputs(s.Graph, s.job.Seed)
	maps.Copy(inputs, s.sizes)
	if err := s.advance(r, inputs); err != nil {
		return nil, err
	}
	r.Session.Hold()
	run := func() error { return r.Session.Run(r.Plan.Step()) }
	if _, err := repeat(ctx, 2, duration/10, run); err != nil {
		return nil, err
	}
	timing = &Timing{Plan: r.Plan, Atypical: s.atypical}
	if timing.Steps, err = repeat(ctx, 5, duration, run); err != nil || !profile {
		return timing, err
	}
	timing.Launches, err = r.profile(ctx, duration)
	return timing, err
}

// advance feeds the inputs. A stream is first run up to the position that it is timed at, so that its state is real memory.
func (s *Step) advance(r *Runner, inputs map[string]array.Array) error {
	for position := 0; ; position = min(position+s.count, s.position) {
		inputs[ir.PositionSize], inputs[ir.TurnSize] = array.Of([]int64{int64(position)}), array.Of([]int64{0})
		if err := r.Feed(inputs); err != nil || position == s.position {
			return err
		}
		if err := r.Session.Run(r.Plan.Step()); err != nil {
			return err
		}
	}
}

// profile returns each launch's median time over the latest runs. In a mean, one interruption would outweigh a short launch.
func (r *Runner) profile(ctx context.Context, duration time.Duration) ([]time.Duration, error) {
	const kept = 101
	var runs [][]time.Duration
	_, err := repeat(ctx, 3, duration, func() error {
		runs = append(runs[max(0, len(runs)+1-kept):], make([]time.Duration, len(r.Plan.Launches)))
		return r.Session.Profile(runs[len(runs)-1])
	})
	if err != nil {
		return nil, err
	}
	medians, samples := make([]time.Duration, len(r.Plan.Launches)), make([]time.Duration, len(runs))
	for launch := range medians {
		for i, run := range runs {
			samples[i] = run[launch]
		}
		slices.Sort(samples)
		medians[launch] = samples[len(samples)/2]
	}
	return medians, nil
}

// open returns the step ready to be fed, with a function that frees it.
func (s *Step) open(ctx context.Context) (r *Runner, free func() error, err error) {
	j, g := s.job, s.Graph
	if !s.training {
		r, err = j.LoadFixed(ctx, g, false)
		return r, r.Close, err
	}
	config, err := j.Config()
	if err != nil {
		return nil, nil, err
	}
	if r, err = j.Load(ctx, g.Program, compiler.Options{}); err != nil {
		return nil, nil, err
	}
	config.LR, config.Policy = new(benchRate), solver.Policy{}
	_, solvers := config.Program(g.Params, j.Target.Float())
	weights, state, err := j.Allocate(g, g.Params, solvers)
	free = func() error { return errors.Join(r.Close(), weights.Free(), state.Free()) }
	if err == nil {
		err = r.SetUp(weights.Arrays, state.Arrays)
	}
	if err != nil {
		return nil, nil, errors.Join(err, free())
	}
	r.SetStep(config, 0, 0, 0)
	return r, free, nil
}

// repeat times run at least count times and for at least the duration, and sorts the times.
func repeat(ctx context.Context, count int, duration time.Duration, run func() error) (times []time.Duration, err error) {
	for begin := time.Now(); len(times) < count || time.Since(begin) < duration; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		start := time.Now()
		if err := run(); err != nil {
			return nil, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times, nil
}
