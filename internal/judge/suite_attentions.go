package judge

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Attentions returns seeded attentions with their gradients: of odd sizes, with each kind of score and mask, and written in several ways. The last is a loss.
func Attentions(first, count int) (cases []Case) {
	for seed := first; seed < first+count; seed++ {
		cases = append(cases, Case{fmt.Sprint("attention ", seed), func(m *maker) {
			r := rand.New(rand.NewPCG(uint64(seed), 15))
			a := attention{maker: m, r: r, items: 1 + r.IntN(2), sharing: 1 + r.IntN(2), queries: 17 + r.IntN(50), keys: 17 + r.IntN(90)}
			a.heads, a.depth, a.width = a.sharing*(1+r.IntN(2)), []int{5, 8, 16, 32}[r.IntN(4)], []int{3, 8, 16, 32}[r.IntN(4)]
			if r.IntN(2) == 0 {
				a.keys, a.width = a.queries, a.depth
			}
			m.differentiate([]func(int) *ir.Tensor{a.operator, a.exported, a.operator, a.exported, a.neuron}[seed%5](seed / 5))
		}})
	}
	return append(cases, Case{"vocabulary", vocabulary})
}

// vocabulary is a softmax loss over many classes, whose logits are scores too.
func vocabulary(m *maker) {
	logits := m.must(ops.Linear(m.Builder, m.input(37, 8), m.param(101, 8), m.param(101)))
	m.differentiate(m.must(ops.CrossEntropy(m.Builder, logits, m.cycling(ir.I64, []float64{100, 0, 55}, 37), 1)))
}

type attention struct {
	*maker
	r                                                  *rand.Rand
	items, heads, sharing, queries, keys, depth, width int
}

// seen returns one kind of mask. Some leave rows with no key, or with none in their first blocks.
func (a *attention) seen(kind int, mayEmpty bool) func(at []ir.Index) *ir.Expr {
	constant := func(holds func(i, j int) bool) func(at []ir.Index) *ir.Expr {
		data := make([]byte, a.queries*a.keys)
		for n := range data {
			if holds(n/a.keys, n%a.keys) {
				data[n] = 1
			}
		}
		mask := ir.NewConstant("mask", ir.Bool, data, a.queries, a.keys)
		return func(at []ir.Index) *ir.Expr { return mask.At(at[2], at[3]) }
	}
	switch kind % 7 {
	case 1:
		return func(at []ir.Index) *ir.Expr { return ir.Value(at[3]).LessEq(ir.Value(at[2])) }
	case 2:
		return constant(func(i, j int) bool { return j <= i })
	case 3:
		return constant(func(i, j int) bool { return i/16%(a.keys/16) == j/16 })
	case 4:
		late := a.given(ir.Bool, func(n int) float64 { return float64(min(1, n%a.keys/(a.keys*2/3))) }, a.items, a.keys)
		return func(at []ir.Index) *ir.Expr { return late.At(at[0], at[3]) }
	case 5:
		if mayEmpty {
			return ops.Band(func(ir.Index) ir.Index { return ir.Fixed(-3) }, 9, 0)
		}
	case 6:
		if mayEmpty {
			some := a.cycling(ir.Bool, []float64{0, 0, 1, 0, 1}, a.queries, 1)
			return func(at []ir.Index) *ir.Expr { return some.At(at[2], ir.Index{}) }
		}
	}
	return func([]ir.Index) *ir.Expr { return ir.Const(ir.Bool, 1) }
}

func (a *attention) operands() (q, k, v *ir.Tensor) {
	shared := a.heads / a.sharing
	return a.input(a.items, a.heads, a.queries, a.depth), a.input(a.items, shared, a.keys, a.depth), a.input(a.items, shared, a.keys, a.width)
}

// operator is the attention of ONNX's operator, whose empty rows are zeros.
func (a *attention) operator(kind int) *ir.Tensor {
	q, k, v := a.operands()
	options := ops.Attention{Cap: float64(a.r.IntN(2)), Seen: []func([]ir.Index) *ir.Expr{a.seen(kind+5*a.r.IntN(2), true)}}
	switch a.r.IntN(4) {
	case 0:
		options.Sinks = a.param(a.heads)
	case 1:
		options.Bias = append(options.Bias, func(at []ir.Index) *ir.Expr { return ir.Value(at[3].Sub(at[2])).Mul(ir.Num(0.05)) })
	case 2:
		table := a.param(a.heads, a.queries+a.keys)
		options.Bias = append(options.Bias, func(at []ir.Index) *ir.Expr { return table.At(at[1], at[3].Sub(at[2]).Plus(a.queries)) })
	}
	y, err := ops.Attend(a.Builder, q, k, v, options)
	return a.must(y.Output, err)
}

// exported is a product or a distance, an added mask, a softmax, perhaps dropout, and a product.
func (a *attention) exported(kind int) *ir.Tensor {
	q, k, v := a.operands()
	seen, isDistance := a.seen(kind+a.r.IntN(2), false), a.r.IntN(3) == 0
	scores := a.Reduce("scores", ir.Sum, ir.Dims(a.items, a.heads, a.queries, a.keys), ir.Dims(a.depth), func(i, d []ir.Index) *ir.Expr {
		query, key := q.At(i[0], i[1], i[2], d[0]), k.At(i[0], i[1].Div(a.sharing), i[3], d[0])
		if isDistance {
			return ops.Square(query.Sub(key)).Neg()
		}
		return query.Mul(key)
	})
	mask := a.Map("mask", scores.Lengths(), func(i []ir.Index) *ir.Expr { return ir.Select(seen(i), ir.Num(0), ir.Num(math.Inf(-1))) })
	masked := a.Map("masked", scores.Lengths(), func(i []ir.Index) *ir.Expr { return scores.At(i...).Div(ir.Num(3)).Add(mask.At(i...)) })
	weights := a.must(ops.Softmax(a.Builder, masked, 3))
	if a.r.IntN(3) == 0 {
		a.values[ir.SeedInput] = a.values[a.cycling(ir.I64, []float64{7}).Name()]
		weights, _ = ops.Dropout(a.Builder, weights, 0.25)
	}
	return a.Reduce("y", ir.Sum, ir.Dims(a.items, a.heads, a.queries, a.width), ir.Dims(a.keys), func(i, j []ir.Index) *ir.Expr {
		return weights.At(i[0], i[1], i[2], j[0]).Mul(v.At(i[0], i[1].Div(a.sharing), j[0], i[3]))
	})
}

// neuron is a sliding window as a neuron's code gives it: each sum has scores of its own, and the maximum takes a gradient.
func (a *attention) neuron(int) *ir.Tensor {
	window, rows := 16+a.r.IntN(20), []int{1, 24 + a.queries, a.heads}
	q, k, v := a.input(1, rows[1], a.heads*a.depth), a.input(1, rows[1], a.heads*a.depth), a.input(1, rows[1], a.heads*a.width)
	key := func(i []ir.Index, w ir.Index) ir.Index { return i[1].Add(w).Plus(1 - window) }
	reduce := func(reducer ir.Reducer, shape []int, term func(i []ir.Index, w ir.Index, score *ir.Expr) *ir.Expr) *ir.Tensor {
		products := a.Reduce("products", ir.Sum, ir.Dims(append(rows[:3:3], window)...), ir.Dims(a.depth), func(i, d []ir.Index) *ir.Expr {
			return q.At(i[0], i[1], i[2].Times(a.depth).Add(d[0])).Mul(k.At(i[0], key(i, i[3]), i[2].Times(a.depth).Add(d[0])))
		})
		return a.Reduce("sum", reducer, ir.Dims(shape...), ir.Dims(window), func(i, w []ir.Index) *ir.Expr {
			score := products.At(i[0], i[1], i[2], w[0]).Div(ir.Num(4)).Tanh().Add(ir.Value(w[0]).Mul(ir.Num(0.1)))
			return term(i, w[0], ir.Select(ir.InRange(key(i, w[0]), rows[1]), score, ir.Num(math.Inf(-1))))
		})
	}
	top := reduce(ir.Max, rows, func(_ []ir.Index, _ ir.Index, score *ir.Expr) *ir.Expr { return score })
	mixed := reduce(ir.Sum, append(rows[:3:3], a.width), func(i []ir.Index, w ir.Index, score *ir.Expr) *ir.Expr {
		return score.Sub(top.At(i[:3]...)).Exp().Mul(v.At(i[0], key(i, w), i[2].Times(a.width).Add(i[3])))
	})
	total := reduce(ir.Sum, rows, func(i []ir.Index, _ ir.Index, score *ir.Expr) *ir.Expr { return score.Sub(top.At(i...)).Exp() })
	return a.Map("y", mixed.Lengths(), func(i []ir.Index) *ir.Expr { return mixed.At(i...).Div(total.At(i[:3]...)) })
}
