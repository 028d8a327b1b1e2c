package engine

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/plan"
)

// weightsName names the files of weights in a message.
func (s *Settings) weightsName() string { return strings.Join(s.Weights, ", ") }

// match compares the weights with the parameters of g, and warns once of what either leaves over.
// With wantTrained it also warns of parameters that are merely drawn at random.
func (j *Job) match(g *frontend.Graph, needed func(*frontend.Param) bool, wantTrained bool) error {
	drawn, kept, unused := j.store.Match(g.Params, needed)
	given := len(j.Weights) > 0 && !j.store.lent
	switch {
	case given && len(drawn) > 0 && !j.PartialWeights:
		hint := message.DidYouMean(drawn[0], unused)
		if hint == "" && len(unused) > 0 {
			hint = ", but has " + message.List(unused)
		}
		return fmt.Errorf("%s: has no weights for %s%s", j.weightsName(), message.List(drawn), hint)
	case given && len(g.Params) > 0 && len(unused) == len(j.store.holders):
		return fmt.Errorf("%s: holds none of the model's parameters, such as %q", j.weightsName(), g.Params[0].Tensor.Name())
	case j.matched.Swap(true):
		return nil
	}
	j.warnAll(g.Warnings)
	if given && len(unused) > 0 {
		j.Warnf("%s: the model has no use for %s", j.weightsName(), message.List(unused))
	}
	if given && len(kept) > 0 && !j.PartialWeights {
		j.Warnf("%s: has no weights for %s, which keep the values in the model's file: add the file that has them, or --partial", j.weightsName(), message.List(kept))
	}
	if len(drawn) > 0 && (wantTrained || given) {
		j.Warnf("no weights were given for %s, so they are random", message.List(drawn))
	}
	return nil
}

// WeightFiles returns the content of the files of weights, one after another.
func (j *Job) WeightFiles() io.Reader {
	var contents []io.Reader
	for _, mapping := range j.store.mappings {
		contents = append(contents, mapping.Reader())
	}
	return io.MultiReader(contents...)
}

// readWeights calls read with a function that copies a parameter's values to memory. It fails if a file that they come
// from has changed. The files' pages leave memory as they are copied, so that the two are never both whole in it.
func (j *Job) readWeights(read func(copyTo func(p *frontend.Param, to []byte) error) error) error {
	files := slices.Concat(j.store.mappings, j.Net.files())
	defer storage.Release(files...)
	return storage.Guard(func() error {
		return read(func(p *frontend.Param, to []byte) error {
			values, err := j.store.Read(p)
			if err == nil {
				storage.Move(to, values.Data, files...)
			}
			return err
		})
	}, files...)
}

// setUp binds the weights to a plan that changes none of them.
func (j *Job) setUp(p *plan.Plan, executable plan.Executable, params []*frontend.Param) error {
	byName := map[string]*frontend.Param{}
	for _, param := range params {
		byName[param.Tensor.Name()] = param
	}
	return j.readWeights(func(copyTo func(*frontend.Param, []byte) error) error {
		if !j.store.lent {
			return j.store.copies.SetUp(p, executable, func(b *plan.Buffer, to []byte) error { return copyTo(byName[b.Name], to) })
		}
		memory := map[string][]byte{}
		for _, b := range p.Buffers {
			if b.Space != plan.Param {
				continue
			}
			values, err := j.store.Read(byName[b.Name])
			if err != nil {
				return err
			}
			if memory[b.Name] = values.Data; j.store.holders[b.Name] == nil {
				memory[b.Name] = values.Clone().Data // It may lie in the model's file.
			}
		}
		return executable.Setup(memory)
	})
}

func everyParam(*frontend.Param) bool { return true }

// values returns copies of the weights of the parameters that are needed, after matching them.
func (j *Job) values(g *frontend.Graph, needed func(*frontend.Param) bool, wantTrained bool) (map[string]array.Array, error) {
	if err := j.match(g, needed, wantTrained); err != nil {
		return nil, err
	}
	params := slices.DeleteFunc(slices.Clone(g.Params), func(p *frontend.Param) bool { return !needed(p) })
	values := map[string]array.Array{}
	for _, t := range frontend.Tensors(params) {
		values[t.Name()] = array.New(t.DType(), t.Shape()...)
	}
	return values, j.fill(values, params)
}

// fill copies the weights of params to the arrays of their names.
func (j *Job) fill(arrays map[string]array.Array, params []*frontend.Param) error {
	return j.readWeights(func(copyTo func(*frontend.Param, []byte) error) error {
		for _, p := range params {
			if err := copyTo(p, arrays[p.Tensor.Name()].Data); err != nil {
				return err
			}
		}
		return nil
	})
}

// Allocate lays out params, which are g's in any order, with their weights, and the state of a solver, as zeros.
func (j *Job) Allocate(g *frontend.Graph, params []*frontend.Param, state []*ir.Tensor) (weights, zeros *Flat, err error) {
	if err := host.CheckMemory("training", FlatBytes(append(frontend.Tensors(params), state...))); err != nil {
		return nil, nil, j.Net.Errorf("%w", err)
	}
	if err := j.match(g, everyParam, false); err != nil {
		return nil, nil, err
	}
	if weights, err = NewFlat("the parameters", frontend.Tensors(params)); err != nil {
		return nil, nil, err
	}
	if err = j.fill(weights.Arrays, params); err == nil {
		zeros, err = NewFlat("the solver's state", state)
	}
	if err != nil {
		return nil, nil, errors.Join(err, weights.Free())
	}
	return weights, zeros, nil
}
