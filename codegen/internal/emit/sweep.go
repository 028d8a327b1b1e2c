package emit

import (
	"cmp"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Sweep takes the points of a ir.Sweep through its steps together. vector is the axis that has lanes, or nil.
//
//	state = 0
//	for k:  before = state;  state = a[k, i] * before + 1;  h[k, i] = state
//
// The loads of a run of so many steps start before the first of them, since they need not wait for the state.
// prepare, if not nil, emits what comes before each step.
func (e *Emitter) Sweep(k *kernel.Kernel, points []Point, vector *ir.Var, run int, prepare func(step ir.Index)) {
	states := make([][]register, len(points))
	for n, p := range points {
		for _, r := range k.Reductions {
			states[n] = append(states[n], e.newRegister("state", r.Start, e.LaneOf(p[vector])))
		}
	}
	step := k.Over[0]
	take := func(first ir.Index, count int) {
		var steps []ir.Index
		for n := range count {
			steps = append(steps, first.Plus(n))
		}
		if count > 1 {
			e.loadEarly(k, SpreadOver(points, step, steps))
		}
		for _, at := range steps {
			if prepare != nil {
				prepare(at)
			}
			for n, p := range points {
				e.step(k, With(p, step, at), states[n])
			}
		}
	}
	runs, rest := ir.NewVarBelow("k", step.Size().Div(run)), ir.NewVarBelow("k", step.Size().Max(ir.Index{}).Mod(run))
	e.Loops([]*ir.Var{runs}, func() { take(runs.Index().Times(run), run) })
	if done := runs.Size().Times(run); rest.IsLimited() {
		e.Loops([]*ir.Var{rest}, func() { take(done.Add(rest.Index()), 1) })
	} else {
		take(done, rest.Extent())
	}
}

func (e *Emitter) loadEarly(k *kernel.Kernel, points []Point) {
	for _, read := range k.Reads() {
		for _, p := range points {
			if !read.Contains(k.IsResult) {
				e.Value(read.Substitute(p))
			}
		}
	}
}

// step emits one step at one point. It works on copies of the states, so that no value or address changes under it.
func (e *Emitter) step(k *kernel.Kernel, p Point, states []register) {
	before := map[*ir.Tensor]*ir.Expr{}
	for n, r := range k.Reductions {
		before[r.Result] = e.current(e.newRegister("before", e.current(states[n]), states[n].lane))
	}
	now := func(x *ir.Expr) *ir.Expr {
		return x.Substitute(p).Rewrite(func(node *ir.Expr) *ir.Expr { return cmp.Or(before[node.Tensor()], node) })
	}
	stores := make([]kernel.Store, len(k.Stores))
	for n, s := range k.Stores {
		stores[n] = kernel.Store{Tensor: s.Tensor, At: s.Access().Substitute(p).At, Value: now(s.Value)}
	}
	for n, r := range k.Reductions {
		e.Statement(cast.Assign(states[n].Expr, "=", e.like(states[n], now(r.Body)).Expr))
	}
	e.Store(stores...)
}
