package ir

import (
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
)

// SizePrefix starts the name of the int64 scalar that holds a Size.
const SizePrefix = "$size."

// Size is a number that is known only at run time: the call gives it, or a stage counts it.
//
// An axis whose length depends on sizes has a limit. It keeps an extent too, the most that the limit can be, for which
// memory is planned. Its elements end at the limit: a variable stops there, and a read beyond it gives the fill.
//
//	x[i<n]                        with n from 3 to 512, so x has the extent 512
//	y[i<n-2] = sum(k<3) x[i+k]    has the extent 510, and needs no guard
type Size struct {
	tensor  *Tensor
	typical int
	atom    Atom
	pinned  atomic.Bool
}

// NewSize returns a size that each call gives, from least to most, in an input of its own. Schedules are
// chosen for the typical one. The name is an identifier that reaches generated code, so it is none of the user's.
func NewSize(name string, least, most, typical int) Index {
	if least == most {
		return Fixed(least)
	}
	return sizeIn(NewTensor(Input, SizePrefix+name, I64), least, most, typical)
}

// Count adds a stage that computes a size, which it holds between 0 and most.
func (b *Builder) Count(most int, value *Expr) Index {
	if most == 0 {
		return Index{}
	}
	t := b.Map(SizePrefix+"count"+strconv.Itoa(len(b.program.Stages)), nil, func([]Index) *Expr {
		return value.Cast(I64).Min(Const(I64, float64(most))).Max(Const(I64, 0))
	})
	return sizeIn(t, 0, most, (most+1)/2)
}

var countName = regexp.MustCompile(`count\d+`)

// RenumberCounts numbers the counts in printed code as they come, so that two pieces which differ only in them read the same.
func RenumberCounts(text string) string {
	numbers := map[string]int{}
	return countName.ReplaceAllStringFunc(text, func(name string) string {
		if _, met := numbers[name]; !met {
			numbers[name] = len(numbers)
		}
		return "count" + strconv.Itoa(numbers[name])
	})
}

func sizeIn(t *Tensor, least, most, typical int) Index {
	s := &Size{tensor: t, typical: min(max(typical, least), most)}
	s.atom = Atom{kind: AtomSize, size: s, low: least, high: most, serial: t.serial, key: Key{}.with(t.serial), sizes: []*Size{s}}
	t.holds = s
	return s.atom.seal(nil).Index()
}

// Tensor returns the scalar that holds s: an input, or for a count a computed tensor.
func (s *Size) Tensor() *Tensor { return s.tensor }

// Index returns s as an index, whose Bounds are its range.
func (s *Size) Index() Index { return s.atom.Index() }

// Name returns the name given to NewSize, or one made up for a count.
func (s *Size) Name() string { return s.tensor.name[len(SizePrefix):] }

// Pinned reports whether an axis that depends on s has been asked for its length as an int, which gave the extent.
// A front end that has done so has built a program that is wrong at other sizes.
func (s *Size) Pinned() bool { return s.pinned.Load() }

func pin(sizes []*Size) {
	for _, s := range sizes {
		if !s.Pinned() {
			s.pinned.Store(true)
		}
	}
}

// Int returns a length as a number, for code that cannot take one which varies. It pins the sizes in i, and gives the extent.
func (i Index) Int() int {
	pin(i.Sizes())
	return i.Extent()
}

// Extent returns the extent of an axis of length i. With a limit that is at least 2, so that its variable is never taken for 0.
func (i Index) Extent() int {
	if i.IsFixed() {
		return i.offset
	}
	_, high := i.Bounds()
	return max(high, 2)
}

// Sizes returns the sizes that i depends on, oldest first. The caller must not change them.
func (i Index) Sizes() (sizes []*Size) {
	for _, term := range i.terms {
		sizes = UniteSizes(sizes, term.Atom.sizes)
	}
	return sizes
}

// Sizes returns the sizes that e depends on, through the limits of the tensors that it reads too.
func (e *Expr) Sizes() []*Size { return e.sizes }

// Sizes returns the sizes that s needs.
func (s *Stage) Sizes() []*Size {
	sizes := UniteSizes(s.Body.sizes, s.Out.sizes)
	for _, v := range s.Vars() {
		sizes = UniteSizes(sizes, v.size.Sizes())
	}
	for _, i := range s.Target {
		sizes = UniteSizes(sizes, i.Sizes())
	}
	if s.Stream != nil {
		sizes = UniteSizes(UniteSizes(sizes, s.Stream.First.sizes), s.Stream.End.sizes)
	}
	return sizes
}

// UniteSizes merges two sets that are sorted by age, and changes neither.
func UniteSizes(a, b []*Size) []*Size {
	if len(a) == 0 {
		return b
	}
	for _, s := range b {
		if at, found := slices.BinarySearchFunc(a, s, func(x, y *Size) int { return compareAtoms(&x.atom, &y.atom) }); !found {
			a = slices.Insert(slices.Clip(a), at, s)
		}
	}
	return a
}

// Given returns i with each size replaced by its value.
func (i Index) Given(value func(*Size) int) Index {
	if len(i.Sizes()) == 0 {
		return i
	}
	return (&rewriter{sizes: value}).index(i)
}

// Typical returns i at the typical value of each size.
func (i Index) Typical() Index { return i.Given(func(s *Size) int { return s.typical }) }

// Usual returns the length of an axis at the typical sizes, for cost models. With a limit it is at least 1.
func (i Index) Usual() int {
	if i.IsFixed() {
		return i.offset
	}
	return TypicalCall.Of(i)
}

// Requirement is a condition on the sizes of a call, without which a program is not the model's.
type Requirement struct {
	Margin Index // must not be negative
	Layer  string
	What   string // such as "the window fits its input"
}

// Require notes that the program is right only where margin is not negative. It returns false if that can never be.
// A margin that depends on a count becomes a Check.
func (b *Builder) Require(margin Index, what string) bool {
	switch _, high := margin.Bounds(); {
	case high < 0:
		return false
	case margin.IsNonNegative():
	case slices.ContainsFunc(margin.Sizes(), func(s *Size) bool { return s.tensor.role == Computed }):
		b.Check(b.Map("margin", nil, func([]Index) *Expr { return Value(margin) }), 0, high, "the margin by which "+what)
	case !slices.ContainsFunc(b.program.Requirements, func(r Requirement) bool { return r.Margin.Equal(margin) }):
		b.program.Requirements = append(b.program.Requirements, Requirement{margin, b.layer, what})
	}
	return true
}

// Same reports whether two lengths can be equal, and then requires that they are.
// A size that has to be one constant is pinned, since the program would serve no other.
func (b *Builder) Same(x, y Index) bool {
	const what = "the sizes of its operands agree"
	difference := x.Sub(y)
	if low, high := difference.Bounds(); low > 0 || high < 0 {
		return false
	}
	if x.IsFixed() != y.IsFixed() && len(difference.terms) == 1 && difference.terms[0].Atom.kind == AtomSize && difference.Sizes()[0].tensor.role == Input {
		pin(difference.Sizes())
	}
	return b.Require(difference, what) && b.Require(difference.Times(-1), what)
}

// SameShape is Same for each axis.
func (b *Builder) SameShape(x, y Shape) bool { return slices.EqualFunc(x, y, b.Same) }
