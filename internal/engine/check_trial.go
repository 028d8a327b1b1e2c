package engine

import (
	"context"
	"errors"
	"maps"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// trial is a net that has run once, on random inputs and on parameters of its own.
type trial struct {
	Job   *Job
	Graph *frontend.Graph
	// Values holds the inputs and parameters, which a CPU reads in place, and Outputs the results of the latest run.
	Values, Outputs map[string]array.Array

	runner *Runner
}

// newTrial runs inference, or for training the loss and its gradients. The trial must be closed.
func (j *Job) newTrial(ctx context.Context, training bool) (*trial, error) {
	g, err := j.forward(ctx, training)
	if err != nil {
		return nil, err
	}
	if training {
		if err := forGradients(g, j.Target.Float()); err != nil {
			return nil, j.Net.Errorf("%w", err)
		}
	}
	return j.trialOf(ctx, g, training)
}

// trialOf runs a finished graph.
func (j *Job) trialOf(ctx context.Context, g *frontend.Graph, training bool) (*trial, error) {
	if err := j.match(g, everyParam, false); err != nil {
		return nil, err
	}
	runner, err := j.Load(ctx, g.Program, compiler.Options{MutableParams: training, Verify: true})
	if err != nil {
		return nil, err
	}
	t := &trial{Job: j, Graph: g, Values: frontend.SampleInputs(g, j.Seed), runner: runner}
	if err := t.start(); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// forGradients makes g give its loss, and the gradient of each trained parameter and each input that holds no labels.
func forGradients(g *frontend.Graph, float ir.DType) error {
	var outputs []string
	bounds := frontend.InputBounds(g.Program)
	for _, t := range g.Inputs {
		if _, labels := bounds[t]; !labels {
			outputs = append(outputs, solver.GradientName(t.Name()))
		}
	}
	g.Metrics = nil // Rounding may rightly change which class wins.
	err := ForParts(g, float, nil, outputs)
	for _, s := range g.Program.Stages {
		s.Phase = 0 // Fuse as training does.
	}
	return err
}

func (t *trial) start() error {
	params, err := t.Job.values(t.Graph, everyParam, false)
	if err != nil {
		return err
	}
	maps.Copy(t.Values, params)
	if err := t.runner.SetUp(params); err != nil {
		return err
	}
	t.Outputs = t.runner.Outputs
	t.runner.SetStep(&solver.Config{}, t.Job.Seed, 0, 0)
	maps.Copy(t.Values, t.runner.scalars)
	if err := t.runner.Feed(t.Values); err != nil {
		return err
	}
	return t.Run()
}

// Run computes the outputs again.
func (t *trial) Run() error { return t.runner.Session.Run(t.runner.Plan.Step()) }

// Close frees the trial, and leaves its job open.
func (t *trial) Close() error { return t.runner.Close() }
