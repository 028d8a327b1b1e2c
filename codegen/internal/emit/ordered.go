package emit

import (
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Scatter combines each value into its target. One task owns all that can meet at a target, so it needs no atomics.
func (e *Emitter) Scatter(k *kernel.Kernel, points []Point) {
	e.Loops(k.Over, func() {
		for _, p := range points {
			s := k.Stores[0].Substitute(p)
			s.Value = ir.Binary(k.Reducer.Op(), s.Tensor.At(s.At...), s.Value).Cast(s.Tensor.DType())
			e.Statement(e.Sealed(func() { e.Store(s) }))
		}
	})
}

// Scan emits the running reduction at each point. vector is the axis that has lanes, or nil.
func (e *Emitter) Scan(k *kernel.Kernel, points []Point, vector *ir.Var) {
	for _, p := range points {
		s := k.Stores[0].Substitute(p)
		running := e.NewAccumulator(kernel.Reduction{Reducer: k.Reducer, Body: s.Value}, e.LaneOf(p[vector]))
		e.Loops(k.Over, func() {
			e.Accumulate(running, s.Value, ir.Index{})
			e.Store(kernel.Store{Tensor: s.Tensor, At: s.At, Value: e.Result(running)})
		})
	}
}
