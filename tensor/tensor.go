// Package tensor holds the arrays that go into and come out of a model. It imports
// no compiler, so a program that only runs compiled models stays small.
package tensor

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// Tensor is a dense array in row-major order. Like a slice it refers to its
// elements, so copies of a Tensor share them.
type Tensor struct{ a array.Array }

// Element is a Go type that a Tensor can hold.
type Element interface {
	float32 | float64 | int32 | int64 | uint8 | bool
}

// New returns a tensor that shares memory with values. With no shape it is a scalar.
// It panics unless the shape has exactly len(values) elements.
func New[T Element](values []T, shape ...int) Tensor {
	t, err := FromBytes(array.TypeOf[T](), array.Bytes(values), shape...)
	if err != nil {
		panic(err)
	}
	return t
}

// FromBytes returns a tensor that shares data, which holds its elements in the
// host's byte order and is aligned for their type.
func FromBytes(dtype ir.DType, data []byte, shape ...int) (Tensor, error) {
	if dtype > ir.Bool {
		return Tensor{}, fmt.Errorf("tensor: unknown %s", dtype)
	}
	elements := 1.0 // A float cannot wrap round.
	for _, size := range shape {
		if elements *= float64(size); size < 0 {
			elements = math.NaN()
		}
	}
	switch size := dtype.Size(); {
	case elements*float64(size) != float64(len(data)):
		return Tensor{}, fmt.Errorf("tensor: %g values of %s do not fit shape %v", float64(len(data))/float64(size), dtype, slices.Clone(shape))
	case len(data) > 0 && uintptr(unsafe.Pointer(&data[0]))%uintptr(size) != 0:
		return Tensor{}, fmt.Errorf("tensor: the data is not aligned for %s", dtype)
	}
	return Tensor{array.Array{DType: dtype, Shape: slices.Clone(shape), Data: data}}, nil
}

// Values returns t's own elements. It panics unless T is their type.
func Values[T Element](t Tensor) []T {
	if want := array.TypeOf[T](); want != t.a.DType {
		panic(fmt.Sprintf("tensor: the elements are %s, not %s", t.a.DType, want))
	}
	return array.View[T](t.a)
}

// DType returns the type of the elements.
func (t Tensor) DType() ir.DType { return t.a.DType }

// Shape returns the size of each axis. The caller must not change it.
func (t Tensor) Shape() []int { return t.a.Shape }

// Len returns the number of elements.
func (t Tensor) Len() int { return len(t.a.Data) / t.a.DType.Size() }

// Bytes returns the memory of the elements.
func (t Tensor) Bytes() []byte { return t.a.Data }

// Floats returns a copy of the elements, whatever their type.
func (t Tensor) Floats() []float64 {
	if t.Len() == 0 {
		return nil
	}
	return t.a.Floats()
}

// String returns the type and shape, such as "float32[2 3]".
func (t Tensor) String() string { return fmt.Sprintf("%s%v", t.a.DType, t.a.Shape) }
