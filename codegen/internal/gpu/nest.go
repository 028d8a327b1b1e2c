package gpu

import (
	"fmt"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// nest is the schedule of any kernel that is not tiled. Each value of the spread
// axes has a team of threads, who share out the terms of its reductions. With teams of 32:
//
//	y[i] = sum(k<1024) x[i, k]    =>    for each i, a team; for each member m<32:
//	                                      for round<8: sum += the quad at x[i, 128*round + 4*m]
//	                                      combine the members' sums in a tree; member 0 stores y[i]
type nest struct {
	kernel *kernel.Kernel
	// spread and unrolled are the kernel's axes, and looped and inner its terms.
	// A thread has code for each value of unrolled and of inner.
	spread, unrolled, looped, inner []*ir.Var
	// adjacent says that a team's threads are neighbours, since its terms are in memory.
	adjacent bool
	// limited says that the loop over the terms stops at a limit from data; see limitOf.
	limited bool
	// elementBytes is the size of an element of the tensor that it touches most of.
	elementBytes int
	// apart is the factor of a thread's points that are not neighbours in memory.
	apart int
	merge merge // in a sort
	// weights are the reads that a thread makes before it awaits earlier launches, for so many rounds; see holdWeights.
	weights    []*ir.Expr
	heldRounds int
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
	switch {
	case t.parts > 1:
		return fmt.Sprintf("%d parts", t.parts)
	case t.size > 1:
		return fmt.Sprintf("%d threads in teams of %d", t.threads, t.size)
	}
	return fmt.Sprintf("%d threads", t.threads)
}

// count returns how many teams a group has.
func (t teams) count() int { return t.threads / t.size }

func (n *nest) String() string {
	text := fmt.Sprintf("%v points of %d, %s", volume(n.spread...), ir.Volume(n.unrolled), n.teams)
	if n.kernel.Kind == ir.Sort {
		text += fmt.Sprintf(", merging %d runs of %d", n.merge.runs, n.merge.length)
	}
	if n.weights != nil {
		text += ", weights held"
	}
	return text
}

// terms returns how many values of the looped variables a team can expect.
func (n *nest) terms() int {
	if n.limited {
		return usualTerms(n.kernel)
	}
	return ir.Usual(n.looped...)
}

func (n *nest) form() string { return emit.Form(n.kernel) }

func (n *nest) geometry() Geometry {
	geometry := Geometry{Tasks: volume(n.spread...).CeilDiv(n.count()), Threads: n.threads}
	if n.weights != nil {
		geometry.Resident = aheadThreads / holdingGroup
	}
	return geometry
}

// place returns a thread's team in its group, and its number in that team.
func (n *nest) place(w *writer) (team, member ir.Index) {
	if n.adjacent {
		return w.thread.Div(n.size), w.thread.Mod(n.size)
	}
	return w.thread.Mod(n.count()), w.thread.Div(n.count())
}

func (n *nest) emit(w *writer, task ir.Index) {
	if w.ahead {
		n.prefetch(w, task, footprintOf(n.kernel))
	}
	if n.weights == nil {
		w.releaseAndAwait()
	}
	n.emitTask(w, task)
}

// atPoints emits what build does with the points of a thread's team, if it has any.
func (n *nest) atPoints(w *writer, task ir.Index, build func(points []emit.Point)) {
	team, _ := n.place(w)
	w.below(task.Times(n.count()).Add(team), volume(n.spread...), func(position ir.Index) {
		build(emit.Unroll([]emit.Point{w.inside(position, n.spread)}, n.unrolled...))
	})
}

func (n *nest) emitTask(w *writer, task ir.Index) {
	_, member := n.place(w)
	atPoints := func(build func(points []emit.Point)) { n.atPoints(w, task, build) }
	switch n.kernel.Kind {
	case ir.Reduce:
		n.reduce(w, member, atPoints)
	case ir.Scatter:
		atPoints(func(points []emit.Point) { w.Scatter(n.kernel, points) })
	case ir.Scan:
		n.scan(w, member, atPoints)
	case ir.Sweep:
		atPoints(func(points []emit.Point) { w.Sweep(n.kernel, points, nil, stepsInFlight(n.kernel), nil) })
	case ir.Sort:
		n.sort(w, member, atPoints)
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

// reduce has each member take in its own terms. The team then combines its results, and the first member stores.
func (n *nest) reduce(w *writer, member ir.Index, atPoints func(func([]emit.Point))) {
	reductions := n.kernel.Reductions
	accumulators := make([][]emit.Accumulator, ir.Volume(n.unrolled))
	for i := range accumulators {
		for j, r := range reductions {
			accumulators[i] = append(accumulators[i], w.NewAccumulator(r, ir.Index{}, j, i))
		}
	}
	atPoints(func(points []emit.Point) {
		n.eachTerm(w, member, points, func(term emit.Point) { n.accumulate(w, accumulators, points, term) })
	})
	if n.weights != nil {
		w.await() // for the teams that have no point
	}
	ordered := n.kernel.IsOrdered()
	if ordered && n.size > 1 {
		n.combineInOrder(w, member, accumulators)
	}
	results := make([][]*ir.Expr, len(accumulators))
	for i := range results {
		for _, a := range accumulators[i] {
			results[i] = append(results[i], w.Result(a))
		}
	}
	if !ordered {
		n.reduceTree(w, reductions, results)
	}
	w.within(member, 1, func(ir.Index) { atPoints(func(points []emit.Point) { n.store(w, points, results) }) })
}

// loadsInFlight is about how many loads a thread starts before it waits for one.
const loadsInFlight = 4

// eachTerm runs through one member's values of the looped variables.
func (n *nest) eachTerm(w *writer, member ir.Index, points []emit.Point, build func(emit.Point)) {
	switch {
	case n.limited:
		n.eachBelowLimit(w, member, points, build)
	case n.kernel.IsOrdered():
		n.eachInStretch(w, member, build)
	case n.weights != nil:
		n.eachHeld(w, member, points, build)
	default:
		n.eachRound(w, member, loadsInFlight, build)
	}
}

// eachRound deals the values of the looped variables to the members in turn.
func (n *nest) eachRound(w *writer, member ir.Index, unroll int, build func(emit.Point)) {
	if terms := volume(n.looped...); !terms.IsFixed() {
		w.repeatUpTo(terms.Sub(member).CeilDiv(n.size), unroll, func(round ir.Index) {
			build(w.inside(w.namedBelow(round.Times(n.size).Add(member), terms), n.looped))
		})
		return
	}
	n.eachRoundFrom(w, 0, member, unroll, build)
}

// eachRoundFrom is eachRound for a fixed number of values, less the first few.
func (n *nest) eachRoundFrom(w *writer, first int, member ir.Index, unroll int, build func(emit.Point)) {
	terms := ir.Volume(n.looped)
	w.repeat((terms-first)/n.size, unroll, func(round ir.Index) { build(at(round.Times(n.size).Add(member).Plus(first), n.looped)) })
	if rest := (terms - first) % n.size; rest > 0 {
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
