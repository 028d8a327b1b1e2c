package engine

import (
	"maps"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// ServeIfWorker is autotune.ServeIfWorker with every back end.
func ServeIfWorker() {
	autotune.ServeIfWorker(func(d autotune.Device) (plan.Device, error) {
		t, err := openBackend(backendOptions{Backend: d.Backend, Precision: d.Precision, Threads: d.Threads, Device: d.Index})
		if err != nil {
			return nil, err
		}
		return t.Device, nil
	})
}

// checkRate is a learning rate at which one step's change stands clear of the weights' rounding.
const checkRate = 0.1

// Problem returns the step as the tuner takes it. The caller gives it a Deadline, and a Progress to tune it.
func (s *Step) Problem(peak autotune.Peak) (autotune.Problem, error) {
	j, t := s.job, s.job.Target
	if err := j.code.mayCompile(); err != nil {
		return autotune.Problem{}, err
	}
	dropIdleChecks(s.Graph.Program, passes.Needed(s.Graph.Program))
	values, err := s.parameters()
	if err != nil {
		return autotune.Problem{}, err
	}
	maps.Copy(values, s.firstInputs(j.Seed, checkRate))
	outputs, updates := t.Tolerance()
	program, _, err := j.quantised(s.Graph.Program)
	if err != nil {
		return autotune.Problem{}, err
	}
	return autotune.Problem{
		Program: program, Values: values, Timed: s.firstInputs(j.Seed+1, benchRate),
		Compile: func(p *ir.Program, choose kernel.Chooser) (*plan.Plan, error) {
			defer j.debug.time("planning", time.Now())
			return compiler.Compile(p, t.Backend, compiler.Options{Choose: choose})
		},
		Device:    autotune.Device{Backend: t.Name, Precision: t.Precision, Threads: t.Threads, Index: j.Device},
		Tolerance: autotune.Tolerance{Outputs: outputs, Updates: updates},
		Hardware:  t.Identity(), Peak: peak, Warn: j.Warnf,
	}, nil
}

// parameters returns the weights and the solver's first state.
func (s *Step) parameters() (values map[string]array.Array, err error) {
	if values, err = s.job.values(s.Graph, everyParam, false); err != nil {
		return nil, err
	}
	for _, update := range s.Graph.Program.Updates {
		if t := update.Target; values[t.Name()].Data == nil {
			values[t.Name()] = array.New(t.DType(), t.Shape()...)
		}
	}
	return values, nil
}

// firstInputs draws the inputs, and gives the scalars the values of a first step at a learning rate.
func (s *Step) firstInputs(seed uint64, rate float64) map[string]array.Array {
	inputs, config := frontend.SampleInputs(s.Graph, seed), &solver.Config{LR: &rate}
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
