package neuron

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// serial is a loop whose iterations must run in order. It keeps each carried
// value of every iteration in a state tensor, and becomes an ir.Loop.
type serial struct {
	loop   *ir.Loop
	states []*ir.Tensor
	stages []*ir.Stage // in their order, once the loop is closed
}

var errNestedSerials = errors.New("this long loop and a loop or recurrence around it both need their iterations in order: " +
	"make one of them a sum, product, min or max, or join the two into one loop")

// serialLoop lowers any loop, unless it is inside another serial loop and depends on that.
func (t *Trace) serialLoop(l *loop) ([]*ir.Expr, error) {
	c := &serial{loop: &ir.Loop{Step: ir.NewVarBelow("t", l.shape.Len())}}
	step, adds := c.loop.Step, len(t.adds)
	// The states start with the axes of the initial values, and gain those that the body brings in.
	for axes := c.stepFirst(t.axesOf(l.initial...)); ; t.adds = t.adds[:adds] {
		next, err := t.run(l, []*ir.Var{step}, l.shape.Unflatten(step.Index()), t.openSerial(c, l.initial, axes))
		if err != nil {
			return nil, err
		}
		for v, value := range next {
			next[v] = t.guarded(value, ir.Const(value.DType(), 0))
		}
		needed := c.stepFirst(t.axesOf(slices.Concat(l.initial, next, []*ir.Expr{position(axes)})...))
		if !l.widen(next) && len(needed) == len(axes) {
			return t.closeSerial(c, axes, next, t.adds[adds:])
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

// openSerial makes new states, and returns the values carried into an iteration.
func (t *Trace) openSerial(c *serial, initial []*ir.Expr, axes []*ir.Var) []*ir.Expr {
	previous := ir.Indices(axes)
	previous[0] = previous[0].Plus(-1)
	c.states = make([]*ir.Tensor, len(initial))
	carried := make([]*ir.Expr, len(initial))
	for v, value := range initial {
		c.states[v] = t.newUnknown("state", value.DType(), axes)
		t.serials[c.states[v]] = c
		carried[v] = ir.Select(ir.InRange(previous[0], axes[0].Extent()), c.states[v].At(previous...), value)
	}
	return carried
}

// closeSerial defines the states, gathers the stages that depend on them, and returns their last values.
func (t *Trace) closeSerial(c *serial, axes []*ir.Var, next []*ir.Expr, adds []gradientAdd) ([]*ir.Expr, error) {
	roots := slices.Clone(next)
	for _, add := range adds {
		roots = append(roots, add.values()...)
	}
	outer := slices.DeleteFunc(t.unknownsOf(roots...), func(u *ir.Tensor) bool { return slices.Contains(c.states, u) })
	if t.serialOf(outer) != nil || slices.ContainsFunc(outer, func(u *ir.Tensor) bool { return slices.Contains(t.recurrent, u) }) {
		return nil, errNestedSerials
	}
	for _, root := range roots {
		t.gather(c, root)
	}
	last := ir.Indices(axes)
	last[0] = axes[0].Size().Plus(-1)
	final := make([]*ir.Expr, len(next))
	for v, state := range c.states {
		s := &ir.Stage{Kind: ir.Map, Out: state, Axes: axes, Body: next[v].Cast(state.DType()), Loop: c.loop}
		t.drafts[state], c.stages, final[v] = draft{s, c}, append(c.stages, s), state.At(last...)
		delete(t.serials, state)
	}
	for _, s := range c.stages {
		t.unknown[s.Out] = outer
	}
	return final, nil
}

// gather puts the serial loop's drafts that e reads into it, each after those that it reads.
func (t *Trace) gather(c *serial, e *ir.Expr) {
	e.Walk(func(read *ir.Expr) {
		if d := t.drafts[read.Tensor()]; d.serial == c && d.stage.Loop == nil {
			d.stage.Loop = c.loop
			t.gather(c, d.stage.Body)
			c.stages = append(c.stages, d.stage)
		}
	})
}

// isSerial reports whether a value is the result of a serial loop.
func (t *Trace) isSerial(value *ir.Expr) bool { return t.drafts[value.Tensor()].serial != nil }

// serialOf returns an open serial loop that has one of the tensors as a state, or nil.
func (t *Trace) serialOf(unknowns []*ir.Tensor) *serial {
	for _, unknown := range unknowns {
		if c := t.serials[unknown]; c != nil {
			return c
		}
	}
	return nil
}

func (c *serial) stepFirst(axes []*ir.Var) []*ir.Var {
	return append([]*ir.Var{c.loop.Step}, slices.DeleteFunc(axes, func(v *ir.Var) bool { return v == c.loop.Step })...)
}
