package gpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// runsMerged returns how many runs of a length one launch merges, in a line of so many elements.
// A launch costs as much as a few hundred comparisons, and single elements need no bisection.
func runsMerged(length, elements int) int {
	const singles, longer = 256, 16
	if length == 1 {
		return min(elements, singles)
	}
	return min(kernel.CeilDiv(elements, length), longer)
}

// merge is one launch of a sort, which makes one sorted run of every few. Each
// element has a team, which finds its place by counting those that come before it.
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
	m := merge{runs: runsMerged(1, along.Extent()), length: 1}
	if !key.Uses(along) {
		m.runs = along.Extent() // its keys would not read the order
	}
	add := func(launch *kernel.Kernel) {
		n := g.shapeNest(launch, 1)
		n.merge, n.looped = m, []*ir.Var{ir.NewVar("run", m.runs)}
		g.chooseTeams(n, false)
		merges = append(merges, launch)
	}
	for m.runs*m.length < along.Extent() {
		// The order depends on the keys, and on how many there are.
		order := k.Stores[0].Value.Cast(ir.I64).Add(ir.Value(volume(k.Vars()...)))
		launch, position := g.unit.Copy(k, order.Cast(k.Stores[0].Tensor.DType()), k.Vars())
		launch.Kind, launch.Reducer, launch.Stores[0].Value = ir.Sort, k.Reducer, k.Stores[0].Value
		launch.Axes, launch.Over = kernel.Without(launch.Axes, along), []*ir.Var{along}
		add(launch)
		k.Stores[0].Value = key.Substitute(emit.Point{along: position.Index()})
		m.length *= m.runs
		m.runs, m.order = runsMerged(m.length, along.Extent()), position.Tensor()
	}
	add(k)
	return merges
}

// sort has the members of a team share out the runs, and the first store the position of their element in its place.
func (n *nest) sort(w *writer, member ir.Index, atPoints func(func([]emit.Point))) {
	k, m, along := n.kernel, n.merge, n.kernel.Over[0]
	start := func(p emit.Point) ir.Index { return p[along].Sub(p[along].Mod(m.runs * m.length)) }
	count := kernel.Reduction{Reducer: ir.Sum, Body: ir.Const(ir.I32, 0)}
	before := w.NewAccumulator(count, ir.Index{})
	atPoints(func(points []emit.Point) {
		n.eachRound(w, member, max(1, loadsInFlight/m.length), func(run emit.Point) {
			first := start(points[0]).Add(run[n.looped[0]].Times(m.length))
			w.Accumulate(before, m.search(w, func(n ir.Index) *ir.Expr { return precedes(k, points[0], first.Add(n)) }).Cast(ir.I32), ir.Index{})
		})
	})
	place := [][]*ir.Expr{{w.Result(before)}}
	n.reduceTree(w, []kernel.Reduction{count}, place)
	w.within(member, 1, func(ir.Index) {
		atPoints(func(points []emit.Point) {
			p := points[0]
			s := k.Stores[0].Substitute(emit.With(p, along, start(p).Add(place[0][0].Index())))
			s.Value = ir.Value(p[along]).Cast(s.Tensor.DType())
			if reads := k.Reads(); m.order != nil {
				s.Value = reads[slices.IndexFunc(reads, func(read *ir.Expr) bool { return read.Tensor() == m.order })].Substitute(p)
			}
			w.Store(s)
		})
	})
}

// loads returns how many loads a thread that searches so many runs waits for in turn. Most steps of a bisection find theirs in the L1 cache.
func (m merge) loads(runs float64) float64 {
	return math.Ceil(runs * float64(bits.Len(uint(m.length))) / loadsInFlight)
}

// search bisects a run, whose length is a power of two, and returns how many of its first elements pass the test.
func (m merge) search(w *writer, passes func(n ir.Index) *ir.Expr) *ir.Expr {
	var passed ir.Index
	// The last step of 1 is for a run of which all pass.
	for _, step := range slices.Backward(append([]int{1}, powersOfTwo(1, m.length/2)...)) {
		more := passes(passed.Plus(step - 1)).Cast(ir.I64).Index().Times(step)
		passed = w.namedBelow(passed.Add(more), ir.Fixed(m.length+1))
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
	return ir.Below(other, along.Size()).And(isBelow(first, second).Or(earlier.And(isBelow(second, first).Not())))
}

// isBelow is a < b, with NaN as the largest.
func isBelow(a, b *ir.Expr) *ir.Expr {
	return a.Less(b).Or(a.Equal(a).And(b.Equal(b).Not())) // only NaN differs from itself
}
