package ir

import "slices"

// Div returns i / n rounded down. It panics unless n is positive.
func (i Index) Div(n int) Index {
	whole, rest := i.divide(n)
	if quotient, sure := rest.quotient(n); sure {
		return whole.Plus(quotient)
	}
	if factor, high, _ := rest.digits(n); factor > 1 {
		return whole.Add(high.Div(n / factor))
	}
	if len(rest.terms) == 1 && rest.terms[0].Scale == 1 {
		switch a := rest.terms[0].Atom; {
		case a.kind == AtomDiv:
			return whole.Add(a.inner.Plus(rest.offset * a.divisor).Div(a.divisor * n))
		case a.kind == AtomMod && rest.offset == 0 && a.divisor%n == 0:
			return whole.Add(a.inner.Div(n).Mod(a.divisor / n))
		}
	}
	low, high := rest.Bounds()
	if high < unbounded {
		low, high = floorDiv(low, n), floorDiv(high, n)
	}
	return whole.Add(division(AtomDiv, rest, n, low, high))
}

// CeilDiv returns i / n rounded up.
func (i Index) CeilDiv(n int) Index { return i.Plus(n - 1).Div(n) }

// Mod returns the remainder of Div, from 0 up to n. It panics unless n is positive.
func (i Index) Mod(n int) Index {
	_, rest := i.divide(n)
	if quotient, sure := rest.quotient(n); sure {
		return rest.Plus(-quotient * n)
	}
	if factor, high, low := rest.digits(n); factor > 1 {
		return high.Mod(n/factor).Times(factor).merge(low, 1)
	}
	for _, term := range rest.terms {
		if a := term.Atom; a.kind == AtomMod && a.divisor%n == 0 {
			return rest.merge(a.inner.merge(a.Index(), -1), term.Scale).Mod(n)
		}
	}
	return division(AtomMod, rest, n, 0, n-1)
}

func division(kind AtomKind, dividend Index, divisor, low, high int) Index {
	key := dividend.Key().with(uint64(kind)).with(uint64(divisor))
	return (&Atom{kind: kind, inner: dividend, divisor: divisor, low: low, high: high, key: key, sizes: dividend.Sizes()}).seal(dividend.Vars()).Index()
}

// divide returns whole and rest with i = n*whole + rest, where no scale of rest is a multiple of n.
func (i Index) divide(n int) (whole, rest Index) {
	if n <= 0 {
		panic("ir: an index is divided by a number that is not positive")
	}
	for _, term := range i.terms {
		if term.Scale%n == 0 {
			whole.terms = append(whole.terms, Term{term.Scale / n, term.Atom})
		} else {
			rest.terms = append(rest.terms, term)
		}
	}
	whole.offset = floorDiv(i.offset, n)
	rest.offset = i.offset - whole.offset*n
	return whole, rest
}

// quotient returns i / n if that is the same for every value of i.
func (i Index) quotient(n int) (quotient int, sure bool) {
	low, high := i.Bounds()
	return floorDiv(low, n), floorDiv(low, n) == floorDiv(high, n)
}

// digits finds the largest factor of n for which i = factor*high + low with 0 <= low < factor.
func (i Index) digits(n int) (factor int, high, low Index) {
	factor = 1
	for _, term := range i.terms {
		candidate := gcd(term.Scale, n)
		if candidate <= factor {
			continue
		}
		whole, rest := i.divide(candidate)
		if carry, sure := rest.quotient(candidate); sure {
			factor, high, low = candidate, whole.Plus(carry), rest.Plus(-carry*candidate)
		}
	}
	return factor, high, low
}

// recombine undoes a split into digits: n*(x/n) + x%n is x, and n*(x/n%m) + x%n is x%(n*m).
func (i Index) recombine() Index {
	if len(i.terms) < 2 {
		return i
	}
	for _, term := range i.terms {
		a := term.Atom
		if a.kind != AtomMod {
			continue
		}
		upper := a.inner.Div(a.divisor)
		for _, other := range i.terms {
			if other.Scale != term.Scale*a.divisor || other.Atom.kind == AtomVar {
				continue
			}
			var joined Index
			switch digit := other.Atom.Index(); {
			case upper.Equal(digit):
				joined = a.inner
			case other.Atom.kind == AtomMod && upper.Mod(other.Atom.divisor).Equal(digit):
				joined = a.inner.Mod(a.divisor * other.Atom.divisor)
			default:
				continue
			}
			if slices.ContainsFunc(joined.terms, func(t Term) bool { return t.Atom.key == a.key }) {
				continue // Mod splits it again
			}
			rest := slices.DeleteFunc(slices.Clone(i.terms), func(t Term) bool { return t == term || t == other })
			return Index{rest, i.offset}.AddTimes(joined, term.Scale)
		}
	}
	return i
}

func floorDiv(a, n int) int {
	if a%n < 0 {
		return a/n - 1
	}
	return a / n
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
