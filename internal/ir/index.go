package ir

import (
	"cmp"
	"slices"
	"strconv"
)

// Var is a loop variable that runs from 0 up to its extent, or up to its limit if it has one; see Size.
type Var struct {
	name   string
	extent int
	size   Index
	atom   Atom
}

// NewVar returns a variable that is distinct from all others. The name is only for reading.
func NewVar(name string, extent int) *Var { return NewVarBelow(name, Fixed(extent)) }

// NewVarBelow is NewVar for a length that may be a limit.
func NewVarBelow(name string, size Index) *Var {
	v := &Var{name: name, extent: size.Extent(), size: size}
	serial := serials.Add(1)
	v.atom = Atom{kind: AtomVar, variable: v, high: v.extent - 1, serial: serial, key: Key{}.with(serial)}
	v.atom.seal([]*Var{v})
	return v
}

// NewVars returns a variable for each axis, named by the prefix and its position.
func NewVars(prefix string, shape Shape) []*Var {
	vars := make([]*Var, len(shape))
	for d, size := range shape {
		vars[d] = NewVarBelow(prefix+strconv.Itoa(d), size)
	}
	return vars
}

// Name returns the name given to NewVar.
func (v *Var) Name() string { return v.name }

// Extent returns the most values that v takes.
func (v *Var) Extent() int { return v.extent }

// Size returns how many values v takes: its limit, or else its extent.
func (v *Var) Size() Index { return v.size }

// IsLimited reports whether v has a limit.
func (v *Var) IsLimited() bool { return !v.size.IsFixed() }

// Index returns v as a subscript. A variable with one value is the constant 0.
func (v *Var) Index() Index {
	if v.extent <= 1 {
		return Index{}
	}
	return v.atom.Index()
}

// AtomKind tells the kinds of Atom apart.
type AtomKind uint8

// The kinds of Atom.
const (
	AtomVar  AtomKind = iota // a variable
	AtomDiv                  // an index divided by a constant, rounded down
	AtomMod                  // the remainder of that division, never negative
	AtomData                 // an integer expression
	AtomSize                 // a Size
)

// Atom is a part of an Index that is not a sum.
type Atom struct {
	kind      AtomKind
	variable  *Var
	inner     Index
	divisor   int
	data      *Expr
	factors   []Index // of a product; see Index.Mul
	size      *Size
	sizes     []*Size // that occur in it
	low, high int
	serial    uint64
	key       Key
	vars      []*Var // that occur in it, oldest first
	alone     [1]Term
}

func (a *Atom) seal(vars []*Var) *Atom {
	a.vars, a.alone[0] = vars, Term{1, a}
	return a
}

// Kind says which of the accessors below apply.
func (a *Atom) Kind() AtomKind { return a.kind }

// Var returns the variable of an AtomVar, or else nil.
func (a *Atom) Var() *Var { return a.variable }

// Division returns the operands of an AtomDiv or AtomMod.
func (a *Atom) Division() (dividend Index, divisor int) { return a.inner, a.divisor }

// Data returns the expression of an AtomData, or else nil.
func (a *Atom) Data() *Expr { return a.data }

// Size returns the size of an AtomSize, or else nil.
func (a *Atom) Size() *Size { return a.size }

// Index returns a on its own as a subscript.
func (a *Atom) Index() Index { return Index{terms: a.alone[:]} }

func compareAtoms(a, b *Atom) int {
	if a.key == b.key {
		return 0
	}
	if order := cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.serial, b.serial), cmp.Compare(a.divisor, b.divisor)); order != 0 {
		return order
	}
	return cmp.Or(compareIndices(a.inner, b.inner), slices.CompareFunc(a.factors, b.factors, compareIndices))
}

func compareIndices(i, j Index) int {
	order := slices.CompareFunc(i.terms, j.terms, func(s, t Term) int {
		return cmp.Or(compareAtoms(s.Atom, t.Atom), cmp.Compare(s.Scale, t.Scale))
	})
	return cmp.Or(order, cmp.Compare(i.offset, j.offset))
}

// Term is a multiple of an Atom.
type Term struct {
	Scale int
	Atom  *Atom
}

// Index is a subscript: a constant plus terms, in a normal form. The zero Index is the constant 0.
type Index struct {
	terms  []Term // sorted by compareAtoms, each atom once, no zero scale
	offset int
}

// Fixed returns a constant subscript.
func Fixed(n int) Index { return Index{offset: n} }

// Terms returns the terms of i, which the caller must not change.
func (i Index) Terms() []Term { return i.terms }

// Offset returns the constant part of i.
func (i Index) Offset() int { return i.offset }

// IsFixed reports whether i is a constant.
func (i Index) IsFixed() bool { return len(i.terms) == 0 }

// Key identifies i.
func (i Index) Key() Key {
	key := Key{}.with(uint64(i.offset))
	for _, term := range i.terms {
		key = key.with(uint64(term.Scale)).withKey(term.Atom.key)
	}
	return key
}

// Equal reports whether i and j have the same normal form.
func (i Index) Equal(j Index) bool {
	return i.offset == j.offset && slices.EqualFunc(i.terms, j.terms, func(s, t Term) bool {
		return s.Scale == t.Scale && s.Atom.key == t.Atom.key
	})
}

// Plus returns i + n.
func (i Index) Plus(n int) Index { return Index{i.terms, i.offset + n} }

// Times returns i * n.
func (i Index) Times(n int) Index {
	if n == 0 {
		return Index{}
	}
	if n == 1 {
		return i
	}
	terms := make([]Term, len(i.terms))
	for k, term := range i.terms {
		terms[k] = Term{term.Scale * n, term.Atom}
	}
	return Index{terms, i.offset * n}
}

// Add returns i + j.
func (i Index) Add(j Index) Index { return i.AddTimes(j, 1) }

// Sub returns i - j.
func (i Index) Sub(j Index) Index { return i.AddTimes(j, -1) }

// AddTimes returns i + j*n.
func (i Index) AddTimes(j Index, n int) Index { return i.merge(j, n).recombine() }

// merge is AddTimes that leaves digits as they are.
func (i Index) merge(j Index, n int) Index {
	switch {
	case i.IsFixed():
		return j.Times(n).Plus(i.offset)
	case j.IsFixed():
		return i.Plus(j.offset * n)
	}
	var room [8]Term
	return Index{normalised(addTerms(append(room[:0], i.terms...), j.terms, n)), i.offset + j.offset*n}
}

// addTerms adds n times the terms to a sum, in place and in no order.
func addTerms(sum, terms []Term, n int) []Term {
	for _, term := range terms {
		if at := slices.IndexFunc(sum, func(t Term) bool { return t.Atom.key == term.Atom.key }); at >= 0 {
			sum[at].Scale += n * term.Scale
		} else {
			sum = append(sum, Term{n * term.Scale, term.Atom})
		}
	}
	return sum
}

// normalised returns a copy of a sum in normal form.
func normalised(sum []Term) []Term {
	terms := make([]Term, 0, len(sum))
	for _, term := range sum {
		if term.Scale != 0 {
			terms = append(terms, term)
		}
	}
	slices.SortFunc(terms, func(s, t Term) int { return compareAtoms(s.Atom, t.Atom) })
	return terms
}

// unbounded stands for the bounds of an index that depends on data.
const unbounded = 1 << 44

// Bounds returns numbers that i never goes below or above.
func (i Index) Bounds() (low, high int) {
	low, high = i.offset, i.offset
	for _, term := range i.terms {
		if term.Atom.low <= -unbounded || term.Atom.high >= unbounded {
			return -unbounded, unbounded
		}
		a, b := term.Scale*term.Atom.low, term.Scale*term.Atom.high
		low, high = low+min(a, b), high+max(a, b)
	}
	return low, high
}

// Within reports whether 0 <= i < n is sure to hold.
func (i Index) Within(n int) bool {
	low, high := i.Bounds()
	return low >= 0 && high < n || len(i.Sizes()) > 0 && i.IsNonNegative() && Fixed(n-1).Sub(i).IsNonNegative()
}

// Scale returns the multiple of v among i's own terms. v may also occur inside other atoms.
func (i Index) Scale(v *Var) int {
	for _, term := range i.terms {
		if term.Atom.variable == v {
			return term.Scale
		}
	}
	return 0
}

// Uses reports whether v occurs anywhere in i.
func (i Index) Uses(v *Var) bool {
	for _, term := range i.terms {
		if slices.Contains(term.Atom.vars, v) {
			return true
		}
	}
	return false
}

// Vars returns the variables that occur in i, oldest first.
func (i Index) Vars() []*Var { return varsOf(i) }

func varsOf(indices ...Index) []*Var {
	var room [16]*Var
	vars := room[:0]
	for _, i := range indices {
		for _, term := range i.terms {
			vars = insertVars(vars, term.Atom.vars)
		}
	}
	return append([]*Var(nil), vars...)
}

// insertVars adds variables to a sorted set, in place.
func insertVars(set, vars []*Var) []*Var {
	for _, v := range vars {
		at := len(set)
		for at > 0 && set[at-1].atom.serial > v.atom.serial {
			at--
		}
		if at == 0 || set[at-1] != v {
			set = slices.Insert(set, at, v)
		}
	}
	return set
}

// unite merges two sorted sets, and returns one of them if it holds the other.
func unite(a, b []*Var) []*Var {
	if len(a) < len(b) {
		a, b = b, a
	}
	if !slices.ContainsFunc(b, func(v *Var) bool { return !slices.Contains(a, v) }) {
		return a
	}
	return insertVars(append(make([]*Var, 0, len(a)+len(b)), a...), b)
}

// Indices returns each variable as a subscript.
func Indices(vars []*Var) []Index {
	indices := make([]Index, len(vars))
	for d, v := range vars {
		indices[d] = v.Index()
	}
	return indices
}

// Flatten returns the row-major position of the subscripts in an array of the given shape.
func Flatten(at []Index, shape []int) Index { return Dims(shape...).Flatten(at) }

// Unflatten is the inverse of Flatten. A position outside the array gives a first subscript outside it.
func Unflatten(flat Index, shape []int) []Index { return Dims(shape...).Unflatten(flat) }
