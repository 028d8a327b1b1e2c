package engine

import (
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

// FlatBytes returns the size of the block for these tensors.
func FlatBytes(tensors []*ir.Tensor) (total int64) {
	for _, t := range tensors {
		total += padded(t)
	}
	return total
}

// NewFlat allocates zeros for the tensors, in their order. what names them in an error.
func NewFlat(what string, tensors []*ir.Tensor) (*Flat, error) {
	memory, err := host.Allocate(what, FlatBytes(tensors))
	if err != nil {
		return nil, err
	}
	f := FlatOver(memory.Bytes, tensors)
	f.memory = memory
	return f, nil
}

// FlatOver lays the tensors out in a block that the caller owns.
func FlatOver(block []byte, tensors []*ir.Tensor) *Flat {
	f := &Flat{Arrays: map[string]array.Array{}, Bytes: block[:FlatBytes(tensors)]}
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
