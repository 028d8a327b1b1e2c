package c

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/ir"
)

// indexKey and vectorIndexKey keep indices apart from expressions in a scope.
type (
	indexKey       ir.Key
	vectorIndexKey ir.Key
)

// index returns an index without lanes as a C long.
func (e *emitter) index(i ir.Index) value {
	sum := value{Expr: number(0)}
	for _, term := range e.terms(i) {
		sum = value{addScaled(sum.Expr, term.Expr, term.scale), term.depth}
	}
	return value{addScaled(sum.Expr, number(1), i.Offset()), sum.depth}
}

type scaledValue struct {
	value
	scale int
}

// terms returns the terms of i, outermost first.
func (e *emitter) terms(i ir.Index) []scaledValue {
	var terms []scaledValue
	for _, term := range i.Terms() {
		terms = append(terms, scaledValue{e.atom(term.Atom), term.Scale})
	}
	slices.SortStableFunc(terms, func(a, b scaledValue) int { return a.depth - b.depth })
	return terms
}

func addScaled(sum, x cast.Expr, scale int) cast.Expr {
	if scale < 0 {
		return cast.Binary("-", sum, cast.Binary("*", x, number(-scale)))
	}
	return cast.Binary("+", sum, cast.Binary("*", x, number(scale)))
}

func (e *emitter) atom(a *ir.Atom) value {
	switch a.Kind() {
	case ir.AtomVar:
		v, ok := e.vars[a.Var()]
		if !ok {
			e.fail(fmt.Errorf("variable %s has no loop", a.Var().Name()))
			return value{Expr: number(0)}
		}
		return v
	case ir.AtomData:
		return e.value(a.Data())
	}
	return e.once(indexKey(a.Index().Key()), func() value {
		dividend, divisor := a.Division()
		function := map[ir.AtomKind]string{ir.AtomDiv: "quotient", ir.AtomMod: "modulo"}[a.Kind()]
		if low, _ := dividend.Bounds(); low < 0 {
			function = map[ir.AtomKind]string{ir.AtomDiv: "floor_div", ir.AtomMod: "floor_mod"}[a.Kind()]
		}
		x := e.index(dividend)
		return e.define("j", "const long", cast.Call(function, x.Expr, number(divisor)), x)
	})
}

// vectorIndex returns an index that has lanes, as int32 if that holds it and else as int64.
func (e *emitter) vectorIndex(i ir.Index, lane *ir.Var) (value, ir.DType) {
	dtype := ir.I64
	if low, high := i.Bounds(); low > math.MinInt32/2 && high < math.MaxInt32/2 {
		dtype = ir.I32
	}
	return e.once(vectorIndexKey(i.Key()), func() value {
		scale := i.Scale(lane)
		if first := i.Sub(lane.Index().Times(scale)); !first.Uses(lane) {
			steps := e.vectorOf(dtype, lane.Extent(), func(l int) value { return value{Expr: number(l * scale)} })
			start := e.index(first)
			return e.define("j", constant(vectorType(dtype)), cast.Binary("+", steps.Expr, cast.Cast(scalarType(dtype), start.Expr)), start)
		}
		lanes := e.vectorOf(dtype, lane.Extent(), func(l int) value { return e.index(i.Substitute(atLane(lane, l))) })
		return e.define("j", constant(vectorType(dtype)), lanes.Expr, lanes)
	}), dtype
}

func atLane(lane *ir.Var, l int) map[*ir.Var]ir.Index { return map[*ir.Var]ir.Index{lane: ir.Fixed(l)} }

// vectorOf returns a vector literal of the first lanes.
func (e *emitter) vectorOf(dtype ir.DType, active int, lane func(l int) value) value {
	elements, depth := make([]cast.Expr, active), 0
	for l := range elements {
		v := lane(l)
		elements[l], depth = v.Expr, max(depth, v.depth)
	}
	return value{cast.Literal(vectorType(dtype), elements...), depth}
}
