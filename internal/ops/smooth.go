package ops

import "github.com/latte/latte/internal/ir"

// ELU returns x where it is positive, and otherwise alpha * (exp(x) - 1).
func ELU(x, alpha *ir.Expr) *ir.Expr {
	return ir.Select(ir.Num(0).Less(x), x, alpha.Mul(ir.Unary(ir.OpExpm1, x)))
}

// Softplus returns log(1 + exp(x)), and never overflows. It chooses by Select, not Abs, so that its gradient at 0 is a half.
func Softplus(x *ir.Expr) *ir.Expr {
	positive := ir.Num(0).Less(x)
	return ir.Select(positive, x, ir.Num(0)).Add(ir.Unary(ir.OpLog1p, ir.Select(positive, x.Neg(), x).Exp()))
}
