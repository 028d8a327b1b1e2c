package onnx

import (
	"math"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// This file keeps ONNX's narrow types narrow. An int8 is computed as an int32, but many of them are stored as
// bytes, each 128 more than its number, behind a stage that decodes them. The compiler sees through that stage.

// minBytes is the fewest stored int8 that are kept as bytes. Fewer may be settings, which are read while lowering.
const minBytes = 256

func toBytes(a array.Array) array.Array {
	bytes := array.New(ir.U8, a.Shape...)
	for i, x := range array.View[int32](a) {
		bytes.Data[i] = byte(x - math.MinInt8)
	}
	return bytes
}

func fromBytes(b *ir.Builder, name string, bytes *ir.Tensor) *ir.Tensor {
	return b.Map(name, bytes.Lengths(), func(i []ir.Index) *ir.Expr { return bytes.At(i...).Cast(ir.I32).Add(ir.Num(math.MinInt8)) })
}

// levelsIn returns input i. One of int8 is wrapped, which changes no value but shows its range whatever made it.
func (n *node) levelsIn(i int) *ir.Tensor {
	x := n.integers(i)
	if s := n.definition(x); n.inputs[i].elem != typeInt8 || x.Role() == ir.Constant || s != nil && len(s.Reads()) == 1 && s.Reads()[0].DType() == ir.U8 {
		return x
	}
	return n.each(x, func(e *ir.Expr) *ir.Expr { return wrapped(e, typeInt8) })
}

// definition returns the stage that defines t, or nil.
func (n *node) definition(t *ir.Tensor) *ir.Stage {
	stages := n.b.Program().Stages
	for at := len(stages) - 1; at >= 0 && t.Role() == ir.Computed; at-- {
		if stages[at].Out == t {
			return stages[at]
		}
	}
	return nil
}

// halves holds the floats of 16 bits, which are computed in a wider type.
var halves = map[dataType]struct {
	epsilon, leastStep, largest float64
}{
	typeFloat16: {0x1p-10, 0x1p-24, 65504}, typeBFloat16: {0x1p-7, 0x1p-126, 0x1.fep127},
}

// roundedTo returns the nearest number of a 16-bit float type, and the even one in a tie. Gradients pass as if it were x.
func roundedTo(x *ir.Expr, elem dataType) *ir.Expr {
	const exponentBits = 0x7f800000
	half, infinity := halves[elem], ir.Num(math.Inf(1))
	power := x.Cast(ir.F32).Bits().And(ir.Num(exponentBits)).FromBits().Min(ir.Num(0x1p127))
	step := power.Mul(ir.Num(half.epsilon)).Max(ir.Num(half.leastStep))
	nearest := x.Div(step).Round().Mul(step)
	beyond := ir.Select(x.Less(zero), infinity.Neg(), infinity)
	return ir.Select(ir.Num(half.largest).Less(nearest.Abs()), beyond, x.Add(nearest.Sub(x).StopGradient()))
}
