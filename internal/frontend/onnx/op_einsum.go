package onnx

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// A label names an axis in an equation: a letter, or for the axes
// under an ellipsis a negative number, with -1 for the last of them.
type label = rune

// labelled is a tensor with a label for each axis.
type labelled struct {
	tensor *ir.Tensor
	labels []label
}

// einsum contracts the operands two at a time, so that each stage is a plain product.
func einsum(n *node) *ir.Tensor {
	n.needs("equation")
	operands, result := n.parseEquation(strings.ReplaceAll(n.stringAttr("equation", ""), " ", ""))
	sizes := map[label]ir.Index{}
	for _, operand := range operands {
		n.sameType(n.numbers(0), operand.tensor)
		for d, l := range operand.labels {
			if size, seen := sizes[l]; seen && !isOne(size) {
				n.require(isOne(operand.tensor.Length(d)) || n.b.Same(operand.tensor.Length(d), size), "axis %d of shape %v must have size %v",
					d, operand.tensor.Lengths(), size)
			} else {
				sizes[l] = operand.tensor.Length(d)
			}
		}
	}
	for len(operands) > 2 {
		needed := slices.Concat(result, labelsOf(operands[2:]))
		kept := slices.DeleteFunc(labelsOf(operands[:2]), func(l label) bool { return !slices.Contains(needed, l) })
		operands = slices.Replace(operands, 0, 2, labelled{n.contract(operands[:2], kept, sizes), kept})
	}
	return n.contract(operands, result, sizes)
}

// labelsOf returns each label once, in the order of first use.
func labelsOf(operands []labelled) (labels []label) {
	for _, operand := range operands {
		for _, l := range operand.labels {
			if !slices.Contains(labels, l) {
				labels = append(labels, l)
			}
		}
	}
	return labels
}

func (n *node) contract(operands []labelled, result []label, sizes map[label]ir.Index) *ir.Tensor {
	summed := slices.DeleteFunc(labelsOf(operands), func(l label) bool { return slices.Contains(result, l) })
	all := slices.Concat(result, summed)
	shape := make(ir.Shape, len(all))
	for d, l := range all {
		shape[d] = sizes[l]
	}
	n.checkLengths(shape[len(result):])
	return n.over(shape, ops.Span(len(result), len(all)), false).Apply(n.b, n.name, ir.Sum, func(at []ir.Index) *ir.Expr {
		product := ir.Num(1)
		for _, operand := range operands {
			own := make([]ir.Index, len(operand.labels))
			for d, l := range operand.labels {
				own[d] = at[slices.Index(all, l)]
			}
			product = product.Mul(ops.Broadcast(operand.tensor, own))
		}
		return product
	})
}

func (n *node) parseEquation(equation string) (operands []labelled, result []label) {
	left, right, explicit := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	n.require(len(terms) == len(n.inputs), "equation %q has %d terms for %d inputs", equation, len(terms), len(n.inputs))
	unnamed := 0
	for k, term := range terms {
		t := n.in(k)
		labels := n.parseTerm(term, t.Rank()-len(term)+len("..."))
		n.require(len(labels) == t.Rank(), "term %q does not suit shape %v", term, t.Lengths())
		operands, unnamed = append(operands, labelled{t, labels}), max(unnamed, len(labels)-len(strings.ReplaceAll(term, ".", "")))
	}
	used := labelsOf(operands)
	if !explicit {
		// The result has the unnamed axes, and then the letters that occur once.
		return operands, slices.DeleteFunc(slices.Sorted(slices.Values(used)), func(l label) bool {
			return l > 0 && strings.Count(left, string(l)) > 1
		})
	}
	result = n.parseTerm(right, unnamed)
	for d, l := range result {
		n.require(slices.Contains(used, l) && slices.Index(result, l) == d, "in equation %q, the result's %q must occur in an input, and only once in the result",
			equation, l)
	}
	return operands, result
}

// parseTerm returns the labels of a term whose ellipsis, if it has one, stands for so many axes.
func (n *node) parseTerm(term string, unnamed int) []label {
	before, after, ellipsis := strings.Cut(term, "...")
	for _, l := range before + after {
		n.require(l >= 'a' && l <= 'z' || l >= 'A' && l <= 'Z', "term %q has %q, which is not a letter", term, l)
	}
	labels := []label(before)
	for l := -unnamed; ellipsis && l < 0; l++ {
		labels = append(labels, label(l))
	}
	return append(labels, []label(after)...)
}
