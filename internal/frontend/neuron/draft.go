package neuron

import (
	"maps"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// draft is a stage that is not in the program yet. Its variables are the trace's.
type draft struct {
	stage  *ir.Stage
	serial *serial // if the stage runs inside one
}

// define drafts a Map or Reduce over the axes that its body depends on, and returns this neuron's element.
func (t *Trace) define(name string, s ir.Stage) *ir.Expr {
	unknown := t.unknownsOf(s.Body)
	s.Axes = slices.DeleteFunc(t.axesOf(s.Body), func(v *ir.Var) bool { return slices.Contains(s.Over, v) })
	inside := t.serialOf(unknown)
	if inside != nil {
		s.Axes = inside.stepFirst(s.Axes)
	}
	s.Out = t.newTensor(name, s.Body.DType(), s.Axes)
	t.drafts[s.Out], t.unknown[s.Out] = draft{&s, inside}, unknown
	return s.Out.At(ir.Indices(s.Axes)...)
}

func (t *Trace) newTensor(name string, dtype ir.DType, axes []*ir.Var) *ir.Tensor {
	return ir.NewShaped(ir.Computed, t.builder.Layer()+"."+name, dtype, ir.ShapeOf(axes))
}

// axesOf returns the variables that the values depend on. It keeps the
// neuron's axes of size 1, so that a stage's form does not vary with the batch.
func (t *Trace) axesOf(values ...*ir.Expr) []*ir.Var {
	return slices.DeleteFunc(slices.Concat(t.vars, t.loops), func(v *ir.Var) bool {
		unit := v.Extent() == 1 && slices.Contains(t.vars, v)
		return !unit && !slices.ContainsFunc(values, func(e *ir.Expr) bool { return e.Uses(v) })
	})
}

// unknownsOf returns the carried values of open loops that the values depend on.
func (t *Trace) unknownsOf(values ...*ir.Expr) []*ir.Tensor {
	var found []*ir.Tensor
	for _, value := range values {
		value.Walk(func(e *ir.Expr) {
			for _, unknown := range t.unknown[e.Tensor()] {
				if !slices.Contains(found, unknown) {
					found = append(found, unknown)
				}
			}
		})
	}
	return found
}

// emit adds a tensor's draft to the program, after the drafts that it reads.
func (t *Trace) emit(b *ir.Builder, tensor *ir.Tensor) {
	d, ok := t.drafts[tensor]
	if !ok {
		return
	}
	stages := []*ir.Stage{d.stage}
	if d.serial != nil {
		stages = d.serial.stages
	}
	for _, s := range stages {
		delete(t.drafts, s.Out)
	}
	for _, s := range stages {
		for _, read := range s.Reads() {
			t.emit(b, read.Tensor())
		}
	}
	for _, s := range stages {
		b.Add(s.Out.Name(), s.Out.Lengths(), *withOwnVars(s))
	}
}

// withOwnVars returns s over variables that no other stage has, but for its loop's step.
func withOwnVars(s *ir.Stage) *ir.Stage {
	axes, over := ir.NewVars("i", ir.ShapeOf(s.Axes)), ir.NewVars("k", ir.ShapeOf(s.Over))
	if s.Loop != nil {
		axes[0] = s.Loop.Step
	}
	renamed := ir.Bind(s.Axes, ir.Indices(axes))
	maps.Copy(renamed, ir.Bind(s.Over, ir.Indices(over)))
	s = s.Substitute(renamed)
	s.Axes, s.Over = axes, over
	return s
}

// guarded masks a term where the code at hand does not run. Otherwise a stage
// of the branch not taken could turn its zero gradient into NaN.
func (t *Trace) guarded(term, otherwise *ir.Expr) *ir.Expr {
	singular := false
	term.Walk(func(e *ir.Expr) {
		switch e.Op() {
		case ir.OpDiv, ir.OpRem:
			singular = singular || e.Args()[1].Op() != ir.OpConst
		case ir.OpSqrt, ir.OpLog, ir.OpLog1p, ir.OpPow, ir.OpExp, ir.OpExpm1, ir.OpAsin, ir.OpAcos, ir.OpSinh, ir.OpCosh:
			singular = true
		}
	})
	if !singular {
		return term
	}
	return ir.Select(t.path, term, otherwise)
}
