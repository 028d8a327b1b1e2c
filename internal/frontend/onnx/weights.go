package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// weights tracks the float initializers of the main graph.
type weights struct {
	all    []*frontend.Param
	frozen map[*ir.Tensor]bool
}

func (l *lowering) bindInitializers(top *scope) {
	l.weights.frozen = map[*ir.Tensor]bool{}
	float := l.b.Float()
	for _, stored := range l.model.Graph.Initializers {
		if err := checkShape(stored.Shape); err != nil {
			fail(stored.blame(err))
		}
		if !stored.Type.IsFloat() || volume(stored.Shape) == 0 {
			top.define(stored.Name, l.constantOf(stored, stored.Name))
			continue
		}
		dtype, _ := computedDType(stored.Type, float) // Every float type has one.
		t := ir.NewTensor(ir.Param, stored.Name, dtype, stored.Shape...)
		l.folder.sources[t] = func() (array.Array, error) { return load(stored, float) }
		l.weights.all = append(l.weights.all, &frontend.Param{
			Tensor: t, Rate: 1, Decay: 1, Stored: true,
			Initial: func(uint64) (array.Array, error) { return load(stored, float) },
		})
		top.define(stored.Name, &value{tensor: t, elem: stored.Type})
	}
}

// params returns the weights that the stages or outputs read. One whose
// value went into the program, as a scale of Resize does, cannot be trained.
func (l *lowering) params(stages []*ir.Stage, outputs []ir.Output) []*frontend.Param {
	read := map[*ir.Tensor]bool{}
	for _, s := range stages {
		for _, e := range s.Reads() {
			read[e.Tensor()] = true
		}
	}
	for _, output := range outputs {
		read[output.Tensor] = true
	}
	for _, p := range l.weights.all {
		p.Trained = !l.weights.frozen[p.Tensor] && !l.folder.consulted[p.Tensor] && !(l.Training && isMask(p))
	}
	return slices.DeleteFunc(l.weights.all, func(p *frontend.Param) bool { return !read[p.Tensor] })
}

// isMask reports whether a weight holds an infinity, as the masks of attention do. Weight decay would make NaN of it.
func isMask(p *frontend.Param) bool {
	values, err := p.Initial(0)
	if err != nil {
		return false // Whoever needs the values reports it.
	}
	for i := range values.Len() {
		if math.IsInf(values.At(i), 0) {
			return true
		}
	}
	return false
}

// freeze keeps the solver away from a statistic, and from the weights that it is a view or cast of.
func (l *lowering) freeze(t *ir.Tensor) {
	if l.weights.frozen[t] {
		return
	}
	l.weights.frozen[t] = true
	if s := l.folder.stages[t]; s != nil && len(s.Reads()) == 1 && s.Kind == ir.Map {
		l.freeze(s.Reads()[0].Tensor())
	}
}

// update moves a running statistic when training. A second node that shares it goes on from the first.
func (l *lowering) update(statistic *ir.Tensor, next func(current *ir.Tensor) *ir.Tensor) {
	if !l.Training || statistic.Role() != ir.Param {
		return
	}
	p := l.b.Program()
	if at := slices.IndexFunc(p.Updates, func(u ir.Update) bool { return u.Target == statistic }); at >= 0 {
		p.Updates[at].Value = next(p.Updates[at].Value)
	} else {
		p.Updates = append(p.Updates, ir.Update{Target: statistic, Value: next(statistic)})
	}
}

// trainingMode reports whether a node that the file puts in training mode stays in it.
func (l *lowering) trainingMode() bool { return l.Training || !l.Embedded }

// setting returns an input such as a bound or an exponent. If it is one stored
// number, it is part of the model's form and not a weight, and becomes a constant.
func (n *node) setting(i int) *ir.Tensor {
	t := n.in(i)
	if t.Role() == ir.Param && isSingle(t) && !slices.Contains(n.Inputs, t) {
		return copyOf(t.Name(), n.known(i))
	}
	return t
}

// scalar returns the one element of a setting, or otherwise if the input is omitted.
func (n *node) scalar(i int, otherwise *ir.Expr) *ir.Expr {
	if !n.has(i) {
		return otherwise
	}
	t := n.setting(i)
	n.require(isSingle(t), "its input %d has shape %v, but must be one number", i, t.Lengths())
	return only(t)
}
