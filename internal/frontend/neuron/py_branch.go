package neuron

import (
	"maps"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// branch runs then where the condition holds and otherwise elsewhere.
func (in *interpreter) branch(at ast.Ast, condition *ir.Expr, then, otherwise func()) {
	switch {
	case condition.Is(1):
		then()
	case condition.Is(0):
		otherwise()
	default:
		in.spend(at, len(in.variables)/4)
		before := maps.Clone(in.variables)
		in.trace.Under(condition, then)
		taken := in.variables
		in.variables = before
		in.trace.Under(condition.Not(), otherwise)
		in.variables = in.merge(at, condition, taken, in.variables)
	}
}

// choose is branch for expressions.
func (in *interpreter) choose(at ast.Ast, condition *ir.Expr, then, otherwise func() value) value {
	var a, b value
	in.branch(at, condition, func() { a = then() }, func() { b = otherwise() })
	switch {
	case condition.Is(1):
		return a
	case condition.Is(0):
		return b
	}
	return in.usable(at, "this", in.selectValue(at, condition, a, b))
}

func (in *interpreter) merge(at ast.Ast, condition *ir.Expr, then, otherwise variables) variables {
	merged := maps.Clone(otherwise)
	maps.Copy(merged, then)
	for name := range merged {
		a, inThen := then[name]
		b, inOtherwise := otherwise[name]
		local := !isAttribute(name) && name[0] != '$'
		switch {
		case local && inOtherwise && then.flag(returned).Is(1):
			merged[name] = b
		case local && otherwise.flag(returned).Is(1), name == result && inThen != inOtherwise:
		case !inThen:
			merged[name] = in.selectPartial(at, condition, partial{where: boolean(false)}, asPartial(b))
		case !inOtherwise:
			merged[name] = in.selectPartial(at, condition, asPartial(a), partial{where: boolean(false)})
		default:
			merged[name] = in.selectPartial(at, condition, asPartial(a), asPartial(b))
		}
	}
	return merged
}

func asPartial(v value) partial {
	if p, ok := v.(partial); ok {
		return p
	}
	return partial{v, boolean(true)}
}

func (in *interpreter) selectPartial(at ast.Ast, condition *ir.Expr, a, b partial) value {
	merged := partial{a.value, selectNumber(condition, a.where, b.where)}
	if a.where.Is(0) {
		merged.value = b.value
	} else if !b.where.Is(0) {
		merged.value = in.selectValue(at, condition, a.value, b.value)
	}
	if merged.where.Is(1) {
		return merged.value
	}
	return merged
}

func (in *interpreter) selectValue(at ast.Ast, condition *ir.Expr, a, b value) value {
	return in.combine(at, []value{a, b}, func(sides []*ir.Expr) *ir.Expr { return selectNumber(condition, sides[0], sides[1]) })
}

// selectNumber is ir.Select. It keeps bools as logic, in which the flags of jumps simplify.
func selectNumber(condition, a, b *ir.Expr) *ir.Expr {
	if a.DType() == ir.Bool && b.DType() == ir.Bool && a.Key() != b.Key() {
		return condition.And(a).Or(condition.Not().And(b))
	}
	return ir.Select(condition, a, b)
}

// combine makes one value of several that have the same form, number by number.
func (in *interpreter) combine(at ast.Ast, options []value, pick func([]*ir.Expr) *ir.Expr) value {
	if numbers, ok := allOf[*ir.Expr](options); ok {
		return pick(numbers)
	}
	tuples, ok := allOf[tuple](options)
	switch {
	case ok && !slices.ContainsFunc(tuples, func(t tuple) bool { return len(t) != len(tuples[0]) }):
		in.spend(at, len(tuples)*len(tuples[0]))
		combined := make(tuple, len(tuples[0]))
		for n := range combined {
			column := make([]value, len(tuples))
			for k, t := range tuples {
				column[k] = t[n]
			}
			combined[n] = in.combine(at, column, pick)
		}
		return combined
	case !ok && !slices.ContainsFunc(options, func(v value) bool { _, isTuple := v.(tuple); return isTuple || v != options[0] }):
		return options[0]
	}
	return unusable("depends on a choice between things that are not all numbers: choose between their elements")
}

func allOf[T any](values []value) ([]T, bool) {
	typed := make([]T, len(values))
	for n, v := range values {
		var ok bool
		if typed[n], ok = v.(T); !ok {
			return nil, false
		}
	}
	return typed, true
}

// usable returns the value of a variable that is being read.
func (in *interpreter) usable(at ast.Ast, name string, v value) value {
	if p, ok := v.(partial); ok {
		if !in.trace.Holds(p.where) {
			in.fail(at, "%s is not set on every path to here: give it a value before the if", name)
		}
		v = p.value
	}
	if reason, ok := v.(unusable); ok {
		in.fail(at, "%s %s", name, reason)
	}
	return v
}
