package onnx

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var lossOperators = []operator{
	{"NegativeLogLikelihoodLoss", 12, 2, 3, negativeLogLikelihood, ""},
	{"SoftmaxCrossEntropyLoss", 12, 2, 3, softmaxCrossEntropy, ""},
}

func negativeLogLikelihood(n *node) *ir.Tensor { return n.likelihoodLoss(n.floats(0, 2)) }

func softmaxCrossEntropy(n *node) *ir.Tensor {
	logs := n.must(ops.LogSoftmax(n.b, n.floats(0, 2), 1))
	n.set(1, logs)
	return n.likelihoodLoss(logs)
}

func (n *node) likelihoodLoss(logs *ir.Tensor) *ir.Tensor {
	labels, classWeights := n.integers(1), n.shaped(2, logs.Length(1))
	n.sameType(logs, classWeights)
	ignored, checked := func(*ir.Expr) *ir.Expr { return ir.Const(ir.Bool, 0) }, labels
	if n.hasAttribute("ignore_index") {
		ignored = ir.Const(ir.I64, float64(n.intAttr("ignore_index", 0))).Equal
		checked = n.each(labels, func(label *ir.Expr) *ir.Expr { return ir.Select(ignored(label), zero, label) })
	}
	n.checkRange(checked, ir.Fixed(0), logs.Length(1).Plus(-1), "label")
	weights := n.each(labels, func(label *ir.Expr) *ir.Expr {
		weight := ir.Const(logs.DType(), 1)
		if classWeights != nil {
			weight = classWeights.At(label.Index())
		}
		return ir.Select(ignored(label), zero, weight)
	})
	picked := n.must(ops.Pick(n.b, logs, labels, 1))
	losses := n.compute(labels.Lengths(), func(i []ir.Index) *ir.Expr {
		return ir.Select(ignored(labels.At(i...)), zero, picked.At(i...).Mul(weights.At(i...)).Neg())
	})
	all := n.over(labels.Lengths(), ops.Span(0, labels.Rank()), false)
	switch n.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return n.combine(n.reduceEach(all, ir.Sum, losses, same), n.reduceEach(all, ir.Sum, weights, same), (*ir.Expr).Div)
	case "sum":
		return n.reduceEach(all, ir.Sum, losses, same)
	}
	return losses
}
