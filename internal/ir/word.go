package ir

import "math"

// A word is an int32 that holds several narrow numbers, the first in its lowest bits. Processors multiply words by
// words, so a sum over bytes is a sum over a quarter as many words, with elements as wide as a float32's:
//
//	y[i, j] = sum(k<64) x[i, k] * w[j, k]    =>    y[i, j] = sum(k<16) dot(word(x[i, 4*k], ..., x[i, 4*k+3]), words[j, k])
const (
	WordBits  = 32
	WordBytes = 4
)

// Word returns the word that has an equal share of its bits from each part. No part may have more bits than that.
func Word(parts ...*Expr) *Expr {
	word := parts[0].Cast(I32)
	for n, part := range parts[1:] {
		word = word.Or(Binary(OpShiftLeft, part.Cast(I32), Const(I32, float64((n+1)*WordBits/len(parts)))))
	}
	return word
}

// PerWord returns how many elements of a type make a word, or 0 if none is made of them.
func PerWord(t DType) int {
	if t != U8 && t != U16 {
		return 0
	}
	return WordBytes / t.Size()
}

// Field returns the bits of a word that a mask leaves, counted from a position.
func (e *Expr) Field(position *Expr, mask int32) *Expr {
	shifted := Binary(OpShiftRight, e.Cast(I32), position.Cast(I32))
	if mask == -1 {
		return shifted
	}
	return shifted.And(Const(I32, float64(mask)))
}

// Bits returns the bits of e, as a float32, in an int32.
func (e *Expr) Bits() *Expr { return operation(OpBits, I32, false, e.Cast(F32)) }

// FromBits is the inverse of Bits.
func (e *Expr) FromBits() *Expr { return operation(OpFromBits, F32, false, e.Cast(I32)) }

// Half returns the bits of the bfloat16 nearest to e, and of the even one in a tie. A processor may take a subnormal for 0.
func (e *Expr) Half() *Expr { return operation(OpHalf, I32, false, e.Cast(F32)) }

// Unpacks reports whether e takes a word apart.
func (e *Expr) Unpacks() bool {
	return e.Contains(func(node *Expr) bool { return node.op == OpShiftRight })
}

// Dot returns the sum of the products of two words' parts, for OpDot, OpDotSigned or OpDotHalves.
// The caller promises that no product of bytes is further from 0 than largest, which may let a faster instruction be exact.
func Dot(op Op, a, b *Expr, largest int) *Expr {
	dtype := I32
	if op == OpDotHalves {
		dtype = F32
	}
	return (&Expr{op: op, dtype: dtype, args: []*Expr{a, b}, number: float64(largest)}).seal()
}

// IsDot reports whether op multiplies the parts of two words.
func (op Op) IsDot() bool { return op >= OpDot && op <= OpDotHalves }

// HasDots reports whether e multiplies the parts of words.
func (e *Expr) HasDots() bool { return e.Contains(func(node *Expr) bool { return node.op.IsDot() }) }

// Addends returns the operands of the additions at e's root, from left to right.
func (e *Expr) Addends() []*Expr {
	if e.op != OpAdd {
		return []*Expr{e}
	}
	return append(e.args[0].Addends(), e.args[1].Addends()...)
}

func dot[First int8 | uint8](a, b float64) (sum float64) {
	for shift := 0; shift < WordBits; shift += 8 {
		sum += float64(First(int32(a)>>shift)) * float64(int8(int32(b)>>shift))
	}
	return sum
}

func dotHalves(a, b float64) float64 {
	const half = WordBits / 2
	upper := func(word float64) float64 { return fromBits(shiftLeft(shiftRight(word, half), half)) }
	return upper(a)*upper(b) + fromBits(shiftLeft(a, half))*fromBits(shiftLeft(b, half))
}

func halfOf(x float64) float64 {
	const half, quietNaN = WordBits / 2, 0x7fc0
	if math.IsNaN(x) {
		return quietNaN
	}
	bits := math.Float32bits(float32(x))
	return float64((bits + bits>>half&1 + math.MaxInt16) >> half)
}

func bitsOf(x float64) float64   { return float64(int32(math.Float32bits(float32(x)))) }
func fromBits(x float64) float64 { return float64(math.Float32frombits(uint32(int32(x)))) }

func shiftLeft(a, b float64) float64  { return float64(int32(a) << (int(b) % WordBits)) }
func shiftRight(a, b float64) float64 { return float64(int32(a) >> (int(b) % WordBits)) }

// Range returns the least and the greatest element of a Constant.
func (t *Tensor) Range() (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	if t.dtype == U8 { // weights, of which there are many
		least, most := byte(math.MaxUint8), byte(0)
		for _, x := range t.data {
			least, most = min(least, x), max(most, x)
		}
		return float64(least), float64(most)
	}
	for i := range t.Room() {
		low, high = min(low, t.element(i)), max(high, t.element(i))
	}
	return low, high
}
