package gpu

import (
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	maxUnrolledTerms  = 9
	maxUnrolledPoints = 16
	// manyTerms is the work from which loads cost a nest more than its latency does.
	manyTerms = 1 << 20
	// minQuadPoints is the fewest points for which fewer, wider threads are no loss.
	minQuadPoints = 4096
)

// isShort reports whether a thread can have code for each value of the variables.
func isShort(vars ...*ir.Var) bool { return ir.Volume(vars) <= maxUnrolledTerms && !isLimited(vars) }

// scheduleNest returns the kernels that do the work of k, each with its schedule recorded.
// A long reduction with few results takes two; see kernel.Unit.SplitReduction.
func (g *generation) scheduleNest(k *kernel.Kernel, maySplit bool) []*kernel.Kernel {
	original := k.Clone()
	n := g.shapeNest(k, 1)
	g.holdWeights(n)
	if g.chooseTeams(n, maySplit); n.parts == 1 {
		return []*kernel.Kernel{k}
	}
	leading := g.leading(original)
	over := original.Merge(kernel.ByStride(original.Over, leading)...)
	original.Decisions = k.Decisions
	first, second := g.unit.SplitReduction(original, over, n.parts, kernel.ByStride(original.Axes, leading))
	return append(g.scheduleNest(first, false), g.scheduleNest(second, false)...)
}

// chooseTeams completes a nest, and makes it the schedule of its kernel.
func (g *generation) chooseTeams(n *nest, maySplit bool) {
	sizes := powersOfTwo(min(2*warp, g.largestGroup()), g.largestGroup())
	options := g.teamOptions(n, sizes, g.device.Multiprocessors, maySplit)
	if n.weights != nil {
		options = g.holdingOptions(n)
	}
	n.teams, n.kernel.Schedule = pick(g, "teams", n.kernel, options), n
}

// largestGroup returns the most threads that a group gets. OpenCL has no way to hold a kernel's registers down to what more would need.
func (g *generation) largestGroup() int {
	limit := min(g.device.MaxThreads, 1024)
	if g.device.Capability == 0 {
		limit = min(limit, 256)
	}
	return slices.Max(powersOfTwo(1, limit))
}

// shapeNest orders k's variables as memory lies, and gives each thread a quad where it can. The launch does k so many times.
func (g *generation) shapeNest(k *kernel.Kernel, times int) *nest {
	u := g.unit
	u.RemoveDivisions(k)
	n, leading := &nest{kernel: k, apart: 1, elementBytes: wordBytes}, g.leading(k)
	if t := k.Dominant(k.Accesses()).Tensor; u.Encoding(t) != kernel.Plain {
		n.elementBytes = u.ElementBytes(t)
	}
	switch n.spread = kernel.ByStride(k.Axes, leading); k.Kind {
	case ir.Sort:
		n.spread = append(n.spread, k.Over...)
		return n
	case ir.Scatter, ir.Sweep:
		return n
	case ir.Scan:
		n.looped = k.Over
		return n
	}
	n.unrolled = axesToUnroll(k)
	n.apart = ir.Volume(n.unrolled)
	n.spread, n.looped = u.Coalesce(k, kernel.ByStride(kernel.Without(k.Axes, n.unrolled...), leading)), k.Over
	if isShort(k.Over...) {
		n.looped, n.inner = nil, k.Over
	} else if !k.IsOrdered() {
		n.looped = u.Coalesce(k, kernel.ByStride(k.Over, leading))
	}
	n.limited = len(n.looped) > 0 && limitOf(k) != nil
	n.chooseNeighbours(g.leading(k))
	quadsOfTerms := len(n.looped) > 0 && len(n.inner) > 0
	if !quadsOfTerms && times*ir.Usual(n.spread...) >= g.device.Multiprocessors*residentThreads {
		n.unrollTaps()
	}
	switch {
	case n.adjacent && !slices.ContainsFunc(k.Reductions, func(r kernel.Reduction) bool { return !isBlockOfWords(r.Body) }):
		g.streamWords(n)
	case n.adjacent && !k.IsOrdered():
		if !n.limited {
			n.looped, n.inner = g.splitQuads(k, n.looped, n.inner)
		}
	case !quadsOfTerms && times*ir.Usual(k.Vars()...) >= minQuadPoints:
		crossing := g.crossingAxis(k, n.spread)
		if n.spread, n.unrolled = g.splitQuads(k, n.spread, n.unrolled); crossing != nil {
			g.transpose(n, crossing)
		}
	}
	return n
}

func isBlockOfWords(term *ir.Expr) bool {
	return (term.HasDots() || term.Unpacks()) && len(kernel.ReadsOf(term)) >= emit.Quad
}

// streamWords shapes one row times a quantised matrix, whose terms are blocks of words. Neighbouring threads take neighbouring
// blocks, a quad or two each, so a warp reads one run. The row's block is as large as the weights', so a few results share its loads.
func (g *generation) streamWords(n *nest) {
	const sharers = 2
	n.elementBytes = quadBytes
	if last := len(n.spread) - 1; last >= 0 && len(n.unrolled) == 0 && len(n.kernel.Reductions) == 1 && !n.spread[last].IsLimited() &&
		n.spread[last].Extent()%sharers == 0 && ir.Usual(n.spread...)/sharers*warp >= g.device.Multiprocessors*residentThreads/sharers {
		high, low := n.kernel.Split(n.spread[last], sharers)
		n.spread[last], n.unrolled, n.apart = high, []*ir.Var{low}, sharers
	}
}

// chooseNeighbours has neighbouring threads differ in what lies innermost in memory: their terms, or their points.
// Terms that lie in runs shorter than a line of the cache, with points between them, are left to each thread:
//
//	mean[n, g] = sum(p, c<4) x[n, p, 4*g+c]    =>    neighbours differ in g, and each takes all c at some values of p
func (n *nest) chooseNeighbours(leading ir.Index) {
	if len(n.looped) == 0 {
		return
	}
	order := kernel.ByStride(slices.Concat(n.spread, n.looped), leading)
	last := order[len(order)-1]
	n.adjacent = slices.Contains(n.looped, last)
	if n.adjacent && len(n.looped) > 1 && !n.kernel.IsOrdered() && isShort(last) && slices.Contains(n.spread, order[len(order)-2]) {
		n.looped, n.inner, n.adjacent = kernel.Without(n.looped, last), []*ir.Var{last}, false
	}
}

// unrollTaps gives a thread code for a whole row of a large window, whose loads then share an address. It is for nests whose points alone fill the device.
func (n *nest) unrollTaps() {
	k := n.kernel
	if len(n.looped) < 2 || k.IsOrdered() {
		return
	}
	taps := n.looped[len(n.looped)-1]
	isWindow := func(a kernel.Access) bool {
		return slices.ContainsFunc(a.At, func(i ir.Index) bool { return i.Uses(taps) && slides(k, i) })
	}
	if isShort(taps) && slices.ContainsFunc(k.Accesses(), isWindow) {
		n.looped, n.inner, n.adjacent = kernel.Without(n.looped, taps), []*ir.Var{taps}, false
	}
}

// axesToUnroll returns the short axes that decide what k computes, or else those
// across which a long reduction can share a read, as the taps of a filter's gradient do.
func axesToUnroll(k *kernel.Kernel) []*ir.Var {
	unrolled := k.AxesToUnroll()
	if ir.Volume(unrolled) > maxUnrolledPoints {
		return nil
	}
	if len(unrolled) > 0 || limitOf(k) != nil || isShort(k.Over...) || ir.Usual(k.Vars()...) < manyTerms {
		return unrolled
	}
	for _, v := range slices.Backward(k.Axes) {
		shares := func(read *ir.Expr) bool { return !read.Uses(v) && len(kernel.UsedBy(read, k.Over)) == len(k.Over) }
		if isShort(append([]*ir.Var{v}, unrolled...)...) && slices.ContainsFunc(k.Reads(), shares) {
			unrolled = slices.Insert(unrolled, 0, v)
		}
	}
	return unrolled
}

// crossingAxis returns the axis along which a map's largest read lies, if that is not the last, along which it stores.
func (g *generation) crossingAxis(k *kernel.Kernel, axes []*ir.Var) *ir.Var {
	reads := k.Accesses()[len(k.Stores):]
	if k.Kind != ir.Map || len(reads) == 0 || len(axes) < 2 {
		return nil
	}
	if slices.ContainsFunc(axes, func(v *ir.Var) bool { return v.IsLimited() && !k.StoresDirectly(v) }) {
		return nil // blocks could not overhang it
	}
	last := axes[len(axes)-1]
	reads = slices.DeleteFunc(reads, func(a kernel.Access) bool { return kernel.Stride(g.unit.Address(a), last, 1) < sectorBytes/2 })
	if len(reads) == 0 || k.Reach(k.Dominant(reads)) < ir.Volume(k.Axes)/2 {
		return nil
	}
	order := kernel.ByStride(axes, g.unit.Address(k.Dominant(reads)))
	if crossing := order[len(order)-1]; crossing != last {
		return crossing
	}
	return nil
}

// transpose gives neighbouring threads a block of the last axis and the crossing one, so that reads and stores both use whole lines of the cache.
func (g *generation) transpose(n *nest, crossing *ir.Var) {
	const side = 16
	k := n.kernel
	rest, across := kernel.Without(n.spread, crossing), []*ir.Var{crossing}
	if ir.Volume(n.unrolled) <= emit.Quad {
		across, n.unrolled = g.splitQuads(k, across, n.unrolled)
	}
	var blocks, within []*ir.Var
	last := max(len(rest)-1, 0)
	for i, v := range slices.Concat(across, rest[last:]) {
		factor := divisorNear(v.Size(), side>>i)
		if v.IsLimited() && k.StoresDirectly(v) {
			factor = side >> i
		}
		high, low := k.Split(v, factor)
		blocks, within = append(blocks, high), append(within, low)
	}
	n.spread = slices.Concat(rest[:last], blocks, within)
}

// splitQuads moves the last four values of outer into a new variable of inner, if an access has them side by side.
func (g *generation) splitQuads(k *kernel.Kernel, outer, inner []*ir.Var) (_, _ []*ir.Var) {
	if len(outer) == 0 {
		return outer, inner
	}
	last := outer[len(outer)-1]
	isQuad := func(a kernel.Access) bool { return a.Tensor.DType().Size() == wordBytes && g.isRun(a, last, emit.Quad) }
	if !slices.ContainsFunc(k.Accesses(), isQuad) {
		return outer, inner
	}
	high, low := k.Split(last, emit.Quad)
	if outer = kernel.Without(outer, last); high.Extent() > 1 {
		outer = append(outer, high)
	}
	return outer, append(slices.Clone(inner), low)
}

// teamOptions returns the ways to run a nest in groups of the given sizes on so many multiprocessors.
func (g *generation) teamOptions(n *nest, sizes []int, processors int, maySplit bool) (options []teams) {
	terms, bytes := n.terms(), g.unit.UsualTraffic(n.kernel)
	maySplit = maySplit && !n.kernel.IsOrdered() && !n.limited
	for _, threads := range sizes {
		for _, size := range powersOfTwo(1, threads) {
			if size > 1 && (size >= 2*terms || n.resultBytes()*threads > min(g.device.SharedBytes, portableSharedBytes)) {
				break
			}
			for _, wanted := range powersOfTwo(1, max(1, min(terms/size/2, 8*processors))) {
				t := teams{threads: threads, size: size, parts: wanted}
				if !isLimited(n.looped) {
					t.parts = kernel.DivisorNear(terms, wanted)
				}
				if !hasRoomForParts(n.kernel, t.parts) {
					break
				}
				t.cycles = n.cyclesOf(t, processors, bytes)
				// The teams of each part are chosen afresh, so only the best stands for them.
				switch known := slices.IndexFunc(options, func(o teams) bool { return t.parts > 1 && o.parts == t.parts }); {
				case known >= 0 && t.cycles < options[known].cycles:
					options[known] = t
				case known < 0 && (wanted == 1 || maySplit && t.parts > 1):
					options = append(options, t)
				}
			}
		}
	}
	return options
}

// hasRoomForParts reports whether k's partial results would be of a fair size, even at the bounds of its axes.
func hasRoomForParts(k *kernel.Kernel, parts int) bool {
	const mostResults = 1 << 25
	return parts == 1 || !isLimited(k.Axes) || ir.Volume(k.Axes) <= mostResults/parts
}

// resultBytes bounds the size of one thread's results.
func (n *nest) resultBytes() (bytes int) {
	for _, r := range n.kernel.Reductions {
		bytes += max(r.Body.DType().Size(), wordBytes)
	}
	if n.kernel.IsOrdered() {
		bytes = max(2*len(n.kernel.Reductions), 1) * ir.I64.Size()
	}
	return bytes * ir.Volume(n.unrolled)
}

// The nests' cost model, fitted to the times of many sizes of groups and teams on an H100.
const (
	// In cycles: a level of a tree reduction and each value in it, and the start of a group.
	levelCycles, levelValueCycles, groupStartCycles = 40, 5, 20
	// In instructions: a thread's addresses and stores, a round of its loop, a term, and a value in a level of a tree.
	threadInstructions, roundInstructions, termInstructions, levelInstructions = 20, 6, 3, 8
	// shortRunWaste is the share of bandwidth that the shortest runs lose. Runs of a whole line lose none.
	shortRunWaste = 0.2
	// nestExposed is the share of a nest's lesser times that its longest does not hide.
	nestExposed = 0.25
)

// cyclesOf estimates a nest from the longest chain of waits, the bytes, and the instructions.
func (n *nest) cyclesOf(t teams, processors int, bytes float64) float64 {
	points := ir.Usual(n.spread...) * t.parts
	groups, rounds := float64(kernel.CeilDiv(points, t.count())), float64(kernel.CeilDiv(n.terms(), t.parts*t.size))
	each := math.Ceil(groups / float64(processors)) // groups for the busiest multiprocessor
	values, levels := float64(n.resultBytes())/wordBytes, math.Log2(float64(t.size))
	loads := math.Ceil(rounds / loadsInFlight)
	switch {
	case n.kernel.Kind == ir.Sort:
		loads = n.merge.loads(rounds)
	case n.limited:
		loads = n.limitedLoads(t.size)
	case n.weights != nil:
		loads = math.Ceil(rounds / float64(n.heldRounds))
	case n.kernel.IsOrdered():
		levels = float64(t.size-1) / 2
	}

	waits := memoryLatency*(1+loads) + levels*(levelCycles+levelValueCycles*values)
	latency := waits * math.Max(1, each/float64(min(residentThreads/t.threads, residentGroups)))
	run := min(t.count(), ir.Usual(n.spread...)) * ir.Volume(n.unrolled) / n.apart * n.elementBytes
	if len(n.looped) > 0 {
		run *= ir.Volume(n.inner)
	}
	if n.adjacent {
		run = t.size * ir.Volume(n.inner) * n.elementBytes
	}
	if len(n.looped) > 0 && bytes > float64(run) {
		bytes *= max(1, sectorBytes/float64(run)) * (1 + shortRunWaste*max(0, 1-float64(run)/cacheLineBytes))
	}
	traffic := bytes / min(float64(processors)*cachedBytes, groups/each*aloneBytes)
	work := float64(ir.Volume(n.unrolled) * ir.Volume(n.inner))
	instructions := threadInstructions + rounds*(roundInstructions+termInstructions*work) + levels*values*levelInstructions

	cycles := overlap(nestExposed, latency, traffic, each*float64(t.threads)/lanes*instructions) + groupStartCycles*each
	if t.parts > 1 {
		cycles += passCycles(float64(points)*values*wordBytes, processors)
	}
	return cycles
}
