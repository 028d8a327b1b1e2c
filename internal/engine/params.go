package engine

import (
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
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
		j.warn("%s: the model has no use for %s", j.Weights, message.List(unused))
	}
	if len(drawn) > 0 && (wantTrained || j.Weights != "") {
		j.warn("no weights were given for %s, so they are random", message.List(drawn))
	}
	return nil
}

// release lets the pages of mapped weights leave memory.
func (j *Job) release() {
	j.store.Release()
	for _, model := range j.Net.onnxModels() {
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
