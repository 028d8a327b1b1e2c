package storage

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/x448/float16"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// Scalar is the type of an element in a file. Nets compute with fewer types: see [Scalar.DType].
type Scalar uint8

// The stored types.
const (
	F16 Scalar = iota
	BF16
	F32
	F64
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	Bool
)

var scalars = [...]struct {
	size  int
	dtype ir.DType
}{
	F16: {2, ir.F32}, BF16: {2, ir.F32}, F32: {4, ir.F32}, F64: {8, ir.F64},
	I8: {1, ir.I32}, I16: {2, ir.I32}, I32: {4, ir.I32}, I64: {8, ir.I64},
	U8: {1, ir.U8}, U16: {2, ir.I32}, U32: {4, ir.I64}, U64: {8, ir.I64}, Bool: {1, ir.Bool},
}

// Limits on a shape in any file.
const (
	maxRank     = 32
	maxElements = 1 << 48
)

// ScalarOf returns the stored type with the same bits as dtype.
func ScalarOf(dtype ir.DType) Scalar {
	return [...]Scalar{ir.F32: F32, ir.F64: F64, ir.I32: I32, ir.I64: I64, ir.U8: U8, ir.Bool: Bool}[dtype]
}

// Size returns the bytes of one stored element.
func (t Scalar) Size() int { return scalars[t].size }

// DType returns the type that DecodeScalars gives, which holds every value exactly.
func (t Scalar) DType() ir.DType { return scalars[t].dtype }

// Bytes returns the stored size of an array, or an error if its shape is absurd.
func (t Scalar) Bytes(shape []int) (int, error) {
	if len(shape) > maxRank {
		return 0, fmt.Errorf("the shape has %d axes, and the limit is %d", len(shape), maxRank)
	}
	bytes, bound := t.Size(), 1
	for _, size := range shape {
		if size < 0 {
			return 0, fmt.Errorf("shape %v has a negative size", shape)
		}
		if size > maxElements/bound {
			return 0, fmt.Errorf("shape %v is past the limit of 2^48 elements", shape)
		}
		bytes, bound = bytes*size, bound*max(size, 1)
	}
	return bytes, nil
}

// DecodeScalars returns the array whose elements are exactly data. It shares data's memory when
// that needs no conversion and is aligned. Like every target, the host is little-endian.
func DecodeScalars(t Scalar, order binary.ByteOrder, shape []int, data []byte) (array.Array, error) {
	return DecodeScalarsIn(nil, t, order, shape, data)
}

// DecodeScalarsIn is DecodeScalars with converted elements kept in store.
func DecodeScalarsIn(store *Spill, t Scalar, order binary.ByteOrder, shape []int, data []byte) (array.Array, error) {
	size, err := t.Bytes(shape)
	if err != nil {
		return array.Array{}, err
	}
	if err := CheckSize(shape, size, len(data)); err != nil {
		return array.Array{}, err
	}
	native := t == ScalarOf(t.DType()) && (order == binary.LittleEndian || t.Size() == 1)
	if native && usable(t, data) {
		return array.Array{DType: t.DType(), Shape: shape, Data: data[:size:size]}, nil
	}
	a := array.Array{DType: t.DType(), Shape: shape}
	w := store.Create(a.Len() * a.DType.Size())
	if native && t != Bool { // It only needs aligning.
		_, _ = w.Write(data)
		a.Data, err = w.Finish()
		return a, err
	}
	const chunkLen = 1 << 12
	chunk := array.New(a.DType, min(a.Len(), chunkLen))
	for start := 0; start < a.Len() && w.Err() == nil; start += chunkLen {
		chunk.Data = chunk.Data[:min(a.Len()-start, chunkLen)*a.DType.Size()]
		convert(chunk, t, order, data[start*t.Size():])
		if t == U64 {
			values := array.View[int64](chunk)
			if i := slices.IndexFunc(values, func(v int64) bool { return v < 0 }); i >= 0 {
				return array.Array{}, fmt.Errorf("element %d is %d, which is too large for int64", start+i, uint64(values[i]))
			}
		}
		_, _ = w.Write(chunk.Data)
	}
	a.Data, err = w.Finish()
	return a, err
}

// CheckSize returns an error unless an array of the given shape has the bytes that it needs.
func CheckSize(shape []int, need, have int) error {
	switch {
	case have < need:
		return fmt.Errorf("truncated: shape %v needs %d bytes of data, but there are %d", shape, need, have)
	case have > need:
		return fmt.Errorf("shape %v needs %d bytes of data, but there are %d more", shape, need, have-need)
	}
	return nil
}

// usable reports whether data is aligned, and holds only 0 and 1 if it is boolean.
func usable(t Scalar, data []byte) bool {
	if t == Bool {
		for _, b := range data {
			if b > 1 {
				return false
			}
		}
	}
	return uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(t.Size()) == 0
}

func convert(a array.Array, t Scalar, order binary.ByteOrder, data []byte) {
	switch t {
	case F16:
		fill(a, func(i int) float32 { return float16.Frombits(order.Uint16(data[2*i:])).Float32() })
	case BF16:
		if order == binary.LittleEndian { // A language model's weights are, and a call for each would take seconds.
			fill(a, func(i int) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(data[2*i:])) << 16) })
			return
		}
		fill(a, func(i int) float32 { return math.Float32frombits(uint32(order.Uint16(data[2*i:])) << 16) })
	case F32:
		fill(a, func(i int) float32 { return math.Float32frombits(order.Uint32(data[4*i:])) })
	case F64:
		fill(a, func(i int) float64 { return math.Float64frombits(order.Uint64(data[8*i:])) })
	case I8:
		fill(a, func(i int) int32 { return int32(int8(data[i])) })
	case I16:
		fill(a, func(i int) int32 { return int32(int16(order.Uint16(data[2*i:]))) })
	case U16:
		fill(a, func(i int) int32 { return int32(order.Uint16(data[2*i:])) })
	case I32:
		fill(a, func(i int) int32 { return int32(order.Uint32(data[4*i:])) })
	case U32:
		fill(a, func(i int) int64 { return int64(order.Uint32(data[4*i:])) })
	case I64, U64:
		fill(a, func(i int) int64 { return int64(order.Uint64(data[8*i:])) })
	case Bool:
		fill(a, func(i int) bool { return data[i] != 0 })
	}
}

func fill[T array.Element](a array.Array, element func(i int) T) {
	values := array.View[T](a)
	for i := range values {
		values[i] = element(i)
	}
}
