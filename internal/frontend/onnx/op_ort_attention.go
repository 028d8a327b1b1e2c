package onnx

import (
	"cmp"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

const ownCache = "Not with a cache that past and present share."

var ortAttentionOperators = []operator{
	{"Attention", 1, 2, 6, projectedAttention, ownCache + " Not `do_rotary`."},
	{"GroupQueryAttention", 1, 1, 12, groupQueryAttention, "`total_sequence_length` decides a shape. Not with a quantised cache."},
	{"MultiHeadAttention", 1, 3, 8, multiHeadAttention, ownCache + " Not with packed inputs."},
	{"QAttention", 1, 5, 9, quantisedAttention, ownCache + " Not `do_rotary`."},
	{"RotaryEmbedding", 1, 4, 4, ortRotaryEmbedding, ""},
}

// paddedAttention is what Attention, QAttention and MultiHeadAttention share. Any of mask, bias and past may be nil.
func (n *node) paddedAttention(q, k, v, mask, bias, past *ir.Tensor) ops.Attended {
	var a ops.Attention
	if n.flag("unidirectional") {
		a.Seen = append(a.Seen, ops.Band(after(past), -1, 0))
	}
	// Padding only lowers a score, so an item that is all padding still attends.
	if penalty := ir.Const(q.DType(), n.floatAttr("mask_filter_value", -10000)); mask != nil {
		kept := n.unpadded(mask, scoreShape(q, k))
		a.Bias = append(a.Bias, func(at []ir.Index) *ir.Expr { return ir.Select(kept(at), zero, penalty) })
	}
	if bias != nil {
		a.Bias = append(a.Bias, n.broadcast(bias, scoreShape(q, k)))
	}
	return n.attend(q, k, v, a)
}

// unpadded reads a mask that holds the end of each item's keys, and then perhaps their starts; or else
// a flag for each key of an item, or for each query and key.
func (n *node) unpadded(mask *ir.Tensor, scores ir.Shape) element {
	batch := scores[0]
	if mask.Rank() == 1 && (mask.Length(0).Equal(batch) || mask.Length(0).Equal(batch.Times(2))) {
		return func(at []ir.Index) *ir.Expr {
			key := ir.Value(at[3])
			return key.Less(mask.At(at[0])).And(mask.At(at[0].Add(batch)).LessEq(key))
		}
	}
	n.require(mask.Rank() == 2 || mask.Rank() == 3, "a mask of shape %v does not suit scores of shape %v", mask.Lengths(), scores)
	flag := n.broadcast(n.reshape(mask, ir.Shape{mask.Length(0), ir.Fixed(1), mask.Lengths()[1 : mask.Rank()-1].Len(), mask.Length(-1)}), scores)
	return func(at []ir.Index) *ir.Expr { return zero.Less(flag(at)) }
}

func projectedAttention(n *node) *ir.Tensor {
	x, weight := n.floats(0, 3), n.floats(1, 2)
	return n.selfAttention(n.biased(n.must(ops.MatMul(n.b, x, weight)), 2), n.optional(3), n.optional(5), n.optional(4))
}

func quantisedAttention(n *node) *ir.Tensor {
	return n.selfAttention(n.biased(n.scaledProduct(n.centred(0, 6, -2, 0), n.centred(1, 7, -1, 0), 3, 4), 2), n.optional(5), nil, n.optional(8))
}

// selfAttention takes queries, keys and values side by side. The past and the present stack the keys on the values.
func (n *node) selfAttention(projected, mask, bias, past *ir.Tensor) *ir.Tensor {
	n.refuseFlags("do_rotary", "past_present_share_buffer")
	n.ignore("rotary_embedding_dim")
	n.require(n.in(0).Rank() == 3 && projected.Rank() == 3, "its input has shape %v, but needs 3 axes", n.in(0).Lengths())
	parts := n.cut(projected, 2, ir.Dims(n.sizesAttr("qkv_hidden_sizes", 3, 1, projected.Dim(2)/3)...))
	for i := range parts {
		parts[i] = n.splitHeads(parts[i], n.intAttr("num_heads", 0))
		if past != nil && i > 0 {
			n.require(past.Rank() == 5 && past.Dim(0) == 2, "its past has shape %v, but must stack keys on values", past.Lengths())
			parts[i] = n.concat([]*ir.Tensor{n.pick(past, 0, ir.Fixed(i-1)), parts[i]}, 2)
		}
	}
	if n.wants(1) {
		n.set(1, n.stackTensors(parts[1:], 0))
	}
	return n.joinHeads(n.paddedAttention(parts[0], parts[1], parts[2], mask, bias, past).Output)
}

func multiHeadAttention(n *node) *ir.Tensor {
	const biases, mask, scoreBias, pastKeys, pastValues = 3, 4, 5, 6, 7
	var parts [3]*ir.Tensor
	start := 0
	for i := range parts {
		x := n.floats(i, 3)
		if x.Rank() == 3 && n.has(biases) { // Keys and values that come in heads have had theirs.
			x = n.must(ops.AddBias(n.b, x, n.section(n.floats(biases, 1), 0, ir.Fixed(start), x.Length(2)), 2))
		}
		parts[i] = n.splitHeads(x, n.intAttr("num_heads", 0))
		start += parts[i].Dim(1) * parts[i].Dim(3)
	}
	q, k, v := parts[0], n.cached(parts[1], pastKeys, 1), n.cached(parts[2], pastValues, 2)
	r := n.paddedAttention(q, k, v, n.optional(mask), n.optional(scoreBias), n.optional(pastKeys))
	if n.wants(3) {
		n.set(3, n.compute(scoreShape(q, k), r.Masked))
	}
	return n.joinHeads(r.Output)
}

// The inputs of GroupQueryAttention, after queries, keys and values.
const (
	groupPastKeys = 3 + iota
	groupPastValues
	groupLastKeys
	groupTotalLength
	groupCosines
	_
	groupPositions
	groupBias
	groupSinks
)

func groupQueryAttention(n *node) *ir.Tensor {
	n.refuseFlags("sliding_window_cache", "qk_output", "kv_cache_bit_width")
	n.choice("k_quant_type", "NONE")
	n.choice("v_quant_type", "NONE")
	n.ignore("qk_norm_epsilon")
	q, k, v := n.groupedHeads()
	batch, steps, total := q.Length(0), q.Length(2), n.size(groupTotalLength)
	last := n.reshape(n.integers(groupLastKeys), ir.Shape{batch})
	n.require(isModest(total) && n.atMost(steps, total), "total_sequence_length %v is less than its %v steps", total, steps)
	// A prompt starts at 0, and a short item is padded at its end. Later steps end at their item's last key.
	later := simplify(ir.Value(steps).Less(ir.Value(total)))
	first := func(item ir.Index) ir.Index {
		return ir.Select(later, ir.Value(last.At(item).Index().Plus(1).Sub(steps)), zero).Index()
	}
	n.checkRange(last, ir.Select(later, ir.Value(steps.Plus(-1)), zero).Index(), total.Plus(-1), "seqlens_k")
	if interleaved := n.flag("rotary_interleaved"); n.flag("do_rotary") {
		positions, pairs := n.optional(groupPositions), n.floats(groupCosines, 2).Dim(1)
		if positions == nil {
			positions = n.compute(ir.Shape{batch, steps}, func(i []ir.Index) *ir.Expr { return ir.Value(first(i[0]).Add(i[1])) })
		}
		q, k = n.rotate(q, pairs, interleaved, groupCosines, positions), n.rotate(k, pairs, interleaved, groupCosines, positions)
	}
	k, v = n.appended(k, groupPastKeys, first, total), n.appended(v, groupPastValues, first, total)
	n.set(1, k)
	n.set(2, v)
	a := ops.Attention{Cap: n.floatAttr("softcap", 0), Sinks: n.like(groupSinks)}
	a.Seen = append(a.Seen, func(at []ir.Index) *ir.Expr { return ir.Value(at[3]).LessEq(last.At(at[0])) })
	if window := n.intAttr("local_window_size", -1); n.intAttr("causal", 1) != 0 {
		a.Seen = append(a.Seen, ops.Band(first, max(window, 0)-1, 0))
	}
	if n.intAttr("smooth_softmax", 0) == 1 && a.Sinks == nil {
		a.Sinks = n.compute(ir.Shape{q.Length(1)}, func([]ir.Index) *ir.Expr { return ir.Const(q.DType(), 0) })
	}
	if n.has(groupBias) {
		bias := n.floats(groupBias, 4)
		a.Bias = append(a.Bias, n.broadcast(bias, with(q.Lengths(), 3, total.Max(bias.Length(-1)))))
	}
	return n.joinHeads(n.attend(q, k, v, a).Output)
}

// groupedHeads returns the queries, keys and values, which the first input may hold side by side.
func (n *node) groupedHeads() (q, k, v *ir.Tensor) {
	n.needs("num_heads", "kv_num_heads")
	heads, shared := n.intAttr("num_heads", 0), n.intAttr("kv_num_heads", 0)
	if n.has(1) {
		return n.splitHeads(floating(n, 0), heads), n.splitHeads(n.in(1), shared), n.splitHeads(n.in(2), shared)
	}
	parts := n.cut(n.splitHeads(floating(n, 0), heads+2*shared), 1, ir.Dims(heads, shared, shared))
	return parts[0], parts[1], parts[2]
}

// appended returns a cache of at least total steps: those of input past up to the first new one, the new ones, and zeros.
func (n *node) appended(fresh *ir.Tensor, past int, first func(ir.Index) ir.Index, total ir.Index) *ir.Tensor {
	earlier := fresh // With no past there is a prompt, and nothing comes before that.
	if n.has(past) || !n.b.Same(total, fresh.Length(2)) {
		earlier = n.shaped(past, with(fresh.Lengths(), 2, n.floats(past, 4).Length(2))...)
		n.require(n.atMost(total.Sub(fresh.Length(2)), earlier.Length(2)), "its past of %v steps is too short for total_sequence_length %v", earlier.Length(2), total)
	}
	return n.compute(with(fresh.Lengths(), 2, total.Max(earlier.Length(2))), func(i []ir.Index) *ir.Expr {
		step := i[2].Sub(first(i[0]))
		return ir.Select(ir.InRange(step.Plus(total.Extent()), total.Extent()), earlier.At(i...), fresh.At(with(i, 2, step)...))
	})
}

// ortRotaryEmbedding differs from ONNX's in the order of its inputs, and takes one number as the position of the first step.
func ortRotaryEmbedding(n *node) *ir.Tensor {
	n.refuseFlags("is_packed_batching")
	n.ignore("scale") // as ONNX Runtime does
	x, positions, pairs := n.floats(0, 3), n.integers(1), n.floats(2, 2).Dim(1)
	x = n.splitHeads(x, cmp.Or(n.intAttr("num_heads", 0), x.Dim(-1)/max(2*pairs, 1)))
	if start := positions; isSingle(start) {
		positions = n.compute(ir.Shape{ir.Fixed(1), x.Length(2)}, func(i []ir.Index) *ir.Expr { return ir.Value(i[1]).Add(only(start)) })
	}
	return n.joinHeads(n.rotate(x, cmp.Or(n.intAttr("rotary_embedding_dim", 0), x.Dim(3))/2, n.flag("interleaved"), 2, positions))
}
