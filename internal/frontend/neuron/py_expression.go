package neuron

import (
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"
	"github.com/go-python/gpython/py"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

func (in *interpreter) number(e ast.Expr) *ir.Expr { return in.asNumber(e, in.eval(e)) }

func (in *interpreter) condition(e ast.Expr) *ir.Expr { return in.number(e).Cast(ir.Bool) }

func (in *interpreter) eval(expression ast.Expr) value {
	in.spend(expression, 1)
	switch e := expression.(type) {
	case *ast.Num:
		return in.literal(e)
	case *ast.Str:
		return string(e.S)
	case *ast.NameConstant:
		if b, ok := e.Value.(py.Bool); ok {
			return boolean(bool(b))
		}
		return nil
	case *ast.Name:
		return in.lookup(e)
	case *ast.Attribute:
		return in.attribute(e)
	case *ast.Subscript:
		return in.subscript(e)
	case *ast.Call:
		return in.call(e)
	case *ast.UnaryOp:
		return in.unary(e)
	case *ast.BinOp:
		if _, ok := e.Left.(*ast.List); ok {
			in.fail(e, "a list cannot be repeated, joined or changed: build it in one step, as [f(k) for k in range(n)]")
		}
		return in.arithmetic(e, e.Op, in.number(e.Left), in.number(e.Right))
	case *ast.BoolOp:
		return in.logic(e.Op, e.Values)
	case *ast.Compare:
		return in.compare(e.Left, in.eval(e.Left), e.Ops, e.Comparators)
	case *ast.ListComp:
		return in.comprehend(e, e.Generators)
	case *ast.IfExp:
		return in.choose(e, in.condition(e.Test), func() value { return in.eval(e.Body) }, func() value { return in.eval(e.Orelse) })
	}
	elements, ok := elementsOf(expression)
	if !ok {
		in.fail(expression, "this gives no number: a generator goes straight into sum, min, max, any or all; for a list, write [... for ...]")
	}
	return in.evalAll(elements)
}

func (in *interpreter) evalAll(expressions []ast.Expr) tuple {
	values := make(tuple, len(expressions))
	for n, e := range expressions {
		values[n] = in.eval(e)
	}
	return values
}

func (in *interpreter) literal(e *ast.Num) *ir.Expr {
	switch n := e.N.(type) {
	case py.Int:
		return in.whole(float64(n))
	case *py.BigInt:
		x, _ := (*big.Int)(n).Float64()
		return in.whole(x)
	case py.Float:
		return ir.Const(in.trace.Float(), float64(n))
	}
	in.fail(e, "there are no complex numbers: compute the real and imaginary parts apart")
	return nil
}

func (in *interpreter) lookup(e *ast.Name) value {
	name := string(e.Id)
	if v, ok := in.variables[name]; ok {
		return in.usable(e, name, v)
	}
	if v, ok := in.globals[name]; ok {
		return v
	}
	if v := in.builtinValue(name); v != nil {
		return v
	}
	switch {
	case name == "self":
		in.fail(e, "self is not a value: use self.NAME in a method, and pass that")
	case len(in.calls) > 0:
		in.fail(e, "%s is read before it is set: give it a value first", name)
	}
	in.unknownName(e, slices.Concat(slices.Collect(maps.Keys(in.variables)), slices.Collect(maps.Keys(in.globals))))
	return nil
}

func (in *interpreter) attribute(e *ast.Attribute) value {
	name := nameOf(e)
	if v, ok := in.variables[name]; ok {
		return in.usable(e, name, v)
	}
	if nameOf(e.Value) == "self" && in.inMethod() {
		v, ok := in.members[string(e.Attr)]
		if !ok {
			in.unknownMember(e, string(e.Attr))
		}
		return in.settle(v)
	}
	if nameOf(e.Value) == mathModule {
		v := in.builtinValue(string(e.Attr))
		if v == nil {
			in.fail(e, "the language has no %s%s: define it with def", name, message.DidYouMean(string(e.Attr), allBuiltins))
		}
		return v
	}
	if e.Attr != "shape" {
		in.fail(e, "unknown attribute %q: a field has only .shape, and functions are called by name, as in exp(x)", e.Attr)
	}
	switch v := in.eval(e.Value).(type) {
	case *view:
		return integers(v.shape())
	case *ir.Expr:
		return tuple{}
	default:
		in.fail(e, "%s has no shape: use len(...)", describe(v))
		return nil
	}
}

func (in *interpreter) inMethod() bool {
	if len(in.calls) == 0 || in.class == nil {
		return false
	}
	current := in.calls[len(in.calls)-1]
	return in.class.methods[string(current.Name)] == current
}

func (in *interpreter) unknownMember(at ast.Ast, name string) {
	if _, backward := in.members["grad"]; !backward && (name == "grad" || strings.HasPrefix(name, gradientPrefix)) {
		in.fail(at, "self.%s exists only in backward", name)
	}
	known := slices.Sorted(maps.Keys(in.members))
	for variable := range in.variables {
		if isAttribute(variable) {
			known = append(known, attributeOf(variable))
		}
	}
	in.fail(at, "the neuron has no %q%s: name it under the layer's connect or shape, or declare it in the class",
		name, message.DidYouMean(name, known))
}

// logic is and and or, which give one of their operands, and look at no more of them than they must.
func (in *interpreter) logic(op ast.BoolOpNumber, operands []ast.Expr) value {
	v := in.number(operands[0])
	for _, operand := range operands[1:] {
		left, undecided := v, v.Cast(ir.Bool)
		if op == ast.Or {
			undecided = undecided.Not()
		}
		if left.DType() == ir.Bool {
			left = boolean(op == ast.Or)
		}
		v = in.choose(operand, undecided, func() value { return in.number(operand) }, func() value { return left }).(*ir.Expr)
	}
	return v
}

// compare evaluates a chain of comparisons from its left operand on.
func (in *interpreter) compare(at ast.Expr, left value, ops []ast.CmpOp, operands []ast.Expr) *ir.Expr {
	right := in.eval(operands[0])
	holds := in.comparison(at, ops[0], left, right)
	if len(ops) == 1 {
		return holds
	}
	rest := func() value { return in.compare(operands[0], right, ops[1:], operands[1:]) }
	return in.choose(at, holds, rest, func() value { return boolean(false) }).(*ir.Expr)
}

func (in *interpreter) comparison(at ast.Expr, op ast.CmpOp, a, b value) *ir.Expr {
	switch op {
	case ast.Eq:
		return in.equal(at, a, b)
	case ast.NotEq:
		return in.equal(at, a, b).Not()
	case ast.Lt:
		return less(in.asNumber(at, a), in.asNumber(at, b))
	case ast.LtE:
		return lessOrEqual(in.asNumber(at, a), in.asNumber(at, b))
	case ast.Gt:
		return in.comparison(at, ast.Lt, b, a)
	case ast.GtE:
		return in.comparison(at, ast.LtE, b, a)
	case ast.In:
		found := boolean(false)
		for _, item := range in.asTuple(at, b) {
			found = found.Or(in.equal(at, a, item))
		}
		return found
	case ast.NotIn:
		return in.comparison(at, ast.In, a, b).Not()
	}
	in.fail(at, "numbers have no identity: compare with == or != in place of is")
	return nil
}

func (in *interpreter) equal(at ast.Ast, a, b value) *ir.Expr {
	in.spend(at, 1)
	if words, ok := allOf[string]([]value{a, b}); ok {
		return boolean(words[0] == words[1])
	}
	tuples, ok := allOf[tuple]([]value{a, b})
	if !ok {
		return equal(in.asNumber(at, a), in.asNumber(at, b))
	}
	same := boolean(len(tuples[0]) == len(tuples[1]))
	for n := 0; n < len(tuples[0]) && !same.Is(0); n++ {
		same = same.And(in.equal(at, tuples[0][n], tuples[1][n]))
	}
	return same
}
