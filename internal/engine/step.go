package engine

import (
	"context"
	"maps"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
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
	// atypical becomes Timing.Atypical.
	atypical bool

	sizes    map[string]array.Array // of a bundle's outline, which has fixed shapes
	job      *Job
	training bool
	// A stream's step takes count positions, after position.
	count, position int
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
	if !training && j.Ranges.vary() {
		g, err := j.declared()
		if err == nil {
			return g.Graph, j.checkTypical(g)
		}
		j.Warnf(eachSize, err)
	}
	if err := j.Settle(ctx, "train", max(batch, 1)); err != nil {
		return nil, err
	}
	if len(j.Ranges) > 0 {
		j = j.atTypicalSizes(training, batch)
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

// atTypicalSizes returns j with one shape from each range, where nothing else has settled it. Training keeps its own batch.
func (j *Job) atTypicalSizes(training bool, batch int) *Job {
	other := *j
	other.Shapes = j.Ranges.typicalShapes()
	for _, in := range j.Net.Source.Inputs() {
		if shape := other.Shapes[in.Name]; training && in.Batched() && len(shape) > 0 {
			shape[0] = batch
		}
	}
	maps.Copy(other.Shapes, j.Shapes)
	return &other
}

// checkTypical keeps a step from being run at sizes that it does not take.
func (j *Job) checkTypical(g *general) error {
	if _, err := g.signature.MeasureNear(nil); err != nil {
		return j.Net.Errorf("at the typical sizes of its ranges, %w", err)
	}
	return nil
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
