package latte

import (
	"context"
	"sync"

	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/train"
)

// Trainer holds a net's parameters and changes them. It can go through the training data ([Trainer.Fit]), take
// the caller's batches ([Trainer.Step]), or take a step in parts ([Trainer.Forward]). Its batch size is fixed.
// Calls from several goroutines take turns.
type Trainer struct {
	settings *settings

	mu      sync.Mutex
	trainer *train.Trainer // nil once closed
	feed    *train.Feed    // while Fit runs
}

// NewTrainer compiles a training step, and opens and checks the net's data, if it has any.
func (n *Net) NewTrainer(ctx context.Context, options ...Option) (*Trainer, error) {
	job, s, err := n.job(options)
	if err != nil {
		return nil, err
	}
	trainer, err := train.New(ctx, job, s.Sharing)
	if err != nil {
		return nil, err
	}
	return &Trainer{settings: s, trainer: trainer}, nil
}

// ask calls work with the trainer to itself.
func ask[T any](t *Trainer, work func(*train.Trainer) (T, error)) (result T, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.trainer == nil {
		return result, ErrClosed
	}
	return work(t.trainer)
}

func (t *Trainer) do(work func(*train.Trainer) error) error {
	_, err := ask(t, func(e *train.Trainer) (struct{}, error) { return struct{}{}, work(e) })
	return err
}

// Step trains on one batch, and returns the scores from before the update.
// A label or index out of range in the batch is an error that changes nothing.
func (t *Trainer) Step(ctx context.Context, batch Tensors) (Scores, error) {
	return ask(t, func(e *train.Trainer) (Scores, error) {
		if err := ctx.Err(); err != nil {
			return Scores{}, err
		}
		s, err := e.Step(arrays(batch))
		return scores(s, e.At.Batch, err)
	})
}

// Evaluate is [Net.Evaluate] for the weights that [Trainer.Save] would write. During [Trainer.Fit] it takes the latest, and not the best.
func (t *Trainer) Evaluate(ctx context.Context) (Scores, error) {
	return ask(t, func(e *train.Trainer) (Scores, error) { return scores(e.Evaluate(ctx, t.feed == nil)) })
}

// Model compiles the net for inference with a copy of the weights that [Trainer.Save] would write. It outlives the trainer.
func (t *Trainer) Model(ctx context.Context) (*Model, error) {
	job, err := ask(t, (*train.Trainer).Snapshot)
	if err != nil {
		return nil, err
	}
	return newModel(ctx, job, nil)
}

// Params returns the names of the weights and running statistics, such as "conv1.weight", in the net's order.
func (t *Trainer) Params() []string {
	names, _ := ask(t, func(e *train.Trainer) ([]string, error) { return e.Params(), nil })
	return names
}

// Param returns a copy of a parameter as the solver has left it, in PyTorch's layout.
func (t *Trainer) Param(name string) (Tensor, error) {
	return ask(t, func(e *train.Trainer) (Tensor, error) { return fromArray(e.Param(name)) })
}

// SetParam copies values into a parameter.
func (t *Trainer) SetParam(name string, values Tensor) error {
	return t.do(func(e *train.Trainer) error { return e.SetParam(name, serve.Array(values)) })
}

// Save writes the parameters as safetensors, with the label names and scaling that the training data showed.
// A path that ends in .onnx gets a copy of the net's one imported model, with the new weights. The file is
// replaced atomically, and never by weights that are not finite.
// With [WithMovingAverage] it writes the average, and with [Validation.KeepBest] the best so far.
func (t *Trainer) Save(path string) error {
	return t.do(func(e *train.Trainer) error { return e.Save(path) })
}

// CanSave returns the error that Save would give for a bad path, and writes nothing. It is worth asking before a long run.
func (t *Trainer) CanSave(path string) error {
	return t.do(func(e *train.Trainer) error { return e.CanSave(path) })
}

// Checkpoint writes the parameters, the solver's state, any average and best weights, the step and the seed. The file also serves as weights.
func (t *Trainer) Checkpoint(path string) error {
	return t.do(func(e *train.Trainer) error { return e.Checkpoint(path) })
}

// Resume goes back to a checkpoint, from which training goes on bit for bit as it would have.
// It refuses one from another net, solver, batch size or number of rows.
func (t *Trainer) Resume(path string) error {
	return t.do(func(e *train.Trainer) error {
		if t.feed != nil {
			return errFitting
		}
		return e.Resume(path)
	})
}

// Close waits for the step in progress, and frees the trainer. Later calls return [ErrClosed].
func (t *Trainer) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.trainer == nil {
		return nil
	}
	t.stopFeed()
	trainer := t.trainer
	t.trainer = nil
	return trainer.Close()
}
