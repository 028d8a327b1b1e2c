package kernel

import "github.com/latte/latte/internal/ir"

// Encoding is how a tensor's elements are kept in memory, apart from the type that they are computed in.
type Encoding uint8

// The encodings. All but the first hold float32 values.
const (
	Plain Encoding = iota
	TF32           // rounded to 10 bits of fraction, in 4 bytes
	BF16           // rounded to 7 bits of fraction, in 2 bytes
)

// Encode gives t an encoding, and the layout of like.
func (u *Unit) Encode(t, like *ir.Tensor, e Encoding) {
	u.layouts[t], u.encodings[t] = u.Layout(like), e
}

// Encoding returns the encoding of t.
func (u *Unit) Encoding(t *ir.Tensor) Encoding { return u.encodings[t] }

// ElementBytes returns the memory that one element of t takes.
func (u *Unit) ElementBytes(t *ir.Tensor) int {
	if u.encodings[t] == BF16 {
		return 2
	}
	return t.DType().Size()
}

// UsualTraffic is k.Traffic at the typical sizes, with each tensor in its encoding.
func (u *Unit) UsualTraffic(k *Kernel) float64 {
	return float64(k.traffic(u.ElementBytes, func(vars []*ir.Var) int { return ir.Usual(vars...) }))
}
