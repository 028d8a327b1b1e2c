package c

import (
	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// sortLine emits the sort at one point, in the thread's scratch memory.
func sortLine(e *emit.Emitter, k *kernel.Kernel, p emit.Point) {
	s, along := k.Stores[0].Substitute(p), k.Over[0]
	dtype := s.Value.DType()
	array := func(name string, dtype ir.DType) *ir.Tensor {
		e.Bind(along, "k")
		return e.Private(e.Declared(cast.Name(name)), dtype, along.Extent())
	}
	e.Scratch = along.Extent() * (2*ir.I64.Size() + dtype.Size())
	e.Fragment("cpu/sort.c", "sort", cast.Holes{
		"length": e.Index(along.Size()).Expr, "element": emit.ScalarType(dtype),
		"falling": cast.Bool(k.Reducer == ir.ArgMax), "has_nan": cast.Bool(dtype.IsFloat()),
		"fill_key": e.Sealed(func() {
			e.Store(kernel.Store{Tensor: array("keys", dtype), At: ir.Indices(k.Over), Value: s.Value})
		}),
		"store_position": e.Sealed(func() {
			e.Store(kernel.Store{Tensor: s.Tensor, At: s.At, Value: array("order", ir.I64).At(along.Index()).Cast(s.Tensor.DType())})
		}),
	})
}
