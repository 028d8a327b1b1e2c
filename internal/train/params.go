package train

import (
	"errors"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/train/distribute"
)

// Params returns the names of the parameters, in the model's order.
func (t *Trainer) Params() (names []string) {
	for _, p := range t.graph.Params {
		names = append(names, p.Tensor.Name())
	}
	return names
}

func (t *Trainer) param(name string) (array.Array, error) {
	a, found := t.params.Arrays[name]
	if !found {
		return a, t.job.Net.Errorf("has no parameter %q%s", name, message.DidYouMean(name, t.Params()))
	}
	return a, nil
}

// Param returns a copy of a parameter.
func (t *Trainer) Param(name string) (array.Array, error) {
	a, err := t.param(name)
	if err != nil {
		return a, err
	}
	err = t.fetch()
	return a.Clone(), err
}

// SetParam copies values into a parameter.
func (t *Trainer) SetParam(name string, values array.Array) error {
	a, err := t.param(name)
	if err != nil {
		return err
	}
	if values, err = (&serve.Spec{Name: name, DType: a.DType, Shape: a.Shape}).Fit(values); err != nil {
		return err
	}
	return t.replace(func() error {
		copy(a.Data, values.Data)
		return nil
	})
}

// replace calls write, which changes the host's parameters, and must do so alike on every rank.
func (t *Trainer) replace(write func() error) error {
	if _, err := t.team().settle(); err != nil {
		return err
	}
	if err := t.withdraw(); err != nil {
		return err
	}
	defer t.team().replaced()
	return write()
}

// settled is fetch for parameters that all ranks have alike. It returns the ranks, if they can work together.
func (t *Trainer) settled() (*distribute.Group, error) {
	ranks, err := t.team().settle()
	return ranks, errors.Join(err, t.fetch())
}

// Snapshot returns a job with a copy of the weights that Save would write.
func (t *Trainer) Snapshot() (*engine.Job, error) {
	weights, _, err := t.result()
	if err != nil {
		return nil, err
	}
	copies := map[string]array.Array{}
	for name, a := range weights {
		copies[name] = a.Clone()
	}
	snapshot := t.job.WithWeights(copies)
	snapshot.Batch, snapshot.Seed = 0, t.At.Seed
	return snapshot, nil
}
