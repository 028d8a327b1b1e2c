package c

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// prefetchedSteps is how far ahead a sweep asks for memory: a miss to DRAM lasts about as long as so many short steps.
const prefetchedSteps = 8

// farStrides returns the accesses of a sweep that are too large for L2, and jump from step to step further than prefetchers follow.
func (g *generation) farStrides(k *kernel.Kernel) []kernel.Access {
	return slices.DeleteFunc(k.Accesses(), func(a kernel.Access) bool {
		size := a.Tensor.DType().Size()
		return k.Kind != ir.Sweep || k.Reach(a)*size < g.cpu.L2 || len(kernel.ReadsOf(ir.Value(g.unit.Address(a)))) > 0 ||
			kernel.Stride(g.unit.Address(a), k.Over[0], 1)*size <= maxInPlaceStride
	})
}

// sweep emits a recurrence at some points. Each step asks for the cache lines that a later one needs.
func (n *nest) sweep(e *emit.Emitter, points []emit.Point) {
	k := n.kernel
	e.Sweep(k, points, n.vector, 1, func(step ir.Index) {
		for _, a := range n.prefetched {
			for i, p := range points {
				if i > 0 && (n.vector == nil || !a.Uses(n.vector) || i*n.lanes*a.Tensor.DType().Size()%lineBytes != 0) {
					continue // an earlier point's line holds this one
				}
				address := e.Unit.Address(a.Substitute(emit.With(p, k.Over[0], step.Plus(prefetchedSteps))))
				if lane := e.LaneAmong(address.Vars()); lane != nil {
					address = address.Substitute(emit.Point{lane: ir.Index{}})
				}
				e.Prefetch(a.Tensor, address)
			}
		}
	})
}
