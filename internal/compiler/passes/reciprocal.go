package passes

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// Reciprocal turns divisions by a constant into products, which are ten times cheaper.
//
//	y[i] = erf(x[i] / 1.414)       =>    y[i] = erf(x[i] * 0.7072)
//	q[i] = round(x[i] / 0.1)             stays
//
// Unless the divisor is a power of two that costs half a unit in the last place, which rounding or a comparison would
// turn into a whole step. So what reaches one of those stays a division. Only a sum ends the way there, since its
// order, and so its last place, is not promised. For the same reason a sum of products may be quantised by a product.
func Reciprocal(p *ir.Program) {
	exact, sums := exactTensors(p), map[*ir.Tensor]bool{}
	isSum := func(e *ir.Expr) bool { return sums[e.Tensor()] }
	for n, s := range p.Stages {
		sums[s.Out] = s.Kind == ir.Map && s.Body.DType().IsFloat() && s.Body.Contains(isSum) ||
			s.Kind == ir.Reduce && s.Reducer == ir.Sum && (s.Body.HasDots() || s.Body.Op() == ir.OpMul && s.Body.DType().IsFloat())
		if !s.Body.Contains(isDivisionByConstant) {
			continue
		}
		stays := map[ir.Key]bool{}
		for _, e := range exactNodes(s, exact[s.Out]) {
			stays[e.Key()] = true
		}
		p.Stages[n] = s.Rewrite(func(e *ir.Expr) *ir.Expr {
			if e.Op() == ir.OpRound && isDivisionByConstant(e.Args()[0]) && e.Contains(isSum) {
				if dividend, divisor := e.Args()[0].Args()[0], e.Args()[0].Args()[1].Number(); hasReciprocal(divisor) && divisor != math.Trunc(divisor) {
					return dividend.Mul(ir.Num(1 / divisor)).Round()
				}
			}
			if isDivisionByConstant(e) && mayInvert(e.Args()[0], e.Args()[1].Number(), stays[e.Key()]) {
				return e.Args()[0].Mul(ir.Num(1 / e.Args()[1].Number()))
			}
			return e
		})
	}
}

func isDivisionByConstant(e *ir.Expr) bool {
	return e.Op() == ir.OpDiv && e.DType().IsFloat() && e.Args()[1].Op() == ir.OpConst
}

// hasReciprocal reports whether that of a number is a normal float32.
func hasReciprocal(divisor float64) bool {
	const maxExponent = 100
	return math.Abs(math.Log2(math.Abs(divisor))) < maxExponent
}

// mayInvert reports whether a product may stand for a division. Users expect a quotient of whole numbers to be exact.
func mayInvert(dividend *ir.Expr, divisor float64, exact bool) bool {
	if !hasReciprocal(divisor) {
		return false
	}
	if fraction, _ := math.Frexp(divisor); math.Abs(fraction) == 0.5 {
		return true
	}
	return !exact && divisor != math.Trunc(divisor) && !dividend.Contains(func(e *ir.Expr) bool { return !e.DType().IsFloat() })
}

// exactTensors returns the tensors whose values reach a step.
func exactTensors(p *ir.Program) map[*ir.Tensor]bool {
	var roots []*ir.Tensor
	sources := map[*ir.Tensor][]*ir.Tensor{}
	for _, s := range p.Stages {
		roots = append(roots, tensorsAmong(exactNodes(s, false))...)
		if passesOn(s) {
			sources[s.Out] = tensorsAmong(s.Reads())
		}
	}
	return reachable(roots, sources)
}

// passesOn reports whether each element of a stage's tensor is one value of its body.
func passesOn(s *ir.Stage) bool {
	return s.Kind == ir.Map || s.Reducer != ir.Sum && s.Reducer != ir.Product
}

// exactNodes returns the nodes of s that reach a step, given whether its tensor does.
func exactNodes(s *ir.Stage, exact bool) []*ir.Expr {
	roots := keep(ir.Nodes(s.Body), isStep)
	if s.Reducer.IsArg() || exact && passesOn(s) {
		roots = []*ir.Expr{s.Body}
	}
	for _, i := range s.Target {
		roots = append(roots, ir.Value(i))
	}
	return ir.Nodes(roots...)
}

// isStep reports whether e can jump when its operand changes in the last place.
func isStep(e *ir.Expr) bool {
	switch e.Op() {
	case ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpRem:
		return true
	case ir.OpCast:
		return !e.DType().IsFloat()
	}
	return e.Op().IsComparison()
}

func tensorsAmong(nodes []*ir.Expr) (tensors []*ir.Tensor) {
	for _, e := range nodes {
		if e.Op() == ir.OpRead {
			tensors = append(tensors, e.Tensor())
		}
	}
	return tensors
}
