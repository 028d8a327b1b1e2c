// Package ops is the mathematics that the built-in layers and the importers
// share. Each function adds stages to a builder, through the public API of ir.
//
// Layouts are PyTorch's: [N, C, spatial...]. Axes count from 0, the batch
// included, and a negative one counts from the last. A function that returns an
// error checks its shapes; the error names no layer, which is left to the caller.
package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Apply adds y[i...] = f(x[i...]).
func Apply(b *ir.Builder, name string, x *ir.Tensor, f func(*ir.Expr) *ir.Expr) *ir.Tensor {
	return b.Map(name, x.Lengths(), func(i []ir.Index) *ir.Expr { return f(x.At(i...)) })
}

// Elementwise adds f of the elements of operands, which are broadcast together as in NumPy.
func Elementwise(b *ir.Builder, name string, f func(x []*ir.Expr) *ir.Expr, operands ...*ir.Tensor) (*ir.Tensor, error) {
	shapes := make([]ir.Shape, len(operands))
	for k, x := range operands {
		shapes[k] = x.Lengths()
	}
	shape, err := BroadcastShape(b, shapes...)
	if err != nil {
		return nil, err
	}
	return b.Map(name, shape, func(i []ir.Index) *ir.Expr {
		elements := make([]*ir.Expr, len(operands))
		for k, x := range operands {
			elements[k] = Broadcast(x, i)
		}
		return f(elements)
	}), nil
}

// Fold adds operands[0] op operands[1] op ..., with broadcasting. There must be at least one operand.
func Fold(b *ir.Builder, name string, op ir.Op, operands ...*ir.Tensor) (*ir.Tensor, error) {
	return Elementwise(b, name, func(x []*ir.Expr) *ir.Expr {
		result := x[0]
		for _, next := range x[1:] {
			result = ir.Binary(op, result, next)
		}
		return result
	}, operands...)
}

// BroadcastShape returns the shape that arrays of the given shapes broadcast to. An axis that varies is never stretched.
func BroadcastShape(b *ir.Builder, shapes ...ir.Shape) (ir.Shape, error) {
	var result ir.Shape
	for _, shape := range shapes {
		if extra := len(shape) - len(result); extra > 0 {
			result = slices.Concat(shape[:extra], result)
		}
		tail := result[len(result)-len(shape):]
		for d, size := range shape {
			if isOne(tail[d]) {
				tail[d] = size
			} else if !isOne(size) && !b.Same(size, tail[d]) {
				return nil, fmt.Errorf("shapes %v cannot be broadcast together", shapes)
			}
		}
	}
	return result, nil
}

// Broadcast reads x at the subscripts of a shape that it broadcasts to.
func Broadcast(x *ir.Tensor, at []ir.Index) *ir.Expr { return x.At(stretched(x.Lengths(), at)...) }

func isOne(length ir.Index) bool { return length.Equal(ir.Fixed(1)) }

func stretched(shape ir.Shape, at []ir.Index) []ir.Index {
	at = slices.Clone(at[len(at)-len(shape):])
	for d, size := range shape {
		if isOne(size) {
			at[d] = ir.Fixed(0)
		}
	}
	return at
}

// broadcastsTo checks that each of the tensors that is not nil broadcasts to shape.
func broadcastsTo(b *ir.Builder, shape ir.Shape, tensors ...*ir.Tensor) error {
	for _, t := range tensors {
		if t == nil {
			continue
		}
		if both, err := BroadcastShape(b, shape, t.Lengths()); err != nil || !both.Equal(shape) {
			return fmt.Errorf("%q of shape %v does not broadcast to %v", t.Name(), t.Shape(), shape)
		}
	}
	return nil
}

// haveShape checks that each of the tensors that is not nil has the given shape.
func haveShape(b *ir.Builder, shape ir.Shape, tensors ...*ir.Tensor) error {
	for _, t := range tensors {
		if t != nil && !b.SameShape(t.Lengths(), shape) {
			return fmt.Errorf("%q has shape %v, but must have shape %v", t.Name(), t.Shape(), shape)
		}
	}
	return nil
}

// readOr reads an optional tensor, which stands for a constant if it is nil.
func readOr(t *ir.Tensor, otherwise float64, at ...ir.Index) *ir.Expr {
	if t == nil {
		return ir.Num(otherwise)
	}
	return Broadcast(t, at)
}
