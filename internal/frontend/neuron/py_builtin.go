package neuron

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// mathModule may stand before the name of a built-in function or constant, as it must in Python.
const mathModule = "math"

var constants = map[string]float64{"inf": math.Inf(1), "nan": math.NaN(), "pi": math.Pi}

// The realFunctions give a float, and the wholeFunctions keep an integer an integer.
var (
	realFunctions = map[string]ir.Op{
		"sqrt": ir.OpSqrt, "exp": ir.OpExp, "expm1": ir.OpExpm1, "log": ir.OpLog, "log1p": ir.OpLog1p,
		"tanh": ir.OpTanh, "sigmoid": ir.OpSigmoid, "erf": ir.OpErf, "sin": ir.OpSin, "cos": ir.OpCos, "tan": ir.OpTan,
		"asin": ir.OpAsin, "acos": ir.OpAcos, "atan": ir.OpAtan, "sinh": ir.OpSinh, "cosh": ir.OpCosh,
	}
	wholeFunctions = map[string]ir.Op{
		"abs": ir.OpAbs, "sign": ir.OpSign, "floor": ir.OpFloor, "ceil": ir.OpCeil, "round": ir.OpRound, "stop_gradient": ir.OpStopGradient,
	}
)

// arities holds the least and most arguments of the other built-in functions.
var arities = map[string][2]int{
	"int": {1, 1}, "float": {1, 1}, "bool": {1, 1}, "pow": {2, 2}, "len": {1, 1}, "random": {0, 0}, "normal": {0, 2}, "uniform": {2, 2},
	"range": {1, 3}, "indices": {1, 1}, "enumerate": {1, 1}, "reversed": {1, 1}, "zip": {1, math.MaxInt},
	"sum": {1, 1}, "any": {1, 1}, "all": {1, 1}, "min": {1, math.MaxInt}, "max": {1, math.MaxInt},
}

var extremes = map[string]ir.Reducer{"min": ir.Min, "max": ir.Max}

func builtinNames() []string {
	return slices.Concat(slices.Collect(maps.Keys(constants)), slices.Collect(maps.Keys(realFunctions)),
		slices.Collect(maps.Keys(wholeFunctions)), slices.Collect(maps.Keys(arities)))
}

func isBuiltin(name string) bool { return slices.Contains(allBuiltins, name) }

var allBuiltins = builtinNames()

// builtinValue returns the constant or the function of a name, or nil.
func (in *interpreter) builtinValue(name string) value {
	if x, ok := constants[name]; ok {
		return ir.Const(in.trace.Float(), x)
	}
	if isBuiltin(name) {
		return builtin(name)
	}
	return nil
}

// call is a call of a built-in function, with its arguments evaluated.
type call struct {
	*ast.Call
	values tuple
}

func (in *interpreter) callBuiltin(e *ast.Call, name string) value {
	arity, ok := arities[name]
	if !ok {
		arity = [2]int{1, 1}
	}
	switch {
	case len(e.Keywords) > 0:
		in.fail(e.Keywords[0], "%s takes no named arguments", name)
	case len(e.Args) < arity[0]:
		in.fail(e, "too few arguments: %s takes at least %d", name, arity[0])
	case len(e.Args) > arity[1]:
		in.fail(e, "too many arguments: %s takes at most %d", name, arity[1])
	}
	if total := in.callReduction(e, name); total != nil {
		return total
	}
	c := call{e, in.evalAll(e.Args)}
	switch name {
	case "range":
		return in.rangeOf(c)
	case "indices":
		return in.indices(c)
	case "enumerate":
		return in.enumerate(c)
	case "reversed":
		return in.reversed(c)
	case "zip":
		return in.zip(c)
	case "len":
		return in.asSequence(e.Args[0], c.values[0]).size()
	}
	numbers := make([]*ir.Expr, len(c.values))
	for n, v := range c.values {
		if word, ok := v.(string); ok && name == "float" {
			v = in.parseFloat(e, word)
		}
		numbers[n] = numeric(in.asNumber(e.Args[n], v))
	}
	return in.callNumeric(e, name, numbers)
}

func (in *interpreter) parseFloat(at ast.Ast, text string) *ir.Expr {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		in.fail(at, "%q is not a number", text)
	}
	return ir.Const(in.trace.Float(), x)
}

// callReduction returns nil unless the call combines the items of one sequence.
func (in *interpreter) callReduction(e *ast.Call, name string) *ir.Expr {
	count := func(total, item *ir.Expr) *ir.Expr { return total.Add(item.Cast(ir.Bool).Cast(ir.I64)) }
	switch reducer, isExtreme := extremes[name]; {
	case name == "sum":
		return in.accumulate(e.Args[0], integer(0), func(total, item *ir.Expr) *ir.Expr { return in.arithmetic(e, ast.Add, total, item) })
	case name == "any":
		return in.accumulate(e.Args[0], integer(0), count).Cast(ir.Bool)
	case name == "all":
		failures := func(total, item *ir.Expr) *ir.Expr { return count(total, item.Cast(ir.Bool).Not()) }
		return in.accumulate(e.Args[0], integer(0), failures).Cast(ir.Bool).Not()
	case isExtreme && len(e.Args) == 1:
		return in.accumulate(e.Args[0], reducer.Identity(in.trace.Float()), func(best, item *ir.Expr) *ir.Expr {
			return extreme(reducer.Op(), best, item)
		})
	}
	return nil
}

func (in *interpreter) callNumeric(e *ast.Call, name string, x []*ir.Expr) *ir.Expr {
	if op, ok := realFunctions[name]; ok {
		return ir.Unary(op, x[0].Cast(in.trace.Float()))
	}
	if op, ok := wholeFunctions[name]; ok {
		return ir.Unary(op, x[0])
	}
	switch name {
	case "int":
		return x[0].Cast(ir.I64)
	case "float":
		return x[0].Cast(in.trace.Float())
	case "bool":
		return x[0].Cast(ir.Bool)
	case "pow":
		return in.power(x[0], x[1])
	case "min", "max":
		for _, other := range x[1:] {
			x[0] = extreme(extremes[name].Op(), x[0], other)
		}
		return x[0]
	}
	return in.draw(e, name, x)
}

// draw is random(), uniform(low, high) and normal(mean, deviation).
func (in *interpreter) draw(e *ast.Call, name string, x []*ir.Expr) *ir.Expr {
	if !in.running {
		in.fail(e, "random numbers are drawn in a method: for initial weights write Param(init=%s(...))", name)
	}
	x = append(x, []*ir.Expr{integer(0), integer(1)}[len(x):]...)
	if name == "normal" {
		return x[0].Add(x[1].Mul(in.trace.Normal()))
	}
	return x[0].Add(x[1].Sub(x[0]).Mul(in.trace.Uniform()))
}
