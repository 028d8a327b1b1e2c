package latte

import (
	"context"
	"errors"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/serve"
)

// Model is a net compiled for inference. Any number of goroutines may call it, and may close it,
// at any time. They share its weights and its threads, and wait their turn when all are busy.
//
// One compilation serves a range of sizes: that of [WithRanges], or else a generous one, once calls of two shapes have
// come. A compilation goes on when the call that started it gives up, and calls of sizes that are ready do not wait for it.
type Model struct{ model *serve.Model }

// Compile compiles the net for inference, for a batch of one unless [WithBatch], [WithShape], [WithRanges] or
// [WithExample] says otherwise. If that leaves other sizes open, the first call compiles.
func (n *Net) Compile(ctx context.Context, options ...Option) (*Model, error) {
	job, s, err := n.job(options)
	if err != nil {
		return nil, err
	}
	return newModel(ctx, job, s.example)
}

// newModel takes the job over. It compiles for example, or without one for the job's own shapes, unless those leave a size open.
func newModel(ctx context.Context, job *engine.Job, example Tensors) (*Model, error) {
	model := serve.NewModel(job.Source(), serve.Options{Instances: job.Target.Instances, Seed: job.Seed, Log: job.Logger(), Chunk: job.StreamBounds().Chunk})
	var err error
	if job.Streams != nil {
		err = model.PrepareStreams(ctx, example)
	} else if example != nil || job.Declared() {
		err = model.Prepare(ctx, example)
	}
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return &Model{model}, nil
}

// Run computes the net's outputs. It needs only the inputs that they depend on.
// An input of another element type is converted, unless that would change an integer.
func (m *Model) Run(ctx context.Context, inputs Tensors) (Tensors, error) {
	return m.model.Run(ctx, inputs)
}

// RunInto is Run into the caller's tensors, which must have the outputs' types and shapes and must not overlap
// the inputs. It adds those that the map lacks. Once the model has seen the shapes, it allocates nothing else.
// An output whose shape depends on values is replaced, unless it has that shape. After an error the outputs' values mean nothing.
func (m *Model) RunInto(ctx context.Context, inputs, outputs Tensors) error {
	return m.model.RunInto(ctx, inputs, outputs)
}

// Close waits for the calls in progress, and frees the model. Later calls return [ErrClosed].
func (m *Model) Close() error { return m.model.Close() }
