package passes

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// interval holds the numbers from low to high, both included.
type interval struct{ low, high float64 }

func (r interval) union(other interval) interval {
	return interval{min(r.low, other.low), max(r.high, other.high)}
}

func (r interval) plus(n float64) interval { return interval{r.low + n, r.high + n} }

func (r interval) within(other interval) bool { return r.low >= other.low && r.high <= other.high }

// fits reports whether so many bits tell r's integers apart.
func (r interval) fits(bits int) bool { return r.high-r.low < float64(int(1)<<bits) }

func (r interval) magnitude() int { return int(max(-r.low, r.high)) }

func intervalOf(dtype ir.DType) interval {
	return interval{ir.Max.Identity(dtype).Number(), ir.Min.Identity(dtype).Number()}
}

// ranges bounds the values of expressions, NaN apart. It knows what a quantiser does: clamps, masks, roundings and offsets.
type ranges struct {
	stages  map[*ir.Tensor]*ir.Stage
	tensors map[*ir.Tensor]interval
	nodes   map[ir.Key]interval
}

func newRanges(stages map[*ir.Tensor]*ir.Stage) *ranges {
	return &ranges{stages, map[*ir.Tensor]interval{}, map[ir.Key]interval{}}
}

func (r *ranges) of(e *ir.Expr) interval {
	bounds, known := r.nodes[e.Key()]
	if !known {
		if bounds = r.unwrapped(e); !bounds.within(intervalOf(e.DType())) {
			bounds = intervalOf(e.DType())
		}
		r.nodes[e.Key()] = bounds
	}
	return bounds
}

// unwrapped bounds e as if its type held any number.
func (r *ranges) unwrapped(e *ir.Expr) interval {
	args := e.Args()
	switch e.Op() {
	case ir.OpConst:
		return interval{e.Number(), e.Number()}
	case ir.OpRead:
		if e.Tensor().Inside(e.Indices()).Is(1) {
			return r.ofTensor(e.Tensor())
		}
		return r.ofTensor(e.Tensor()).union(interval{e.Number(), e.Number()})
	case ir.OpCast, ir.OpRound:
		a := r.of(args[0])
		return interval{math.Floor(a.low), math.Ceil(a.high)}
	case ir.OpSelect:
		return r.of(args[1]).union(r.of(args[2]))
	case ir.OpChoose:
		all := r.of(args[0])
		for _, option := range args[1:] {
			all = all.union(r.of(option))
		}
		return all
	case ir.OpAnd:
		if args[1].Op() == ir.OpConst && args[1].Number() >= 0 {
			return interval{0, args[1].Number()}
		}
	case ir.OpAdd, ir.OpSub, ir.OpMin, ir.OpMax:
		a, b := r.of(args[0]), r.of(args[1])
		return map[ir.Op]interval{
			ir.OpAdd: {a.low + b.low, a.high + b.high}, ir.OpSub: {a.low - b.high, a.high - b.low},
			ir.OpMin: {min(a.low, b.low), min(a.high, b.high)}, ir.OpMax: {max(a.low, b.low), max(a.high, b.high)},
		}[e.Op()]
	}
	return intervalOf(e.DType())
}

func (r *ranges) ofTensor(t *ir.Tensor) interval {
	bounds, known := r.tensors[t]
	if known {
		return bounds
	}
	switch s := r.stages[t]; {
	case t.DType().IsFloat():
		bounds = intervalOf(t.DType())
	case t.Role() == ir.Constant:
		bounds.low, bounds.high = t.Range()
	case s != nil && s.Kind == ir.Map && s.Loop == nil:
		bounds = r.of(s.Body)
	default:
		bounds = intervalOf(t.DType())
	}
	r.tensors[t] = bounds
	return bounds
}
