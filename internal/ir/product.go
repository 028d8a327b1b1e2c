package ir

import (
	"cmp"
	"slices"
)

// This file multiplies and divides indices by lengths that are known only at run time. The results are
// atoms of data that remember their factors, so that a reshape and its inverse cancel:
//
//	(i*n + j) / n = i    and    (i*n + j) % n = j,    where j < n

// Mul returns i * n, where n has no variable.
func (i Index) Mul(n Index) Index {
	switch {
	case n.IsFixed():
		return i.Times(n.offset)
	case len(i.Vars()) > 0 && (len(i.terms) > 1 || i.offset != 0): // each term by itself can leave the loops of the others
		sum := n.Times(i.offset)
		for _, term := range i.terms {
			sum = sum.AddTimes(term.Atom.Index().Mul(n), term.Scale)
		}
		return sum
	}
	scale, factors := i.factors()
	other, others := n.factors()
	return product(slices.Concat(factors, others)).Times(scale * other)
}

// factors returns i as a constant times indices that are no products.
func (i Index) factors() (scale int, factors []Index) {
	if i.IsFixed() {
		return i.offset, nil
	}
	if first := i.terms[0]; len(i.terms) == 1 && i.offset == 0 && first.Atom.factors != nil {
		return first.Scale, first.Atom.factors
	}
	scale = i.offset
	for _, term := range i.terms {
		scale = gcd(scale, term.Scale)
	}
	whole, _ := i.divide(scale)
	return scale, []Index{whole}
}

// product multiplies factors, of which at most one has variables.
func product(factors []Index) Index {
	if len(factors) < 2 {
		return append(factors, Fixed(1))[0]
	}
	slices.SortFunc(factors, func(a, b Index) int { return cmp.Or(len(b.Vars())-len(a.Vars()), compareIndices(a, b)) })
	first, rest := factors[0], product(slices.Clone(factors[1:]))
	low, high := -unbounded, unbounded
	a, b := first.Bounds()
	c, d := rest.Bounds()
	if float64(max(-a, b))*float64(max(-c, d)) < unbounded {
		low, high = min(a*c, a*d, b*c, b*d), max(a*c, a*d, b*c, b*d)
	}
	atom := dataAtom(operation(OpMul, I64, false, Value(first), Value(rest)), low, high)
	atom.factors, atom.serial = factors, 0
	return atom.Index()
}

// Over returns i / n, where n has no variable, if that is sure to leave no remainder.
func (i Index) Over(n Index) (quotient Index, exact bool) {
	scale, factors := i.factors()
	divisor, divisors := n.factors()
	if divisor == 0 || scale%divisor != 0 {
		return Index{}, false
	}
	factors = slices.Clone(factors)
	for _, d := range divisors {
		at := slices.IndexFunc(factors, d.Equal)
		if at < 0 {
			return Index{}, scale == 0
		}
		factors = slices.Delete(factors, at, at+1)
	}
	return product(factors).Times(scale / divisor), true
}

// divideBy returns whole and rest with i = n*whole + rest, and reports whether rest is the remainder.
// If i is not negative, neither is rest.
func (i Index) divideBy(n Index) (whole, rest Index, sure bool) {
	if quotient, exact := i.Over(n); exact {
		return quotient, Index{}, true
	}
	rest = i
	for _, term := range i.terms {
		part := term.Atom.Index().Times(term.Scale)
		if quotient, exact := part.Over(n); exact {
			whole, rest = whole.Add(quotient), rest.Sub(part)
		}
	}
	if !rest.IsNonNegative() {
		return Index{}, i, false
	}
	return whole, rest, Below(rest, n).Is(1)
}

// DivBy is Div by a length, which may be a limit. Then i must not be negative.
func (i Index) DivBy(n Index) Index {
	if n.IsFixed() {
		return i.Div(n.offset)
	}
	whole, rest, sure := i.divideBy(n)
	if sure {
		return whole
	}
	low, high := rest.Bounds()
	if least, _ := n.Bounds(); high < unbounded {
		high /= max(least, 1)
	}
	return whole.Add(dataAtom(operation(OpDiv, I64, false, Value(rest), Value(n)), min(low, 0), high).Index())
}

// ModBy returns the remainder of DivBy.
func (i Index) ModBy(n Index) Index {
	if n.IsFixed() {
		return i.Mod(n.offset)
	}
	_, rest, sure := i.divideBy(n)
	if sure {
		return rest
	}
	low, _ := rest.Bounds()
	return dataAtom(operation(OpRem, I64, false, Value(rest), Value(n)), min(low, 0), n.Extent()-1).Index()
}

// byLimit returns the operands of an operation on an index and a limit.
func (e *Expr) byLimit() (i, n Index, ok bool) {
	if len(e.args) != 2 || e.args[1].op != OpValue || len(e.args[1].vars) > 0 || len(e.args[1].sizes) == 0 || e.args[0].op != OpValue && e.args[0].op != OpConst {
		return i, n, false
	}
	return e.args[0].Index(), e.args[1].Index(), true
}

// Min returns the smaller of i and j.
func (i Index) Min(j Index) Index {
	switch {
	case j.Sub(i).IsNonNegative():
		return i
	case i.Sub(j).IsNonNegative():
		return j
	}
	return Value(i).Min(Value(j)).Index()
}

// Max returns the larger of i and j.
func (i Index) Max(j Index) Index {
	switch {
	case j.Sub(i).IsNonNegative():
		return j
	case i.Sub(j).IsNonNegative():
		return i
	}
	return Value(i).Max(Value(j)).Index()
}
