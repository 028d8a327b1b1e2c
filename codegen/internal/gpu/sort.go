package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// A launch of a sort merges at most so many single elements, or so many longer runs.
const elementsMerged, runsMerged = 256, 16

// merge is one launch of a sort, which makes one sorted run of every few. Each
// element has a thread, which finds its place by counting those that come before it.
//
//	2 5 8 | 1 5 6    =>    the second 5 has two before it in the first run, by bisection, and one in its own: its place is 3
type merge struct {
	runs, length int
	// order holds the positions as the launch before has sorted them. The first has none.
	order *ir.Tensor
}

// scheduleSort returns the merges that do the work of k.
func (g *generation) scheduleSort(k *kernel.Kernel) (merges []*kernel.Kernel) {
	along, key := k.Over[0], k.Stores[0].Value
	m := merge{runs: min(along.Extent(), elementsMerged), length: 1}
	if !key.Uses(along) {
		m.runs = along.Extent() // its keys would not read the order
	}
	add := func(launch *kernel.Kernel) {
		merges = append(merges, g.scheduleNest(launch, false)...)
		launch.Schedule.(*nest).merge = m
	}
	for m.runs*m.length < along.Extent() {
		launch, position := g.unit.Copy(k, k.Stores[0].Value.Cast(k.Stores[0].Tensor.DType()), k.Vars())
		launch.Kind, launch.Reducer, launch.Stores[0].Value = ir.Sort, k.Reducer, k.Stores[0].Value
		launch.Axes, launch.Over = kernel.Without(launch.Axes, along), []*ir.Var{along}
		add(launch)
		k.Stores[0].Value = key.Substitute(emit.Point{along: position.Index()})
		m.length *= m.runs
		m.runs, m.order = min(kernel.CeilDiv(along.Extent(), m.length), runsMerged), position.Tensor()
	}
	add(k)
	return merges
}

// emit stores the position of the element at p in its place.
func (m merge) emit(w *writer, k *kernel.Kernel, p emit.Point) {
	along := k.Over[0]
	start := p[along].Sub(p[along].Mod(m.runs * m.length))
	place := w.NewAccumulator(kernel.Reduction{Reducer: ir.Sum, Body: ir.Const(ir.I64, 0)}, ir.Index{})
	w.repeat(m.runs, max(1, loadsInFlight/m.length), func(run ir.Index) {
		first := start.Add(run.Times(m.length))
		w.Accumulate(place, m.search(w, func(n ir.Index) *ir.Expr { return precedes(k, p, first.Add(n)) }), ir.Index{})
	})
	s := k.Stores[0].Substitute(emit.With(p, along, start.Add(w.Result(place).Index())))
	s.Value = ir.Value(p[along]).Cast(s.Tensor.DType())
	if reads := k.Reads(); m.order != nil {
		s.Value = reads[slices.IndexFunc(reads, func(read *ir.Expr) bool { return read.Tensor() == m.order })].Substitute(p)
	}
	w.Store(s)
}

// search bisects a run, whose length is a power of two, and returns how many of its first elements pass the test.
func (m merge) search(w *writer, passes func(n ir.Index) *ir.Expr) *ir.Expr {
	var passed ir.Index
	// The last step of 1 is for a run of which all pass.
	for _, step := range slices.Backward(append([]int{1}, powersOfTwo(1, m.length/2)...)) {
		more := passes(passed.Plus(step - 1)).Cast(ir.I64).Index().Times(step)
		passed = w.named(passed.Add(more), m.length+1)
	}
	return ir.Value(passed)
}

// precedes reports whether there is another element in p's line, and it comes before p's. Equal ones keep their order.
func precedes(k *kernel.Kernel, p emit.Point, other ir.Index) *ir.Expr {
	along, key := k.Over[0], k.Stores[0].Value
	first, second := key.Substitute(emit.With(p, along, other)), key.Substitute(p)
	if k.Reducer == ir.ArgMax {
		first, second = second, first
	}
	earlier := ir.Value(other).Less(ir.Value(p[along]))
	return ir.InRange(other, along.Extent()).And(isBelow(first, second).Or(earlier.And(isBelow(second, first).Not())))
}

// isBelow is a < b, with NaN as the largest.
func isBelow(a, b *ir.Expr) *ir.Expr {
	return a.Less(b).Or(a.Equal(a).And(b.Equal(b).Not())) // only NaN differs from itself
}
