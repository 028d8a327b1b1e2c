package engine

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// subject returns the tensor that the name of a value or gradient speaks of, which exists.
func subject(g *frontend.Graph, name string) *ir.Tensor {
	_, name, _ = strings.Cut(name, "/")
	t, _ := g.Find(name)
	return t
}

// ForParts makes g a forward phase and a backward phase that change no parameter. They give the scores, the
// next running statistics, the gradients of the trained parameters, and the values and gradients named in outputs.
// Those named in inputs come from the caller; such gradients take the place of the loss.
func ForParts(g *frontend.Graph, float ir.DType, inputs, outputs []string) error {
	p := g.Program
	ForScores(g)
	for _, update := range p.Updates {
		p.Outputs = append(p.Outputs, ir.Output{Name: NextPrefix + update.Target.Name(), Tensor: update.Value})
	}
	p.Updates = nil
	seeds := map[*ir.Tensor]*ir.Tensor{}
	for _, name := range inputs {
		t := subject(g, name)
		given := ir.NewTensor(ir.Input, name, t.DType(), t.Shape()...)
		if IsGradient(name) {
			seeds[t] = given
		} else {
			redefine(p, t, given)
		}
	}
	if len(seeds) == 0 && g.Loss != nil {
		seeds[g.Loss] = nil
	}
	for _, t := range g.Trained() {
		outputs = append(outputs, solver.GradientName(t.Name()))
	}
	slices.Sort(outputs)
	return addOutputs(g, float, seeds, slices.Compact(outputs))
}

// addOutputs adds the backward phase, and an output for each named value and each named gradient that is not zero.
func addOutputs(g *frontend.Graph, float ir.DType, seeds map[*ir.Tensor]*ir.Tensor, outputs []string) error {
	p := g.Program
	var wrt []*ir.Tensor
	for _, name := range outputs {
		if t := subject(g, name); IsGradient(name) && t.DType().IsFloat() {
			wrt = append(wrt, t)
		}
	}
	gradients, forward, err := passes.Backward(p, float, seeds, wrt)
	if err != nil {
		return err
	}
	for _, s := range p.Stages[forward:] {
		s.Phase = 1
	}
	for _, name := range outputs {
		t := subject(g, name)
		if IsGradient(name) {
			t = gradients[t]
		}
		if t != nil {
			p.Outputs = append(p.Outputs, ir.Output{Name: name, Tensor: t})
		}
	}
	return nil
}

// redefine makes t a copy of source. It keeps t's identity, which hand-written gradients rely on.
func redefine(p *ir.Program, t, source *ir.Tensor) {
	i := slices.IndexFunc(p.Stages, func(s *ir.Stage) bool { return s.Out == t })
	old := p.Stages[i]
	axes := ir.NewAxes(t.Lengths(), old.Loop)
	p.Stages[i] = &ir.Stage{Kind: ir.Map, Out: t, Axes: axes, Body: source.At(ir.Indices(axes)...), Loop: old.Loop, Layer: old.Layer}
	delete(p.Gradients, t)
}
