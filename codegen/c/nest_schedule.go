package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	maxUnrolledTerms = 25 // a 5x5 window
	minPartTerms     = 64 // the least that is worth storing a partial result for
	// partTerms is the length that long reductions are cut to: short enough to
	// stay in cache from one tile to the next, and to keep rounding small.
	partTerms = 512
)

// scheduleNest returns the kernels that do the work of k, each with its schedule recorded.
func (g *generation) scheduleNest(k *kernel.Kernel, mayCut bool) []*kernel.Kernel {
	u := g.unit
	u.RemoveDivisionsFor(k, g.lanes(k))
	if t := g.asTransposition(k); t != nil {
		t.distribute(g.tasksFor(k, transposedElement*float64(ir.Volume(k.Axes))))
		k.Schedule = t
		return []*kernel.Kernel{k}
	}
	n := &nest{kernel: k, unrolled: slices.Concat(k.AxesToUnroll(), tapsToUnroll(k)), lanes: g.lanes(k), vectors: 1, chunks: 1}
	dominant := g.modelNest(u, k, false).dominant()
	n.loops = u.Coalesce(k, kernel.ByStride(kernel.Without(k.Axes, n.unrolled...), dominant))
	candidates := n.loops
	if !k.IsOrdered() {
		k.Over = kernel.ByStride(k.Over, dominant)
		k.Over = u.Coalesce(k, k.Over)
		candidates = slices.Concat(k.Over, n.loops)
	}
	if first, second := g.splitRuns(n, dominant); first != nil {
		return append(g.scheduleNest(first, mayCut), g.scheduleNest(second, false)...)
	}
	var cycles float64
	m := g.modelNest(u, k, false)
	if n.vector, cycles = m.bestVector(candidates); m.folds(n.vector) && len(n.unrolled) == 0 {
		g.fold(n)
		n.distribute(g.tasksFor(k, cycles))
		k.Schedule = n
		return []*kernel.Kernel{k}
	}
	n.chooseTile()
	g.shareWindows(n)
	if parts := g.partsOf(n, cycles); mayCut && !n.together && (parts > 1 || g.hasScalarEpilogue(n) && !k.Over[0].IsLimited()) {
		first, second := u.SplitReduction(k, k.Over[0], parts, slices.Concat(n.unrolled, n.loops))
		if parts == 1 {
			first.Axes = first.Axes[1:]
			second.Unreduce()
		}
		return append(g.scheduleNest(first, false), g.scheduleNest(second, false)...)
	}
	copies := g.copyStrided(n)
	n.prefetched = g.farStrides(k)
	if cycles > minTaskCycles && g.decider.Choose != nil {
		*n = *kernel.Decide(g.decider, k, "loops", n.variants())
	}
	// The more threads there are, the more of its operands one alone would take from the others' caches. With two, a barrier costs as much.
	cycles += g.unit.UsualTraffic(k) * max(0, 1-2/float64(g.threads)) / g.ForeignBytesPerCycle
	n.distribute(g.tasksFor(k, cycles))
	k.Schedule = n
	return append(copies, k)
}

// splitRuns cuts in two a long reduction whose terms lie in short runs, side by side with those of the next
// result, as a group's channels do. The first kernel then has whole vectors. It returns nil for any other.
//
//	y[g<8] = sum(p, c<4) x[p, 4*g+c]    =>    parts[c<32] = sum(p) x[p, c]
//	                                          y[g<8] = sum(c<4) parts[4*g+c]
func (g *generation) splitRuns(n *nest, dominant ir.Index) (first, second *kernel.Kernel) {
	k := n.kernel
	if k.Kind != ir.Reduce || k.IsOrdered() || len(k.Over) == 0 || len(n.loops) == 0 {
		return nil, nil
	}
	run, next := k.Over[len(k.Over)-1], n.loops[len(n.loops)-1]
	if !kernel.Contiguous(dominant, run) || dominant.Scale(next) != run.Extent() || run.Extent()%n.lanes == 0 || run.Extent() > maxNestVectors*n.lanes ||
		run.IsLimited() || next.IsLimited() || ir.Usual(kernel.Without(k.Over, run)...) < minPartTerms {
		return nil, nil
	}
	first, second = g.unit.SplitReduction(k, run, run.Extent(), slices.Concat(n.unrolled, n.loops))
	for _, s := range first.Stores {
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: kernel.Innermost(s.Tensor, 0)})
	}
	first.Merge(next, first.Axes[0])
	return first, second
}

// tapsToUnroll returns the axes of a long reduction that are the taps of a window, as
// in the gradient of a depthwise filter. Together they take one pass over the data.
func tapsToUnroll(k *kernel.Kernel) (taps []*ir.Var) {
	const maxSums = 9 // a 3x3 filter, which leaves registers for the operands
	if !k.IsProduct() || ir.Volume(k.Over) <= maxUnrolledTerms || len(k.AxesToUnroll()) > 0 {
		return nil
	}
	for _, v := range slices.Backward(k.Axes) {
		// Of the two variables in a window's subscript, the tap is the shorter.
		slides := func(i ir.Index) bool { return i.Uses(v) && ir.Volume(kernel.UsedBy(i, k.Over)) >= v.Extent() }
		if ir.Volume(taps)*v.Extent() <= maxSums && !v.IsLimited() && readsAt(k, slides) {
			taps = append(taps, v)
		}
	}
	return taps
}

// readsAt reports whether a subscript of one of k's reads passes the test.
func readsAt(k *kernel.Kernel, test func(ir.Index) bool) bool {
	return slices.ContainsFunc(k.Reads(), func(read *ir.Expr) bool { return slices.ContainsFunc(read.Indices(), test) })
}

// chooseTile decides how many vectors are in flight, and whether a short reduction is unrolled.
func (n *nest) chooseTile() {
	k := n.kernel
	across := slices.Contains(k.Over, n.vector)
	if across {
		k.Over = append(kernel.Without(k.Over, n.vector), n.vector)
	}
	if k.Kind == ir.Reduce && !across && ir.ShapeOf(k.Over).IsFixed() && ir.Volume(k.Over) <= min(maxUnrolledTerms, k.MostCopies()) {
		n.terms = k.Over
	}
	most := maxNestVectors
	if slices.ContainsFunc(k.Accesses(), func(a kernel.Access) bool {
		return !across && slices.ContainsFunc(k.Over, func(v *ir.Var) bool { return dependsOnData(a, v) })
	}) { // each term works out an address, which more vectors share
		most = sumsInFlight
	}
	switch {
	case n.vector == nil:
	case k.Kind == ir.Scatter: // one target's address serves several vectors
		n.vectors = max(1, min(most, n.vector.Extent()/n.lanes))
	case k.Kind == ir.Sweep: // a step waits for the last, so other rows fill the time
		n.vectors = max(1, min(most, sumsInFlight/max(len(k.Reductions), 1), n.vector.Extent()/n.lanes, k.MostCopies()))
	case k.Kind == ir.Reduce && n.terms == nil: // enough sums to hide the latency of adding
		n.vectors = max(1, min(most, sumsInFlight/len(k.Reductions)/ir.Volume(n.unrolled), n.vector.Extent()/n.lanes))
	case n.vector != n.loops[len(n.loops)-1]: // a whole cache line at a time
		n.vectors = max(1, lineBytes/floatBytes/n.lanes)
	}
}

// variants returns n, and then the nests that differ from it in the width of a tile, the order of the loops, or in unrolling the terms.
func (n *nest) variants() []*nest {
	variants := []*nest{new(*n)}
	vary := func(change func(*nest)) {
		other := *n
		other.loops = slices.Clone(n.loops)
		change(&other)
		variants = append(variants, &other)
	}
	for _, vectors := range []int{2 * n.vectors, n.vectors / 2} {
		if n.vector != nil && vectors > 0 && vectors*n.lanes <= n.vector.Extent() && vectors*ir.Volume(n.unrolled) <= sumsInFlight {
			vary(func(n *nest) { n.vectors = vectors })
		}
	}
	for level := len(n.loops) - 1; level > 0 && level >= len(n.loops)-2; level-- {
		vary(func(n *nest) { n.loops[level-1], n.loops[level] = n.loops[level], n.loops[level-1] })
	}
	if len(n.terms) > 1 {
		vary(func(n *nest) { n.terms = n.terms[1:] })
	}
	return variants
}

// neighbours is how many overlapping windows are reduced together.
type neighbours int

func (n neighbours) String() string { return fmt.Sprint(int(n), " windows") }

// shareWindows unrolls the loop along which a window slides, and a row of the window, so that neighbouring windows share their loads.
//
//	for i: y[i] = x[i] + x[i+1] + x[i+2]    =>    for i, by 4: load x[i] to x[i+5], for y[i] to y[i+3]
func (g *generation) shareWindows(n *nest) {
	const smallWindow = 9 // whose weights stay in registers, if the sums are few
	k, last := n.kernel, len(n.loops)-1
	if k.Kind != ir.Reduce || len(n.unrolled) > 0 || len(k.Reductions) > 1 || k.IsOrdered() || last < 1 || n.loops[last] != n.vector {
		return
	}
	v, tap := n.loops[last-1], k.Over[len(k.Over)-1]
	overlaps := func(i ir.Index) bool { return i.Scale(tap) != 0 && i.Scale(v) > 0 && i.Scale(v) < tap.Extent() }
	if !readsAt(k, overlaps) || !ir.ShapeOf(k.Over).IsFixed() || v.IsLimited() && !k.StoresDirectly(v) || tap.Extent() > min(maxUnrolledTerms, k.MostCopies()/2) {
		return
	}
	counts := []neighbours{4, 7, 3, 5, 2, 1}
	if ir.Volume(k.Over) > smallWindow {
		counts = []neighbours{7, 8, 6, 5, 4, 3, 1}
	}
	// A count that does not divide the axis repeats some points, which an update of a parameter must not.
	repeatable := !slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return s.Tensor.Role() == ir.Param })
	wasteful := func(count neighbours) bool {
		if v.IsLimited() { // half a block overhangs, on average
			return count > 1 && int(count)*2 > ir.Usual(v)
		}
		repeated := kernel.CeilDiv(v.Extent(), int(count))*int(count) - v.Extent()
		return repeated > 0 && (!repeatable || repeated*16 > v.Extent())
	}
	if count := kernel.Decide(g.decider, k, "window", slices.DeleteFunc(counts, wasteful)); count > 1 {
		high, low := k.SplitInwards(v, int(count))
		n.loops[last-1], n.unrolled, n.together, n.vectors = high, []*ir.Var{low}, true, 1
		if ir.Volume(k.Over) > smallWindow || n.terms == nil {
			n.terms = []*ir.Var{tap}
		}
		if high.Extent() == 1 {
			n.loops = kernel.Without(n.loops, high)
		}
	}
}

// hasScalarEpilogue reports whether a reduction across the lanes leaves so much work for each of
// its results, one at a time, that a kernel of its own, which has vectors of them, does it sooner.
func (g *generation) hasScalarEpilogue(n *nest) bool {
	m, points := g.modelNest(g.unit, n.kernel, false), float64(ir.Volume(n.kernel.Axes))
	return slices.Contains(n.kernel.Over, n.vector) && m.outer > minTaskCycles && m.outer >= g.FunctionCycles*points && m.outer > m.inner/float64(n.lanes)/4
}

// tasksFor returns how many tasks a kernel's work is worth.
func (g *generation) tasksFor(k *kernel.Kernel, cycles float64) int {
	if g.threads == 1 || g.unit.Parallel[k.Loop] {
		return 1
	}
	tasks := max(1, int(min(float64(g.threads*tasksPerThread), cycles/minTaskCycles)))
	if tasks > g.threads { // the same number for each
		tasks -= tasks % g.threads
	}
	return tasks
}

// partsOf returns how many parts a long reduction is cut into.
func (g *generation) partsOf(n *nest, cycles float64) int {
	k := n.kernel
	terms, tiles := ir.Volume(k.Over), 1
	if k.Kind != ir.Reduce || k.IsOrdered() || terms < 2*partTerms {
		return 1
	}
	for _, v := range n.loops {
		tiles *= n.trips(v).Usual()
	}
	if slices.Contains(k.Over, n.vector) {
		terms /= n.lanes * n.vectors
	}
	wanted := max(terms/partTerms, min(g.tasksFor(k, cycles)/tiles, terms/minPartTerms))
	return partsNear(k, wanted)
}

// partsNear returns a number of parts, near to wanted, that cuts k's reduction evenly and not into single terms.
func partsNear(k *kernel.Kernel, wanted int) int {
	if parts := kernel.DivisorNear(k.Over[0].Extent(), wanted); parts < ir.Volume(k.Over) && !k.Over[0].IsLimited() {
		return parts
	}
	return 1
}

// copyStrided gives each small operand that is strided along the vector a copy that is not.
func (g *generation) copyStrided(n *nest) (kernels []*kernel.Kernel) {
	if n.vector == nil {
		return nil
	}
	order := append(kernel.Without(slices.Concat(n.loops, n.unrolled, n.kernel.Over), n.vector), n.vector)
	m := g.modelNest(g.unit, n.kernel, false)
	pays := func(a kernel.Access) bool {
		return a.Uses(n.vector) && !isContiguous(g.unit.Address(a), n.vector, n.lanes) && m.isWorthCopying(a)
	}
	for _, copier := range g.unit.CopyStrided(n.kernel, order, pays) {
		kernels = append(kernels, g.scheduleNest(copier, false)...)
	}
	return kernels
}

// distribute cuts the outer loops into about as many tasks as wanted. A limit counts as the least that it can be.
func (n *nest) distribute(wanted int) {
	for have := 1; n.spread < len(n.loops); n.spread++ {
		v := n.loops[n.spread]
		least, _ := n.trips(v).Bounds()
		// Short rows are not worth a task each, so a limit that usually has enough of them is cut.
		need, isLong := kernel.CeilDiv(wanted, have), ir.Volume(n.loops[n.spread+1:])*ir.Volume(n.kernel.Over) > minTaskCycles
		if max(least, 1) >= need || !isLong && n.trips(v).Usual() >= need || v == n.vector || n.spread == len(n.loops)-1 {
			n.chunks = min(need, n.trips(v).Extent())
			return
		}
		have *= max(least, 1)
	}
}
