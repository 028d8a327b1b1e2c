package ir

import (
	"math"
	"slices"
	"sync/atomic"
)

// Expr is a scalar expression. Operands of different types are promoted in the
// order bool, uint8, int32, int64, float32, float64; see [Num] for the exception.
type Expr struct {
	op     Op
	dtype  DType
	weak   bool // takes the type of what it is combined with
	args   []*Expr
	tensor *Tensor
	at     []Index
	number float64
	vars   []*Var
	sizes  []*Size
	key    Key
	nodes  atomic.Pointer[[]*Expr] // see allNodes
}

// seal computes what is derived from e's other fields.
func (e *Expr) seal() *Expr {
	e.key = Key{}.with(uint64(e.op)<<8 | uint64(e.dtype)).with(math.Float64bits(e.number))
	if e.tensor != nil {
		e.key, e.sizes = e.key.with(e.tensor.serial), e.tensor.sizes
	}
	for _, i := range e.at {
		e.key, e.sizes = e.key.withKey(i.Key()), UniteSizes(e.sizes, i.Sizes())
	}
	e.vars = varsOf(e.at...)
	for _, arg := range e.args {
		e.key, e.vars, e.sizes = e.key.withKey(arg.key), unite(e.vars, arg.vars), UniteSizes(e.sizes, arg.sizes)
	}
	return e
}

// Op returns the operation at e's root.
func (e *Expr) Op() Op { return e.op }

// DType returns the type of e's value.
func (e *Expr) DType() DType { return e.dtype }

// Args returns e's operands, which the caller must not change.
func (e *Expr) Args() []*Expr { return e.args }

// Tensor returns the tensor of an OpRead.
func (e *Expr) Tensor() *Tensor { return e.tensor }

// Indices returns the subscripts of an OpRead, or the one index of an OpValue,
// OpInRange or OpChoose. The caller must not change them.
func (e *Expr) Indices() []Index { return e.at }

// Number returns the value of an OpConst, the fill of an OpRead, the limit of an OpInRange, or the largest product of a Dot.
func (e *Expr) Number() float64 { return e.number }

// Key identifies e.
func (e *Expr) Key() Key { return e.key }

// Vars returns the variables that e depends on, oldest first. The caller must not change them.
func (e *Expr) Vars() []*Var { return e.vars }

// Uses reports whether e depends on v.
func (e *Expr) Uses(v *Var) bool { return slices.Contains(e.vars, v) }

// Is reports whether e is the constant x.
func (e *Expr) Is(x float64) bool { return e.op == OpConst && e.number == x }

// Const returns a constant of the given type.
func Const(dtype DType, x float64) *Expr {
	if x = convert(x, dtype); x == 1 || math.Float64bits(x) == 0 {
		return zerosAndOnes[dtype][int(x)]
	}
	return newConst(dtype, false, x)
}

// zerosAndOnes holds the constants that guards and sums make all the time.
var zerosAndOnes = func() (table [len(dtypes)][2]*Expr) {
	for dtype := range table {
		table[dtype] = [2]*Expr{newConst(DType(dtype), false, 0), newConst(DType(dtype), false, 1)}
	}
	return table
}()

func newConst(dtype DType, weak bool, x float64) *Expr {
	return (&Expr{op: OpConst, dtype: dtype, weak: weak, number: x}).seal()
}

// Num returns an untyped number, like a constant in Go: it takes the type of
// what it is combined with. With an integer, a fraction gives an untyped float.
func Num(x float64) *Expr { return newConst(F64, true, x) }

// Value returns the number that an index stands for, as an int64.
func Value(i Index) *Expr {
	if i.IsFixed() {
		return Const(I64, float64(i.offset))
	}
	return (&Expr{op: OpValue, dtype: I64, at: []Index{i}}).seal()
}

// InRange returns whether 0 <= i < n. Passes understand it better than comparisons of a Value.
func InRange(i Index, n int) *Expr {
	if low, high := i.Bounds(); i.Within(n) || high < 0 || low >= n || n <= 0 {
		return Const(Bool, truth(i.Within(n)))
	}
	return (&Expr{op: OpInRange, dtype: Bool, at: []Index{i}, number: float64(n)}).seal()
}

// Choose returns options[i], or the last option if i is outside them.
func Choose(i Index, options ...*Expr) *Expr {
	options = slices.Clone(options)
	dtype, weak := promote(options)
	if !slices.ContainsFunc(options, func(o *Expr) bool { return o.key != options[0].key }) {
		return options[0]
	}
	if i.IsFixed() {
		return options[chosen(i.offset, len(options))]
	}
	return (&Expr{op: OpChoose, dtype: dtype, weak: weak, at: []Index{i}, args: options}).seal()
}

func chosen(i, options int) int {
	if i < 0 || i >= options {
		return options - 1
	}
	return i
}

// Select returns then where the condition holds, and otherwise elsewhere.
// Nothing comes from the side not taken, not even a NaN in the gradient.
func Select(condition, then, otherwise *Expr) *Expr {
	condition = condition.Cast(Bool)
	sides := []*Expr{then, otherwise}
	dtype, weak := promote(sides)
	switch {
	case condition.Is(1) || sides[0].key == sides[1].key:
		return sides[0]
	case condition.Is(0):
		return sides[1]
	case condition.op == OpNot:
		return Select(condition.args[0], sides[1], sides[0])
	}
	return (&Expr{op: OpSelect, dtype: dtype, weak: weak, args: []*Expr{condition, sides[0], sides[1]}}).seal()
}

// Cast converts e as C does: floats are truncated, and anything but 0 is true.
func (e *Expr) Cast(dtype DType) *Expr {
	switch {
	case e.dtype == dtype && !e.weak:
		return e
	case e.op == OpConst:
		return Const(dtype, e.number)
	case e.weak && dtype.IsFloat():
		return e.settle(dtype, map[*Expr]*Expr{})
	}
	return (&Expr{op: OpCast, dtype: dtype, args: []*Expr{e}}).seal()
}

// settle gives an untyped expression a float type throughout.
func (e *Expr) settle(dtype DType, done map[*Expr]*Expr) *Expr {
	if !e.weak {
		return e
	}
	if done[e] == nil {
		typed := &Expr{op: e.op, dtype: dtype, at: e.at, number: e.number}
		for _, arg := range e.args {
			typed.args = append(typed.args, arg.settle(dtype, done))
		}
		done[e] = typed.seal()
	}
	return done[e]
}

// weakFloat returns an integer or bool expression as an untyped float.
func (e *Expr) weakFloat() *Expr {
	switch {
	case e.dtype.IsFloat():
		return e
	case e.op == OpConst:
		return Num(e.number)
	}
	return (&Expr{op: OpCast, dtype: F64, weak: true, args: []*Expr{e}}).seal()
}

var promotionRank = [...]int{Bool: 1, U8: 2, U16: 3, I32: 4, I64: 5, F32: 6, F64: 7}

// promote converts the operands, in place, to their common type.
func promote(operands []*Expr) (dtype DType, weak bool) {
	rank, fraction, untyped := 0, false, false
	for _, e := range operands {
		if e.weak {
			untyped = true
			fraction = fraction || e.op != OpConst || e.number != math.Trunc(e.number)
		} else if promotionRank[e.dtype] > rank {
			dtype, rank = e.dtype, promotionRank[e.dtype]
		}
	}
	weak = rank == 0 || untyped && !dtype.IsFloat() && (fraction || dtype == Bool)
	if weak {
		dtype = F64
	}
	for k, e := range operands {
		if weak {
			operands[k] = e.weakFloat()
		} else {
			operands[k] = e.Cast(dtype)
		}
	}
	return dtype, weak
}

// Index returns e, truncated to an integer, as a subscript.
func (e *Expr) Index() Index {
	e = e.Cast(I64)
	switch e.op {
	case OpConst:
		return Fixed(int(max(-unbounded, min(e.number, unbounded))))
	case OpValue:
		return e.at[0]
	}
	if i, n, ok := e.byLimit(); ok {
		switch {
		case e.op == OpMul:
			return i.Mul(n)
		case e.op == OpDiv && n.IsNonNegative():
			return i.DivBy(n)
		case e.op == OpRem && n.IsNonNegative():
			return i.ModBy(n)
		}
	}
	low, high := e.bounds()
	return dataAtom(e, low, high).Index()
}

func dataAtom(e *Expr, low, high int) *Atom {
	return (&Atom{kind: AtomData, data: e, low: low, high: high, serial: serials.Add(1), key: e.key.with(uint64(AtomData)), sizes: e.sizes}).seal(e.vars)
}

// bounds sees through the clamping of an int64 expression.
func (e *Expr) bounds() (low, high int) {
	switch e.op {
	case OpConst, OpValue:
		return e.Index().Bounds()
	case OpMin, OpMax:
		lowA, highA := e.args[0].bounds()
		lowB, highB := e.args[1].bounds()
		if e.op == OpMin {
			return min(lowA, lowB), min(highA, highB)
		}
		return max(lowA, lowB), max(highA, highB)
	}
	return -unbounded, unbounded
}
