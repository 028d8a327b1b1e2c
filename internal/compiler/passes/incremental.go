package passes

import (
	"slices"
	"strconv"

	"github.com/latte/latte/internal/ir"
)

// Feed says how a stream is fed.
type Feed struct {
	// Count is the positions of one step: a constant or a size, from 1 to Chunk. Steps with one Chunk have the same state.
	Count ir.Index
	Chunk int
	// LastOnly has a step give only the last position of each output.
	LastOnly bool
}

// Step is a program that takes a stream a few positions further.
type Step struct {
	*ir.Program
	// Inputs gives the step's input for each streamed one that it reads.
	Inputs map[*ir.Tensor]*ir.Tensor
	// Grows says that some state has a row for every position. Rewinds says that all has, so that a stream can go back to any.
	Grows, Rewinds bool
}

// Incremental derives the step of a program in which no position depends on a later one, along the axes that have the given length.
// The step computes only the new rows of each tensor. What a later position reads of earlier ones is the state:
//
//	k[t<n] = ...                          k[i<m] = ...
//	y[t<n] = sum(j<n) select(       =>    keys = append(i<m) at [position+i] k[i]
//	  j <= t, q[t] * k[j], 0)             y[i<m] = sum(j<position+m) select(j <= position+i, q[i] * keys[j], 0)
//
// If reads lag by a bounded distance that is a ring, and for a recurrence the last rows. The error is a *LookAheadError.
func Incremental(p *ir.Program, length *ir.Size, feed Feed) (*Step, error) {
	c, wanted := newCausality(p, length), results(&ir.Program{Outputs: p.Outputs})
	for _, check := range p.Checks {
		wanted = append(wanted, check.Tensor)
	}
	if err := c.follow(wanted); err != nil {
		return nil, err
	}
	for _, output := range p.Outputs {
		if c.needs[output.Tensor].time < 0 {
			return nil, &LookAheadError{c.layerOf(output.Tensor), "does not give one result for each position"}
		}
	}
	_, bound := length.Index().Bounds()
	d := &derivation{
		causality: c, Feed: feed, Step: &Step{Program: &ir.Program{}, Inputs: map[*ir.Tensor]*ir.Tensor{}, Rewinds: true},
		position: ir.NewSize(ir.PositionSize[len(ir.SizePrefix):], 0, bound-1, min(bound/2, TypicalPosition)),
		turn:     ir.NewSize(ir.TurnSize[len(ir.SizePrefix):], 0, 1, 0),
		rows:     map[*ir.Tensor]*ir.Tensor{}, histories: map[*ir.Tensor]*ir.Tensor{}, carries: map[*ir.Tensor]*ir.Tensor{}, loops: map[*ir.Loop]*ir.Loop{},
	}
	d.b = ir.NewBuilder(d.Program, ir.F32)
	for _, run := range ir.Runs(p.Stages) {
		d.derive(keep(run, func(s *ir.Stage) bool { return c.stages[s] != nil }))
	}
	d.finish(p)
	return d.Step, nil
}

// TypicalPosition is how far into a stream its schedules are chosen for.
const TypicalPosition = 256

// derivation builds a step.
type derivation struct {
	*causality
	*Step
	Feed
	b              *ir.Builder
	position, turn ir.Index
	// For each tensor of the whole program: its new rows, those with the earlier ones, and the last of the step before.
	rows, histories, carries map[*ir.Tensor]*ir.Tensor
	loops                    map[*ir.Loop]*ir.Loop
	states                   int
}

// earlier returns how many of the positions before this step a window reaches.
func (d *derivation) earlier(window int) ir.Index {
	if window == wholePast {
		return d.position
	}
	return d.position.Min(ir.Fixed(window))
}

// rowsOf returns the step's tensor for one of the whole program.
func (d *derivation) rowsOf(t *ir.Tensor) *ir.Tensor {
	n := d.needs[t]
	if n.time < 0 {
		return t
	}
	if d.rows[t] == nil {
		shape := t.Lengths()
		if shape[n.time] = d.Count; n.key >= 0 {
			shape[n.key] = d.earlier(n.window).Add(d.Count)
		}
		if d.rows[t] = ir.NewShaped(t.Role(), t.Name(), t.DType(), shape); t.Role() == ir.Input {
			d.Inputs[t] = d.rows[t]
		}
	}
	return d.rows[t]
}

// derive adds the step's stages for one stage or one loop.
func (d *derivation) derive(run []*ir.Stage) {
	var stages []*ir.Stage
	for _, s := range run {
		d.b.SetLayer(s.Layer)
		stages = append(stages, d.stage(d.stages[s], s.Out))
	}
	d.Stages = append(d.Stages, stages...)
	for _, s := range run {
		if d.b.SetLayer(s.Layer); d.needs[s.Out].carried > 0 {
			d.carryOn(s.Out, d.needs[s.Out].carried)
		} else if s.Kind == ir.Scan && s.Along == d.needs[s.Out].time {
			d.resumeScan(s)
		}
	}
}

// stage returns a stage for the new rows of out. It adds the stages that keep the history of what that reads.
func (d *derivation) stage(at *present, out *ir.Tensor) *ir.Stage {
	s, values := *at.Stage, map[*ir.Var]ir.Index{}
	if s.Loop != nil {
		if d.loops[s.Loop] == nil {
			d.loops[s.Loop] = new(*s.Loop)
			if d.isStreamed(s.Loop.Step.Size()) {
				d.loops[s.Loop].Step = ir.NewVarBelow("t", d.Count)
			}
		}
		s.Loop = d.loops[s.Loop]
	}
	if at.time == nil {
		return &s
	}
	replace := func(old, fresh *ir.Var, first ir.Index) {
		values[old], s.Axes, s.Over = first.Add(fresh.Index()), swapped(s.Axes, old, fresh), swapped(s.Over, old, fresh)
	}
	if s.Loop != nil && s.Axes[0] == at.time {
		replace(at.time, s.Loop.Step, d.position)
	} else {
		replace(at.time, ir.NewVarBelow("t", d.Count), d.position)
	}
	if at.key != nil {
		replace(at.key, ir.NewVarBelow("key", d.earlier(at.window).Add(d.Count)), d.position.Sub(d.earlier(at.window)))
	}
	// The reads change first, while it is plain which variables they use.
	s.Out, s.Body = d.rowsOf(out), at.Body.Rewrite(func(e *ir.Expr) *ir.Expr {
		if !isRead(e) || d.needs[e.Tensor()].time < 0 {
			return e
		}
		n, _ := d.needOf(at, e)
		return d.read(e.Tensor(), n, e.Number(), e.Indices(), values)
	}).Substitute(values)
	return &s
}

func swapped(vars []*ir.Var, old *ir.Var, fresh ...*ir.Var) []*ir.Var {
	if at := slices.Index(vars, old); at >= 0 {
		return slices.Replace(slices.Clone(vars), at, at+1, fresh...)
	}
	return vars
}

// read returns what stands in the step for a read of the whole program, which has the given need.
func (d *derivation) read(t *ir.Tensor, n need, fill float64, subscripts []ir.Index, values map[*ir.Var]ir.Index) *ir.Expr {
	at := make([]ir.Index, len(subscripts))
	for axis, i := range subscripts {
		at[axis] = i.Substitute(values)
	}
	row := at[n.time]
	if n.history > 0 {
		history := d.historyOf(t)
		if !d.grows(t) {
			slot := row.Mod(history.Dim(ir.HistoryAxis(t.Rank())))
			if at[n.time] = slot; !row.IsNonNegative() { // a row before the first stays outside
				at[n.time] = ir.Value(slot).Min(ir.Value(row)).Index()
			}
		}
		return history.AtOr(fill, inStateOrder(at, n.time)...)
	}
	if at[n.time] = row.Sub(d.position); n.key >= 0 {
		at[n.key] = at[n.key].Sub(d.position).Add(d.earlier(d.needs[t].window))
	}
	fresh := d.rowsOf(t).AtOr(fill, at...)
	if n.carried == 0 {
		return fresh
	}
	carried := ir.Select(notNegative(row), d.carried(t, d.needs[t].carried, fill, at), ir.Const(t.DType(), fill))
	return ir.Select(notNegative(at[n.time]), fresh, carried)
}

func notNegative(i ir.Index) *ir.Expr {
	_, high := i.Bounds()
	return ir.InRange(i, high+1)
}

// finish gives the step its outputs and checks.
func (d *derivation) finish(p *ir.Program) {
	for _, output := range p.Outputs {
		t, time := d.rowsOf(output.Tensor), d.needs[output.Tensor].time
		if d.b.SetLayer(d.layerOf(output.Tensor)); d.LastOnly {
			all := t
			t = d.b.Map(t.Name(), slices.Replace(t.Lengths(), time, time+1, ir.Fixed(1)), func(i []ir.Index) *ir.Expr {
				return all.At(slices.Replace(i, time, time+1, d.Count.Plus(-1))...)
			})
		}
		d.Outputs = append(d.Outputs, ir.Output{Name: output.Name, Tensor: t})
	}
	for _, check := range p.Checks {
		check.Tensor = d.rowsOf(check.Tensor)
		d.Checks = append(d.Checks, check)
	}
	d.Requirements = keep(p.Requirements, func(r ir.Requirement) bool { return !d.isStreamed(r.Margin) })
}

// newState returns the next tensor that a stream keeps.
func (d *derivation) newState(prefix string, dtype ir.DType, shape []int) *ir.Tensor {
	d.states++
	return ir.NewTensor(ir.State, prefix+strconv.Itoa(d.states), dtype, shape...)
}
