package engine

import (
	"errors"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// match compares the weights with the parameters of g, and warns once of what they leave over.
// With wantTrained it also warns of parameters that are merely drawn at random.
func (j *Job) match(g *frontend.Graph, needed func(*frontend.Param) bool, wantTrained bool) error {
	drawn, unused, err := j.store.Match(g.Params, needed)
	if err != nil || j.matched {
		return err
	}
	j.matched = true
	if len(unused) > 0 {
		j.Warnf("%s: the model has no use for %s", j.Weights, message.List(unused))
	}
	if len(drawn) > 0 && (wantTrained || j.Weights != "") {
		j.Warnf("no weights were given for %s, so they are random", message.List(drawn))
	}
	return nil
}

// release lets the pages of mapped weights leave memory.
func (j *Job) release() {
	j.store.Release()
	for _, model := range j.Net.ONNXModels() {
		model.Release()
	}
}

func everyParam(*frontend.Param) bool { return true }

// values returns the weights of the parameters that are needed, after matching them. They are not to be written.
func (j *Job) values(g *frontend.Graph, needed func(*frontend.Param) bool, wantTrained bool) (map[string]array.Array, error) {
	err := j.match(g, needed, wantTrained)
	if err != nil {
		return nil, err
	}
	values := map[string]array.Array{}
	for _, p := range g.Params {
		if !needed(p) {
			continue
		}
		if values[p.Tensor.Name()], err = j.store.Read(p); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Allocate lays out params, which are g's in any order, with their weights, and the state of a solver, as zeros.
func (j *Job) Allocate(g *frontend.Graph, params []*frontend.Param, state []*ir.Tensor) (weights, zeros *Flat, err error) {
	if err := host.CheckMemory("training", FlatBytes(append(frontend.Tensors(params), state...))); err != nil {
		return nil, nil, j.Net.Errorf("%w", err)
	}
	if err := j.match(g, everyParam, false); err != nil {
		return nil, nil, err
	}
	if weights, err = j.store.Fill(params, j.release); err != nil {
		return nil, nil, err
	}
	if zeros, err = NewFlat("the solver's state", state); err != nil {
		return nil, nil, errors.Join(err, weights.Free())
	}
	return weights, zeros, nil
}
