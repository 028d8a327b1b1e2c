package onnx

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// An interval holds every value that an expression can have.
type interval struct{ low, high float64 }

var anything = interval{math.Inf(-1), math.Inf(1)}

// interval bounds e, through the stages that it reads. The number of true elements in a mask [N, T] is from 0 to N*T.
func (f *folder) interval(e *ir.Expr) (low, high float64) {
	known := map[ir.Key]interval{}
	for _, node := range ir.Nodes(e) {
		r := f.intervalOf(node, known)
		if op := node.Op(); op != ir.OpMin && op != ir.OpMax && op != ir.OpValue || node.DType().IsFloat() { // Those keep one bound without the other.
			r = r.as(node.DType())
		}
		known[node.Key()] = r
	}
	return known[e.Key()].low, known[e.Key()].high
}

// as allows for the rounding and the overflow of a type.
func (r interval) as(dtype ir.DType) interval {
	const rounding = 1e-6
	least, most := ir.Max.Identity(dtype).Number(), ir.Min.Identity(dtype).Number()
	switch {
	case dtype == ir.Bool:
		return interval{0, 1}
	case !(r.low >= max(least, -maxElements) && r.high <= min(most, maxElements)):
		return anything
	case dtype.IsFloat():
		return interval{r.low - rounding*math.Abs(r.low), r.high + rounding*math.Abs(r.high)}
	}
	return interval{math.Trunc(r.low), math.Trunc(r.high)}
}

func (r interval) join(s interval) interval { return interval{min(r.low, s.low), max(r.high, s.high)} }

func (r interval) meet(s interval) interval { return interval{max(r.low, s.low), min(r.high, s.high)} }

// corners bounds a function that is monotonic in each operand.
func corners(r, s interval, f func(a, b float64) float64) interval {
	a, b, c, d := f(r.low, s.low), f(r.low, s.high), f(r.high, s.low), f(r.high, s.high)
	return interval{min(a, b, c, d), max(a, b, c, d)}
}

var monotonic = map[ir.Op]func(a, b float64) float64{
	ir.OpCast:  func(a, _ float64) float64 { return a },
	ir.OpNeg:   func(a, _ float64) float64 { return -a },
	ir.OpFloor: func(a, _ float64) float64 { return math.Floor(a) },
	ir.OpCeil:  func(a, _ float64) float64 { return math.Ceil(a) },
	ir.OpRound: func(a, _ float64) float64 { return math.RoundToEven(a) },
	ir.OpSqrt:  func(a, _ float64) float64 { return math.Sqrt(a) },
	ir.OpAdd:   func(a, b float64) float64 { return a + b },
	ir.OpSub:   func(a, b float64) float64 { return a - b },
	ir.OpMul:   func(a, b float64) float64 { return a * b },
	ir.OpDiv:   func(a, b float64) float64 { return a / b },
	ir.OpMin:   math.Min,
	ir.OpMax:   math.Max,
}

// intervalOf bounds one node, whose operands are known.
func (f *folder) intervalOf(e *ir.Expr, known map[ir.Key]interval) interval {
	var args []interval
	for _, arg := range e.Args() {
		args = append(args, known[arg.Key()])
	}
	switch op := e.Op(); {
	case op == ir.OpConst:
		return interval{e.Number(), e.Number()}
	case op == ir.OpValue:
		return indexInterval(e.Indices()[0], known)
	case op == ir.OpRead && e.Tensor().Inside(e.Indices()).Is(1):
		return f.elements(e.Tensor())
	case op == ir.OpRead:
		return f.elements(e.Tensor()).join(interval{e.Number(), e.Number()})
	case op == ir.OpSelect:
		return args[1].join(args[2])
	case monotonic[op] == nil || op == ir.OpDiv && args[1].low <= 0 && args[1].high >= 0:
		return anything
	default:
		return corners(args[0], args[len(args)-1], monotonic[op])
	}
}

func indexInterval(i ir.Index, known map[ir.Key]interval) interval {
	sum := interval{float64(i.Offset()), float64(i.Offset())}
	for _, term := range i.Terms() {
		low, high := term.Atom.Index().Bounds()
		own, inner := interval{float64(low), float64(high)}, anything
		switch dividend, divisor := term.Atom.Division(); term.Atom.Kind() {
		case ir.AtomData:
			inner = known[term.Atom.Data().Key()]
		case ir.AtomDiv:
			inner = indexInterval(dividend, known)
			inner = interval{math.Floor(inner.low / float64(divisor)), math.Floor(inner.high / float64(divisor))}
		}
		if own = own.as(ir.I64); i.Equal(term.Atom.Index()) {
			return own.meet(inner)
		}
		sum = corners(sum, own.meet(inner), func(a, b float64) float64 { return a + float64(term.Scale)*b }).as(ir.I64)
	}
	return sum
}

// elements bounds all the elements of a tensor.
func (f *folder) elements(t *ir.Tensor) interval {
	r, done := f.intervals[t]
	if s := f.stages[t]; done {
		return r
	} else if r = anything; s != nil && s.Loop == nil {
		terms := interval{0, float64(ir.Volume(s.Vars()))}
		if s.Kind == ir.Reduce {
			terms.high = float64(ir.Volume(s.Over))
		}
		switch body := func() (r interval) { r.low, r.high = f.interval(s.Body); return r }; {
		case s.Kind == ir.Map:
			r = body()
		case s.Reducer.IsArg():
			r = terms
		case s.Reducer == ir.Sum:
			r = corners(body(), terms, monotonic[ir.OpMul])
		case s.Kind == ir.Reduce && s.Reducer != ir.Product && ir.ShapeOf(s.Over).Len().Plus(-1).IsNonNegative():
			r = body()
		}
	}
	f.intervals[t] = r
	return r
}
