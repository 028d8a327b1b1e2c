package engine

import (
	"math"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Flat holds tensors one after another, each aligned, in one block outside the Go heap.
// Its layout depends only on the tensors, so unlike machines can exchange it.
type Flat struct {
	// Arrays holds each tensor's part of the block, by name.
	Arrays map[string]array.Array
	// Bytes is the whole block.
	Bytes []byte

	memory *host.Memory
}

func size(t *ir.Tensor) int64 { return int64(t.Len()) * int64(t.DType().Size()) }

func padded(t *ir.Tensor) int64 { return (size(t) + plan.Align - 1) / plan.Align * plan.Align }

// flatBytes returns the size of the block for these tensors.
func flatBytes(tensors []*ir.Tensor) (total int64) {
	for _, t := range tensors {
		total += padded(t)
	}
	return total
}

// newFlat allocates zeros for the tensors, in their order. what names them in an error.
func newFlat(what string, tensors []*ir.Tensor) (*Flat, error) {
	memory, err := host.Allocate(what, flatBytes(tensors))
	if err != nil {
		return nil, err
	}
	f := flatOver(memory.Bytes, tensors)
	f.memory = memory
	return f, nil
}

// flatOver lays the tensors out in a block that the caller owns.
func flatOver(block []byte, tensors []*ir.Tensor) *Flat {
	f := &Flat{Arrays: map[string]array.Array{}, Bytes: block[:flatBytes(tensors)]}
	rest := f.Bytes
	for _, t := range tensors {
		f.Arrays[t.Name()] = array.Array{DType: t.DType(), Shape: t.Shape(), Data: rest[:size(t):size(t)]}
		rest = rest[padded(t):]
	}
	return f
}

// Free gives the block back. It does nothing to nil.
func (f *Flat) Free() error {
	if f == nil {
		return nil
	}
	f.Arrays, f.Bytes = nil, nil
	return f.memory.Free()
}

// Finite reports whether a holds no NaN and no infinity.
func Finite(a array.Array) bool {
	if a.DType == ir.F32 {
		return finite(array.View[float32](a))
	}
	return a.DType != ir.F64 || finite(array.View[float64](a))
}

func finite[T float32 | float64](values []T) bool {
	for _, v := range values {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return false
		}
	}
	return true
}
