package neuron

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// chain is a loop whose iterations must run in order. It keeps each carried
// value of every iteration in a state tensor, and becomes an ir.Loop.
type chain struct {
	loop   *ir.Loop
	states []*ir.Tensor
	stages []*ir.Stage // in their order, once the chain is closed
}

var errNestedChains = errors.New("this long loop and a loop or recurrence around it both need their iterations in order: " +
	"make one of them a sum, product, min or max, or join the two into one loop")

// chainLoop lowers any loop, unless it is inside another chain and depends on that.
func (t *Trace) chainLoop(l *loop) ([]*ir.Expr, error) {
	c := &chain{loop: &ir.Loop{Step: ir.NewVar("t", l.count)}}
	step, adds := c.loop.Step, len(t.adds)
	// The states start with the axes of the initial values, and gain those that the body brings in.
	for axes := c.stepFirst(t.axesOf(l.initial...)); ; t.adds = t.adds[:adds] {
		next, err := t.run(l, []*ir.Var{step}, ir.Unflatten(step.Index(), l.extents), t.openChain(c, l.initial, axes))
		if err != nil {
			return nil, err
		}
		for v, value := range next {
			next[v] = t.guarded(value, ir.Const(value.DType(), 0))
		}
		needed := c.stepFirst(t.axesOf(slices.Concat(l.initial, next, []*ir.Expr{position(axes)})...))
		if !l.widen(next) && len(needed) == len(axes) {
			return t.closeChain(c, axes, next, t.adds[adds:])
		}
		axes = needed
	}
}

// position returns an expression that depends on all the variables.
func position(vars []*ir.Var) *ir.Expr {
	var sum ir.Index
	for _, v := range vars {
		sum = sum.Add(v.Index())
	}
	return ir.Value(sum)
}

// openChain makes new states, and returns the values carried into an iteration.
func (t *Trace) openChain(c *chain, initial []*ir.Expr, axes []*ir.Var) []*ir.Expr {
	previous := ir.Indices(axes)
	previous[0] = previous[0].Plus(-1)
	c.states = make([]*ir.Tensor, len(initial))
	carried := make([]*ir.Expr, len(initial))
	for v, value := range initial {
		c.states[v] = t.newUnknown("state", value.DType(), axes)
		t.chains[c.states[v]] = c
		carried[v] = ir.Select(ir.InRange(previous[0], axes[0].Extent()), c.states[v].At(previous...), value)
	}
	return carried
}

// closeChain defines the states, gathers the stages that depend on them, and returns their last values.
func (t *Trace) closeChain(c *chain, axes []*ir.Var, next []*ir.Expr, adds []gradientAdd) ([]*ir.Expr, error) {
	roots := slices.Clone(next)
	for _, add := range adds {
		roots = append(roots, add.values()...)
	}
	outer := slices.DeleteFunc(t.unknownsOf(roots...), func(u *ir.Tensor) bool { return slices.Contains(c.states, u) })
	if t.chainOf(outer) != nil || slices.ContainsFunc(outer, func(u *ir.Tensor) bool { return slices.Contains(t.recurrent, u) }) {
		return nil, errNestedChains
	}
	for _, root := range roots {
		t.gather(c, root)
	}
	last := ir.Indices(axes)
	last[0] = ir.Fixed(axes[0].Extent() - 1)
	final := make([]*ir.Expr, len(next))
	for v, state := range c.states {
		s := &ir.Stage{Kind: ir.Map, Out: state, Axes: axes, Body: next[v].Cast(state.DType()), Loop: c.loop}
		t.drafts[state], c.stages, final[v] = draft{s, c}, append(c.stages, s), state.At(last...)
		delete(t.chains, state)
	}
	for _, s := range c.stages {
		t.unknown[s.Out] = outer
	}
	return final, nil
}

// gather puts the chain's drafts that e reads into it, each after those that it reads.
func (t *Trace) gather(c *chain, e *ir.Expr) {
	e.Walk(func(read *ir.Expr) {
		if d := t.drafts[read.Tensor()]; d.chain == c && d.stage.Loop == nil {
			d.stage.Loop = c.loop
			t.gather(c, d.stage.Body)
			c.stages = append(c.stages, d.stage)
		}
	})
}

// isChained reports whether a value is the result of a chain.
func (t *Trace) isChained(value *ir.Expr) bool { return t.drafts[value.Tensor()].chain != nil }

// chainOf returns an open chain that has one of the tensors as a state, or nil.
func (t *Trace) chainOf(unknowns []*ir.Tensor) *chain {
	for _, unknown := range unknowns {
		if c := t.chains[unknown]; c != nil {
			return c
		}
	}
	return nil
}

func (c *chain) stepFirst(axes []*ir.Var) []*ir.Var {
	return append([]*ir.Var{c.loop.Step}, slices.DeleteFunc(axes, func(v *ir.Var) bool { return v == c.loop.Step })...)
}
