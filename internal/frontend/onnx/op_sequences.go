package onnx

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

const knownPosition = "The position must be known when the model is compiled."

var sequenceOperators = []operator{
	{"ConcatFromSequence", 11, 1, 1, concatFromSequence, ""},
	{"SequenceAt", 11, 2, 2, sequenceAt, knownPosition},
	{"SequenceConstruct", 11, 1, many, sequenceConstruct, ""},
	{"SequenceEmpty", 11, 0, 0, sequenceConstruct, ""},
	{"SequenceErase", 11, 1, 2, sequenceErase, knownPosition},
	{"SequenceInsert", 11, 2, 3, sequenceInsert, knownPosition},
	{"SequenceLength", 11, 1, 1, sequenceLength, ""},
	{"SplitToSequence", 11, 1, 2, splitToSequence, ""},
}

// items returns the tensors in the sequence that is the first input.
func (n *node) items() []*value {
	n.require(n.value(0).tensor == nil, "its input 0 is a tensor, not a sequence")
	return n.inputs[0].items
}

func (n *node) setItems(items []*value) *ir.Tensor {
	n.checkLength(len(items))
	n.outputs[0] = &value{items: items}
	return nil
}

func (n *node) checkLength(length int) {
	n.require(length <= maxUnrolled, "%d items are more than the %d that can be unrolled", length, maxUnrolled)
	n.spend(length)
}

// itemPosition returns input i, or else last, as a position from 0 to last in the sequence.
func (n *node) itemPosition(i, last int) int {
	asked := last
	if n.has(i) {
		asked = n.knownInt(i)
	}
	at := fromEnd(asked, len(n.items()))
	n.require(at >= 0 && at <= last, "position %d is out of range for %d items", asked, len(n.items()))
	return at
}

func sequenceConstruct(n *node) *ir.Tensor {
	n.ignore("dtype")
	n.allInputs()
	return n.setItems(n.inputs)
}

func sequenceAt(n *node) *ir.Tensor {
	n.outputs[0] = n.items()[n.itemPosition(1, len(n.items())-1)]
	return nil
}

func sequenceErase(n *node) *ir.Tensor {
	return n.setItems(without(n.items(), n.itemPosition(1, len(n.items())-1)))
}

func sequenceInsert(n *node) *ir.Tensor {
	n.in(1)
	return n.setItems(slices.Insert(slices.Clone(n.items()), n.itemPosition(2, len(n.items())), n.inputs[1]))
}

func sequenceLength(n *node) *ir.Tensor {
	n.setAs(0, intConstant(n.name, []int{len(n.items())}), typeInt64)
	return nil
}

func concatFromSequence(n *node) *ir.Tensor {
	n.needs("axis")
	items, axis := n.items(), n.intAttr("axis", 0)
	if n.flag("new_axis") {
		n.outputs[0] = n.stack(items, axis)
		return nil
	}
	parts := n.tensorsOf(items)
	n.outputs[0] = &value{tensor: n.concat(parts, n.axis(axis, parts[0].Rank())), elem: items[0].elem}
	return nil
}

func (n *node) tensorsOf(items []*value) []*ir.Tensor {
	n.require(len(items) > 0, "it has nothing to join, so the shape of its result is unknown")
	tensors := make([]*ir.Tensor, len(items))
	for k, item := range items {
		n.require(item.tensor != nil, "it cannot join sequences")
		tensors[k] = item.tensor
	}
	return tensors
}

// stack joins tensors along a new axis.
func (n *node) stack(items []*value, axis int) *value {
	return &value{tensor: n.stackTensors(n.tensorsOf(items), axis), elem: items[0].elem}
}

func (n *node) stackTensors(tensors []*ir.Tensor, axis int) *ir.Tensor {
	parts := make([]*ir.Tensor, len(tensors))
	for k, t := range tensors {
		parts[k] = n.reshape(t, slices.Insert(t.Lengths(), n.axis(axis, t.Rank()+1), ir.Fixed(1)))
	}
	return n.concat(parts, n.axis(axis, parts[0].Rank()))
}

// pick takes one position of an axis, and drops that axis.
func (n *node) pick(x *ir.Tensor, axis int, position ir.Index) *ir.Tensor {
	return n.compute(without(x.Lengths(), axis), func(i []ir.Index) *ir.Expr {
		return x.At(slices.Concat(i[:axis], []ir.Index{position}, i[axis:])...)
	})
}

// unstack is the inverse of stack, for input i.
func (n *node) unstack(i, axis int) []*value {
	x := n.in(i)
	axis = n.axis(axis, x.Rank())
	n.checkLength(x.Dim(axis))
	items := make([]*value, x.Dim(axis))
	for k := range items {
		items[k] = &value{tensor: n.pick(x, axis, ir.Fixed(k)), elem: n.inputs[i].elem}
	}
	return items
}

func splitToSequence(n *node) *ir.Tensor {
	x, sizes := n.in(0), ir.Dims(1)
	axis := n.axis(n.intAttr("axis", 0), x.Rank())
	if n.intAttr("keepdims", 1) == 0 && !n.has(1) {
		return n.setItems(n.unstack(0, axis))
	}
	if n.has(1) {
		sizes = n.sizes(1)
	}
	if !n.has(1) || n.in(1).Rank() == 0 {
		each := sizes[0].Int()
		n.require(each > 0, "it cannot make parts of size %d", each)
		n.checkLength(ceilDiv(x.Dim(axis), each))
		sizes = make(ir.Shape, ceilDiv(x.Dim(axis), each))
		for k := range sizes {
			sizes[k] = ir.Fixed(min(each, x.Dim(axis)-k*each))
		}
	}
	n.checkLength(len(sizes))
	var items []*value
	for _, part := range n.cut(x, axis, sizes) {
		items = append(items, &value{tensor: part, elem: n.inputs[0].elem})
	}
	return n.setItems(items)
}
