// Package array holds dense, row-major arrays in host memory.
package array

import (
	"slices"
	"unsafe"

	"github.com/latte/latte/ir"
)

// Array is a dense array in row-major order and the host's byte order.
// Data may lie outside the Go heap, and is read-only when it maps a file.
type Array struct {
	DType ir.DType
	Shape []int
	Data  []byte
}

// Element is a Go type that matches an ir.DType.
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool
}

// New returns an array of zeros.
func New(dtype ir.DType, shape ...int) Array {
	a := Array{DType: dtype, Shape: shape}
	size := a.Len() * dtype.Size()
	// Words, so that every element type is aligned.
	a.Data = Bytes(make([]int64, (size+7)/8))[:size]
	return a
}

// Of returns an array that shares memory with values.
func Of[T Element](values []T, shape ...int) Array {
	return Array{DType: TypeOf[T](), Shape: shape, Data: Bytes(values)}
}

// FromFloats returns an array of the given type that holds values.
func FromFloats(dtype ir.DType, values []float64, shape ...int) Array {
	a := New(dtype, shape...)
	for i, v := range values {
		a.Set(i, v)
	}
	return a
}

// TypeOf returns the ir.DType of T.
func TypeOf[T Element]() ir.DType {
	switch any(*new(T)).(type) {
	case float32:
		return ir.F32
	case float64:
		return ir.F64
	case int32:
		return ir.I32
	case int64:
		return ir.I64
	case uint8:
		return ir.U8
	}
	return ir.Bool
}

// Bytes returns the memory of values.
func Bytes[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

// View returns a's memory as elements of type T, which must match a.DType.
func View[T Element](a Array) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.Data))), len(a.Data)/int(unsafe.Sizeof(*new(T))))
}

// Len returns the number of elements.
func (a Array) Len() int {
	n := 1
	for _, size := range a.Shape {
		n *= size
	}
	return n
}

// At returns the element at row-major position i.
func (a Array) At(i int) float64 {
	switch a.DType {
	case ir.F32:
		return float64(View[float32](a)[i])
	case ir.F64:
		return View[float64](a)[i]
	case ir.I32:
		return float64(View[int32](a)[i])
	case ir.I64:
		return float64(View[int64](a)[i])
	}
	return float64(a.Data[i])
}

// Set stores v at row-major position i, converting it as C does.
func (a Array) Set(i int, v float64) {
	switch a.DType {
	case ir.F32:
		View[float32](a)[i] = float32(v)
	case ir.F64:
		View[float64](a)[i] = v
	case ir.I32:
		View[int32](a)[i] = int32(v)
	case ir.I64:
		View[int64](a)[i] = int64(v)
	case ir.U8:
		a.Data[i] = uint8(int64(v))
	case ir.Bool:
		View[bool](a)[i] = v != 0
	}
}

// Floats returns a copy of the elements.
func (a Array) Floats() []float64 {
	values := make([]float64, a.Len())
	for i := range values {
		values[i] = a.At(i)
	}
	return values
}

// Convert returns a's values as another type, or a itself if it has that type.
func (a Array) Convert(dtype ir.DType) Array {
	if a.DType == dtype {
		return a
	}
	converted := New(dtype, a.Shape...)
	for i := range a.Len() {
		converted.Set(i, a.At(i))
	}
	return converted
}

// Clone returns a copy that shares no memory with a.
func (a Array) Clone() Array {
	copied := New(a.DType, slices.Clone(a.Shape)...)
	copy(copied.Data, a.Data)
	return copied
}
