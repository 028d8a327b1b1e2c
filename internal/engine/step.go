package engine

import (
	"context"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
)

// Step is one step of inference or training at the model's own batch size, with no data attached.
// It is what building, timing and checking work on.
type Step struct {
	Graph *frontend.Graph
	// FLOPs counts the arithmetic that defines the step, and LayerFLOPs each layer's share.
	FLOPs      int64
	LayerFLOPs map[string]int64

	job      *Job
	training bool
}

// forward returns the net at its own batch size, with its outputs, or for training with a loss.
func (j *Job) forward(ctx context.Context, training bool) (*frontend.Graph, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	batch := j.Batch
	if training {
		batch = config.BatchSize()
	}
	if err := j.Settle(ctx, "train", max(batch, 1)); err != nil {
		return nil, err
	}
	g, err := j.Lower(training, batch)
	if err != nil {
		return nil, err
	}
	if training {
		ensureLoss(g, j.Target.Float())
	} else {
		forInference(g)
	}
	return g, nil
}

// Build compiles the step's kernels into the cache, and returns its plan. It allocates no buffer.
func (s *Step) Build(ctx context.Context) (*plan.Plan, error) {
	if err := s.job.match(s.Graph, everyParam, false); err != nil {
		return nil, err
	}
	r, err := s.job.Load(ctx, s.Graph.Program, compiler.Options{})
	if err != nil {
		return nil, err
	}
	return r.Plan, r.Close()
}
