package emit

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// indexKey and vectorIndexKey keep indices apart from expressions in a scope.
type (
	indexKey       ir.Key
	vectorIndexKey ir.Key
)

// Index returns an index without lanes as a C long.
func (e *Emitter) Index(i ir.Index) Value {
	sum := Value{Expr: Number(0)}
	for _, term := range e.terms(i) {
		sum = Value{addScaled(sum.Expr, term.Expr, term.scale), term.depth}
	}
	return Value{addScaled(sum.Expr, Number(1), i.Offset()), sum.depth}
}

type scaledValue struct {
	Value
	scale int
}

// terms returns the terms of i, outermost first.
func (e *Emitter) terms(i ir.Index) []scaledValue {
	var terms []scaledValue
	for _, term := range i.Terms() {
		terms = append(terms, scaledValue{e.atom(term.Atom), term.Scale})
	}
	slices.SortStableFunc(terms, func(a, b scaledValue) int { return a.depth - b.depth })
	return terms
}

func addScaled(sum, x cast.Expr, scale int) cast.Expr {
	if scale < 0 {
		return cast.Binary("-", sum, cast.Binary("*", x, Number(-scale)))
	}
	return cast.Binary("+", sum, cast.Binary("*", x, Number(scale)))
}

func (e *Emitter) atom(a *ir.Atom) Value {
	switch a.Kind() {
	case ir.AtomVar:
		v, ok := e.vars[a.Var()]
		if !ok {
			e.fail(fmt.Errorf("variable %s has no loop", a.Var().Name()))
			return Value{Expr: Number(0)}
		}
		return v
	case ir.AtomSize, ir.AtomData:
		return e.once(indexKey(a.Index().Key()), func() Value { return e.runTime(a) })
	}
	return e.once(indexKey(a.Index().Key()), func() Value {
		dividend, divisor := a.Division()
		function := map[ir.AtomKind]string{ir.AtomDiv: "quotient", ir.AtomMod: "modulo"}[a.Kind()]
		if low, _ := dividend.Bounds(); low < 0 {
			function = map[ir.AtomKind]string{ir.AtomDiv: "floor_div", ir.AtomMod: "floor_mod"}[a.Kind()]
		}
		x := e.Index(dividend)
		return e.define("j", constant(e.IndexType), cast.Call(function, x.Expr, Number(divisor)), x)
	})
}

// runTime returns a size, or an atom of data. Sizes, and what is made of them, have the type of indices
// where that is sure to hold them: a GPU takes several times as long over 64 bits.
func (e *Emitter) runTime(a *ir.Atom) Value {
	isSmall := func(i ir.Index) bool { return i.Within(1 << 29) }
	x := a.Data()
	if a.Kind() == ir.AtomSize {
		x = a.Size().Tensor().At()
	}
	if len(a.Index().Sizes()) == 0 || !isSmall(a.Index()) {
		return e.Value(x)
	}
	isOperand := func(arg *ir.Expr) bool { return arg.Op() == ir.OpValue && isSmall(arg.Index()) }
	args, function := x.Args(), map[ir.Op]string{ir.OpDiv: "quotient", ir.OpRem: "modulo"}[x.Op()]
	if function == "" && x.Op() != ir.OpMul || !isOperand(args[0]) || !isOperand(args[1]) {
		wide := e.Value(x)
		return e.define("n", constant(e.IndexType), cast.Cast(e.IndexType, wide.Expr), wide)
	}
	i, n := e.Index(args[0].Index()), e.Index(args[1].Index())
	result := cast.Binary("*", i.Expr, n.Expr)
	if function != "" {
		result = cast.Cond(e.Value(ir.Below(ir.Index{}, args[1].Index())).Expr, cast.Call(function, i.Expr, n.Expr), Number(0))
	}
	return e.define("j", constant(e.IndexType), result, i, n)
}

// vectorIndex returns an index that has lanes, as int32 if that holds it and else as int64.
func (e *Emitter) vectorIndex(i ir.Index, lane *ir.Var) (Value, ir.DType) {
	dtype := ir.I64
	if low, high := i.Bounds(); low > math.MinInt32/2 && high < math.MaxInt32/2 {
		dtype = ir.I32
	}
	return e.once(vectorIndexKey(i.Key()), func() Value {
		scale := i.Scale(lane)
		if first := i.Sub(lane.Index().Times(scale)); !first.Uses(lane) {
			steps := e.vectorOf(dtype, lane.Extent(), func(l int) Value { return Value{Expr: Number(l * scale)} })
			start := e.Index(first)
			return e.define("j", constant(VectorType(dtype)), cast.Binary("+", steps.Expr, cast.Cast(ScalarType(dtype), start.Expr)), start)
		}
		lanes := e.vectorOf(dtype, lane.Extent(), func(l int) Value { return e.Index(i.Substitute(atLane(lane, l))) })
		return e.define("j", constant(VectorType(dtype)), lanes.Expr, lanes)
	}), dtype
}

func atLane(lane *ir.Var, l int) map[*ir.Var]ir.Index { return map[*ir.Var]ir.Index{lane: ir.Fixed(l)} }

// vectorOf returns a vector literal of the first lanes.
func (e *Emitter) vectorOf(dtype ir.DType, active int, lane func(l int) Value) Value {
	elements, depth := make([]cast.Expr, active), 0
	for l := range elements {
		v := lane(l)
		elements[l], depth = v.Expr, max(depth, v.depth)
	}
	return Value{cast.Literal(VectorType(dtype), elements...), depth}
}
