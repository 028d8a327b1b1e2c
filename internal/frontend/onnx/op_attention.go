package onnx

import (
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var attentionOperators = []operator{
	{"Attention", 23, 3, 7, attention, ""},
	{"RotaryEmbedding", 23, 3, 4, rotaryEmbedding, ""},
}

// The inputs of Attention.
const (
	queries = iota
	keys
	attended
	attentionMask
	pastKeys
	pastAttended
	keyLengths
)

var swapHeadsAndSteps = []int{0, 2, 1, 3}

// splitHeads returns input i as [batch, heads, steps, size]. If it has three axes, an attribute counts the heads.
func (n *node) splitHeads(i int, attribute string) *ir.Tensor {
	x, heads := n.floats(i, 3), n.intAttr(attribute, 0)
	if x.Rank() == 4 {
		return x
	}
	n.require(x.Rank() == 3 && heads > 0 && x.Dim(2)%heads == 0, "shape %v cannot be split into %s = %d", x.Shape(), attribute, heads)
	return n.must(ops.Transpose(n.b, n.reshape(x, []int{x.Dim(0), x.Dim(1), heads, x.Dim(2) / heads}), swapHeadsAndSteps))
}

// joinHeads undoes splitHeads for the first input.
func (n *node) joinHeads(y *ir.Tensor) *ir.Tensor {
	if n.in(0).Rank() == 4 {
		return y
	}
	return n.reshape(n.must(ops.Transpose(n.b, y, swapHeadsAndSteps)), []int{y.Dim(0), y.Dim(2), y.Dim(1) * y.Dim(3)})
}

// cached returns keys or values after those of earlier steps, which is also output i.
func (n *node) cached(i, past int) *ir.Tensor {
	t := n.splitHeads(i, "kv_num_heads")
	if n.has(past) {
		t = n.concat([]*ir.Tensor{n.in(past), t}, 2)
	}
	n.set(i, t)
	return t
}

func attention(n *node) *ir.Tensor {
	n.ignore("softmax_precision")
	q, k, v := n.splitHeads(queries, "q_num_heads"), n.cached(keys, pastKeys), n.cached(attended, pastAttended)
	n.sameType(q, k, v)
	fits := k.Dim(0) == q.Dim(0) && v.Dim(0) == q.Dim(0) && k.Dim(3) == q.Dim(3) && k.Dim(2) == v.Dim(2) &&
		k.Dim(1) == v.Dim(1) && k.Dim(1) > 0 && q.Dim(1) > 0 && q.Dim(1)%k.Dim(1) == 0
	n.require(fits, "queries %v, keys %v and values %v do not fit together", q.Shape(), k.Shape(), v.Shape())
	sharing := q.Dim(1) / k.Dim(1)
	products := n.sumOver(with(q.Shape(), 3, k.Dim(2)), []int{q.Dim(3)}, func(i, c []ir.Index) *ir.Expr {
		return q.At(i[0], i[1], i[2], c[0]).Mul(k.At(i[0], i[1].Div(sharing), i[3], c[0]))
	})
	weights := n.attentionWeights(n.each(products, ir.Num(n.floatAttr("scale", 1/math.Sqrt(float64(q.Dim(3))))).Mul))
	return n.joinHeads(n.sumOver(with(q.Shape(), 3, v.Dim(3)), []int{v.Dim(2)}, func(i, step []ir.Index) *ir.Expr {
		return weights.At(i[0], i[1], i[2], step[0]).Mul(v.At(i[0], i[1].Div(sharing), step[0], i[3]))
	}))
}

// attentionWeights masks, caps and normalises the scores. The node may ask for the result of any of these steps.
func (n *node) attentionWeights(scores *ir.Tensor) *ir.Tensor {
	masked, limit := n.masked(scores), n.floatAttr("softcap", 0)
	capped := masked
	if limit > 0 {
		// A cap after the mask would undo it, and runtimes disagree on the order.
		n.require(masked == scores, "softcap together with a mask is not supported")
		capped = n.each(masked, func(x *ir.Expr) *ir.Expr { return x.Div(ir.Num(limit)).Tanh().Mul(ir.Num(limit)) })
	}
	steps, asked := []*ir.Tensor{scores, masked, capped, n.must(ops.Softmax(n.b, capped, 3))}, n.intAttr("qk_matmul_output_mode", 0)
	n.require(asked >= 0 && asked < len(steps), "qk_matmul_output_mode %d is not supported", asked)
	n.set(3, steps[asked])
	return steps[3]
}

func (n *node) masked(scores *ir.Tensor) *ir.Tensor {
	mask, lengths, causal := n.optional(attentionMask), n.shaped(keyLengths, scores.Dim(0)), n.flag("is_causal")
	if mask == nil && lengths == nil && !causal {
		return scores
	}
	never, earlier := math.Inf(-1), 0
	if n.has(pastKeys) {
		earlier = n.in(pastKeys).Dim(2)
	}
	if mask != nil {
		n.require(mask.Rank() > 0 && mask.Dim(-1) <= scores.Dim(3), "a mask of shape %v does not suit scores of shape %v",
			mask.Shape(), scores.Shape())
		n.broadcastsTo(mask, with(scores.Shape(), 3, mask.Dim(-1)))
	}
	return n.compute(scores.Shape(), func(i []ir.Index) *ir.Expr {
		score, seen := scores.At(i...), ir.Const(ir.Bool, 1)
		if causal {
			seen = ir.InRange(i[2].Plus(earlier).Sub(i[3]), scores.Dim(2)+earlier)
		}
		if lengths != nil {
			seen = seen.And(ir.Value(i[3]).Less(lengths.At(i[0])))
		}
		if mask != nil && mask.Dim(-1) > 1 {
			seen = seen.And(ir.InRange(i[3], mask.Dim(-1))) // A short mask hides the rest.
		}
		if mask != nil && mask.DType() == ir.Bool {
			seen = seen.And(ops.Broadcast(mask, i))
		} else if mask != nil {
			score = score.Add(ops.Broadcast(mask, i).Cast(scores.DType()))
		}
		return ir.Select(seen, score, ir.Num(never))
	})
}

func rotaryEmbedding(n *node) *ir.Tensor {
	x, turned, interleaved := n.splitHeads(0, "num_heads"), n.intAttr("rotary_embedding_dim", 0), n.flag("interleaved")
	if turned == 0 {
		turned = x.Dim(3)
	}
	n.require(turned > 0 && turned <= x.Dim(3) && turned%2 == 0, "%d of a head's %d elements cannot be turned in pairs", turned, x.Dim(3))
	half := turned / 2
	cosines, sines := n.angles(1, x, half), n.angles(2, x, half)
	return n.joinHeads(n.compute(x.Shape(), func(i []ir.Index) *ir.Expr {
		pair, member := i[3].Mod(half), i[3].Div(half)
		first, second := pair, pair.Plus(half)
		if interleaved {
			pair, member = i[3].Div(2), i[3].Mod(2)
			first, second = pair.Times(2), pair.Times(2).Plus(1)
		}
		a, b := x.At(with(i, 3, first)...), x.At(with(i, 3, second)...)
		cos, sin := cosines.At(i[0], i[2], pair), sines.At(i[0], i[2], pair)
		rotated := ir.Select(ir.InRange(member, 1), cos.Mul(a).Sub(sin.Mul(b)), sin.Mul(a).Add(cos.Mul(b)))
		return ir.Select(ir.InRange(i[3], turned), rotated, x.At(i...))
	}))
}

// angles returns a table of RotaryEmbedding as [batch, steps, pairs].
func (n *node) angles(i int, x *ir.Tensor, pairs int) *ir.Tensor {
	table := n.like(i)
	if n.has(3) {
		table = n.gather(table, n.integers(3), n.axis(0, table.Rank()))
	}
	fits := table.Rank() == 3 && table.Dim(0) == x.Dim(0) && table.Dim(1) == x.Dim(2) && table.Dim(2) >= pairs
	n.require(fits, "its input %d gives shape %v, but must give %v", i, table.Shape(), []int{x.Dim(0), x.Dim(2), pairs})
	return table
}
