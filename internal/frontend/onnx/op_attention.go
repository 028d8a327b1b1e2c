package onnx

import (
	"cmp"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var attentionOperators = []operator{
	{"Attention", 23, 3, 7, attention, ""},
	{"LinearAttention", 27, 3, 6, linearAttention, "A recurrence that stores the state of every step."},
	{"RotaryEmbedding", 23, 3, 4, rotaryEmbedding, ""},
	{"TensorScatter", 24, 2, 3, tensorScatter, ""},
}

var swapHeadsAndSteps = []int{0, 2, 1, 3}

// splitHeads returns x as [batch, heads, steps, size], which it is already if it has four axes.
func (n *node) splitHeads(x *ir.Tensor, heads int) *ir.Tensor {
	if x.Rank() == 4 {
		return x
	}
	n.require(x.Rank() == 3 && heads > 0 && x.Dim(2)%heads == 0, "shape %v cannot be split into %d heads", x.Lengths(), heads)
	return n.must(ops.Transpose(n.b, n.reshape(x, ir.Shape{x.Length(0), x.Length(1), ir.Fixed(heads), x.Length(2).Div(heads)}), swapHeadsAndSteps))
}

// joinHeads undoes splitHeads for the first input.
func (n *node) joinHeads(y *ir.Tensor) *ir.Tensor {
	if n.in(0).Rank() == 4 {
		return y
	}
	return n.reshape(n.must(ops.Transpose(n.b, y, swapHeadsAndSteps)), ir.Shape{y.Length(0), y.Length(2), y.Length(1).Mul(y.Length(3))})
}

// cached returns keys or values after those of earlier steps, if input past holds any. That is also output i.
func (n *node) cached(t *ir.Tensor, past, i int) *ir.Tensor {
	if n.has(past) {
		t = n.concat([]*ir.Tensor{n.floats(past, 4), t}, 2)
	}
	n.set(i, t)
	return t
}

// after returns the position of the first query, for ops.Band, when it follows the steps that a cache holds.
func after(past *ir.Tensor) func(ir.Index) ir.Index {
	return func(ir.Index) ir.Index {
		if past == nil {
			return ir.Fixed(0)
		}
		return past.Length(-2)
	}
}

// scoreShape returns the shape of the scores of queries and keys.
func scoreShape(q, k *ir.Tensor) ir.Shape { return with(q.Lengths(), 3, k.Length(2)) }

func (n *node) attend(q, k, v *ir.Tensor, a ops.Attention) ops.Attended {
	n.sameType(q, k, v)
	a.Scale = n.floatAttr("scale", 0)
	attended, err := ops.Attend(n.b, q, k, v, a)
	n.check(err)
	return attended
}

func attention(n *node) *ir.Tensor {
	const mask, pastKeys, pastValues, keyLengths = 3, 4, 5, 6
	n.ignore("softmax_precision")
	n.require(n.has(pastKeys) == n.has(pastValues), "it has only one of past_key and past_value")
	shared := n.intAttr("kv_num_heads", 0)
	q := n.splitHeads(floating(n, 0), n.intAttr("q_num_heads", 0))
	k, v := n.cached(n.splitHeads(n.in(1), shared), pastKeys, 1), n.cached(n.splitHeads(n.in(2), shared), pastValues, 2)
	a, first := ops.Attention{Cap: n.floatAttr("softcap", 0)}, after(n.optional(pastKeys))
	if lengths := n.shaped(keyLengths, q.Length(0)); lengths != nil {
		n.require(!n.has(pastKeys), "it has both past_key and nonpad_kv_seqlen")
		n.checkRange(n.integers(keyLengths), ir.Fixed(0), k.Length(2), "nonpad_kv_seqlen")
		first = func(item ir.Index) ir.Index { return lengths.At(item).Index().Sub(q.Length(2)) }
		a.Seen = append(a.Seen, func(at []ir.Index) *ir.Expr { return ir.Value(at[3]).Less(lengths.At(at[0])) })
	}
	behind, ahead := n.intAttr("left_window_size", -1), n.intAttr("right_window_size", -1)
	n.require(min(behind, ahead) >= -1, "a window of %d keys to the left and %d to the right is out of range", behind, ahead)
	if n.flag("is_causal") {
		ahead = 0
	}
	if max(behind, ahead) >= 0 {
		a.Seen = append(a.Seen, ops.Band(first, behind, ahead))
	}
	if n.has(mask) {
		n.applyMask(&a, n.in(mask), scoreShape(q, k))
	}
	r := n.attend(q, k, v, a)
	steps, asked := []element{r.Scaled, r.Capped, r.Masked, r.Weights}, n.intAttr("qk_matmul_output_mode", 0)
	n.require(asked >= 0 && asked < len(steps), "qk_matmul_output_mode %d is not supported", asked)
	if n.wants(3) {
		n.set(3, n.compute(scoreShape(q, k), steps[asked]))
	}
	return n.joinHeads(r.Output)
}

// applyMask takes truth values as conditions, and numbers as a bias. From opset 24, a mask that is too short hides the other keys.
func (n *node) applyMask(a *ops.Attention, mask *ir.Tensor, scores ir.Shape) {
	if n.opset >= 24 && mask.Rank() > 0 && !mask.Length(-1).Equal(scores[3]) && n.atMost(mask.Length(-1), scores[3]) {
		scores[3] = mask.Length(-1)
		a.Seen = append(a.Seen, func(at []ir.Index) *ir.Expr { return ir.Below(at[3], mask.Length(-1)) })
	}
	if read := n.broadcast(mask, scores); mask.DType() == ir.Bool {
		a.Seen = append(a.Seen, read)
	} else {
		a.Bias = append(a.Bias, read)
	}
}

func rotaryEmbedding(n *node) *ir.Tensor {
	x := n.splitHeads(floating(n, 0), n.intAttr("num_heads", 0))
	turned := cmp.Or(n.intAttr("rotary_embedding_dim", 0), x.Dim(3))
	n.require(turned%2 == 0, "%d of a head's elements cannot be turned in pairs", turned)
	return n.joinHeads(n.rotate(x, turned/2, n.flag("interleaved"), 1, n.optional(3)))
}

// rotate applies rotary positions. Two inputs, from cosines on, hold the tables: a row for each of the
// positions [batch, steps], or if those are nil for each item and step. A batch of 1 serves every item.
func (n *node) rotate(x *ir.Tensor, pairs int, interleaved bool, cosines int, positions *ir.Tensor) *ir.Tensor {
	var tables [2]element
	for k := range tables {
		n.value(cosines + k)
		table := n.like(cosines + k)
		if positions != nil {
			n.require(table.Rank() == 2 && !positions.DType().IsFloat(), "positions must be integers, and their tables matrices")
			table = n.gather(table, positions, 0)
		}
		fits := table.Rank() == 3 && n.b.Same(table.Length(1), x.Length(2)) && table.Dim(2) >= pairs
		n.require(fits, "its input %d gives shape %v, but must give %v", cosines+k, table.Lengths(), ir.Shape{x.Length(0), x.Length(2), ir.Fixed(pairs)})
		tables[k] = n.broadcast(table, with(table.Lengths(), 0, x.Length(0)))
	}
	return n.must(ops.Rotate(n.b, x, pairs, interleaved, func(item, step, pair ir.Index) (cos, sin *ir.Expr) {
		at := []ir.Index{item, step, pair}
		return tables[0](at), tables[1](at)
	}))
}

// tensorScatter writes each item's new steps into its cache, from a position of its own.
func tensorScatter(n *node) *ir.Tensor {
	cache, update := n.in(0), n.in(1)
	n.sameType(cache, update)
	axis, circular := n.axis(n.intAttr("axis", -2), cache.Rank()), n.choice("mode", "linear", "circular") == "circular"
	size := cache.Length(axis)
	n.require(axis > 0 && n.atMost(ir.Fixed(1), size) && update.Rank() == cache.Rank() && n.atMost(update.Length(axis), size),
		"an update of shape %v does not fit axis %d of a cache of shape %v", update.Lengths(), axis, cache.Lengths())
	n.shaped(1, with(cache.Lengths(), axis, update.Length(axis))...)
	starts := n.shaped(2, cache.Length(0))
	if starts != nil && circular {
		n.b.Check(n.integers(2), 0, maxElements, "write index")
	} else if starts != nil {
		n.checkRange(n.integers(2), ir.Fixed(0), size.Sub(update.Length(axis)), "write index")
	}
	return n.compute(cache.Lengths(), func(i []ir.Index) *ir.Expr {
		step := i[axis]
		if starts != nil {
			step = step.Sub(starts.At(i[0]).Index())
		}
		if circular {
			step = step.Mod(size.Int())
		}
		return ir.Select(ir.Below(step, update.Length(axis)), update.At(with(i, axis, step)...), cache.At(i...))
	})
}

// linearAttention keeps a matrix S for each head of values. Each step decays it, adds k ⊗ u, and gives q·S.
// Under a delta rule u is beta * (v - k·S), and otherwise it is v.
func linearAttention(n *node) *ir.Tensor {
	const past, decay, beta = 3, 4, 5
	n.ignore("chunk_size")
	rule, keyHeads := n.choice("update_rule", "gated_delta", "linear", "gated", "delta"), n.intAttr("kv_num_heads", 0)
	gated, delta := rule == "gated" || rule == "gated_delta", rule == "delta" || rule == "gated_delta"
	n.require(n.has(decay) == gated && n.has(beta) == delta, "its decay and beta do not suit update_rule %q", rule)
	heads := cmp.Or(n.intAttr("v_num_heads", 0), keyHeads)
	q, k, v := n.splitHeads(floating(n, 0), n.intAttr("q_num_heads", 0)), n.splitHeads(n.like(1), keyHeads), n.splitHeads(n.like(2), heads)
	batch, steps, depth, results := q.Length(0), q.Length(2), q.Dim(3), max(q.Dim(1), heads)
	n.shaped(0, batch, steps, ir.Fixed(q.Dim(1)*depth))
	n.shaped(1, batch, steps, ir.Fixed(keyHeads*depth))
	n.shaped(2, batch, steps, ir.Fixed(heads*v.Dim(3)))
	shape := append(ir.Shape{steps, batch}, ir.Dims(heads, depth, v.Dim(3))...) // in the loop: step, item, head, row of the state and column
	n.shaped(past, shape[1:]...)
	n.require(n.atMost(ir.Fixed(1), steps) && heads%keyHeads == 0 && results%heads == 0 && results%q.Dim(1) == 0,
		"queries %v, keys %v and values %v do not fit together", q.Lengths(), k.Lengths(), v.Lengths())
	initial, logs, rates := n.like(past), n.like(decay), n.like(beta)
	if gated {
		logs = n.splitHeads(logs, heads)
		n.broadcast(logs, ir.Shape{batch, shape[2], steps, shape[3]})
	}
	n.checkLengths(shape)
	state := ir.NewShaped(ir.Computed, n.name, q.DType(), shape)
	key := func(i []ir.Index, row ir.Index) *ir.Expr { return k.At(i[1], i[2].Div(heads/keyHeads), i[0], row) }
	n.b.Loop(steps, false, func(ir.Index) {
		decayed := n.compute(shape, func(i []ir.Index) *ir.Expr {
			s := state.At(with(i, 0, i[0].Plus(-1))...)
			if initial != nil {
				s = ir.Select(ir.InRange(i[0], 1), initial.At(i[1:]...), s)
			}
			if gated {
				s = s.Mul(ops.Broadcast(logs, []ir.Index{i[1], i[2], i[0], i[3]}).Exp())
			}
			return s
		})
		var recalled *ir.Tensor
		if delta {
			recalled = n.sumOver(without(shape, 3), ir.Dims(depth), func(i, row []ir.Index) *ir.Expr {
				return key(i, row[0]).Mul(decayed.At(i[0], i[1], i[2], row[0], i[3]))
			})
		}
		n.b.Define(state, func(i []ir.Index) *ir.Expr {
			u := v.At(i[1], i[2], i[0], i[4])
			if delta {
				u = u.Sub(recalled.At(without(i, 3)...)).Mul(n.broadcast(rates, ir.Shape{batch, steps, shape[2]})([]ir.Index{i[1], i[0], i[2]}))
			}
			return decayed.At(i...).Add(key(i, i[3]).Mul(u))
		})
	})
	n.set(1, n.pick(state, 0, steps.Plus(-1)))
	if n.wants(2) {
		n.set(2, n.must(ops.Transpose(n.b, state, []int{1, 0, 2, 3, 4})))
	}
	y := n.sumOver(ir.Shape{batch, ir.Fixed(results), steps, v.Length(3)}, ir.Dims(depth), func(i, row []ir.Index) *ir.Expr {
		return q.At(i[0], i[1].Div(results/q.Dim(1)), i[2], row[0]).Mul(state.At(i[2], i[0], i[1].Div(results/heads), row[0], i[3]))
	})
	return n.joinHeads(n.each(y, ir.Num(cmp.Or(n.floatAttr("scale", 0), 1/math.Sqrt(float64(depth)))).Mul))
}
