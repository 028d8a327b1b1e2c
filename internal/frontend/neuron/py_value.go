package neuron

import (
	"math"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// value is what an expression gives: a number as an *ir.Expr, which is a bool, an
// int64 or of the neuron's float type; a string; nil for None; or one of the types below.
type value any

// tuple is a tuple or a list. Neither can be changed.
type tuple []value

// view is a field or parameter, or its gradient, with its first subscripts given.
type view struct {
	name     string
	window   *Window
	at       []ir.Index
	gradient bool
}

func (v *view) shape() ir.Shape { return v.window.Shape()[len(v.at):] }

// function is a helper, or a method of the neuron.
type function struct {
	*ast.FunctionDef
	method bool
}

// builtin is one of the language's own functions, by name.
type builtin string

// partial is the value of a variable that is set on some paths only.
type partial struct {
	value value
	where *ir.Expr
}

// unusable is the value of a variable that the compiler cannot follow, and says why.
type unusable string

func describe(v value) string {
	switch v := v.(type) {
	case *ir.Expr:
		return "a number"
	case tuple:
		return "a tuple"
	case *view:
		return "the array " + v.name
	case *sequence:
		return "a sequence"
	case function, builtin:
		return "a function"
	case string:
		return "a string"
	}
	return "None"
}

func integer(n int) *ir.Expr { return ir.Const(ir.I64, float64(n)) }

func boolean(b bool) *ir.Expr {
	if b {
		return ir.Const(ir.Bool, 1)
	}
	return ir.Const(ir.Bool, 0)
}

func integers(numbers []ir.Index) tuple {
	t := make(tuple, len(numbers))
	for d, n := range numbers {
		t[d] = ir.Value(n)
	}
	return t
}

// asNumber returns a value that must be a number.
func (in *interpreter) asNumber(at ast.Ast, v value) *ir.Expr {
	switch v := v.(type) {
	case *ir.Expr:
		return v
	case *view:
		if v.gradient {
			in.fail(at, "%s cannot be read: add to it with += or -=", v.name)
		}
		in.fail(at, "%s is an array of shape %v, and a neuron computes with numbers: loop over indices(%[1]s), and subscript it", v.name, v.shape())
	case tuple:
		if len(v) == 1 {
			in.fail(at, "expected a number, found a tuple of one, such as indices(...) gives: subscript it with [0], or loop over range(len(...))")
		}
	}
	in.fail(at, "expected a number, found %s", describe(v))
	return nil
}

// asInteger returns a number that must be whole, as an int64.
func (in *interpreter) asInteger(at ast.Ast, v value) *ir.Expr {
	e := in.asNumber(at, v)
	if !isWhole(e) {
		in.fail(at, "expected an integer, found a float: divide with //, or wrap this in int(...)")
	}
	return e.Cast(ir.I64)
}

// asConstant returns a number that must be known when the neuron is compiled.
func (in *interpreter) asConstant(at ast.Ast, v value, what string) float64 {
	e := in.asNumber(at, v)
	if e.DType() == ir.I64 && e.Op() != ir.OpConst && isLength(e.Index()) {
		e = integer(e.Index().Int())
	}
	if e.Op() != ir.OpConst {
		in.fail(at, "%s must be a constant, the same for every neuron", what)
	}
	return e.Number()
}

// asFixed returns an integer that must be known when the neuron is compiled.
func (in *interpreter) asFixed(at ast.Ast, v value, what string) int {
	n := in.asConstant(at, in.asInteger(at, v), what)
	if math.Abs(n) > largestIndex {
		in.fail(at, "%s is beyond 2^40", what)
	}
	return int(n)
}

// isWhole reports whether e is an integer, or a float such as floor(x) + 1 that is sure to be whole.
func isWhole(e *ir.Expr) bool {
	whole := map[ir.Key]bool{}
	e.Walk(func(e *ir.Expr) {
		switch op := e.Op(); {
		case !e.DType().IsFloat(), op == ir.OpFloor, op == ir.OpCeil, op == ir.OpRound:
			whole[e.Key()] = true
		case op == ir.OpConst:
			whole[e.Key()] = e.Number() == math.Trunc(e.Number())
		case op == ir.OpCast, op == ir.OpNeg, op == ir.OpAbs, op == ir.OpStopGradient, op == ir.OpSelect,
			op == ir.OpAdd, op == ir.OpSub, op == ir.OpMul, op == ir.OpRem, op == ir.OpMin, op == ir.OpMax:
			whole[e.Key()] = true
			for _, arg := range e.Args() {
				whole[e.Key()] = whole[e.Key()] && whole[arg.Key()]
			}
		}
	})
	return whole[e.Key()]
}
