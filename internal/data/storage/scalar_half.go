package storage

import "math"

// fromF16 returns the value of an IEEE 754 half-precision number. It is exact.
func fromF16(bits uint16) float32 {
	sign, magnitude := uint32(bits&0x8000)<<16, uint32(bits&0x7fff)
	const infinity, smallestNormal = 0x7c00, 0x0400
	switch {
	case magnitude >= infinity:
		return math.Float32frombits(sign | 0xff<<23 | magnitude<<13)
	case magnitude < smallestNormal:
		return math.Float32frombits(sign | math.Float32bits(float32(magnitude)*0x1p-24))
	}
	return math.Float32frombits(sign | (magnitude<<13 + (127-15)<<23))
}

// fromBF16 returns the value of a bfloat16 number. It is exact.
func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }
