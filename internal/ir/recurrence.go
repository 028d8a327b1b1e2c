package ir

import (
	"cmp"
	"slices"
)

// CycleError says why stages that read one another cannot be a Loop.
type CycleError struct {
	Flaw  CycleFlaw
	Layer string // of a stage that shows the flaw
}

// CycleFlaw is a reason for a CycleError.
type CycleFlaw uint8

// The flaws.
const (
	NoStepBack CycleFlaw = iota // some way round stays at one position
	MixesSteps                  // a stage does not keep the positions apart
	BothWays                    // stages read both earlier and later positions
	NestedLoop                  // a stage is in a loop already
)

func (e *CycleError) Error() string {
	return [...]string{
		NoStepBack: "no step back breaks the cycle",
		MixesSteps: "it mixes the positions of the axis that the cycle steps along",
		BothWays:   "the cycle reads both earlier and later positions",
		NestedLoop: "it has a loop of its own, and loops do not nest",
	}[e.Flaw]
}

// CloseCycles orders the stages from first on, which may read themselves and later ones. Each cycle among them
// becomes a Loop along the axis on which it steps back. What is on no cycle is done for all steps at once.
//
//	z[n, t] = exp(x[n, t])                     z[n, t] = exp(x[n, t])
//	h[n, t] = y[n, t-1] * z[n, t]       =>     loop t:
//	y[n, t] = tanh(h[n, t])                      h'[t, n] = y'[t-1, n] * z[n, t]
//	                                             y'[t, n] = tanh(h'[t, n])
//	                                           h[n, t] = h'[t, n];  y[n, t] = y'[t, n]
//
// Recurrent connections make such stages, and so does the gradient of any loop. The error is a *CycleError.
func (p *Program) CloseCycles(first int) error {
	stages, loops := p.Stages[first:], map[*Loop][]*Tensor{}
	for _, s := range stages {
		if s.Loop != nil {
			loops[s.Loop] = append(loops[s.Loop], s.Out)
		}
	}
	ordered := slices.Clone(p.Stages[:first])
	needs := func(s *Stage) []*Tensor {
		return slices.Concat(s.Operands(), p.Gradients[s.Out].Inputs, loops[s.Loop])
	}
	for _, group := range Components(stages, needs) {
		switch looped := slices.IndexFunc(group, func(s *Stage) bool { return s.Loop != nil }); {
		case looped >= 0 && len(group) > len(loops[group[looped].Loop]):
			return &CycleError{NestedLoop, group[looped].Layer}
		case looped >= 0 || !IsCycle(group):
			ordered = append(ordered, group...)
		default:
			c, err := findLoop(group)
			if err != nil {
				return err
			}
			ordered = append(ordered, c.stepFirst(p)...)
		}
	}
	p.Stages = ordered
	return nil
}

// cycle is a cycle of stages on its way to being a loop.
type cycle struct {
	loop   *Loop
	given  map[*Tensor]*Stage
	axes   map[*Tensor]int    // that the loop runs along
	atStep map[*Tensor]*Stage // the given stages, in terms of the loop's step
	order  []*Stage           // of those, within a step
}

// findLoop tries each axis along which one of the stages steps to one side.
func findLoop(group []*Stage) (*cycle, error) {
	given := (&Program{Stages: group}).Definitions()
	var failure error
	for _, s := range group {
		for axis, steps := range s.Out.exact {
			for _, reverse := range []bool{false, true} {
				c := &cycle{loop: &Loop{NewVarBelow("t", steps), reverse}, given: given, axes: map[*Tensor]int{}, atStep: map[*Tensor]*Stage{}}
				if !c.stepsBack(s, axis) {
					continue
				}
				err := c.follow(s, axis)
				if err == nil {
					err = c.sort(group)
				}
				if err == nil {
					return c, nil
				}
				failure = cmp.Or(failure, err)
			}
		}
	}
	return nil, cmp.Or[error](failure, &CycleError{NoStepBack, group[0].Layer})
}

// stepsBack reports whether s reads the cycle at earlier steps, if the loop runs along the given axis of s.
func (c *cycle) stepsBack(s *Stage, axis int) bool {
	moved := c.move(s, axis)
	return moved != nil && slices.ContainsFunc(moved.Reads(), func(read *Expr) bool {
		d := c.steppedAxis(read)
		if d < 0 {
			return false
		}
		least, most := c.loop.Lag(read.at[d])
		return least >= 0 && most > 0
	})
}

// steppedAxis returns the axis on which a read of the cycle moves with the step, or -1.
func (c *cycle) steppedAxis(read *Expr) int {
	step := c.loop.Step
	for d, i := range read.at {
		if c.given[read.tensor] != nil && len(read.at) == read.tensor.Rank() && read.tensor.exact[d].Equal(step.size) && movesWith(i, step) {
			return d
		}
	}
	return -1
}

func movesWith(i Index, v *Var) bool { return i.Scale(v) == 1 && !i.Sub(v.Index()).Uses(v) }

// move returns the part of s that writes the current step on an axis, or nil if there is no such part.
func (c *cycle) move(s *Stage, axis int) *Stage {
	step, written, vars := c.loop.Step, s.Written()[axis], s.Vars()
	n := slices.IndexFunc(vars, func(v *Var) bool { return v.size.Equal(step.size) && movesWith(written, v) })
	if n < 0 || (s.Kind == Scan || s.Kind == Sort) && s.Along == axis {
		return nil
	}
	source := step.Index().Sub(written.Sub(vars[n].Index()))
	moved := s.Substitute(map[*Var]Index{vars[n]: source})
	if moved.Loop = c.loop; s.Kind == Scatter {
		moved.Over = slices.Delete(vars, n, n+1)
		moved.Body = guard(Below(source, step.size), moved.Body, s.Reducer.Identity(s.Body.dtype))
	} else {
		moved.Axes = slices.Replace(slices.Clone(s.Axes), axis, axis+1, step)
	}
	return moved
}

// guard is Select, which it joins to a Select inside that has the same alternative.
func guard(condition, value, otherwise *Expr) *Expr {
	if value.op == OpSelect && value.args[2].key == otherwise.key {
		condition, value = condition.And(value.args[0]), value.args[1]
	}
	return Select(condition, value, otherwise)
}

// follow has the loop run along an axis of s, and along the matching axes of all that s reads of the cycle.
func (c *cycle) follow(s *Stage, axis int) error {
	moved := c.move(s, axis)
	if moved == nil {
		return &CycleError{MixesSteps, s.Layer}
	}
	c.axes[s.Out], c.atStep[s.Out] = axis, moved
	for _, read := range moved.Reads() {
		source, d := c.given[read.tensor], c.steppedAxis(read)
		if source == nil {
			continue
		}
		known, seen := c.axes[read.tensor]
		if d < 0 || seen && d != known {
			return &CycleError{MixesSteps, s.Layer}
		}
		if least, _ := c.loop.Lag(read.at[d]); least < 0 {
			return &CycleError{BothWays, s.Layer}
		}
		if !seen {
			if err := c.follow(source, d); err != nil {
				return err
			}
		}
	}
	return nil
}

// sort puts each stage after those whose current step it may read.
func (c *cycle) sort(group []*Stage) error {
	moved := make([]*Stage, len(group))
	for n, s := range group {
		if moved[n] = c.atStep[s.Out]; moved[n] == nil {
			return &CycleError{MixesSteps, s.Layer}
		}
	}
	current := func(s *Stage) (tensors []*Tensor) {
		for _, read := range s.Reads() {
			if d, ok := c.axes[read.tensor]; ok {
				if least, _ := c.loop.Lag(read.at[d]); least == 0 {
					tensors = append(tensors, read.tensor)
				}
			}
		}
		return tensors
	}
	for _, knot := range Components(moved, current) {
		if len(knot) > 1 || slices.Contains(current(knot[0]), knot[0].Out) {
			return &CycleError{NoStepBack, knot[0].Layer}
		}
		c.order = append(c.order, knot[0])
	}
	return nil
}

// stepFirst returns the loop's stages with the step as axis 0, and then views that stand for the given tensors.
func (c *cycle) stepFirst(p *Program) []*Stage {
	turned := map[*Tensor]*Tensor{}
	for _, s := range c.order {
		if turned[s.Out] = s.Out; c.axes[s.Out] != 0 {
			turned[s.Out] = NewShaped(Computed, s.Out.name, s.Out.dtype, toFront(s.Out.exact, c.axes[s.Out]))
		}
	}
	var looped, views []*Stage
	for _, s := range c.order {
		out, axis := s.Out, c.axes[s.Out]
		s = s.Rewrite(func(e *Expr) *Expr {
			if t := turned[e.tensor]; t != nil {
				return t.AtOr(e.number, toFront(e.at, c.axes[e.tensor])...)
			}
			return e
		})
		s.Out, s.Axes, s.Target = turned[out], toFront(s.Axes, axis), toFront(s.Target, axis)
		if (s.Kind == Scan || s.Kind == Sort) && s.Along < axis {
			s.Along++
		}
		if looped = append(looped, s); s.Out != out {
			axes := NewVars("i", out.exact)
			views = append(views, &Stage{Out: out, Axes: axes, Body: s.Out.At(toFront(Indices(axes), axis)...), Layer: s.Layer, Phase: s.Phase})
		}
		if rule, ok := p.Gradients[out]; ok {
			delete(p.Gradients, out)
			p.Gradients[s.Out] = c.turnRule(rule, out, turned)
		}
	}
	return append(looped, views...)
}

// turnRule returns a backward rule for the tensors of the loop, from that for the given ones.
func (c *cycle) turnRule(rule Gradient, out *Tensor, turned map[*Tensor]*Tensor) Gradient {
	inputs := make([]*Tensor, len(rule.Inputs))
	for n, input := range rule.Inputs {
		inputs[n] = cmp.Or(turned[input], input)
	}
	return Gradient{inputs, func(b *Builder, grad *Tensor) []*Tensor {
		parts := rule.Build(b, b.Map(grad.name, out.exact, func(i []Index) *Expr { return grad.At(toFront(i, c.axes[out])...) }))
		for n, part := range parts {
			if axis := c.axes[rule.Inputs[n]]; part != nil && axis != 0 {
				parts[n] = b.Map(part.name, inputs[n].exact, func(i []Index) *Expr {
					return part.At(slices.Concat(i[1:axis+1], i[:1], i[axis+1:])...)
				})
			}
		}
		return parts
	}}
}

// toFront returns the items, if there are any, with one of them moved to the front.
func toFront[T any](items []T, n int) []T {
	if len(items) == 0 {
		return nil
	}
	return slices.Concat(items[n:n+1], items[:n], items[n+1:])
}
