package gpu

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// nest is the schedule of any kernel that is not tiled. Each value of the spread
// axes has a team of threads, who share out the terms of its reductions.
type nest struct {
	kernel *kernel.Kernel
	// spread and unrolled are the kernel's axes, and looped and inner its terms.
	// A thread has code for each value of unrolled and of inner.
	spread, unrolled, looped, inner []*ir.Var
	// adjacent says that a team's threads are neighbours, since its terms are in memory.
	adjacent bool
	teams
}

// teams is the choice of how a nest uses its threads.
type teams struct {
	threads, size int
	parts         int // that the reduction is cut into, for a second launch to combine
	cycles        float64
}

func (t teams) estimate() float64 { return t.cycles }

func (t teams) String() string {
	text := fmt.Sprintf("%d threads", t.threads)
	if t.size > 1 {
		text += fmt.Sprintf(" in teams of %d", t.size)
	}
	return text + partsText(t.parts)
}

func partsText(parts int) string {
	if parts > 1 {
		return fmt.Sprintf(", %d parts", parts)
	}
	return ""
}

// count returns how many teams a group has.
func (t teams) count() int { return t.threads / t.size }

func (n *nest) String() string {
	return fmt.Sprintf("%d points of %d, %s", ir.Volume(n.spread), ir.Volume(n.unrolled), n.teams)
}

func (n *nest) form() string {
	return map[ir.Kind]string{ir.Map: "map", ir.Reduce: "reduce", ir.Scatter: "scatter", ir.Scan: "scan", ir.Sort: "sort"}[n.kernel.Kind]
}

func (n *nest) geometry() Geometry {
	return Geometry{Tasks: kernel.CeilDiv(ir.Volume(n.spread), n.count()), Threads: n.threads}
}

func (n *nest) emit(w *writer, task ir.Index) {
	team, member := w.thread.Mod(n.count()), w.thread.Div(n.count())
	if n.adjacent {
		team, member = w.thread.Div(n.size), w.thread.Mod(n.size)
	}
	atPoints := func(build func(points []emit.Point)) {
		w.within(task.Times(n.count()).Add(team), ir.Volume(n.spread), func(position ir.Index) {
			build(emit.Unroll([]emit.Point{at(position, n.spread)}, n.unrolled...))
		})
	}
	switch k := n.kernel; k.Kind {
	case ir.Reduce:
		n.reduce(w, member, atPoints)
	case ir.Scatter:
		atPoints(func(points []emit.Point) { w.Scatter(k, points) })
	case ir.Scan:
		atPoints(func(points []emit.Point) { w.Scan(k, points, nil) })
	case ir.Sort:
		atPoints(func(points []emit.Point) { n.rank(w, points[0]) })
	default:
		atPoints(func(points []emit.Point) { n.store(w, points, make([][]*ir.Expr, len(points))) })
	}
}

func (n *nest) store(w *writer, points []emit.Point, results [][]*ir.Expr) {
	var stores []emit.GuardedStore
	for i, p := range points {
		stores = append(stores, emit.Guarded(always, emit.Finish(n.kernel, p, results[i]...)...)...)
	}
	w.StoreQuads(stores)
}

// reduce has each member take in its own terms. The team then pools its results, and the first member stores.
func (n *nest) reduce(w *writer, member ir.Index, atPoints func(func([]emit.Point))) {
	reductions := n.kernel.Reductions
	accumulators := make([][]emit.Accumulator, ir.Volume(n.unrolled))
	for i := range accumulators {
		for _, r := range reductions {
			accumulators[i] = append(accumulators[i], w.NewAccumulator(r, ir.Index{}))
		}
	}
	atPoints(func(points []emit.Point) {
		n.eachTerm(w, member, func(term emit.Point) { n.accumulate(w, accumulators, points, term) })
	})
	results := make([][]*ir.Expr, len(accumulators))
	for i := range results {
		for _, a := range accumulators[i] {
			results[i] = append(results[i], w.Result(a))
		}
	}
	n.pool(w, results)
	w.within(member, 1, func(ir.Index) { atPoints(func(points []emit.Point) { n.store(w, points, results) }) })
}

// loadsInFlight is about how many loads a thread starts before it waits for one.
const loadsInFlight = 4

// eachTerm runs through one member's values of the looped variables.
func (n *nest) eachTerm(w *writer, member ir.Index, build func(emit.Point)) {
	terms := ir.Volume(n.looped)
	w.repeat(terms/n.size, loadsInFlight, func(round ir.Index) { build(at(round.Times(n.size).Add(member), n.looped)) })
	if rest := terms % n.size; rest > 0 {
		w.within(member, rest, func(member ir.Index) { build(at(member.Plus(terms-rest), n.looped)) })
	}
}

func (n *nest) accumulate(w *writer, accumulators [][]emit.Accumulator, points []emit.Point, term emit.Point) {
	var bodies []*ir.Expr
	var steps []func()
	for _, term := range emit.Unroll([]emit.Point{term}, n.inner...) {
		for i, p := range points {
			p = join(p, term)
			for j, r := range n.kernel.Reductions {
				body := r.Body.Substitute(p)
				bodies, steps = append(bodies, body), append(steps, func() { w.Accumulate(accumulators[i][j], body, r.Position.Substitute(p)) })
			}
		}
	}
	w.LoadQuads(bodies...)
	for _, step := range steps {
		step()
	}
}

// rank sorts by having each element count those that come before it.
func (n *nest) rank(w *writer, p emit.Point) {
	k, along := n.kernel, n.kernel.Over[0]
	own := k.Stores[0].Value.Substitute(p)
	count := w.NewAccumulator(kernel.Reduction{Reducer: ir.Sum, Body: ir.Const(ir.I64, 0)}, ir.Index{})
	w.repeat(along.Extent(), loadsInFlight, func(position ir.Index) {
		first, second := k.Stores[0].Value.Substitute(emit.With(p, along, position)), own
		if k.Reducer == ir.ArgMax {
			first, second = second, first
		}
		earlier := ir.Value(position).Less(ir.Value(p[along]))
		w.Accumulate(count, isBelow(first, second).Or(earlier.And(isBelow(second, first).Not())).Cast(ir.I64), ir.Index{})
	})
	s := k.Stores[0].Substitute(emit.With(p, along, w.Result(count).Index()))
	s.Value = ir.Value(p[along]).Cast(s.Tensor.DType())
	w.Store(s)
}

// isBelow is a < b, with NaN as the largest.
func isBelow(a, b *ir.Expr) *ir.Expr { return a.Less(b).Or(a.Equal(a).And(b.Equal(b).Not())) }
