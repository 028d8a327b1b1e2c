// Package idx reads the IDX format, in which MNIST and its relatives are published.
package idx

import (
	"encoding/binary"
	"errors"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/format/scalar"
	"github.com/latte/latte/internal/spill"
)

var types = map[byte]scalar.Type{
	0x08: scalar.U8, 0x09: scalar.I8, 0x0b: scalar.I16, 0x0c: scalar.I32, 0x0d: scalar.F32, 0x0e: scalar.F64,
}

// Is reports whether data starts as an IDX file does: two zeros, the type and the rank.
func Is(data []byte) bool {
	if len(data) < 4 {
		return false
	}
	_, known := types[data[2]]
	return data[0] == 0 && data[1] == 0 && known
}

// Decode returns the array in an IDX file. An array of bytes shares data's memory, and any other is kept in store.
func Decode(store *spill.Store, data []byte) (array.Array, error) {
	if !Is(data) {
		return array.Array{}, errors.New("not an IDX file")
	}
	shape, rest := make([]int, data[3]), data[4:]
	if len(rest) < 4*len(shape) {
		return array.Array{}, errors.New("truncated: the IDX header ends early")
	}
	for axis := range shape {
		shape[axis], rest = int(binary.BigEndian.Uint32(rest)), rest[4:]
	}
	return scalar.DecodeIn(store, types[data[2]], binary.BigEndian, shape, rest)
}
