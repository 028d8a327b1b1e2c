package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
)

// Timing is the result of Step.Time.
type Timing struct {
	Plan *plan.Plan
	// Steps holds the time of each whole step, in rising order.
	Steps []time.Duration
	// Launches holds the median time of each launch, if a profile was asked for.
	Launches []time.Duration
}

// benchRate is a learning rate at which any number of steps on one random batch leaves the weights much as they were.
const benchRate = 1e-7

// Time runs the step on random data for about the given time, and for as long again if it is to profile.
func (s *Step) Time(ctx context.Context, duration time.Duration, profile bool) (timing *Timing, err error) {
	u, free, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, free()) }()
	if err := u.feed(frontend.SampleInputs(s.Graph, s.job.Seed)); err != nil {
		return nil, err
	}
	u.session.Hold()
	run := func() error { return u.session.Run(u.Plan.Step()) }
	if _, err := repeat(ctx, 2, duration/10, run); err != nil {
		return nil, err
	}
	timing = &Timing{Plan: u.Plan}
	if timing.Steps, err = repeat(ctx, 5, duration, run); err != nil || !profile {
		return timing, err
	}
	timing.Launches, err = u.profile(ctx, duration)
	return timing, err
}

// profile returns each launch's median time over the latest runs. In a mean, one interruption would outweigh a short launch.
func (u *unit) profile(ctx context.Context, duration time.Duration) ([]time.Duration, error) {
	const kept = 101
	var runs [][]time.Duration
	_, err := repeat(ctx, 3, duration, func() error {
		runs = append(runs[max(0, len(runs)+1-kept):], make([]time.Duration, len(u.Plan.Launches)))
		return u.session.Profile(runs[len(runs)-1])
	})
	if err != nil {
		return nil, err
	}
	medians, samples := make([]time.Duration, len(u.Plan.Launches)), make([]time.Duration, len(runs))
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
func (s *Step) open(ctx context.Context) (u *unit, free func() error, err error) {
	j := s.job
	if !s.training {
		program, executable, err := j.loadFixed(ctx, s.Graph, false)
		if err != nil {
			return nil, nil, err
		}
		u = newUnit(program, executable)
		if err := u.start(); err != nil {
			return nil, nil, errors.Join(err, u.close())
		}
		return u, u.close, nil
	}
	t := &Trainer{job: j, graph: s.Graph}
	if t.Config, err = j.Config(); err != nil {
		return nil, nil, err
	}
	t.Config.LR, t.Config.Policy = new(benchRate), solver.Policy{}
	if t.whole, err = t.load(ctx, s.Graph.Program, compiler.Options{}); err == nil {
		err = t.allocate()
	}
	if err == nil {
		err = t.activate(t.whole)
	}
	if err != nil {
		return nil, nil, errors.Join(err, t.free())
	}
	return t.whole, t.free, nil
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
