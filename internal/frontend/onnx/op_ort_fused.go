package onnx

import (
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// ONNX Runtime's optimisers fuse these operators. They are taken apart again, since the compiler fuses for itself.
var ortFusedOperators = []operator{
	{"BiasGelu", 1, 2, 2, biasedBefore(ops.GELU), ""},
	{"EmbedLayerNormalization", 1, 1, 9, embedLayerNormalization, ""},
	{"FastGelu", 1, 1, 2, biasedBefore(ops.GELUTanh), ""},
	{"FusedConv", 1, 2, 4, fusedConv, ""},
	{"FusedGemm", 1, 2, 3, fusedGemm, ""},
	{"FusedMatMul", 1, 2, 2, fusedMatMul, ""},
	{"Gelu", 1, 1, 1, biasedBefore(ops.GELU), ""},
	{"QuickGelu", 1, 1, 1, activate, ""},
	{"SkipLayerNormalization", 1, 3, 5, skipLayerNormalization, ""},
	{"SkipSimplifiedLayerNormalization", 1, 3, 4, skipRMSNormalization, ""},
}

// ortEpsilon is the default of the fused norms.
const ortEpsilon = float64(float32(1e-12))

// biased adds input i, if it is given, which must broadcast to x.
func (n *node) biased(x *ir.Tensor, i int) *ir.Tensor {
	if !n.has(i) {
		return x
	}
	bias := n.broadcast(n.in(i), x.Lengths())
	return n.compute(x.Lengths(), func(at []ir.Index) *ir.Expr { return x.At(at...).Add(bias(at).Cast(x.DType())) })
}

func biasedBefore(f ops.Activation) func(*node) *ir.Tensor {
	return func(n *node) *ir.Tensor { return n.each(n.biased(floating(n, 0), 1), f) }
}

// fusedActivation applies the function that the node names, if any.
func (n *node) fusedActivation(x *ir.Tensor, c coefficient) *ir.Tensor {
	name := n.stringAttr("activation", "")
	if name == "" {
		return x
	}
	n.require(activations[name] != nil, "activation %q is not supported", name)
	return n.each(x, activations[name](c))
}

func fusedConv(n *node) *ir.Tensor {
	left := n.floatsAttr("activation_params")
	return n.fusedActivation(n.biased(conv(n), 3), func(_ string, otherwise float64) *ir.Expr {
		if len(left) > 0 {
			otherwise, left = left[0], left[1:]
		}
		return ir.Num(otherwise)
	})
}

func fusedGemm(n *node) *ir.Tensor {
	floating(n, 0)
	return n.fusedActivation(gemm(n), func(name string, otherwise float64) *ir.Expr {
		return ir.Num(n.floatAttr("activation_"+name, otherwise))
	})
}

func fusedMatMul(n *node) *ir.Tensor {
	operand := func(i int, name string) *ir.Tensor {
		x := n.floats(i, 1)
		if last := x.Rank() - 1; n.flag("transBatch"+name) && last > 1 { // The rows are on the first axis.
			x = n.must(ops.Transpose(n.b, x, slices.Concat(ops.Span(1, last), []int{0, last})))
		}
		return n.transposedIf(x, "trans"+name)
	}
	return n.each(matMul(n.on(operand(0, "A"), operand(1, "B"))), ir.Num(n.floatAttr("alpha", 1)).Mul)
}

// skipped returns the sum of the input, the skip connection and a bias. That is also the fourth output.
func (n *node) skipped(bias int) *ir.Tensor {
	sum := n.biased(n.biased(floating(n, 0), 1), bias)
	n.set(3, sum)
	return sum
}

func skipLayerNormalization(n *node) *ir.Tensor {
	return n.layerNorm(n.skipped(4), ops.Norm{Weight: n.like(2), Bias: n.like(3), Eps: n.floatAttr("epsilon", ortEpsilon)}, -1)
}

func skipRMSNormalization(n *node) *ir.Tensor {
	return n.must(ops.RMSNorm(n.b, n.skipped(3), ops.Norm{Weight: n.like(2), Eps: n.floatAttr("epsilon", ortEpsilon)}, -1))
}

// embedLayerNormalization is the first layer of BERT. Its second output counts the tokens that the mask keeps.
func embedLayerNormalization(n *node) *ir.Tensor {
	const tokens, segments, tokenTable, positionTable, segmentTable, gamma, beta, mask, positions = 0, 1, 2, 3, 4, 5, 6, 7, 8
	n.ignore("mask_index_type")
	ids := n.integers(tokens)
	n.require(ids.Rank() == 2, "its input has shape %v, but needs 2 axes", ids.Lengths())
	places := n.compute(ids.Lengths()[1:], func(i []ir.Index) *ir.Expr { return ir.Value(i[0]) })
	if n.has(positions) {
		places = n.integers(positions)
	}
	terms := []*ir.Tensor{n.gather(n.floats(tokenTable, 2), ids, 0), n.gather(n.floats(positionTable, 2), places, 0)}
	if n.has(segments) {
		terms = append(terms, n.gather(n.floats(segmentTable, 2), n.integers(segments), 0))
	}
	sum := n.must(ops.Fold(n.b, n.name, ir.OpAdd, terms...))
	y, _, _, err := ops.LayerNorm(n.b, sum, ops.Norm{Weight: floating(n, gamma), Bias: n.optional(beta), Eps: n.floatAttr("epsilon", ortEpsilon)}, -1)
	n.check(err)
	flags := n.shaped(mask, ids.Lengths()...)
	n.setAs(1, n.sumOver(ids.Lengths()[:1], ids.Lengths()[1:], func(i, k []ir.Index) *ir.Expr {
		if flags == nil {
			return ir.Const(ir.I32, 0)
		}
		return flags.At(i[0], k[0]).Equal(one).Cast(ir.I32)
	}), typeInt32)
	n.set(2, sum)
	return y
}
