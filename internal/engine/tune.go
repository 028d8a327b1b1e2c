package engine

import (
	"context"
	"maps"
	"time"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/roofline"
	"github.com/latte/latte/internal/solver"
	"github.com/latte/latte/internal/target"
)

// Any program that can tune can thus be its own worker, before its main function starts.
func init() {
	autotune.ServeIfWorker(func(d autotune.Device) (plan.Device, error) {
		t, err := OpenTarget(Settings{Backend: d.Backend, Precision: d.Precision, Threads: d.Threads, Device: d.Index})
		if err != nil {
			return nil, err
		}
		return t.Device, nil
	})
}

// identity is the same for all targets that can share tuning records.
func (t *Target) identity() string {
	name := t.Name + ", " + t.Precision + ", " + t.Hardware
	if t.Name == "c" {
		name += ", " + target.Identity()
	}
	return name
}

// Peak returns the target's measured limits.
func (t *Target) Peak(ctx context.Context) (roofline.Peak, error) {
	if t.Backend == nil {
		return roofline.Peak{}, nil // A bundle runs where there may be no compiler to measure with.
	}
	return roofline.Machine{Hardware: t.identity(), Backend: t.Backend, Device: t.Device, Float: t.Float(), Threads: t.Threads}.Peak(ctx)
}

// checkRate is a learning rate at which one step's change stands clear of the weights' rounding.
const checkRate = 0.1

// Tune searches for faster schedules of the step until the deadline, and records them.
func (s *Step) Tune(ctx context.Context, deadline time.Time, progress func(autotune.Progress)) (*autotune.Result, error) {
	j, t := s.job, s.job.Target
	if j.bundle != nil {
		return nil, j.bundle.refusal()
	}
	dropIdleChecks(s.Graph.Program, passes.Needed(s.Graph.Program))
	values, err := s.parameters()
	if err != nil {
		return nil, err
	}
	maps.Copy(values, s.sample(j.Seed, checkRate))
	return autotune.Tune(ctx, autotune.Problem{
		Program: s.Graph.Program, Values: values, Timed: s.sample(j.Seed+1, benchRate),
		Compile: func(p *ir.Program, choose kernel.Chooser) (*plan.Plan, error) {
			defer j.debug.time("planning", time.Now())
			return compile.Compile(p, t.Backend, compile.Options{Choose: choose})
		},
		Device:    autotune.Device{Backend: t.Name, Precision: t.Precision, Threads: t.Threads, Index: j.Device},
		Tolerance: autotune.Tolerance{Outputs: tolerances[t.Precision][0], Updates: tolerances[t.Precision][1]},
		Hardware:  t.identity(), Deadline: deadline, Progress: progress, Warn: j.warn,
	})
}

// parameters returns the weights, which are not to be written, and the solver's first state.
func (s *Step) parameters() (values map[string]array.Array, err error) {
	if err := s.job.match(s.Graph, func(*graph.Param) bool { return true }, false); err != nil {
		return nil, err
	}
	values = map[string]array.Array{}
	for _, p := range s.Graph.Params {
		if values[p.Tensor.Name()], err = s.job.store.Read(p); err != nil {
			return nil, err
		}
	}
	for _, update := range s.Graph.Program.Updates {
		if t := update.Target; values[t.Name()].Data == nil {
			values[t.Name()] = array.New(t.DType(), t.Shape()...)
		}
	}
	return values, nil
}

// sample draws the inputs, and gives the scalars the values of a first step at a learning rate.
func (s *Step) sample(seed uint64, rate float64) map[string]array.Array {
	inputs, config := Sample(s.Graph, seed), &solver.Config{LR: &rate}
	for _, stage := range s.Graph.Program.Stages {
		for _, read := range stage.Reads() {
			if t := read.Tensor(); t.Role() == ir.Input && isScalar(t.Name()) {
				value, _ := config.Scalar(t.Name(), 0, 0)
				inputs[t.Name()] = array.FromFloats(t.DType(), []float64{value}, t.Shape()...)
			}
		}
	}
	return inputs
}
