package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Where the order of terms matters, each member of a team takes one stretch of them.

// eachInStretch runs through one member's stretch of the looped variables.
func (n *nest) eachInStretch(w *writer, member ir.Index, build func(emit.Point)) {
	terms := volume(n.looped...)
	stretch := terms.CeilDiv(n.size)
	w.repeatUpTo(stretch, loadsInFlight, func(round ir.Index) {
		w.below(member.Mul(stretch).Add(round), terms, func(term ir.Index) { build(w.inside(term, n.looped)) })
	})
}

// publish puts x of each thread in shared memory. It returns a function for that of any member of the thread's team.
func (n *nest) publish(w *writer, offset *int, x *ir.Expr) func(member ir.Index) *ir.Expr {
	var cells *ir.Tensor
	cells, *offset = w.shared(*offset, x.DType(), n.count(), n.size)
	team, own := n.place(w)
	w.Store(kernel.Store{Tensor: cells, At: []ir.Index{team, own}, Value: x})
	return func(member ir.Index) *ir.Expr { return cells.At(team, member) }
}

// combineInOrder has the first member of a team take in the results of the others, one after another.
func (n *nest) combineInOrder(w *writer, member ir.Index, accumulators [][]emit.Accumulator) {
	var steps []func(other ir.Index)
	offset := 0
	for _, a := range slices.Concat(accumulators...) {
		best, position := n.publish(w, &offset, w.Best(a)), n.publish(w, &offset, w.Result(a))
		steps = append(steps, func(other ir.Index) { w.Accumulate(a, best(other), position(other).Index()) })
	}
	w.synchronise()
	w.within(member, 1, func(ir.Index) {
		w.repeat(n.size-1, loadsInFlight, func(other ir.Index) {
			for _, step := range steps {
				step(other.Plus(1))
			}
		})
	})
	w.synchronise()
}

// scan has each member reduce its stretch, start from the results of those before it, and go through the stretch again.
//
//	1 2 | 3 4 | 5 6    =>    totals 3, 7, 11    =>    starts 0, 3, 10    =>    1 3 | 6 10 | 15 21
func (n *nest) scan(w *writer, member ir.Index, atPoints func(func([]emit.Point))) {
	s := n.kernel.Stores[0]
	r := kernel.Reduction{Reducer: n.kernel.Reducer, Body: s.Value}
	running := w.NewAccumulator(r, ir.Index{})
	sweep := func(a emit.Accumulator, then func(kernel.Store)) {
		atPoints(func(points []emit.Point) {
			n.eachInStretch(w, member, func(term emit.Point) {
				element := s.Substitute(join(points[0], term))
				w.Accumulate(a, element.Value, ir.Index{})
				then(element)
			})
		})
	}
	if n.size > 1 {
		own := w.NewAccumulator(r, ir.Index{})
		sweep(own, func(kernel.Store) {})
		totals := n.publish(w, new(int), w.Result(own))
		w.synchronise()
		w.repeat(n.size-1, loadsInFlight, func(other ir.Index) {
			w.Accumulate(running, ir.Select(ir.Value(other).Less(ir.Value(member)), totals(other), r.Reducer.Identity(s.Value.DType())), ir.Index{})
		})
	}
	sweep(running, func(element kernel.Store) {
		element.Value = w.Result(running)
		w.Store(element)
	})
}
