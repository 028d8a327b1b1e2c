package train

import (
	"context"
	"errors"
	"slices"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// watch adds an output to the programs, which are compiled anew if it is new.
func (t *Trainer) watch(output string) error {
	m := &t.manual
	if m.watched[output] {
		return nil
	}
	if m.watched == nil {
		m.watched = map[string]bool{}
	}
	m.watched[output] = true
	err := t.withdraw()
	for _, u := range m.runners {
		err = errors.Join(err, u.Close())
	}
	m.runners = nil
	return err
}

// Watch says that the values and gradients of these layers will be read, so that one compilation serves them all.
func (t *Trainer) Watch(layers []string) error {
	for _, layer := range layers {
		if _, err := t.graph.Find(layer); err != nil {
			return t.job.Net.Errorf("%w", err)
		}
		if err := errors.Join(t.watch(engine.ValuePrefix+layer), t.watch(solver.GradientName(layer))); err != nil {
			return err
		}
	}
	return nil
}

// Value returns a copy of a layer's value in the current step.
func (t *Trainer) Value(ctx context.Context, layer string) (array.Array, error) {
	return t.read(ctx, layer, engine.ValuePrefix+layer, forwardDone)
}

// Gradient returns a copy of the gradient of a parameter, a layer or an input in the current step.
func (t *Trainer) Gradient(ctx context.Context, name string) (array.Array, error) {
	if edited, found := t.manual.edited[solver.GradientName(name)]; found {
		return edited.Clone(), nil
	}
	return t.read(ctx, name, solver.GradientName(name), backwardDone)
}

func (t *Trainer) read(ctx context.Context, name, output string, phase int) (array.Array, error) {
	tensor, err := t.graph.Find(name)
	if err != nil {
		return array.Array{}, t.job.Net.Errorf("%w", err)
	}
	always := engine.IsGradient(output) && slices.Contains(t.graph.Trained(), tensor)
	if err = t.manual.need(phase); err == nil && !always {
		err = t.watch(output)
	}
	if err == nil {
		err = t.reach(ctx, phase)
	}
	if err != nil {
		return array.Array{}, err
	}
	return t.output(output, tensor).Clone(), nil
}

// output returns an output of the active runner. A gradient that it lacks is zero.
func (t *Trainer) output(name string, like *ir.Tensor) array.Array {
	if a, found := t.active.Outputs[name]; found {
		return a
	}
	return array.New(like.DType(), like.Shape()...)
}

// SetValue replaces a layer's value for the rest of the current step.
func (t *Trainer) SetValue(layer string, values array.Array) error {
	tensor, values, err := t.fit(layer, values)
	if err != nil {
		return err
	}
	if tensor.Role() != ir.Computed {
		return t.job.Net.Errorf("%q is an input or a parameter, not a value that a layer computes", layer)
	}
	t.manual.inputs[engine.ValuePrefix+layer], t.manual.ran = values, 0
	return nil
}

// SetGradient replaces a parameter's gradient, or makes the backward pass start from a layer.
func (t *Trainer) SetGradient(name string, values array.Array) error {
	tensor, values, err := t.fit(name, values)
	switch {
	case err != nil:
		return err
	case !tensor.DType().IsFloat():
		return t.job.Net.Errorf("%q is %s, and has no gradient", name, tensor.DType())
	case tensor.Role() == ir.Param:
		t.manual.edited[solver.GradientName(name)] = values
	default:
		t.manual.inputs[solver.GradientName(name)], t.manual.ran = values, 0
	}
	return nil
}

// fit returns the tensor of that name, and a copy of values that suits it.
func (t *Trainer) fit(name string, values array.Array) (*ir.Tensor, array.Array, error) {
	tensor, err := t.graph.Find(name)
	if err != nil {
		return nil, values, t.job.Net.Errorf("%w", err)
	}
	if err := t.manual.need(forwardDone); err != nil {
		return nil, values, err
	}
	spec := serve.SpecOf(name, tensor)
	values, err = spec.Fit(values)
	return tensor, values.Clone(), err
}
