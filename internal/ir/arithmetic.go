package ir

import "math"

// Unary applies an operation of one operand. The real functions take an integer as an untyped float.
func Unary(op Op, e *Expr) *Expr {
	if !e.dtype.IsFloat() {
		switch {
		case op == OpFloor || op == OpCeil || op == OpRound || op == OpStopGradient:
			return e
		case op == OpSqrt || op.IsTranscendental() || e.dtype == Bool && op != OpNot:
			e = e.weakFloat()
		}
	} else if op == OpNot {
		e = e.Cast(Bool)
	}
	switch {
	case e.op == op && (op == OpNeg || op == OpNot):
		return e.args[0]
	case e.op == OpValue && op == OpNeg:
		return Value(e.at[0].Times(-1))
	}
	return operation(op, e.dtype, e.weak, e)
}

// Binary applies an operation of two operands.
func Binary(op Op, a, b *Expr) *Expr {
	operands := []*Expr{a, b}
	dtype, weak := promote(operands)
	a, b = operands[0], operands[1]
	switch {
	case op.IsComparison():
		return operation(op, Bool, false, a, b)
	case op.isBitwise() && dtype.IsFloat():
		return Binary(op, a.Cast(Bool), b.Cast(Bool))
	case op.IsArithmetic() && op != OpMin && op != OpMax && dtype == Bool:
		return Binary(op, a.Cast(I64), b.Cast(I64))
	case op == OpPow && !dtype.IsFloat():
		return Binary(op, a.Cast(F64), b.Cast(F64)).Cast(dtype)
	}
	if simpler := identity(op, a, b); simpler != nil {
		return simpler
	}
	return operation(op, dtype, weak, a, b)
}

// operation makes a node, or a constant if its operands are.
func operation(op Op, dtype DType, weak bool, args ...*Expr) *Expr {
	if first, last := args[0], args[len(args)-1]; first.op == OpConst && last.op == OpConst {
		return newConst(dtype, weak, op.apply(dtype, first.number, last.number))
	}
	return (&Expr{op: op, dtype: dtype, weak: weak, args: args}).seal()
}

// identity applies the laws that also hold for NaN and infinity. It returns nil if none applies.
func identity(op Op, a, b *Expr) *Expr {
	switch {
	case (op == OpAdd || op == OpSub) && b.Is(0), (op == OpMul || op == OpDiv || op == OpPow) && b.Is(1):
		return a
	case op == OpAdd && a.Is(0), op == OpMul && a.Is(1):
		return b
	case op == OpSub && a.Is(0), op == OpMul && a.Is(-1):
		return b.Neg()
	case op == OpMul && b.Is(-1):
		return a.Neg()
	case op == OpAdd && b.op == OpNeg:
		return a.Sub(b.args[0])
	case op == OpSub && b.op == OpNeg:
		return a.Add(b.args[0])
	case op == OpPow && b.op == OpConst:
		return power(a, b.number)
	case a.dtype == Bool:
		return logicalIdentity(op, a, b)
	case a.dtype == I64:
		return affineIdentity(op, a, b)
	}
	return nil
}

func power(x *Expr, exponent float64) *Expr {
	switch exponent {
	case 2:
		return x.Mul(x)
	case 3:
		return x.Mul(x).Mul(x)
	case -1:
		return Num(1).Div(x)
	}
	return nil
}

func logicalIdentity(op Op, a, b *Expr) *Expr {
	if op != OpAnd && op != OpOr {
		return nil
	}
	neutral := truth(op == OpAnd)
	switch {
	case b.Is(neutral), a.Is(1 - neutral), a.key == b.key:
		return a
	case a.Is(neutral), b.Is(1 - neutral):
		return b
	case a.op == OpNot && a.args[0].key == b.key, b.op == OpNot && b.args[0].key == a.key:
		return Const(Bool, 1-neutral)
	}
	return nil
}

// affineIdentity keeps arithmetic on indices affine, so that it can serve as a subscript again.
func affineIdentity(op Op, a, b *Expr) *Expr {
	affine := func(e *Expr) bool { return e.op == OpValue || e.op == OpConst && math.Abs(e.number) < 1<<31 }
	if !affine(a) || !affine(b) {
		return nil
	}
	switch i, j := a.Index(), b.Index(); {
	case op == OpAdd:
		return Value(i.Add(j))
	case op == OpSub:
		return Value(i.Sub(j))
	case op == OpMul && j.IsFixed():
		return Value(i.Times(j.offset))
	case op == OpMul && i.IsFixed():
		return Value(j.Times(i.offset))
	case op == OpMin || op == OpMax:
		if low, high := i.Sub(j).Bounds(); op == OpMin && high <= 0 || op == OpMax && low >= 0 {
			return a
		} else if low >= 0 || high <= 0 {
			return b
		}
	}
	return nil
}

// Add returns e + x.
func (e *Expr) Add(x *Expr) *Expr { return Binary(OpAdd, e, x) }

// Sub returns e - x.
func (e *Expr) Sub(x *Expr) *Expr { return Binary(OpSub, e, x) }

// Mul returns e * x.
func (e *Expr) Mul(x *Expr) *Expr { return Binary(OpMul, e, x) }

// Div returns e / x.
func (e *Expr) Div(x *Expr) *Expr { return Binary(OpDiv, e, x) }

// Rem returns the remainder of e / x, with the sign of e.
func (e *Expr) Rem(x *Expr) *Expr { return Binary(OpRem, e, x) }

// Pow returns e to the power of x.
func (e *Expr) Pow(x *Expr) *Expr { return Binary(OpPow, e, x) }

// Min returns the smaller of e and x. NaN comes through, and a tie goes to e.
func (e *Expr) Min(x *Expr) *Expr { return Binary(OpMin, e, x) }

// Max returns the larger of e and x. NaN comes through, and a tie goes to e.
func (e *Expr) Max(x *Expr) *Expr { return Binary(OpMax, e, x) }

// Less returns e < x.
func (e *Expr) Less(x *Expr) *Expr { return Binary(OpLess, e, x) }

// LessEq returns e <= x.
func (e *Expr) LessEq(x *Expr) *Expr { return Binary(OpLessEq, e, x) }

// Equal returns e == x.
func (e *Expr) Equal(x *Expr) *Expr { return Binary(OpEqual, e, x) }

// And returns e & x.
func (e *Expr) And(x *Expr) *Expr { return Binary(OpAnd, e, x) }

// Or returns e | x.
func (e *Expr) Or(x *Expr) *Expr { return Binary(OpOr, e, x) }

// Not returns the complement of e.
func (e *Expr) Not() *Expr { return Unary(OpNot, e) }

// Neg returns -e.
func (e *Expr) Neg() *Expr { return Unary(OpNeg, e) }

// Abs returns |e|. Its gradient at 0 is 0.
func (e *Expr) Abs() *Expr { return Unary(OpAbs, e) }

// Sign returns -1, 0 or 1, and 0 for NaN.
func (e *Expr) Sign() *Expr { return Unary(OpSign, e) }

// Floor returns e rounded down. Its gradient is 0.
func (e *Expr) Floor() *Expr { return Unary(OpFloor, e) }

// Ceil returns e rounded up.
func (e *Expr) Ceil() *Expr { return Unary(OpCeil, e) }

// Round returns the integer nearest to e, and the even one in a tie.
func (e *Expr) Round() *Expr { return Unary(OpRound, e) }

// Sqrt returns the square root of e.
func (e *Expr) Sqrt() *Expr { return Unary(OpSqrt, e) }

// Exp returns the exponential of e.
func (e *Expr) Exp() *Expr { return Unary(OpExp, e) }

// Expm1 returns exp(e) - 1.
func (e *Expr) Expm1() *Expr { return Unary(OpExpm1, e) }

// Log returns the natural logarithm of e.
func (e *Expr) Log() *Expr { return Unary(OpLog, e) }

// Log1p returns log(1 + e).
func (e *Expr) Log1p() *Expr { return Unary(OpLog1p, e) }

// Erf returns the error function of e.
func (e *Expr) Erf() *Expr { return Unary(OpErf, e) }

// Sin returns the sine of e.
func (e *Expr) Sin() *Expr { return Unary(OpSin, e) }

// Cos returns the cosine of e.
func (e *Expr) Cos() *Expr { return Unary(OpCos, e) }

// Atan returns the arctangent of e.
func (e *Expr) Atan() *Expr { return Unary(OpAtan, e) }

// Tanh returns the hyperbolic tangent of e.
func (e *Expr) Tanh() *Expr { return Unary(OpTanh, e) }

// Sigmoid returns 1 / (1 + exp(-e)).
func (e *Expr) Sigmoid() *Expr { return Unary(OpSigmoid, e) }

// StopGradient returns e, through which no gradient flows.
func (e *Expr) StopGradient() *Expr { return Unary(OpStopGradient, e) }
