package ops

import (
	"math"

	"github.com/latte/latte/internal/ir"
)

// ReLU returns max(0, x). NaN comes through, and the gradient at 0 is 0.
func ReLU(x *ir.Expr) *ir.Expr { return ir.Num(0).Max(x) }

// LeakyReLU returns x where it is positive, and otherwise slope * x.
func LeakyReLU(x, slope *ir.Expr) *ir.Expr { return ir.Select(ir.Num(0).Less(x), x, x.Mul(slope)) }

// GELU returns x/2 * (1 + erf(x / sqrt 2)).
func GELU(x *ir.Expr) *ir.Expr {
	return x.Mul(ir.Num(0.5)).Mul(ir.Num(1).Add(x.Mul(ir.Num(1 / math.Sqrt2)).Erf()))
}

// GELUTanh returns x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3))).
func GELUTanh(x *ir.Expr) *ir.Expr {
	inner := x.Add(x.Mul(x).Mul(x).Mul(ir.Num(0.044715))).Mul(ir.Num(math.Sqrt(2 / math.Pi)))
	return x.Mul(ir.Num(0.5)).Mul(ir.Num(1).Add(inner.Tanh()))
}

// ELU returns x where it is positive, and otherwise alpha * (exp(x) - 1).
func ELU(x, alpha *ir.Expr) *ir.Expr {
	return ir.Select(ir.Num(0).Less(x), x, alpha.Mul(x.Expm1()))
}

// Softplus returns log(1 + exp(x)), and never overflows. It chooses by Select, not Abs, so that its gradient at 0 is a half.
func Softplus(x *ir.Expr) *ir.Expr {
	positive := ir.Num(0).Less(x)
	return ir.Select(positive, x, ir.Num(0)).Add(ir.Select(positive, x.Neg(), x).Exp().Log1p())
}
