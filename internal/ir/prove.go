package ir

import "slices"

// maxEliminations bounds the steps of one proof.
const maxEliminations = 12

// IsNonNegative reports whether i >= 0 is sure to hold, with each variable below its limit.
// It replaces one atom after another by its worst value, as in Fourier and Motzkin's method. With j < n/2 and k < 2:
//
//	n - 1 - (2*j + k)    >=    n - 2 - 2*j    >=    n - 2*(n/2)    >=    0
func (i Index) IsNonNegative() bool {
	low, _ := i.Bounds()
	return low >= 0 || len(i.Sizes()) > 0 && i.prove(maxEliminations)
}

func (i Index) prove(steps int) bool {
	if low, high := i.Bounds(); low >= 0 || high < 0 || steps == 0 {
		return low >= 0
	}
	term := slices.MaxFunc(i.terms, func(s, t Term) int {
		if order := s.Atom.urgency() - t.Atom.urgency(); order != 0 {
			return order
		}
		return s.Atom.nesting(maxEliminations) - t.Atom.nesting(maxEliminations)
	})
	a, scale := term.Atom, term.Scale
	rest := i.merge(a.Index(), -scale)
	holdsAt := func(value Index) bool { return rest.merge(value, scale).prove(steps - 1) }
	switch {
	case a.kind == AtomSize:
		return false
	case a.kind == AtomVar && scale < 0:
		return holdsAt(a.variable.size.Plus(-1))
	case a.kind == AtomDiv: // divisor * a lies less than a divisor below the dividend, and divisor * i is a multiple of it
		worst := a.inner
		if scale > 0 {
			worst = worst.Plus(1 - a.divisor)
		}
		return rest.Times(a.divisor).merge(worst, scale).Plus(a.divisor - 1).prove(steps - 1)
	case a.kind == AtomData && a.provesWith(rest, scale, holdsAt, steps-1):
		return true
	case scale < 0:
		return a.high < unbounded && holdsAt(Fixed(a.high))
	}
	return a.low > -unbounded && holdsAt(Fixed(a.low))
}

// Greatest returns an index without variables that i never exceeds. For i+k, with i < n and k < 3, that is n+1.
func (i Index) Greatest() Index {
	greatest := Fixed(i.offset)
	for _, term := range i.terms {
		a := term.Atom
		value := Fixed(a.high)
		switch {
		case len(a.vars) == 0 && len(a.sizes) > 0 && a.high < unbounded:
			value = a.Index()
		case a.low <= -unbounded || a.high >= unbounded:
			return Fixed(unbounded)
		case term.Scale < 0:
			value = Fixed(a.low)
		case a.kind == AtomVar:
			value = a.variable.size.Greatest().Plus(-1)
		case a.kind == AtomDiv:
			value = a.inner.Greatest().Div(a.divisor)
		case a.kind == AtomData:
			if _, n, ok := a.data.byLimit(); ok && a.data.op == OpMin {
				value = n
			} else if ok && a.data.op == OpRem {
				value = n.Plus(-1)
			}
		}
		greatest = greatest.AddTimes(value, term.Scale)
	}
	return greatest
}

// urgency orders atoms so that none is eliminated before those that contain it, or whose limits do.
func (a *Atom) urgency() int {
	switch {
	case a.kind == AtomSize:
		return 0
	case len(a.vars) == 0:
		return 1
	case a.kind == AtomVar:
		return 2 + len(a.variable.size.Vars())
	}
	return maxEliminations
}

// nesting returns how deep the atoms within a go, as far as a proof could follow them. It orders those of one urgency.
func (a *Atom) nesting(limit int) (depth int) {
	inner := a.inner.terms
	if a.kind == AtomData {
		for _, arg := range a.data.args {
			if arg.op == OpValue {
				inner = slices.Concat(inner, arg.Index().terms)
			}
		}
	}
	for _, term := range inner {
		if limit > 0 {
			depth = max(depth, 1+term.Atom.nesting(limit/2))
		}
	}
	return depth
}

// provesWith is the step of prove for an atom of data, in rest + scale*a.
func (a *Atom) provesWith(rest Index, scale int, holdsAt func(Index) bool, steps int) bool {
	if op := a.data.op; op == OpMin || op == OpMax {
		first, second := a.data.args[0].Index(), a.data.args[1].Index()
		if (op == OpMin) == (scale < 0) {
			return holdsAt(first) || holdsAt(second)
		}
		return holdsAt(first) && holdsAt(second)
	}
	i, n, ok := a.data.byLimit()
	switch {
	case !ok || scale > 0 || !n.IsNonNegative() || !i.IsNonNegative():
		return false
	case a.data.op == OpRem:
		return holdsAt(n.Plus(-1))
	case a.data.op == OpDiv: // i/n <= rest if i < (rest+1) * n
		return scale == -1 && len(rest.Vars()) == 0 && rest.Plus(1).Mul(n).Plus(-1).Sub(i).prove(steps)
	}
	v := i.Vars()
	return a.data.op == OpMul && len(v) == 1 && i.Equal(v[0].Index()) && holdsAt(v[0].size.Mul(n).Sub(n))
}
