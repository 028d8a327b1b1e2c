package gpu

import (
	"math"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Tensor cores leave time for only a few instructions for each score. This file makes a stream's terms that short.

// withoutMasks returns the terms as they are where each affine test of the row and the key has its usual
// value, and whether that is so throughout the rectangle of rows and keys that starts at a corner:
//
//	s + select(0 <= i-j < 4096, 0, -inf)    =>    s + 0, if 0 <= i-(j+63) and (i+15)-j < 4096
func withoutMasks(of *kernel.Stream, terms []*ir.Expr, corner emit.Point, rows, keys int) (holds *ir.Expr, plain []*ir.Expr) {
	first, end := keysOfRow(of, ir.Usual(of.Row)/2)
	live := join(at(ir.Index{}, of.Groups), at(ir.Index{}, of.Outer), emit.Point{of.Row: ir.Fixed(ir.Usual(of.Row) / 2), of.Key: ir.Fixed((first + end) / 2)})
	holds, known := always, map[ir.Key]*ir.Expr{}
	for _, test := range ir.Nodes(terms...) {
		if test.Op() != ir.OpInRange || !test.Uses(of.Key) || kernel.ReadsOf(test) != nil {
			continue
		}
		i, limit := test.Indices()[0], int(test.Number())
		byRow, byKey := i.Scale(of.Row), i.Scale(of.Key)
		if rest := i.AddTimes(of.Row.Index(), -byRow).AddTimes(of.Key.Index(), -byKey); rest.Uses(of.Row) || rest.Uses(of.Key) {
			continue
		}
		down, across := byRow*(rows-1), byKey*(keys-1)
		low, high := i.Substitute(corner).Plus(min(down, 0)+min(across, 0)), i.Substitute(corner).Plus(max(down, 0)+max(across, 0))
		if known[test.Key()] = always; first < end && ir.InRange(i.Substitute(live).Typical(), limit).Is(0) {
			known[test.Key()] = always.Not()
			holds = holds.And(ir.Value(high).Less(ir.Const(ir.I64, 0)).Or(ir.Const(ir.I64, float64(limit)).LessEq(ir.Value(low))))
		} else {
			holds = holds.And(ir.InRange(low, limit)).And(ir.InRange(high, limit))
		}
	}
	for _, term := range terms {
		plain = append(plain, term.Rewrite(func(x *ir.Expr) *ir.Expr {
			if value := known[x.Key()]; value != nil {
				return value
			}
			return x
		}))
	}
	return holds, plain
}

// quickMath emits arithmetic that rounds a little differently, by far less than the products before it have. It serves one scope.
//
//	exp(s/8 + 0 - top)    =>    2 ** fma(s, log2(e)/8, -top*log2(e))
//	max(a/8, b/8)         =>    max(a, b)/8
type quickMath struct {
	w      *writer
	scores map[*ir.Tensor]bool
	powers map[ir.Key]*ir.Expr
}

func newQuickMath(w *writer) *quickMath {
	return &quickMath{w, map[*ir.Tensor]bool{}, map[ir.Key]*ir.Expr{}}
}

// score returns an expression for a result of the first product.
func (q *quickMath) score(x cast.Expr) *ir.Expr {
	score := q.w.Foreign(ir.F32, x)
	q.scores[score.Tensor()] = true
	return score
}

// unscaled takes x apart into a constant factor and the rest.
func unscaled(x *ir.Expr) (rest *ir.Expr, scale float64) {
	for n, arg := range x.Args() {
		if x.Op() == ir.OpMul && isScale(arg) {
			return x.Args()[1-n], arg.Number()
		}
	}
	return x, 1
}

// isModerate reports whether a factor is far from where its products and its reciprocal would overflow.
func isModerate(x float64) bool { return 0x1p-20 < math.Abs(x) && math.Abs(x) < 0x1p20 }

func times(x *ir.Expr, factor float64) *ir.Expr {
	rest, scale := unscaled(x)
	return rest.Mul(ir.Const(ir.F32, scale*factor))
}

func (q *quickMath) evaluate(x *ir.Expr) *ir.Expr {
	return x.Rewrite(func(x *ir.Expr) *ir.Expr {
		switch op, args := x.Op(), x.Args(); {
		case x.DType() != ir.F32:
		case op == ir.OpAdd && args[0].Is(0):
			return args[1]
		case op == ir.OpAdd && args[1].Is(0):
			return args[0]
		case op == ir.OpDiv && isScale(args[1]):
			return times(args[0], 1/args[1].Number())
		case op == ir.OpMul:
			return times(unscaled(x))
		case op == ir.OpExp:
			if q.powers[x.Key()] == nil {
				q.powers[x.Key()] = q.w.Foreign(ir.F32, cast.Call("power_of_two", q.exponent(args[0])))
			}
			return q.powers[x.Key()]
		}
		return x
	})
}

// exponent returns x times log2(e). Only a bare score is scaled before its shift is taken off: with a mask of -1e30 added, the two would not cancel.
func (q *quickMath) exponent(x *ir.Expr) cast.Expr {
	if x.Op() == ir.OpSub {
		if score, scale := unscaled(x.Args()[0]); q.scores[score.Tensor()] {
			return cast.Call("fmaf", q.w.Value(score).Expr, q.w.Value(ir.Const(ir.F32, scale*math.Log2E)).Expr, q.w.Value(times(x.Args()[1], -math.Log2E)).Expr)
		}
	}
	return q.w.Value(times(x, math.Log2E)).Expr
}

func (q *quickMath) combine(r ir.Reducer, a, b *ir.Expr) *ir.Expr {
	if r != ir.Max {
		return ir.Binary(r.Op(), a, b)
	}
	first, scale := unscaled(a)
	second, other := unscaled(b)
	if scale != other || scale < 0 {
		first, second, scale = a, b, 1
	}
	return times(q.w.Foreign(ir.F32, cast.Call("larger", q.w.Value(first).Expr, q.w.Value(second).Expr)), scale)
}
