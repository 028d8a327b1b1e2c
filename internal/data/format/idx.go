package format

import (
	"encoding/binary"
	"errors"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

var idxTypes = map[byte]storage.Scalar{
	0x08: storage.U8, 0x09: storage.I8, 0x0b: storage.I16, 0x0c: storage.I32, 0x0d: storage.F32, 0x0e: storage.F64,
}

// isIDX reports whether data starts as an IDX file, MNIST's format, does: two zeros, the type and the rank.
func isIDX(data []byte) bool {
	if len(data) < 4 {
		return false
	}
	_, known := idxTypes[data[2]]
	return data[0] == 0 && data[1] == 0 && known
}

// decodeIDX returns the array in an IDX file. An array of bytes shares data's memory, and any other is kept in store.
func decodeIDX(store *storage.Spill, data []byte) (array.Array, error) {
	if !isIDX(data) {
		return array.Array{}, errors.New("not an IDX file")
	}
	shape, rest := make([]int, data[3]), data[4:]
	if len(rest) < 4*len(shape) {
		return array.Array{}, errors.New("truncated: the IDX header ends early")
	}
	for axis := range shape {
		shape[axis], rest = int(binary.BigEndian.Uint32(rest)), rest[4:]
	}
	return storage.DecodeScalarsIn(store, idxTypes[data[2]], binary.BigEndian, shape, rest)
}
