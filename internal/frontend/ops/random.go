package ops

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// Dropout zeroes each element with probability rate, and divides the others by
// 1 - rate. It also returns the bool mask of those kept.
func Dropout(b *ir.Builder, x *ir.Tensor, rate float64) (y, kept *ir.Tensor) {
	shape, scale := x.Lengths(), 0.0
	if rate < 1 {
		scale = 1 / (1 - rate)
	}
	kept = b.Map("kept", shape, func(i []ir.Index) *ir.Expr { return ir.Num(rate).LessEq(b.Random(shape.Flatten(i))) })
	return b.Map("dropout", shape, func(i []ir.Index) *ir.Expr {
		return ir.Select(kept.At(i...), x.At(i...).Mul(ir.Num(scale)), ir.Num(0))
	}), kept
}

// Normal draws from the standard normal distribution, by Box and Muller's method.
func Normal(b *ir.Builder, counter ir.Index) *ir.Expr {
	radius := ir.Num(1).Sub(b.Random(counter)).Log().Mul(ir.Num(-2)).Sqrt()
	return radius.Mul(b.Random(counter).Mul(ir.Num(2 * math.Pi)).Cos())
}
