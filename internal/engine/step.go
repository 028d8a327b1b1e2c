package engine

import (
	"context"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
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
	s.FLOPs, s.LayerFLOPs = passes.FLOPs(g.Program)
	return s, nil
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
	if err := s.job.match(s.Graph, everyParam, false); err != nil {
		return nil, err
	}
	program, executable, err := s.job.load(ctx, s.Graph.Program, compiler.Options{})
	if err != nil {
		return nil, err
	}
	return program.Plan, executable.Close()
}
