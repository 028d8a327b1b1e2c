package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/solver"
)

// Step is one step of inference or training at the model's own batch size, with no data attached.
// It is what building, timing and checking work on.
type Step struct {
	Graph *graph.Graph
	// FLOPs counts the arithmetic that defines the step, and LayerFLOPs each layer's share.
	FLOPs      int64
	LayerFLOPs map[string]int64

	job      *Job
	training bool
}

// Step lowers the job's net. A net with no loss trains on the mean square of its outputs.
func (j *Job) Step(ctx context.Context, training bool) (*Step, error) {
	if j.bundle != nil {
		return j.bundle.step(j, training)
	}
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	g, err := j.forward(ctx, training)
	if err != nil {
		return nil, err
	}
	if training {
		if err := forTraining(g, config, j.Target.Float()); err != nil {
			return nil, j.Net.errorf("%w", err)
		}
	}
	s := &Step{Graph: g, job: j, training: training}
	s.FLOPs, s.LayerFLOPs = flops(g.Program)
	return s, nil
}

// forward returns the net at its own batch size, with its outputs, or for training with a loss.
func (j *Job) forward(ctx context.Context, training bool) (*graph.Graph, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	batch := j.Batch
	if training {
		batch = config.BatchSize()
	}
	if err := j.settle(ctx, "train", max(batch, 1)); err != nil {
		return nil, err
	}
	g, err := j.lower(j.request(training, batch))
	if err != nil {
		return nil, err
	}
	if training {
		ensureLoss(g, j.Target.Float())
	} else {
		forInference(g)
	}
	return g, j.checkBatch(g)
}

// Build compiles the step's kernels into the cache, and returns its plan. It allocates no buffer.
func (s *Step) Build(ctx context.Context) (*plan.Plan, error) {
	if err := s.job.match(s.Graph, func(*graph.Param) bool { return true }, false); err != nil {
		return nil, err
	}
	program, executable, err := s.job.load(ctx, s.Graph.Program, compile.Options{})
	if err != nil {
		return nil, err
	}
	return program.Plan, executable.Close()
}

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
	if err := u.feed(Sample(s.Graph, s.job.Seed)); err != nil {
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
	if t.whole, err = t.load(ctx, s.Graph.Program, compile.Options{}); err == nil {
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

// Sample draws values for a graph's inputs: valid ones for labels and indices, and otherwise normal ones.
func Sample(g *graph.Graph, seed uint64) map[string]array.Array {
	random, bounds := rand.New(rand.NewPCG(seed, 0)), inputBounds(g.Program)
	inputs := map[string]array.Array{}
	for _, t := range g.Inputs {
		a := array.New(t.DType(), t.Shape()...)
		check, bounded := bounds[t]
		if !bounded {
			check = ir.Check{High: 1}
		}
		for i := range a.Len() {
			if t.DType().IsFloat() && !bounded {
				a.Set(i, random.NormFloat64())
			} else {
				low := max(check.Low, min(0, check.High))
				a.Set(i, float64(low+random.IntN(max(1, check.High-low+1))))
			}
		}
		inputs[t.Name()] = a
	}
	return inputs
}

// inputBounds returns the tightest check on each input, or on a copy, cast or reshape of it.
func inputBounds(p *ir.Program) map[*ir.Tensor]ir.Check {
	stages, bounds := p.Definitions(), map[*ir.Tensor]ir.Check{}
	for _, check := range p.Checks {
		t := check.Tensor
		for s := stages[t]; s != nil && s.Kind == ir.Map && s.Loop == nil; s = stages[t] {
			body := s.Body
			if body.Op() == ir.OpCast {
				body = body.Args()[0]
			}
			if body.Op() != ir.OpRead {
				break
			}
			t = body.Tensor()
		}
		if other, found := bounds[t]; found {
			check.Low, check.High = max(check.Low, other.Low), min(check.High, other.High)
		}
		bounds[t] = check
	}
	return bounds
}

// LayerParams counts the elements of the parameters that each layer is the first to read.
func (s *Step) LayerParams() map[string]int64 {
	unclaimed, counts := map[*ir.Tensor]bool{}, map[string]int64{}
	for _, p := range s.Graph.Params {
		unclaimed[p.Tensor] = true
	}
	for _, stage := range s.Graph.Program.Stages {
		for _, read := range stage.Reads() {
			if t := read.Tensor(); unclaimed[t] {
				counts[stage.Layer], unclaimed[t] = counts[stage.Layer]+int64(t.Len()), false
			}
		}
	}
	return counts
}
