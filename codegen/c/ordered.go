package c

import (
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// scatter combines each value into its target. One task owns all that can meet at a target, so it needs no atomics.
func (e *emitter) scatter(k *kernel.Kernel, points []point) {
	e.loops(k.Over, func() {
		for _, p := range points {
			s := k.Stores[0].Substitute(p)
			s.Value = ir.Binary(k.Reducer.Op(), s.Tensor.At(s.At...), s.Value).Cast(s.Tensor.DType())
			e.emit(e.sealed(func() { e.store(s) }))
		}
	})
}

func (e *emitter) scan(k *kernel.Kernel, points []point, vector *ir.Var) {
	for _, p := range points {
		s := k.Stores[0].Substitute(p)
		running := e.newAccumulator(kernel.Reduction{Reducer: k.Reducer, Body: s.Value}, e.laneOf(p[vector]))
		e.loops(k.Over, func() {
			e.accumulate(running, s.Value, ir.Index{})
			e.store(kernel.Store{Tensor: s.Tensor, At: s.At, Value: e.result(running)})
		})
	}
}

func (e *emitter) sort(k *kernel.Kernel, p point) {
	s, along := k.Stores[0].Substitute(p), k.Over[0]
	dtype := s.Value.DType()
	array := func(name string, dtype ir.DType) *ir.Tensor {
		e.bind(along, "k")
		return e.private(value{cast.Name(name), e.depth()}, dtype, along.Extent())
	}
	e.scratch = along.Extent() * (2*ir.I64.Size() + dtype.Size())
	e.fragment("cpu/sort.c", "sort", cast.Holes{
		"length": number(along.Extent()), "element": scalarType(dtype),
		"falling": cast.Bool(k.Reducer == ir.ArgMax), "has_nan": cast.Bool(dtype.IsFloat()),
		"fill_key": e.sealed(func() {
			e.store(kernel.Store{Tensor: array("keys", dtype), At: ir.Indices(k.Over), Value: s.Value})
		}),
		"store_position": e.sealed(func() {
			e.store(kernel.Store{Tensor: s.Tensor, At: s.At, Value: array("order", ir.I64).At(along.Index()).Cast(s.Tensor.DType())})
		}),
	})
}
