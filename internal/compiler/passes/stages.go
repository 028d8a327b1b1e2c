package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// rewriteStages offers each stage to replace, which either adds the stages that
// stand in for it and returns true, or adds nothing. The new stages inherit the
// old one's layer and phase.
func rewriteStages(p *ir.Program, replace func(b *ir.Builder, s *ir.Stage) bool) {
	old := p.Stages
	p.Stages = make([]*ir.Stage, 0, len(old))
	for _, s := range old {
		b, first := ir.NewBuilder(p, s.Body.DType()), len(p.Stages)
		b.SetLayer(s.Layer)
		if !replace(b, s) {
			p.Stages = append(p.Stages, s)
		}
		for _, added := range p.Stages[first:] {
			if added != s {
				added.Phase = s.Phase
			}
		}
	}
}

// asMap returns a Map that defines the tensor of s by another body.
func asMap(s *ir.Stage, body *ir.Expr) ir.Stage {
	return ir.Stage{Out: s.Out, Axes: s.Axes, Body: body.Cast(s.Out.DType()), Loop: s.Loop}
}

// partial adds a reduction like s, but with other variables and another body, and returns its value.
func partial(b *ir.Builder, s *ir.Stage, suffix string, axes, over []*ir.Var, body *ir.Expr) *ir.Expr {
	dtype := body.DType()
	if s.Reducer.IsArg() {
		dtype = s.Out.DType()
	}
	out := ir.NewShaped(ir.Computed, s.Out.Name()+"."+suffix, dtype, ir.ShapeOf(axes))
	stage := ir.Stage{Kind: ir.Reduce, Out: out, Reducer: s.Reducer, Axes: axes, Over: over, Body: body, Loop: s.Loop}
	if ir.Volume(over) == 1 && !s.Reducer.IsArg() {
		stage = asMap(&stage, body)
	}
	return b.Add("", nil, stage).At(ir.Indices(axes)...)
}

// readsAt reports whether a read's subscripts are exactly the variables.
func readsAt(read *ir.Expr, vars []*ir.Var) bool {
	return slices.EqualFunc(read.Indices(), ir.Indices(vars), ir.Index.Equal)
}

func usesAny(e *ir.Expr, vars []*ir.Var) bool { return slices.ContainsFunc(vars, e.Uses) }

// keep returns a new slice of the items that pass the test.
func keep[T any](items []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !test(item) })
}

// conjuncts returns the conditions whose conjunction is e.
func conjuncts(e *ir.Expr) []*ir.Expr {
	if e.Op() == ir.OpAnd {
		return append(conjuncts(e.Args()[0]), conjuncts(e.Args()[1])...)
	}
	return []*ir.Expr{e}
}

// use is one read of a tensor.
type use struct {
	stage *ir.Stage
	read  *ir.Expr
}

func usesOf(p *ir.Program) map[*ir.Tensor][]use {
	uses := map[*ir.Tensor][]use{}
	for _, s := range p.Stages {
		for _, read := range s.Reads() {
			uses[read.Tensor()] = append(uses[read.Tensor()], use{s, read})
		}
	}
	return uses
}

// results returns the tensors that p's outputs and updates name, and its state.
func results(p *ir.Program) []*ir.Tensor {
	var tensors []*ir.Tensor
	for _, output := range p.Outputs {
		tensors = append(tensors, output.Tensor)
	}
	for _, update := range p.Updates {
		tensors = append(tensors, update.Value)
	}
	for _, s := range p.Stages {
		if s.Kind == ir.Append {
			tensors = append(tensors, s.Out)
		}
	}
	return tensors
}

func setOf(tensors []*ir.Tensor) map[*ir.Tensor]bool { return reachable(tensors, nil) }

// Fixed tells whether a parameter keeps its value from one run to the next.
type Fixed func(param *ir.Tensor) bool

// Constants returns a test for tensors that have the same value in every run of p.
func Constants(p *ir.Program, fixed Fixed) func(*ir.Tensor) bool {
	computed := map[*ir.Tensor]bool{}
	constant := func(t *ir.Tensor) bool {
		return computed[t] || t.Role() == ir.Constant || t.Role() == ir.Param && fixed(t)
	}
	varying := setOf(results(p)) // they are stored in every run
	for _, s := range p.Stages {
		computed[s.Out] = s.Loop == nil && s.Stream == nil && !varying[s.Out] &&
			!slices.ContainsFunc(s.Operands(), func(t *ir.Tensor) bool { return !constant(t) })
	}
	return constant
}

func isRead(e *ir.Expr) bool { return e.Op() == ir.OpRead }

// Redirect has the readers of some tensors read others.
func Redirect(p *ir.Program, others map[*ir.Tensor]*ir.Tensor) {
	for n, s := range p.Stages {
		p.Stages[n] = s.Rewrite(redirecting(others))
	}
}

// redirecting returns the rule that has reads of some tensors read others.
func redirecting(others map[*ir.Tensor]*ir.Tensor) func(*ir.Expr) *ir.Expr {
	return func(e *ir.Expr) *ir.Expr {
		if t := others[e.Tensor()]; t != nil {
			return t.AtOr(e.Number(), e.Indices()...)
		}
		return e
	}
}

// replacing returns the rule that puts another expression in the place of old.
func replacing(old, replacement *ir.Expr) func(*ir.Expr) *ir.Expr {
	return func(e *ir.Expr) *ir.Expr {
		if e.Key() == old.Key() {
			return replacement
		}
		return e
	}
}
