// Package ir is the language that layers and neurons are written in, in Go.
// A layer adds stages to a [Builder], and each stage defines one [Tensor] by an index expression:
//
//	out[i...] = reduce over k... of an expression
//
// Shapes are constants. Subscripts are affine in the stage's variables, with
// division and remainder by constants, or they depend on data. A read outside
// a tensor gives a fill value, so no stage can reach stray memory. A matrix product is
//
//	b.Reduce("c", ir.Sum, []int{m, n}, []int{k}, func(i, k []ir.Index) *ir.Expr {
//		return x.At(i[0], k[0]).Mul(w.At(k[0], i[1]))
//	})
//
// Tensors, expressions and indices never change once made. They are the compiler's own types, whose
// comments here list their API. Any other method is for the compiler, and may change in any release.
package ir

import "github.com/latte/latte/internal/ir"

// DType is the type of a tensor's elements or of an expression.
//
//	t.Size()      the bytes of one element
//	t.IsFloat()
//	t.String()    its name in NumPy, such as "float32"
//	t.MarshalText(), t.UnmarshalText(name)
type DType = ir.DType

// The element types.
const (
	F32  = ir.F32
	F64  = ir.F64
	I32  = ir.I32
	I64  = ir.I64
	U8   = ir.U8
	Bool = ir.Bool // one byte, 0 or 1
)

// Reducer says how values are combined. NaN comes through each of them.
//
//	r.String()
type Reducer = ir.Reducer

// The reducers. ArgMax and ArgMin give the row-major position of the first extreme value, or of the first NaN.
const (
	Sum     = ir.Sum
	Product = ir.Product
	Max     = ir.Max
	Min     = ir.Min
	ArgMax  = ir.ArgMax
	ArgMin  = ir.ArgMin
)

// Tensor is an array with a fixed shape.
//
//	t.At(i...)           one element, or 0 outside the tensor
//	t.AtOr(fill, i...)   one element, or fill, which takes no gradient
//	t.Dim(axis)          the size of an axis; negative axes count from the last
//	t.Shape(), t.Rank(), t.Len(), t.DType(), t.Name()
type Tensor = ir.Tensor

// NewConstant returns a tensor of little-endian, row-major data, which it does not copy.
func NewConstant(name string, dtype DType, data []byte, shape ...int) *Tensor {
	return ir.NewConstant(name, dtype, data, shape...)
}

// Index is a subscript. The zero Index is the constant 0.
//
//	i.Add(j), i.Sub(j)
//	i.Plus(n), i.Times(n)
//	i.Div(n), i.Mod(n)   rounded down, and never negative; n must be positive
//	i.String()
type Index = ir.Index

// Fixed returns a constant subscript.
func Fixed(n int) Index { return ir.Fixed(n) }

// Flatten returns the row-major position of the subscripts in an array of the given shape.
func Flatten(at []Index, shape []int) Index { return ir.Flatten(at, shape) }

// Unflatten is the inverse of Flatten. A position outside the array gives a first subscript outside it.
func Unflatten(flat Index, shape []int) []Index { return ir.Unflatten(flat, shape) }

// Expr is a scalar expression. Operands of different types are promoted in the
// order bool, uint8, int32, int64, float32, float64; see [Num] for the exception.
//
//	e.Add(x), e.Sub(x), e.Mul(x), e.Pow(x), e.Neg()
//	e.Div(x), e.Rem(x)              integers round towards zero, and give 0 for a zero divisor
//	e.Min(x), e.Max(x)              NaN comes through, and a tie goes to e
//	e.Abs(), e.Sign()               the gradient of Abs at 0 is 0
//	e.Floor(), e.Ceil(), e.Round()  ties round to even
//	e.Sqrt(), e.Exp(), e.Expm1(), e.Log(), e.Log1p(), e.Erf()
//	e.Tanh(), e.Sigmoid(), e.Sin(), e.Cos(), e.Atan()
//	e.Less(x), e.LessEq(x), e.Equal(x)
//	e.And(x), e.Or(x), e.Not()      logical for bool, bitwise for integers
//	e.StopGradient()                e, through which no gradient flows
//	e.Cast(dtype)                   as in C: floats are truncated, and anything but 0 is true
//	e.Index()                       e, truncated to an integer, as a subscript
//	e.DType(), e.String()
type Expr = ir.Expr

// Num returns an untyped number, like a constant in Go: it takes the type of
// what it is combined with. With an integer, a fraction gives an untyped float.
func Num(x float64) *Expr { return ir.Num(x) }

// Const returns a constant of the given type.
func Const(dtype DType, x float64) *Expr { return ir.Const(dtype, x) }

// Value returns the number that an index stands for, as an int64.
func Value(i Index) *Expr { return ir.Value(i) }

// InRange returns whether 0 <= i < n. The compiler understands it better than comparisons of a Value.
func InRange(i Index, n int) *Expr { return ir.InRange(i, n) }

// Select returns then where the condition holds, and otherwise elsewhere.
// Nothing comes from the side not taken, not even a NaN in the gradient.
func Select(condition, then, otherwise *Expr) *Expr { return ir.Select(condition, then, otherwise) }

// Choose returns options[i], or the last option if i is outside them.
func Choose(i Index, options ...*Expr) *Expr { return ir.Choose(i, options...) }
