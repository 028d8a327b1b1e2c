package neuron

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// probe is one symbolic run of a loop's body, in which nothing is known about the carried values.
type probe struct {
	*loop
	over     []*ir.Var
	unknowns []*ir.Tensor // one scalar for each carried value
	carried  []*ir.Expr   // what the body was given
	next     []*ir.Expr   // and what it made of that
}

// reduceLoop lowers a loop whose carried values are accumulators, counters, or simply overwritten.
func (t *Trace) reduceLoop(l *loop) ([]*ir.Expr, error) {
	adds := len(t.adds)
	p, err := t.probe(l)
	if err != nil {
		return nil, err
	}
	defer func(outer []*ir.Var) { t.loops = outer }(t.loops)
	outer, inner := t.loops, slices.Concat(t.loops, p.over)
	for {
		t.loops = inner
		if final, ok := t.finalValues(p, t.adds[adds:]); ok {
			return final, nil
		}
		if !t.solveCounters(p) {
			return nil, errNoReduction
		}
		t.loops, t.adds = outer, t.adds[:adds]
		if p.next, err = t.run(l, p.over, ir.Indices(p.over), p.carried); err != nil {
			return nil, err
		}
	}
}

func (t *Trace) probe(l *loop) (*probe, error) {
	for adds := len(t.adds); ; t.adds = t.adds[:adds] {
		p := &probe{loop: l, over: ir.NewVars("k", l.shape)}
		for _, value := range l.initial {
			unknown := t.newUnknown("carried", value.DType(), nil)
			p.unknowns, p.carried = append(p.unknowns, unknown), append(p.carried, unknown.At())
		}
		var err error
		if p.next, err = t.run(l, p.over, ir.Indices(p.over), p.carried); err != nil {
			return nil, err
		}
		if !l.widen(p.next) {
			return p, nil
		}
	}
}

func (t *Trace) newUnknown(name string, dtype ir.DType, axes []*ir.Var) *ir.Tensor {
	unknown := t.newTensor(name, dtype, axes)
	t.unknown[unknown] = []*ir.Tensor{unknown}
	return unknown
}

// finalValues returns the loop's results, unless one iteration depends on what another computed.
func (t *Trace) finalValues(p *probe, adds []gradientAdd) ([]*ir.Expr, bool) {
	m := newMatcher(t, p.unknowns)
	if slices.ContainsFunc(adds, func(add gradientAdd) bool { return slices.ContainsFunc(add.values(), m.depends) }) {
		return nil, false
	}
	final := make([]*ir.Expr, len(p.next))
	for v, next := range p.next {
		if !m.depends(next) {
			final[v] = next.Substitute(ir.Bind(p.over, lastOf(p.over)))
		} else if a := m.match(next, p.unknowns[v]); a != nil {
			final[v] = t.accumulate(p.initial[v], a, p.over)
		} else {
			return nil, false
		}
	}
	return final, true
}

// lastOf returns the last value of each variable.
func lastOf(vars []*ir.Var) []ir.Index {
	last := make([]ir.Index, len(vars))
	for d, v := range vars {
		last[d] = v.Size().Plus(-1)
	}
	return last
}

// solveCounters gives each carried value that grows by the same amount in every
// iteration its closed form, and reports whether there was one.
func (t *Trace) solveCounters(p *probe) bool {
	m, solved := newMatcher(t, p.unknowns), false
	iteration := ir.Value(p.shape.Flatten(ir.Indices(p.over)))
	for v, next := range p.next {
		if p.carried[v].Tensor() != p.unknowns[v] {
			continue
		}
		switch a := m.match(next, p.unknowns[v]); {
		case a == nil:
		case a.term == nil:
			p.carried[v], solved = p.initial[v], true
		case a.reducer == ir.Sum && a.term.DType() == ir.I64 && !slices.ContainsFunc(p.over, a.term.Uses):
			p.carried[v], solved = p.initial[v].Add(a.term.Mul(iteration)), true
		}
	}
	return solved
}

// accumulate returns what an accumulator holds after its loop.
func (t *Trace) accumulate(initial *ir.Expr, a *accumulation, over []*ir.Var) *ir.Expr {
	if a.term == nil {
		return initial
	}
	term := a.term.Cast(initial.DType())
	if a.tie == toTerm { // the last of equal terms wins, and a reduction takes the first
		backwards := map[*ir.Var]ir.Index{}
		for _, v := range over {
			backwards[v] = v.Size().Plus(-1).Sub(v.Index())
		}
		return ir.Binary(a.reducer.Op(), t.reduce(a.reducer, over, term.Substitute(backwards)), initial)
	}
	total := t.reduce(a.reducer, over, term)
	if initial.Key() == a.reducer.Identity(initial.DType()).Key() {
		return total
	}
	return ir.Binary(a.reducer.Op(), initial, total)
}

// reduce drafts the reduction of a term over open variables.
func (t *Trace) reduce(reducer ir.Reducer, over []*ir.Var, term *ir.Expr) *ir.Expr {
	identity := reducer.Identity(term.DType())
	switch invariant := !slices.ContainsFunc(over, term.Uses); {
	case ir.Volume(over) == 0:
		return identity
	case reducer == ir.Sum && term.Op() == ir.OpNeg:
		return t.reduce(reducer, over, term.Args()[0]).Neg()
	case invariant && reducer == ir.Sum:
		return term.Mul(ir.Value(ir.ShapeOf(over).Len()))
	case invariant && reducer != ir.Product:
		return term
	}
	over, term = t.joinInner(reducer, over, term)
	return t.define(reducer.String(), ir.Stage{Kind: ir.Reduce, Reducer: reducer, Over: over, Body: t.guarded(term, identity)})
}

// joinInner makes one reduction of two, if the term is an inner loop's result, perhaps under a condition.
func (t *Trace) joinInner(reducer ir.Reducer, over []*ir.Var, term *ir.Expr) ([]*ir.Var, *ir.Expr) {
	if term.Op() == ir.OpSelect {
		sides, identity := slices.Clone(term.Args()[1:]), reducer.Identity(term.DType())
		for side := range sides {
			if sides[1-side].Key() == identity.Key() {
				over, sides[side] = t.joinInner(reducer, over, sides[side])
				break
			}
		}
		return over, ir.Select(term.Args()[0], sides[0], sides[1])
	}
	inner := t.drafts[term.Tensor()].stage
	if inner == nil || inner.Kind != ir.Reduce || inner.Reducer != reducer || inner.Loop != nil {
		return over, term
	}
	// A result from before this loop is computed once, and must not move into it.
	dependsOnLoop := slices.ContainsFunc(over, func(v *ir.Var) bool { return slices.Contains(inner.Axes, v) })
	if !dependsOnLoop {
		return over, term
	}
	return slices.Concat(over, inner.Over), inner.Body.Substitute(ir.Bind(inner.Axes, term.Indices()))
}
