package onnx

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// node is one use of an operator.
type node struct {
	*scope
	proto           *nodeProto
	name            string
	inputs, outputs []*value
	attributes      map[string]*attributeProto
	read            map[string]bool // the attributes that the operator has looked at
}

// An element is the body of a stage.
type element = func(at []ir.Index) *ir.Expr

func (n *node) failf(format string, args ...any) {
	fail(fmt.Errorf("node %q (%s): %w", n.proto.label(), n.proto.Op, fmt.Errorf(format, args...)))
}

func (n *node) require(holds bool, format string, args ...any) {
	if !holds {
		n.failf(format, args...)
	}
}

func (n *node) check(err error) { n.require(err == nil, "%w", err) }

// must returns the result of a function that can fail.
func (n *node) must(t *ir.Tensor, err error) *ir.Tensor {
	n.check(err)
	return t
}

// apply runs an operator, and folds what it makes of constants.
func (n *node) apply(op operator) {
	n.require(n.opset >= op.since, "the operator needs opset %d, but the model has %d", op.since, n.opset)
	for len(n.inputs) > op.most && !n.has(len(n.inputs)-1) {
		n.inputs = n.inputs[:len(n.inputs)-1]
	}
	n.require(len(n.inputs) <= op.most, "it has %d inputs, but takes no more than %d", len(n.inputs), op.most)
	for i := range op.least {
		n.value(i)
	}
	n.require(len(n.outputs) > 0, "it has no outputs")
	if !n.Embedded {
		defer n.b.SetLayer(n.b.Layer())
		n.name = n.layerName(n.name)
		n.b.SetLayer(n.name)
	}
	n.learn()
	program := n.b.Program()
	stages, checks := len(program.Stages), len(program.Checks)
	if first := n.lowerBy(op); first != nil {
		n.set(0, first)
	}
	n.ignore("consumed_inputs") // a hint for memory reuse in the oldest files
	n.refuseUnread()
	for _, s := range program.Stages[stages:] {
		n.check(checkShape(s.Out.Lengths().Extents()))
	}
	n.fold(stages, checks)
	if len(program.Stages) > stages && n.outputs[0] != nil && n.outputs[0].tensor != nil {
		n.describe()
	}
}

// lowerBy runs an operator. If that has taken a bound for a length, any other fault may be a mere consequence.
func (n *node) lowerBy(op operator) *ir.Tensor {
	defer n.refusePinned()
	return op.lower(n)
}

// on returns the node with other inputs, of which any may be nil, so that one operator can be built of others.
func (n *node) on(inputs ...*ir.Tensor) *node {
	other, proto := *n, *n.proto
	other.proto, other.inputs, proto.Inputs = &proto, make([]*value, len(inputs)), make([]string, len(inputs))
	for i, t := range inputs {
		if t != nil {
			other.inputs[i], proto.Inputs[i] = &value{tensor: t, elem: elementType(t.DType())}, t.Name()
		}
	}
	return &other
}

// describe adds the node to the layers of the report.
func (n *node) describe() {
	layer := frontend.Layer{Name: n.name, Type: n.proto.Op.Name, Value: n.outputs[0].tensor}
	for _, v := range n.inputs {
		switch {
		case v == nil || v.tensor == nil:
		case v.tensor.Role() == ir.Input:
			layer.From = append(layer.From, v.tensor.Name())
		case n.folder.stages[v.tensor] != nil && n.folder.stages[v.tensor].Layer != "":
			layer.From = append(layer.From, n.folder.stages[v.tensor].Layer)
		}
	}
	n.layers = append(n.layers, layer)
}

func (n *node) optionalValue(i int) *value {
	if i >= len(n.inputs) {
		return nil
	}
	return n.inputs[i]
}

func (n *node) has(i int) bool { return n.optionalValue(i) != nil }

func (n *node) value(i int) *value {
	n.require(n.has(i), "its input %d is missing", i)
	return n.inputs[i]
}

// in returns input i, which must be a tensor.
func (n *node) in(i int) *ir.Tensor {
	t := n.value(i).tensor
	n.require(t != nil, "its input %d is a sequence, not a tensor", i)
	return t
}

// optional returns input i, or nil if it is omitted.
func (n *node) optional(i int) *ir.Tensor {
	if !n.has(i) {
		return nil
	}
	return n.in(i)
}

func (n *node) allInputs() []*ir.Tensor {
	all := make([]*ir.Tensor, len(n.inputs))
	for i := range all {
		all[i] = n.in(i)
	}
	return all
}

// floats returns input i, which must hold floats on at least so many axes.
func (n *node) floats(i, leastRank int) *ir.Tensor {
	t := n.in(i)
	n.require(t.DType().IsFloat(), "its input %d is %s, but must be a float", i, n.inputs[i].elem)
	n.require(t.Rank() >= leastRank, "its input %d has shape %v, but needs at least %d axes", i, t.Lengths(), leastRank)
	return t
}

// integers returns input i, which must hold integers.
func (n *node) integers(i int) *ir.Tensor {
	t := n.in(i)
	n.require(!t.DType().IsFloat() && t.DType() != ir.Bool, "its input %d is %s, but must be an integer", i, n.inputs[i].elem)
	return t
}

// numbers returns input i, which must not hold truth values.
func (n *node) numbers(i int) *ir.Tensor {
	n.require(n.in(i).DType() != ir.Bool, "its input %d is bool, but must be a number", i)
	return n.in(i)
}

// sameType checks that the tensors that are not nil have one type.
func (n *node) sameType(tensors ...*ir.Tensor) {
	for _, t := range tensors {
		if t != nil && t.DType() != tensors[0].DType() {
			n.failf("it mixes %s and %s", tensors[0].DType(), t.DType())
		}
	}
}

// shaped returns input i, which must have the given shape, or nil if it is omitted.
func (n *node) shaped(i int, shape ...ir.Index) *ir.Tensor {
	t := n.optional(i)
	if t != nil && !n.b.SameShape(t.Lengths(), shape) {
		n.failf("its input %d has shape %v, but must have %v", i, t.Lengths(), ir.Shape(shape))
	}
	return t
}

// broadcast returns the reader of t at the subscripts of a shape, which it must broadcast to.
func (n *node) broadcast(t *ir.Tensor, shape ir.Shape) element {
	fits := t.Rank() <= len(shape)
	for d := 1; fits && d <= t.Rank(); d++ {
		fits = isOne(t.Length(-d)) || n.b.Same(t.Length(-d), shape[len(shape)-d])
	}
	n.require(fits, "shape %v does not broadcast to %v", t.Lengths(), shape)
	return func(at []ir.Index) *ir.Expr { return ops.Broadcast(t, at) }
}

// wants reports whether the graph names output i.
func (n *node) wants(i int) bool { return i < len(n.outputs) && n.proto.Outputs[i] != "" }

// set gives output i a tensor. Its ONNX type is that of the first input that is computed in the same type.
func (n *node) set(i int, t *ir.Tensor) {
	elem := elementType(t.DType())
	for _, v := range n.inputs {
		if v != nil && v.tensor != nil && v.tensor.DType() == t.DType() {
			elem = v.elem
			break
		}
	}
	n.setAs(i, t, elem)
}

// setAs gives output i a tensor of an ONNX type, and wraps integers into that type's range.
func (n *node) setAs(i int, t *ir.Tensor, elem dataType) {
	if i < len(n.outputs) {
		n.outputs[i] = &value{tensor: n.wrap(t, elem), elem: elem}
	}
}

// axis resolves a negative axis, and checks it.
func (n *node) axis(axis, rank int) int {
	n.require(axis >= -rank && axis < rank, "axis %d is out of range for %d axes", axis, rank)
	return (axis + rank) % rank
}

// axes resolves a list of axes, which must be distinct.
func (n *node) axes(axes []int, rank int) []int {
	resolved := make([]int, 0, min(len(axes), rank))
	for _, axis := range axes {
		d := n.axis(axis, rank)
		n.require(!slices.Contains(resolved, d), "axis %d is named twice", d)
		resolved = append(resolved, d)
	}
	return resolved
}

// compute adds a Map, once its shape is checked.
func (n *node) compute(shape ir.Shape, body element) *ir.Tensor {
	n.checkLengths(shape)
	return n.b.Map(n.name, shape, body)
}

// sumOver adds a sum, once its shapes are checked.
func (n *node) sumOver(shape, over ir.Shape, body func(i, k []ir.Index) *ir.Expr) *ir.Tensor {
	n.checkLengths(shape)
	n.checkLengths(over)
	return n.b.Reduce(n.name, ir.Sum, shape, over, body)
}
