package neuron

import (
	"math"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

const (
	// largestIndex bounds the integers that subscripts and loops are made of.
	largestIndex = 1 << 40
	// largestExact is where float64, which holds the constants, stops holding every integer.
	largestExact = 1 << 53
	// deepestIndex limits the nesting of divisions and clamps that the compiler reasons about.
	deepestIndex = 4
)

// whole returns an integer constant, as a float if it is too large to be exact.
func (in *interpreter) whole(x float64) *ir.Expr {
	if math.Abs(x) > largestExact {
		return ir.Const(in.trace.Float(), x)
	}
	return ir.Const(ir.I64, x)
}

// numeric makes an integer of a bool.
func numeric(e *ir.Expr) *ir.Expr {
	if e.DType() == ir.Bool {
		return e.Cast(ir.I64)
	}
	return e
}

func (in *interpreter) unary(e *ast.UnaryOp) *ir.Expr {
	operand := in.number(e.Operand)
	switch e.Op {
	case ast.Not:
		return operand.Cast(ir.Bool).Not()
	case ast.USub:
		return numeric(operand).Neg()
	case ast.Invert:
		return integer(-1).Sub(in.asInteger(e, operand))
	}
	return numeric(operand)
}

var (
	plainOps   = map[ast.OperatorNumber]ir.Op{ast.Add: ir.OpAdd, ast.Sub: ir.OpSub, ast.Mult: ir.OpMul}
	bitwiseOps = map[ast.OperatorNumber]ir.Op{ast.BitAnd: ir.OpAnd, ast.BitOr: ir.OpOr, ast.BitXor: ir.OpXor}
)

func (in *interpreter) arithmetic(at ast.Ast, op ast.OperatorNumber, a, b *ir.Expr) *ir.Expr {
	if bitwise, ok := bitwiseOps[op]; ok {
		if a.DType() != ir.Bool || b.DType() != ir.Bool {
			a, b = in.asInteger(at, a), in.asInteger(at, b)
		}
		return ir.Binary(bitwise, a, b)
	}
	a, b = numeric(a), numeric(b)
	switch op {
	case ast.Div:
		return a.Cast(in.trace.Float()).Div(b.Cast(in.trace.Float()))
	case ast.FloorDiv:
		quotient, _ := in.divide(at, a, b)
		return quotient
	case ast.Modulo:
		_, remainder := in.divide(at, a, b)
		return remainder
	case ast.Pow:
		return in.power(a, b)
	case ast.LShift, ast.RShift:
		in.fail(at, "there are no shifts: write x * 2**n or x // 2**n")
	}
	return in.plain(at, plainOps[op], a, b)
}

// plain adds, subtracts or multiplies, without letting a constant or an index overflow.
func (in *interpreter) plain(at ast.Ast, op ir.Op, a, b *ir.Expr) *ir.Expr {
	if !isAffine(a) || !isAffine(b) {
		return ir.Binary(op, a, b)
	}
	if exact := ir.Binary(op, a.Cast(ir.F64), b.Cast(ir.F64)); exact.Op() == ir.OpConst {
		return in.whole(exact.Number())
	}
	if x, y := magnitude(a), magnitude(b); op == ir.OpMul && x*y > largestExact || x+y > largestExact {
		in.fail(at, "this integer can exceed 2^53: compute with float(...)")
	}
	return ir.Binary(op, a, b)
}

// isAffine reports whether e is an integer made of constants and the indices of neurons and loops.
func isAffine(e *ir.Expr) bool {
	return e.DType() == ir.I64 && (e.Op() == ir.OpConst || e.Op() == ir.OpValue && depth(e.Index()) <= deepestIndex)
}

// depth returns how deep the divisions in an index nest. One that depends on data counts as too deep.
func depth(i ir.Index) int {
	deepest := 0
	for _, term := range i.Terms() {
		switch dividend, _ := term.Atom.Division(); term.Atom.Kind() {
		case ir.AtomData:
			if !isLength(term.Atom.Index()) {
				return deepestIndex + 1
			}
		case ir.AtomDiv, ir.AtomMod:
			deepest = max(deepest, 1+depth(dividend))
		}
	}
	return deepest
}

func magnitude(e *ir.Expr) float64 {
	if e.Op() == ir.OpConst {
		return math.Abs(e.Number())
	}
	low, high := e.Index().Bounds()
	return float64(max(-low, high))
}

// divide is divmod: the quotient is rounded down, and the remainder has the divisor's sign.
func (in *interpreter) divide(at ast.Ast, a, b *ir.Expr) (quotient, remainder *ir.Expr) {
	if b.DType() == ir.I64 && b.Is(0) && a.DType() == ir.I64 {
		in.fail(at, "division by zero")
	}
	if isAffine(a) && a.Op() == ir.OpValue && depth(a.Index()) < deepestIndex && isAffine(b) && b.Op() == ir.OpConst {
		sign := int(math.Copysign(1, b.Number()))
		i, n := a.Index().Times(sign), int(b.Number())*sign
		return ir.Value(i.Div(n)), ir.Value(i.Mod(n).Times(sign))
	}
	zero, truncated := integer(0), ir.Binary(ir.OpRem, a, b)
	wrongSign := truncated.Less(zero).And(zero.Less(b)).Or(zero.Less(truncated).And(b.Less(zero)))
	remainder = ir.Select(wrongSign, truncated.Add(b), truncated)
	return ir.Unary(ir.OpRound, a.Sub(remainder).Div(b)), remainder
}

// power gives an integer only for an integer to a power that is sure not to be negative.
func (in *interpreter) power(base, exponent *ir.Expr) *ir.Expr {
	if base.DType() == ir.I64 && exponent.DType() == ir.I64 {
		switch low, _ := exponent.Index().Bounds(); {
		case low < 0:
		case base.Op() == ir.OpConst && exponent.Op() == ir.OpConst:
			return in.whole(math.Pow(base.Number(), exponent.Number()))
		default: // whole, but safe from overflow and from a pow that is a last bit short
			return ir.Unary(ir.OpRound, base.Cast(in.trace.Float()).Pow(exponent))
		}
	}
	return base.Cast(in.trace.Float()).Pow(exponent)
}

// extreme is min or max. It hides a long chain of integer clamps, whose bounds would be costly to find.
func extreme(op ir.Op, a, b *ir.Expr) *ir.Expr {
	a, b = numeric(a), numeric(b)
	if a.DType() != ir.I64 || b.DType() != ir.I64 || !clampsDeeper(a, deepestIndex) && !clampsDeeper(b, deepestIndex) {
		return ir.Binary(op, a, b)
	}
	if op == ir.OpMin {
		return ir.Select(b.Less(a), b, a)
	}
	return ir.Select(a.Less(b), b, a)
}

func clampsDeeper(e *ir.Expr, limit int) bool {
	if e.Op() != ir.OpMin && e.Op() != ir.OpMax {
		return false
	}
	return limit == 0 || clampsDeeper(e.Args()[0], limit-1) || clampsDeeper(e.Args()[1], limit-1)
}

// The comparisons give indices the form ir.InRange, which folds and which the passes understand.

func less(a, b *ir.Expr) *ir.Expr {
	if areIndices(a, b) {
		return lessOrEqual(a.Add(integer(1)), b)
	}
	return numeric(a).Less(numeric(b))
}

func lessOrEqual(a, b *ir.Expr) *ir.Expr {
	if areIndices(a, b) {
		gap := b.Index().Sub(a.Index())
		_, widest := gap.Bounds()
		return ir.InRange(gap, widest+1)
	}
	return numeric(a).LessEq(numeric(b))
}

func equal(a, b *ir.Expr) *ir.Expr {
	if areIndices(a, b) {
		return ir.InRange(b.Index().Sub(a.Index()), 1)
	}
	return numeric(a).Equal(numeric(b))
}

func areIndices(a, b *ir.Expr) bool {
	return isAffine(a) && isAffine(b) && max(magnitude(a), magnitude(b)) <= 2*largestIndex
}
