package storage

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestEveryTypeOrderAndAlignment(t *testing.T) {
	for stored, c := range map[Scalar]struct {
		bits uint64
		want float64
	}{
		F16: {0xc100, -2.5}, BF16: {0xc020, -2.5}, F32: {0xc0200000, -2.5}, F64: {0xc004 << 48, -2.5},
		I8: {0xfe, -2}, I16: {0xfffe, -2}, I32: {0xfffffffe, -2}, I64: {1<<64 - 2, -2},
		U8: {0xfe, 0xfe}, U16: {0xfffe, 0xfffe}, U32: {0xfffffffe, 0xfffffffe}, U64: {1 << 40, 1 << 40}, Bool: {7, 1},
	} {
		for offset := range 2 {
			data := binary.LittleEndian.AppendUint64(make([]byte, offset, 16), c.bits)[offset:][:stored.Size()]
			for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
				if a, err := DecodeScalars(stored, order, []int{1}, data); err != nil || a.At(0) != c.want {
					t.Errorf("type %d, %v: got %v, %v", stored, order, a, err)
				}
				slices.Reverse(data)
			}
		}
	}
}

func TestScalarErrors(t *testing.T) {
	for want, shape := range map[string][]int{
		"truncated": {2}, "8 more": {0}, "negative": {-1, -1}, "2^48": {0, 1 << 40, 1 << 40}, "33 axes": make([]int, 33), "too large for int64": {1},
	} {
		_, err := DecodeScalars(U64, binary.LittleEndian, shape, slices.Repeat([]byte{0xff}, 8))
		testenv.WantError(t, err, want)
	}
}
