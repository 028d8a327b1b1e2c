package train

import (
	"maps"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/train/distribute"
)

// A run has up to three sets of weights: the parameters that the solver moves, their moving average, and
// the set that was best in validation. This file picks the one to score or save.

// bestPrefix starts the name of a parameter's value at the best validation.
const bestPrefix = "$best/"

// allocateBest makes room for all that training changes, if the best is to be kept.
func (t *Trainer) allocateBest() (err error) {
	var copies []*ir.Tensor
	if learning, statistics, _ := layout(t.graph); t.Config.KeepBest {
		for _, p := range frontend.Tensors(learning, statistics) {
			copies = append(copies, ir.NewTensor(ir.Param, bestPrefix+p.Name(), p.DType(), p.Shape()...))
		}
	}
	t.best, err = engine.NewFlat("the best weights", copies)
	return err
}

// keep stores weights as the best.
func (t *Trainer) keep(weights map[string]array.Array) {
	for name, a := range weights {
		copy(t.best.Arrays[bestPrefix+name].Data, a.Data)
	}
}

// latest returns the parameters, with their averages in place of those that have one. All ranks get the same, and
// are returned if they can work together. The arrays may be the trainer's own, and so change with the next step.
func (t *Trainer) latest() (map[string]array.Array, *distribute.Group, error) {
	ranks, err := t.settled()
	weights := maps.Clone(t.params.Arrays)
	if err != nil || t.Config.EMA == 0 || t.At.Step == 0 {
		return weights, ranks, err
	}
	for _, p := range t.graph.Trained() {
		if weights[p.Name()], err = t.team().average(p.Name(), ranks); err != nil {
			return nil, nil, err
		}
	}
	return weights, ranks, nil
}

// result is latest, unless better weights have been kept.
func (t *Trainer) result() (map[string]array.Array, *distribute.Group, error) {
	weights, ranks, err := t.latest()
	if best := t.Best(); best.Step > 0 && best == t.At.Best {
		for name := range weights {
			if kept, found := t.best.Arrays[bestPrefix+name]; found {
				weights[name] = kept
			}
		}
	}
	return weights, ranks, err
}

// average returns that of rank 0, which alone is sure to have one.
func (a alone) average(param string, ranks *distribute.Group) (array.Array, error) {
	own := a.t.state.Arrays[solver.AverageName(param)]
	if ranks == nil {
		return own, nil
	}
	shared := own.Clone()
	return shared, ranks.Broadcast(shared.Data)
}

// startAverage gives the average the parameters' values. The first step of a run does so itself, but a process may join later.
func (t *Trainer) startAverage() {
	for name, a := range t.params.Arrays {
		copy(t.state.Arrays[solver.AverageName(name)].Data, a.Data)
	}
}
