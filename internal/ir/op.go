package ir

import "math"

// Op is the operation at the root of an expression.
type Op uint8

// The operations. Those without a comment are C's functions and operators of that name.
// The methods below tell their classes by range, so a new one goes beside its kin.
const (
	OpConst   Op = iota
	OpRead       // an element of a tensor
	OpValue      // an index as an int64
	OpInRange    // 0 <= index < limit
	OpChoose     // the argument that an index picks
	OpSelect     // the second argument if the first holds, else the third
	OpCast
	OpRandom       // uniform in [0, 1): a pure function of a key and a counter
	OpStopGradient // its argument, as a constant for the gradient
	OpBits         // of a float32, as an int32
	OpFromBits     // the float32 that has an int32's bits
	OpHalf         // the bits of the bfloat16 nearest to a float32, as an int32

	OpNeg
	OpAbs
	OpSign // -1, 0 or 1; 0 for NaN
	OpNot  // logical for bool, bitwise for integers; so are OpAnd, OpOr and OpXor
	OpFloor
	OpCeil
	OpRound // to the nearest integer, ties to even
	OpSqrt
	OpExp
	OpExpm1
	OpLog
	OpLog1p
	OpTanh
	OpSigmoid // 1 / (1 + exp(-x))
	OpErf
	OpSin
	OpCos
	OpTan
	OpAsin
	OpAcos
	OpAtan
	OpSinh
	OpCosh
	OpAsinh
	OpAcosh
	OpAtanh

	OpAdd
	OpSub
	OpMul
	OpDiv // integers round towards zero, and give 0 for a zero divisor
	OpRem // takes the dividend's sign; integers give 0 for a zero divisor
	OpPow
	OpMin // NaN comes through; a tie goes to the first argument; so for OpMax
	OpMax
	OpAnd
	OpOr
	OpXor
	OpShiftLeft  // of an int32, by less than its width
	OpShiftRight // likewise; it keeps the sign
	OpDot        // the sum of the products of two words' bytes: unsigned in the first, and signed in the second
	OpDotSigned  // the same, with both signed
	OpDotHalves  // the sum of the products of two words' pairs of bfloat16, as a float32
	OpLess
	OpLessEq
	OpEqual
)

// ops holds each operation's name and, for the plain ones, its meaning on real numbers.
var ops = [...]struct {
	name   string
	unary  func(float64) float64
	binary func(a, b float64) float64
}{
	OpConst: {name: "const"}, OpRead: {name: "read"}, OpValue: {name: "value"}, OpInRange: {name: "in_range"},
	OpChoose: {name: "choose"}, OpSelect: {name: "select"},
	OpCast:         {name: "cast", unary: func(x float64) float64 { return x }},
	OpRandom:       {name: "random", binary: random},
	OpStopGradient: {name: "stop_gradient", unary: func(x float64) float64 { return x }},

	OpNeg:     {name: "neg", unary: func(x float64) float64 { return -x }},
	OpAbs:     {name: "abs", unary: math.Abs},
	OpSign:    {name: "sign", unary: func(x float64) float64 { return truth(x > 0) - truth(x < 0) }},
	OpNot:     {name: "not", unary: func(x float64) float64 { return -1 - x }},
	OpFloor:   {name: "floor", unary: math.Floor},
	OpCeil:    {name: "ceil", unary: math.Ceil},
	OpRound:   {name: "round", unary: math.RoundToEven},
	OpSqrt:    {name: "sqrt", unary: math.Sqrt},
	OpExp:     {name: "exp", unary: math.Exp},
	OpExpm1:   {name: "expm1", unary: math.Expm1},
	OpLog:     {name: "log", unary: math.Log},
	OpLog1p:   {name: "log1p", unary: math.Log1p},
	OpTanh:    {name: "tanh", unary: math.Tanh},
	OpSigmoid: {name: "sigmoid", unary: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
	OpErf:     {name: "erf", unary: math.Erf},
	OpSin:     {name: "sin", unary: math.Sin},
	OpCos:     {name: "cos", unary: math.Cos},
	OpTan:     {name: "tan", unary: math.Tan},
	OpAsin:    {name: "asin", unary: math.Asin},
	OpAcos:    {name: "acos", unary: math.Acos},
	OpAtan:    {name: "atan", unary: math.Atan},
	OpSinh:    {name: "sinh", unary: math.Sinh},
	OpCosh:    {name: "cosh", unary: math.Cosh},
	OpAsinh:   {name: "asinh", unary: math.Asinh},
	OpAcosh:   {name: "acosh", unary: math.Acosh},
	OpAtanh:   {name: "atanh", unary: math.Atanh},

	OpAdd:    {name: "+", binary: func(a, b float64) float64 { return a + b }},
	OpSub:    {name: "-", binary: func(a, b float64) float64 { return a - b }},
	OpMul:    {name: "*", binary: func(a, b float64) float64 { return a * b }},
	OpDiv:    {name: "/", binary: func(a, b float64) float64 { return a / b }},
	OpRem:    {name: "rem", binary: math.Mod},
	OpPow:    {name: "pow", binary: math.Pow},
	OpMin:    {name: "min", binary: func(a, b float64) float64 { return min(a, b) }},
	OpMax:    {name: "max", binary: func(a, b float64) float64 { return max(a, b) }},
	OpAnd:    {name: "&", binary: func(a, b float64) float64 { return float64(int64(a) & int64(b)) }},
	OpOr:     {name: "|", binary: func(a, b float64) float64 { return float64(int64(a) | int64(b)) }},
	OpXor:    {name: "^", binary: func(a, b float64) float64 { return float64(int64(a) ^ int64(b)) }},
	OpLess:   {name: "<", binary: func(a, b float64) float64 { return truth(a < b) }},
	OpLessEq: {name: "<=", binary: func(a, b float64) float64 { return truth(a <= b) }},
	OpEqual:  {name: "==", binary: func(a, b float64) float64 { return truth(a == b) }},

	OpShiftLeft: {name: "<<", binary: shiftLeft}, OpShiftRight: {name: ">>", binary: shiftRight},
	OpBits: {name: "bits", unary: bitsOf}, OpFromBits: {name: "from_bits", unary: fromBits}, OpHalf: {name: "half", unary: halfOf},
	OpDot: {name: "dot", binary: dot[uint8]}, OpDotSigned: {name: "dot_signed", binary: dot[int8]}, OpDotHalves: {name: "dot_halves", binary: dotHalves},
}

// String returns the operation's name or symbol.
func (op Op) String() string { return ops[op].name }

// IsMath reports whether op computes a number from others, rather than fetching, choosing or converting one.
func (op Op) IsMath() bool { return op >= OpNeg }

// IsTranscendental reports whether op is one of the costly real functions of one operand.
func (op Op) IsTranscendental() bool { return op >= OpExp && op <= OpAtanh }

// IsArithmetic reports whether op combines two numbers into one of their type.
func (op Op) IsArithmetic() bool { return op >= OpAdd && op <= OpMax }

func (op Op) isBitwise() bool { return op >= OpAnd && op <= OpXor }

// IsComparison reports whether op compares two numbers.
func (op Op) IsComparison() bool { return op >= OpLess }

// apply computes a unary or binary operation whose result has the given type.
func (op Op) apply(dtype DType, a, b float64) float64 {
	switch {
	case op == OpNot && dtype == Bool:
		return 1 - a
	case ops[op].unary != nil:
		return convert(ops[op].unary(a), dtype)
	case (op == OpDiv || op == OpRem) && b == 0 && !dtype.IsFloat():
		return 0
	}
	return convert(ops[op].binary(a, b), dtype)
}

// convert returns x as a value of the given type. Floats keep all their precision.
func convert(x float64, dtype DType) float64 {
	switch dtype {
	case F32, F64:
		return x
	case Bool:
		return truth(x != 0)
	}
	if !(math.Abs(x) < 1<<63) { // infinities become the type's limits, and NaN its lowest value
		low, high := dtype.limits()
		if x > 0 {
			return high
		}
		return low
	}
	switch dtype {
	case I32:
		return float64(int32(int64(x)))
	case U8:
		return float64(uint8(int64(x)))
	case U16:
		return float64(uint16(int64(x)))
	}
	return float64(int64(x))
}

func (t DType) limits() (low, high float64) {
	switch t {
	case I32:
		return math.MinInt32, math.MaxInt32
	case I64:
		return math.MinInt64, math.MaxInt64
	case U8:
		return 0, math.MaxUint8
	case U16:
		return 0, math.MaxUint16
	case Bool:
		return 0, 1
	}
	return math.Inf(-1), math.Inf(1)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// random is OpRandom. Every back end computes these very bits. What depends on
// the counter is 32-bit arithmetic, which all vector units have.
func random(key, counter float64) float64 {
	mix := func(x uint32) uint32 {
		x = (x ^ x>>16) * 0x7feb352d
		x = (x ^ x>>15) * 0x846ca68b
		return x ^ x>>16
	}
	k := scramble(uint64(int64(key)))
	return float64(mix(mix(uint32(int64(counter))+uint32(k))^uint32(k>>32))>>8) / (1 << 24)
}
