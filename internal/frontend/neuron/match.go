package neuron

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// tie says which operand of a min or max wins when the two are equal.
type tie uint8

const (
	toAccumulator tie = iota
	toTerm
)

// accumulation says that an iteration combines an accumulator with a term that depends on no carried value.
type accumulation struct {
	reducer ir.Reducer
	tie     tie
	term    *ir.Expr // nil if the accumulator stays as it is
}

// matcher recognises accumulations among the values that one loop carries.
type matcher struct {
	trace     *Trace
	unknowns  []*ir.Tensor
	dependent map[ir.Key]bool
	matched   map[matchKey]*accumulation
}

type matchKey struct {
	value       ir.Key
	accumulator *ir.Tensor
}

func newMatcher(t *Trace, unknowns []*ir.Tensor) *matcher {
	return &matcher{t, unknowns, map[ir.Key]bool{}, map[matchKey]*accumulation{}}
}

// depends reports whether e depends on a value that the loop carries.
func (m *matcher) depends(e *ir.Expr) bool {
	answer, known := m.dependent[e.Key()]
	if !known {
		answer = slices.ContainsFunc(m.trace.unknown[e.Tensor()], func(u *ir.Tensor) bool { return slices.Contains(m.unknowns, u) }) ||
			slices.ContainsFunc(e.Args(), m.depends) || slices.ContainsFunc(e.Indices(), m.indexDepends)
		m.dependent[e.Key()] = answer
	}
	return answer
}

func (m *matcher) indexDepends(i ir.Index) bool {
	return slices.ContainsFunc(i.Terms(), func(term ir.Term) bool {
		dividend, _ := term.Atom.Division()
		return term.Atom.Data() != nil && m.depends(term.Atom.Data()) || m.indexDepends(dividend)
	})
}

// match returns e as an accumulation, or nil if it is none.
func (m *matcher) match(e *ir.Expr, accumulator *ir.Tensor) *accumulation {
	key := matchKey{e.Key(), accumulator}
	a, known := m.matched[key]
	if !known {
		switch {
		case e.Tensor() == accumulator:
			a = &accumulation{}
		case e.Op() == ir.OpSelect:
			a = m.matchBranch(e, accumulator)
		case len(e.Args()) == 2:
			a = m.matchOperation(e, accumulator)
		}
		m.matched[key] = a
	}
	return a
}

var reducers = map[ir.Op]ir.Reducer{
	ir.OpAdd: ir.Sum, ir.OpSub: ir.Sum, ir.OpMul: ir.Product, ir.OpMax: ir.Max, ir.OpMin: ir.Min,
}

func (m *matcher) matchOperation(e *ir.Expr, accumulator *ir.Tensor) *accumulation {
	reducer, ok := reducers[e.Op()]
	a, rest := &accumulation{reducer: reducer, term: e.Args()[1]}, e.Args()[0]
	if m.depends(a.term) && e.Op() != ir.OpSub {
		rest, a.term = a.term, rest
		if reducer == ir.Max || reducer == ir.Min {
			a.tie = toTerm
		}
	}
	if !ok || m.depends(a.term) {
		return nil
	}
	if e.Op() == ir.OpSub {
		a.term = a.term.Neg()
	}
	switch before := m.match(rest, accumulator); {
	case before == nil || !before.agrees(a):
		return nil
	case before.term == nil:
	case a.tie == toTerm:
		a.term = ir.Binary(reducer.Op(), a.term, before.term)
	default:
		a.term = ir.Binary(reducer.Op(), before.term, a.term)
	}
	return a
}

func (m *matcher) matchBranch(e *ir.Expr, accumulator *ir.Tensor) *accumulation {
	condition := e.Args()[0]
	if m.depends(condition) {
		return m.matchRecord(e, accumulator)
	}
	then, otherwise := m.match(e.Args()[1], accumulator), m.match(e.Args()[2], accumulator)
	if then == nil || otherwise == nil || !then.agrees(otherwise) {
		return nil
	}
	a := *then
	if a.term == nil {
		a = *otherwise
	}
	termOf := func(side *accumulation) *ir.Expr {
		if side.term == nil {
			return a.reducer.Identity(e.DType())
		}
		return side.term
	}
	a.term = ir.Select(condition, termOf(then), termOf(otherwise))
	return &a
}

// matchRecord recognises "if term > best: best = term" and its like. Unlike max, that passes over NaN.
func (m *matcher) matchRecord(e *ir.Expr, accumulator *ir.Tensor) *accumulation {
	condition, term, best := e.Args()[0], e.Args()[1], e.Args()[2]
	if best.Tensor() != accumulator || m.depends(term) {
		return nil
	}
	for _, a := range []accumulation{{reducer: ir.Max}, {reducer: ir.Min}, {reducer: ir.Max, tie: toTerm}, {reducer: ir.Min, tie: toTerm}} {
		low, high, op := best, term, ir.OpLess
		if a.reducer == ir.Min {
			low, high = high, low
		}
		if a.tie == toTerm {
			op = ir.OpLessEq
		}
		if condition.Key() == ir.Binary(op, low, high).Key() {
			a.term = ir.Select(term.Equal(term), term, a.reducer.Identity(term.DType()))
			return &a
		}
	}
	return nil
}

func (a *accumulation) agrees(b *accumulation) bool {
	return a.term == nil || b.term == nil || a.reducer == b.reducer && a.tie == b.tie
}
