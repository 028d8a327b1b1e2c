package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Align gives the positions of a sequence an axis of their own in every tensor, whose length is a size. Exporters merge
// that axis with the batch before a product, and many a model has a fixed length. With the length 64, and n up to 64:
//
//	a[i<128] = f(x[i/64, i%64])          a[b<2, t<n] = f(x[b, t])
//	y[b<2, t<64] = a[64*b+t]       =>    y[b<2, t<n] = a[b, t]
//
// axes names the axis of each input that has the positions, whose length is whole: length itself, or its upper bound.
// The program stays the same where length is whole. At other lengths it is a guess, which Incremental accepts only if it
// proves that no result depends on the length. Align returns the inputs that it has replaced.
func Align(p *ir.Program, axes map[*ir.Tensor]int, whole, length ir.Index) map[*ir.Tensor]*ir.Tensor {
	a := &alignment{whole: whole, length: length, tensors: map[*ir.Tensor]*ir.Tensor{}, splits: map[*ir.Tensor][]split{}}
	for t, d := range axes {
		a.tensors[t] = ir.NewShaped(ir.Input, t.Name(), t.DType(), slices.Replace(t.Lengths(), d, d+1, length))
	}
	MasksAmong(p, nil)
	var stages []*ir.Stage
	for _, run := range ir.Runs(p.Stages) {
		if run[0].Loop != nil {
			stages = append(stages, a.loop(run)...)
		} else {
			stages = append(stages, a.stage(run[0]))
		}
	}
	p.Stages, p.Outputs, p.Checks = stages, slices.Clone(p.Outputs), slices.Clone(p.Checks)
	for i := range p.Outputs {
		if t := p.Outputs[i].Tensor; a.splits[t] == nil {
			p.Outputs[i].Tensor = a.aligned(t)
		} else { // It is no sequence, and Incremental says so.
			p.Outputs[i].Tensor = ir.NewBuilder(p, t.DType()).Map(t.Name(), t.Lengths(), func(i []ir.Index) *ir.Expr { return a.redirect(t.At(i...)) })
		}
	}
	for i := range p.Checks {
		p.Checks[i].Tensor = a.aligned(p.Checks[i].Tensor)
	}
	return a.tensors
}

type alignment struct {
	whole, length ir.Index
	tensors       map[*ir.Tensor]*ir.Tensor
	splits        map[*ir.Tensor][]split
}

// split is an axis that has become two, of which the second has the length inner.
type split struct {
	axis  int
	inner ir.Index
}

func (a *alignment) aligned(t *ir.Tensor) *ir.Tensor {
	if aligned := a.tensors[t]; aligned != nil {
		return aligned
	}
	return t
}

// redirect is the rule that reads the aligned tensors.
func (a *alignment) redirect(e *ir.Expr) *ir.Expr {
	if a.tensors[e.Tensor()] == nil {
		return e
	}
	at := slices.Clone(e.Indices())
	for _, s := range a.splits[e.Tensor()] {
		at = slices.Replace(at, s.axis, s.axis+1, at[s.axis].DivBy(s.inner), at[s.axis].ModBy(s.inner))
	}
	return a.tensors[e.Tensor()].AtOr(e.Number(), at...)
}

// runner returns a variable of s that runs through positions but has another length than theirs, and the subscript that shows it.
func (a *alignment) runner(s *ir.Stage) (*ir.Var, ir.Index) {
	for _, read := range s.Reads() {
		for d, i := range read.Indices() {
			vars := i.Vars()
			if !read.Tensor().Length(d).Sub(a.length).IsFixed() || len(vars) == 0 {
				continue
			}
			v := slices.MaxFunc(vars, func(x, y *ir.Var) int { return x.Extent() - y.Extent() })
			if a.multiple(v) > 1 || a.whole.IsFixed() && v.Size().IsFixed() && 2*v.Extent() > a.whole.Offset() && !slices.ContainsFunc(vars, a.isAligned) {
				return v, i
			}
		}
	}
	return nil, ir.Index{}
}

func (a *alignment) isAligned(v *ir.Var) bool { return v.Size().Sub(a.length).IsFixed() }

// multiple returns how many times the whole length a variable's is, or 0.
func (a *alignment) multiple(v *ir.Var) int {
	if times := v.Extent() / a.whole.Extent(); v.Size().Equal(a.whole.Times(times)) {
		return times
	}
	return 0
}

func (a *alignment) stage(old *ir.Stage) *ir.Stage {
	s := old.Rewrite(a.redirect)
	for v, subscript := a.runner(s); v != nil && s.Kind != ir.Scatter; v, subscript = a.runner(s) {
		// Padding makes a tensor longer by a constant.
		parts := []*ir.Var{ir.NewVarBelow("t", a.length.Add(v.Size()).Sub(a.whole))}
		value, axis := parts[0].Index(), slices.Index(s.Axes, v)
		if times := a.multiple(v); times > 1 && subscript.Scale(v) == 0 || times > 1 && !a.whole.IsFixed() {
			t, other := ir.NewVarBelow("t", a.length), ir.NewVar("b", times)
			inner := a.whole
			if parts = []*ir.Var{other, t}; subscript.Equal(v.Index().Div(times)) {
				parts, inner = []*ir.Var{t, other}, ir.Fixed(times)
			}
			if value = parts[0].Index().Mul(inner).Add(parts[1].Index()); axis >= 0 {
				a.splits[old.Out] = append(a.splits[old.Out], split{axis, inner})
			}
			if s.Kind.IsOrdered() && axis == s.Along {
				delete(a.splits, old.Out)
				delete(a.tensors, old.Out)
				return old.Rewrite(a.redirect)
			}
		}
		s = s.Substitute(map[*ir.Var]ir.Index{v: value})
		if s.Axes, s.Over = swapped(s.Axes, v, parts...), swapped(s.Over, v, parts...); 0 <= axis && axis < s.Along {
			s.Along += len(parts) - 1
		}
		if axis >= 0 {
			s.Out = ir.NewShaped(ir.Computed, old.Out.Name(), old.Out.DType(), ir.ShapeOf(s.Axes))
			a.tensors[old.Out] = s.Out
		}
	}
	return s
}

// loop aligns the steps of a loop, if those are the positions.
func (a *alignment) loop(run []*ir.Stage) (stages []*ir.Stage) {
	step, loop := run[0].Loop.Step, *run[0].Loop
	along := slices.ContainsFunc(run, func(s *ir.Stage) bool { v, _ := a.runner(s.Rewrite(a.redirect)); return v == step })
	if along = along && step.Size().Equal(a.whole); along {
		loop.Step = ir.NewVarBelow("t", a.length)
		for _, s := range run {
			a.tensors[s.Out] = ir.NewShaped(ir.Computed, s.Out.Name(), s.Out.DType(), slices.Replace(s.Out.Lengths(), 0, 1, a.length))
		}
	}
	for _, s := range run {
		if s = s.Rewrite(a.redirect); along {
			s = s.Substitute(map[*ir.Var]ir.Index{step: loop.Step.Index()})
			s.Out, s.Loop, s.Axes, s.Over = a.aligned(s.Out), &loop, swapped(s.Axes, step, loop.Step), swapped(s.Over, step, loop.Step)
		}
		stages = append(stages, s)
	}
	return stages
}
