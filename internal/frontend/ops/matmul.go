package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// MatMul multiplies as NumPy's matmul does: [..., M, K] by [..., K, N], with the
// leading axes broadcast. A vector is a row on the left and a column on the right, and its axis is dropped.
func MatMul(b *ir.Builder, x, y *ir.Tensor) (*ir.Tensor, error) {
	if x.Rank() == 0 || y.Rank() == 0 || !b.Same(x.Length(-1), y.Length(max(y.Rank()-2, 0))) {
		return nil, fmt.Errorf("matrices of shapes %v and %v cannot be multiplied", x.Shape(), y.Shape())
	}
	xLead, yLead := x.Lengths()[:max(x.Rank()-2, 0)], y.Lengths()[:max(y.Rank()-2, 0)]
	lead, err := BroadcastShape(b, xLead, yLead)
	if err != nil {
		return nil, fmt.Errorf("the leading axes of shapes %v and %v cannot be broadcast together", x.Shape(), y.Shape())
	}
	rows, columns := x.Lengths()[len(xLead):x.Rank()-1], y.Lengths()[len(yLead)+1:]
	return b.Reduce("matmul", ir.Sum, slices.Concat(lead, rows, columns), ir.Shape{x.Length(-1)}, func(i, k []ir.Index) *ir.Expr {
		matrix, row, column := i[:len(lead)], i[len(lead):][:len(rows)], i[len(lead)+len(rows):]
		left := x.At(slices.Concat(stretched(xLead, matrix), row, k)...)
		return left.Mul(y.At(slices.Concat(stretched(yLead, matrix), k, column)...))
	}), nil
}

// Linear adds y[..., o] = bias[o] + sum over k of x[..., k] * weight[o, k]. The bias may be nil.
func Linear(b *ir.Builder, x, weight, bias *ir.Tensor) (*ir.Tensor, error) {
	if x.Rank() == 0 || weight.Rank() != 2 || !b.Same(weight.Length(1), x.Length(-1)) {
		return nil, fmt.Errorf("weights of shape %v do not fit an input of shape %v", weight.Shape(), x.Shape())
	}
	last := x.Rank() - 1
	y := b.Reduce("linear", ir.Sum, replaced(x.Lengths(), last, weight.Length(0)), x.Lengths()[last:], func(i, k []ir.Index) *ir.Expr {
		return x.At(replaced(i, last, k[0])...).Mul(weight.At(i[last], k[0]))
	})
	return AddBias(b, y, bias, last)
}

// AddBias adds a vector along an axis of x, counted from 0. With a nil bias it returns x.
func AddBias(b *ir.Builder, x, bias *ir.Tensor, axis int) (*ir.Tensor, error) {
	if bias == nil {
		return x, nil
	}
	if err := haveShape(b, ir.Shape{x.Length(axis)}, bias); err != nil {
		return nil, err
	}
	return b.Map("biased", x.Lengths(), func(i []ir.Index) *ir.Expr { return x.At(i...).Add(bias.At(i[axis])) }), nil
}
