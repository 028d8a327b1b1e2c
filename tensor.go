package latte

import (
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/tensor"
)

// Tensor is a dense array in row-major order. A model's inputs and outputs have the batch as their first axis.
type Tensor = tensor.Tensor

// Tensors holds inputs or outputs by name.
type Tensors = map[string]Tensor

// NewTensor returns a tensor that shares memory with values.
// It panics unless the shape has exactly len(values) elements.
func NewTensor[T tensor.Element](values []T, shape ...int) Tensor {
	return tensor.New(values, shape...)
}

// Values returns t's own elements. It panics unless T is their type.
func Values[T tensor.Element](t Tensor) []T { return tensor.Values[T](t) }

func arrays(tensors Tensors) map[string]array.Array {
	converted := make(map[string]array.Array, len(tensors))
	for name, t := range tensors {
		converted[name] = serve.Array(t)
	}
	return converted
}

func fromArray(a array.Array, err error) (Tensor, error) {
	if err != nil {
		return Tensor{}, err
	}
	return tensor.FromBytes(a.DType, a.Data, a.Shape...)
}
