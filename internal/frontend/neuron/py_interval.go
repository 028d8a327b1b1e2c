package neuron

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// interval holds every value of an expression but NaN.
type interval struct{ low, high float64 }

var anything = interval{math.Inf(-1), math.Inf(1)}

// bounded returns an integer as an index whose bounds show, where they follow
// from the floats that it was made of, as in int(8 * sigmoid(x)).
func bounded(e *ir.Expr) ir.Index {
	i := intervalOf(e)
	if isAffine(e) || !(max(-i.low, i.high) <= largestIndex) {
		return e.Index()
	}
	return e.Max(integer(int(math.Floor(i.low)))).Min(integer(int(math.Ceil(i.high)))).Index()
}

func intervalOf(e *ir.Expr) interval {
	known := map[ir.Key]interval{}
	e.Walk(func(e *ir.Expr) {
		var args []interval
		for _, arg := range e.Args() {
			args = append(args, known[arg.Key()])
		}
		i := intervalFrom(e, args)
		if math.IsNaN(i.low) || math.IsNaN(i.high) {
			i = anything
		}
		known[e.Key()] = i
	})
	return known[e.Key()]
}

// intervalFrom returns the interval of a node, given those of its operands.
func intervalFrom(e *ir.Expr, x []interval) interval {
	if e.DType() == ir.Bool {
		return interval{0, 1}
	}
	switch e.Op() {
	case ir.OpConst:
		return interval{e.Number(), e.Number()}
	case ir.OpValue:
		if isAffine(e) {
			low, high := e.Index().Bounds()
			return interval{float64(low), float64(high)}
		}
	case ir.OpSigmoid, ir.OpRandom:
		return interval{0, 1}
	case ir.OpTanh, ir.OpSin, ir.OpCos, ir.OpErf, ir.OpSign:
		return interval{-1, 1}
	case ir.OpCast, ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpStopGradient:
		return interval{math.Floor(x[0].low), math.Ceil(x[0].high)}
	case ir.OpNeg:
		return interval{-x[0].high, -x[0].low}
	case ir.OpAbs:
		return interval{0, max(-x[0].low, x[0].high)}
	case ir.OpAdd:
		return interval{x[0].low + x[1].low, x[0].high + x[1].high}
	case ir.OpSub:
		return interval{x[0].low - x[1].high, x[0].high - x[1].low}
	case ir.OpMul:
		return x[0].times(x[1])
	case ir.OpMin:
		return interval{min(x[0].low, x[1].low), min(x[0].high, x[1].high)}
	case ir.OpMax:
		return interval{max(x[0].low, x[1].low), max(x[0].high, x[1].high)}
	case ir.OpSelect:
		return interval{min(x[1].low, x[2].low), max(x[1].high, x[2].high)}
	case ir.OpRem:
		limit := max(-x[1].low, x[1].high)
		return interval{-limit, limit}
	}
	return anything
}

func (a interval) times(b interval) interval {
	corners := []float64{a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high}
	return interval{slices.Min(corners), slices.Max(corners)}
}
