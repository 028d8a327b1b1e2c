package latte

import (
	"context"

	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/train"
)

// Forward starts a step in parts, on a copy of the batch. [Trainer.Backward] and [Trainer.Update] complete it,
// and until Update no parameter changes. It is slower than [Trainer.Step], since less is fused.
func (t *Trainer) Forward(ctx context.Context, batch Tensors) (Scores, error) {
	return ask(t, func(e *train.Trainer) (Scores, error) {
		s, err := e.Forward(ctx, arrays(batch))
		return scores(s, e.At.Batch, err)
	})
}

// Backward computes the gradients of the loss in the step that Forward started.
func (t *Trainer) Backward(ctx context.Context) error {
	return t.do(func(e *train.Trainer) error { return e.Backward(ctx) })
}

// Update applies the solver to the gradients, stores the running statistics, and ends the step.
func (t *Trainer) Update(ctx context.Context) error {
	return t.do(func(e *train.Trainer) error { return e.Update(ctx) })
}

// Value returns a copy of a layer's value, in its plain layout, after Forward.
// The first time that a layer is asked for, the step is compiled again so as to keep it.
func (t *Trainer) Value(ctx context.Context, layer string) (Tensor, error) {
	return ask(t, func(e *train.Trainer) (Tensor, error) { return fromArray(e.Value(ctx, layer)) })
}

// Gradient returns a copy of the gradient of a parameter, a layer's value or an input, after Backward.
// Like Value it may compile.
func (t *Trainer) Gradient(ctx context.Context, name string) (Tensor, error) {
	return ask(t, func(e *train.Trainer) (Tensor, error) { return fromArray(e.Gradient(ctx, name)) })
}

// Watch names layers whose values and gradients will be asked for, so that one compilation keeps them all.
func (t *Trainer) Watch(layers ...string) error {
	return t.do(func(e *train.Trainer) error { return e.Watch(layers) })
}

// SetValue replaces a layer's value, after Forward and for the rest of that step.
// Later layers see the new value, and no gradient passes back through the layer.
func (t *Trainer) SetValue(layer string, values Tensor) error {
	return t.do(func(e *train.Trainer) error { return e.SetValue(layer, serve.Array(values)) })
}

// SetGradient sets a gradient, after Forward and for the rest of that step. A parameter's is what Update
// will use. Once any layer's is set, the backward pass starts from those layers and not from the loss:
// that is how to train by a loss that is computed in Go.
func (t *Trainer) SetGradient(name string, gradient Tensor) error {
	return t.do(func(e *train.Trainer) error { return e.SetGradient(name, serve.Array(gradient)) })
}
