package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

var always = ir.Const(ir.Bool, 1)

// adjoint is the gradient of a node. It is zero where the guard fails,
// whatever value is there: a branch that was not taken may hold NaN.
type adjoint struct{ guard, value *ir.Expr }

func (a adjoint) masked() *ir.Expr { return guarded(a.guard, a.value) }

func (a adjoint) when(condition *ir.Expr) adjoint { return adjoint{a.guard.And(condition), a.value} }

func (a adjoint) times(factor *ir.Expr) adjoint { return adjoint{a.guard, a.value.Mul(factor)} }

func (a adjoint) over(divisor *ir.Expr) adjoint { return adjoint{a.guard, a.value.Div(divisor)} }

func (a adjoint) plus(b adjoint) adjoint {
	switch {
	case a.value == nil:
		return b
	case a.guard.Key() == b.guard.Key():
		return adjoint{a.guard, a.value.Add(b.value)}
	}
	return adjoint{a.guard.Or(b.guard), a.masked().Add(b.masked())}
}

// guarded returns value where the condition holds and 0 elsewhere, as a single Select.
func guarded(condition, value *ir.Expr) *ir.Expr {
	if inner, then, ok := splitGuard(value); ok {
		condition, value = condition.And(inner), then
	}
	return ir.Select(condition, value, ir.Const(value.DType(), 0))
}

// splitGuard is the inverse of guarded.
func splitGuard(e *ir.Expr) (condition, value *ir.Expr, ok bool) {
	if e.Op() == ir.OpSelect && e.Args()[2].Is(0) {
		return e.Args()[0], e.Args()[1], true
	}
	return always, e, false
}

// smoothNodes returns the nodes of e that a gradient can reach, each before its operands.
func smoothNodes(e *ir.Expr) []*ir.Expr {
	var nodes []*ir.Expr
	seen := map[ir.Key]bool{}
	var visit func(*ir.Expr)
	visit = func(e *ir.Expr) {
		switch e.Op() {
		case ir.OpConst, ir.OpStopGradient, ir.OpSign, ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpRandom:
			return
		}
		if seen[e.Key()] || !e.DType().IsFloat() {
			return
		}
		seen[e.Key()] = true
		for _, arg := range slices.Backward(e.Args()) {
			visit(arg)
		}
		nodes = append(nodes, e)
	}
	visit(e)
	slices.Reverse(nodes)
	return nodes
}

type readAdjoint struct {
	read *ir.Expr
	adjoint
}

// adjoints carries the gradient of body to each of its reads. stored, if not
// nil, reads the body's own value, which saves computing it again.
func adjoints(body, stored *ir.Expr, root adjoint) []readAdjoint {
	var found []readAdjoint
	of := map[ir.Key]adjoint{body.Key(): root}
	for _, node := range smoothNodes(body) {
		if node.Op() == ir.OpRead {
			found = append(found, readAdjoint{node, of[node.Key()]})
			continue
		}
		value := node
		if node == body && stored != nil {
			value = stored
		}
		for k, part := range operandAdjoints(node, value, of[node.Key()]) {
			if key := node.Args()[k].Key(); part.value != nil {
				of[key] = of[key].plus(part)
			}
		}
	}
	return found
}

// operandAdjoints returns the gradient of each operand of a node whose value is y.
func operandAdjoints(node, y *ir.Expr, g adjoint) []adjoint {
	args := node.Args()
	a, b := args[0], args[len(args)-1]
	switch node.Op() {
	case ir.OpCast:
		if !a.DType().IsFloat() {
			return nil
		}
		return []adjoint{{g.guard, g.value.Cast(a.DType())}}
	case ir.OpSelect:
		return []adjoint{{}, g.when(a), g.when(a.Not())}
	case ir.OpChoose:
		parts, index := make([]adjoint, len(args)), node.Indices()[0]
		for k := range args {
			parts[k] = g.when(ir.InRange(index.Plus(-k), 1))
		}
		parts[len(args)-1] = g.when(ir.InRange(index, len(args)-1).Not())
		return parts
	case ir.OpAdd:
		return []adjoint{g, g}
	case ir.OpSub:
		return []adjoint{g, g.times(ir.Num(-1))}
	case ir.OpMul:
		return []adjoint{g.times(b), g.times(a)}
	case ir.OpDiv:
		return []adjoint{g.over(b), g.times(y).over(b).times(ir.Num(-1))}
	case ir.OpRem:
		return []adjoint{g, g.times(ir.Unary(ir.OpRound, y.Sub(a).Div(b)))}
	case ir.OpPow:
		zero := ir.Num(0)
		return []adjoint{
			g.times(b.Mul(a.Pow(b.Sub(ir.Num(1))))).when(b.Equal(zero).Not()),
			g.times(y.Mul(a.Log())).when(a.Equal(zero).Not()),
		}
	case ir.OpMin, ir.OpMax:
		first := firstWins(node, y)
		return []adjoint{g.when(first), g.when(first.Not())}
	}
	return []adjoint{g.times(slope(node.Op(), a, y))}
}

// firstWins returns whether a Min or Max took its first operand.
func firstWins(node, y *ir.Expr) *ir.Expr {
	a, b := node.Args()[0], node.Args()[1]
	switch {
	case a.Op() == ir.OpConst: // so a ReLU needs only its result
		return y.Equal(a)
	case node.Op() == ir.OpMax:
		return a.Less(b).Not()
	}
	return b.Less(a).Not()
}

// slope returns the derivative of y = op(x).
func slope(op ir.Op, x, y *ir.Expr) *ir.Expr {
	one, square := ir.Num(1), x.Mul(x)
	switch op {
	case ir.OpNeg:
		return ir.Num(-1)
	case ir.OpAbs:
		return ir.Unary(ir.OpSign, x)
	case ir.OpSqrt:
		return ir.Num(0.5).Div(y)
	case ir.OpExp:
		return y
	case ir.OpExpm1:
		return y.Add(one)
	case ir.OpLog:
		return one.Div(x)
	case ir.OpLog1p:
		return one.Div(one.Add(x))
	case ir.OpTanh:
		return one.Sub(y.Mul(y))
	case ir.OpSigmoid:
		return y.Mul(one.Sub(y))
	case ir.OpErf:
		return square.Neg().Exp().Mul(ir.Num(2 / math.SqrtPi))
	case ir.OpSin:
		return ir.Unary(ir.OpCos, x)
	case ir.OpCos:
		return ir.Unary(ir.OpSin, x).Neg()
	case ir.OpTan:
		return one.Add(y.Mul(y))
	case ir.OpAsin:
		return one.Div(one.Sub(square).Sqrt())
	case ir.OpAcos:
		return ir.Num(-1).Div(one.Sub(square).Sqrt())
	case ir.OpAtan:
		return one.Div(one.Add(square))
	case ir.OpSinh:
		return ir.Unary(ir.OpCosh, x)
	case ir.OpCosh:
		return ir.Unary(ir.OpSinh, x)
	case ir.OpAsinh:
		return one.Div(square.Add(one).Sqrt())
	case ir.OpAcosh:
		return one.Div(square.Sub(one).Sqrt())
	case ir.OpAtanh:
		return one.Div(one.Sub(square))
	}
	panic("passes: no derivative for " + op.String())
}
