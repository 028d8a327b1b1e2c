package ops

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/ir"
)

// Attention says how queries weigh keys. Its functions get the subscripts of a score: item, head, query and key.
//
//	s = Scale * q·k, capped, plus Bias, and -inf where the key is not Seen
//	y = (sum over keys of exp(s - max) * v) / (sum over keys of exp(s - max))
//
// A query that sees no key gives zeros.
type Attention struct {
	Scale float64 // 0 stands for 1/sqrt(size of a query)
	Cap   float64 // if positive, s becomes Cap * tanh(s / Cap)
	// Bias lists the terms that are added to a score, and Seen the conditions that must all hold.
	Bias, Seen []func(at []ir.Index) *ir.Expr
	// Sinks [heads], if not nil, is the score of one more key, whose value is 0.
	Sinks *ir.Tensor
	// Dropout is the share of the weights that are dropped from the Output.
	Dropout float64
}

// Attended is the result of an Attention, with the readers of each step on the way. Those add no stage.
type Attended struct {
	Output                          *ir.Tensor
	Scaled, Capped, Masked, Weights func(at []ir.Index) *ir.Expr
}

// Attend mixes values [N, G, S, E] for queries [N, H, T, D], by keys [N, G, S, D], and gives [N, H, T, E].
// Each run of H/G heads of queries shares one head of keys and values.
func Attend(b *ir.Builder, q, k, v *ir.Tensor, a Attention) (Attended, error) {
	if q.Rank() != 4 || k.Rank() != 4 || v.Rank() != 4 || k.Dim(1) == 0 || q.Dim(1) == 0 || q.Dim(1)%k.Dim(1) != 0 ||
		!b.Same(k.Length(0), q.Length(0)) || k.Dim(3) != q.Dim(3) || haveShape(b, replaced(k.Lengths(), 3, v.Length(3)), v) != nil {
		return Attended{}, fmt.Errorf("queries %v, keys %v and values %v do not fit together", q.Shape(), k.Shape(), v.Shape())
	}
	if err := haveShape(b, q.Lengths()[1:2], a.Sinks); err != nil {
		return Attended{}, err
	}
	if a.Scale == 0 {
		a.Scale = 1 / math.Sqrt(float64(q.Dim(3)))
	}
	shape, sharing := replaced(q.Lengths(), 3, k.Length(2)), q.Dim(1)/k.Dim(1)
	products := b.Reduce("products", ir.Sum, shape, ir.Dims(q.Dim(3)), func(i, d []ir.Index) *ir.Expr {
		return q.At(i[0], i[1], i[2], d[0]).Mul(k.At(i[0], i[1].Div(sharing), i[3], d[0]))
	})
	var r Attended
	r.Scaled = func(at []ir.Index) *ir.Expr { return products.At(at...).Mul(ir.Num(a.Scale)) }
	r.Capped = func(at []ir.Index) *ir.Expr { return a.capped(r.Scaled(at)) }
	scores := b.Map("scores", shape, func(at []ir.Index) *ir.Expr { return a.masked(r.Capped(at), at) })
	exp, total := a.exponentials(b, scores)
	kept := exp
	if a.Dropout > 0 {
		kept, _ = Dropout(b, exp, a.Dropout)
	}
	mixed := b.Reduce("mixed", ir.Sum, replaced(shape, 3, v.Length(3)), shape[3:], func(i, key []ir.Index) *ir.Expr {
		return kept.At(i[0], i[1], i[2], key[0]).Mul(v.At(i[0], i[1].Div(sharing), key[0], i[3]))
	})
	r.Masked = ElementsOf(scores)
	r.Weights = func(at []ir.Index) *ir.Expr { return exp.At(at...).Div(total.At(at[:3]...)) }
	r.Output = b.Map("attention", mixed.Lengths(), func(i []ir.Index) *ir.Expr { return mixed.At(i...).Div(total.At(i[:3]...)) })
	return r, nil
}

func (a Attention) capped(score *ir.Expr) *ir.Expr {
	if a.Cap > 0 {
		return score.Div(ir.Num(a.Cap)).Tanh().Mul(ir.Num(a.Cap))
	}
	return score
}

func (a Attention) masked(score *ir.Expr, at []ir.Index) *ir.Expr {
	for _, bias := range a.Bias {
		score = score.Add(bias(at).Cast(score.DType()))
	}
	seen := ir.Const(ir.Bool, 1)
	for _, condition := range a.Seen {
		seen = seen.And(condition(at))
	}
	return ir.Select(seen, score, ir.Num(math.Inf(-1)))
}

// exponentials returns exp(s - max), and what to divide each row by. A row that is all -inf takes 0 for its
// maximum and 1 for its sum, so that neither it nor its gradient is NaN.
func (a Attention) exponentials(b *ir.Builder, scores *ir.Tensor) (exp, total *ir.Tensor) {
	r, never := over(scores.Lengths(), []int{3}, false), math.Inf(-1)
	highest := r.Apply(b, "max", ir.Max, ElementsOf(scores))
	peak := b.Map("peak", highest.Lengths(), func(i []ir.Index) *ir.Expr {
		top := highest.At(i...)
		if a.Sinks != nil {
			top = top.Max(a.Sinks.At(i[1]))
		}
		return ir.Select(top.Equal(ir.Num(never)), ir.Num(0), top)
	})
	exp = b.Map("exp", scores.Lengths(), func(i []ir.Index) *ir.Expr { return scores.At(i...).Sub(r.Read(peak, i).StopGradient()).Exp() })
	sums := r.Apply(b, "exp_sum", ir.Sum, ElementsOf(exp))
	return exp, b.Map("total", sums.Lengths(), func(i []ir.Index) *ir.Expr {
		sum := sums.At(i...)
		if a.Sinks != nil {
			sum = sum.Add(a.Sinks.At(i[1]).Sub(peak.At(i...).StopGradient()).Exp())
		}
		return ir.Select(sum.Equal(ir.Num(0)), ir.Num(1), sum)
	})
}

// Band returns the condition that a key lies no more than before positions behind its query, and no more than
// after ahead of it. A negative bound is none. The first query of an item stands at the key that first gives.
func Band(first func(item ir.Index) ir.Index, before, after int) func(at []ir.Index) *ir.Expr {
	return func(at []ir.Index) *ir.Expr {
		behind := first(at[0]).Add(at[2]).Sub(at[3])
		low, high := behind.Bounds()
		low, high = max(low, -maxExtent), min(high, maxExtent)
		if after >= 0 {
			low = max(low, -after)
		}
		if before >= 0 {
			high = min(high, before)
		}
		return ir.InRange(behind.Plus(-low), max(high-low+1, 0))
	}
}

// Rotate turns pairs of the first 2*pairs elements in each head of x [N, H, T, D], for rotary positions. A pair
// is two neighbours if interleaved, and otherwise lies pairs apart. The angle gives its cosine and sine.
func Rotate(b *ir.Builder, x *ir.Tensor, pairs int, interleaved bool, angle func(item, step, pair ir.Index) (cos, sin *ir.Expr)) (*ir.Tensor, error) {
	if x.Rank() != 4 || pairs < 1 || pairs > x.Dim(3)/2 {
		return nil, fmt.Errorf("heads of shape %v do not hold %d pairs to turn", x.Shape(), pairs)
	}
	return b.Map("rotated", x.Lengths(), func(i []ir.Index) *ir.Expr {
		pair, member := i[3].Mod(pairs), i[3].Div(pairs)
		first, second := pair, pair.Plus(pairs)
		if interleaved {
			pair, member = i[3].Div(2), i[3].Mod(2)
			first, second = pair.Times(2), pair.Times(2).Plus(1)
		}
		re, im := x.At(replaced(i, 3, first)...), x.At(replaced(i, 3, second)...)
		cos, sin := angle(i[0], i[2], pair)
		turned := ir.Select(ir.InRange(member, 1), cos.Mul(re).Sub(sin.Mul(im)), sin.Mul(re).Add(cos.Mul(im)))
		return ir.Select(ir.InRange(i[3], 2*pairs), turned, x.At(i...))
	}), nil
}
