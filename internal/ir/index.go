package ir

import (
	"cmp"
	"slices"
	"strconv"
)

// Var is a loop variable that runs from 0 up to its extent.
type Var struct {
	name   string
	extent int
	atom   Atom
}

// NewVar returns a variable that is distinct from all others. The name is only for reading.
func NewVar(name string, extent int) *Var {
	v := &Var{name: name, extent: extent}
	serial := serials.Add(1)
	v.atom = Atom{kind: AtomVar, variable: v, high: extent - 1, serial: serial, key: Key{}.with(serial)}
	return v
}

// NewVars returns a variable for each extent, named by the prefix and its position.
func NewVars(prefix string, extents []int) []*Var {
	vars := make([]*Var, len(extents))
	for d, extent := range extents {
		vars[d] = NewVar(prefix+strconv.Itoa(d), extent)
	}
	return vars
}

// Name returns the name given to NewVar.
func (v *Var) Name() string { return v.name }

// Extent returns how many values v takes.
func (v *Var) Extent() int { return v.extent }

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
)

// Atom is a part of an Index that is not a sum.
type Atom struct {
	kind      AtomKind
	variable  *Var
	inner     Index
	divisor   int
	data      *Expr
	low, high int
	serial    uint64
	key       Key
}

// Kind says which of the accessors below apply.
func (a *Atom) Kind() AtomKind { return a.kind }

// Var returns the variable of an AtomVar, or else nil.
func (a *Atom) Var() *Var { return a.variable }

// Division returns the operands of an AtomDiv or AtomMod.
func (a *Atom) Division() (dividend Index, divisor int) { return a.inner, a.divisor }

// Data returns the expression of an AtomData, or else nil.
func (a *Atom) Data() *Expr { return a.data }

// Index returns a on its own as a subscript.
func (a *Atom) Index() Index { return Index{terms: []Term{{1, a}}} }

func compareAtoms(a, b *Atom) int {
	if a.key == b.key {
		return 0
	}
	if order := cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.serial, b.serial), cmp.Compare(a.divisor, b.divisor)); order != 0 {
		return order
	}
	order := slices.CompareFunc(a.inner.terms, b.inner.terms, func(s, t Term) int {
		return cmp.Or(compareAtoms(s.Atom, t.Atom), cmp.Compare(s.Scale, t.Scale))
	})
	return cmp.Or(order, cmp.Compare(a.inner.offset, b.inner.offset))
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
func (i Index) Add(j Index) Index { return i.merge(j).recombine() }

// Sub returns i - j.
func (i Index) Sub(j Index) Index { return i.Add(j.Times(-1)) }

func (i Index) merge(j Index) Index {
	if i.IsFixed() {
		return j.Plus(i.offset)
	}
	terms := slices.Clone(i.terms)
	for _, term := range j.terms {
		at := slices.IndexFunc(terms, func(t Term) bool { return t.Atom.key == term.Atom.key })
		if at < 0 {
			terms = append(terms, term)
		} else {
			terms[at].Scale += term.Scale
		}
	}
	terms = slices.DeleteFunc(terms, func(t Term) bool { return t.Scale == 0 })
	slices.SortFunc(terms, func(s, t Term) int { return compareAtoms(s.Atom, t.Atom) })
	return Index{terms, i.offset + j.offset}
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
	return low >= 0 && high < n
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
		a := term.Atom
		if a.variable == v || a.inner.Uses(v) || a.data != nil && a.data.Uses(v) {
			return true
		}
	}
	return false
}

// Vars returns the variables that occur in i, oldest first.
func (i Index) Vars() []*Var {
	var vars []*Var
	for _, term := range i.terms {
		switch a := term.Atom; a.kind {
		case AtomVar:
			vars = unite(vars, []*Var{a.variable})
		case AtomData:
			vars = unite(vars, a.data.vars)
		default:
			vars = unite(vars, a.inner.Vars())
		}
	}
	return vars
}

// unite merges two sorted sets, and shares memory with the first where it can.
func unite(a, b []*Var) []*Var {
	if len(a) == 0 {
		return b
	}
	for _, v := range b {
		at, found := slices.BinarySearchFunc(a, v, func(x, y *Var) int { return cmp.Compare(x.atom.serial, y.atom.serial) })
		if !found {
			a = slices.Insert(slices.Clip(a), at, v)
		}
	}
	return a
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
func Flatten(at []Index, shape []int) Index {
	var flat Index
	for d, i := range at {
		flat = flat.Times(shape[d]).Add(i)
	}
	return flat
}

// Unflatten is the inverse of Flatten. A position outside the array gives a first subscript outside it.
func Unflatten(flat Index, shape []int) []Index {
	at := make([]Index, len(shape))
	for d := len(shape) - 1; d > 0; d-- {
		size := max(shape[d], 1)
		at[d], flat = flat.Mod(size), flat.Div(size)
	}
	if len(at) > 0 {
		at[0] = flat
	}
	return at
}
