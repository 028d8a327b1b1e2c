package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// A step that takes one row through more weights than the cache holds, as a language model does for a token, is bound by
// memory, which would stand idle round the end of each launch. But weights need no earlier launch. So its nests read ahead:
//
//	y[i] = sum(k) x[k] * w[i, k] + b[i]    =>    load the member's share of w into registers; prefetch b[i]
//	                                             let the next launch start, and do the same; wait for x
//	                                             y[i] = ...
//
// Launches start in order, each in the room that earlier ones leave, so the weights of one arrive while several before it run.

const (
	// heldWords is how many registers of a thread hold weights. It needs as many again, so aheadThreads fit in a multiprocessor.
	heldWords, aheadThreads = 32, registerFile / (2 * heldWords)
	// holdingGroup is the size of a group that holds weights: small, so that it fits beside another launch.
	holdingGroup = 256
	// maxHoldingResults bounds the accumulators beside those weights.
	maxHoldingResults = 4
)

// decideReadAhead finds out whether the step is such a one.
func (g *generation) decideReadAhead() {
	bytes := 0
	for _, k := range g.unit.Kernels {
		if k.Schedule == nil && k.Kind == ir.Reduce && !g.unit.IsSetup(k) {
			bytes += g.weightBytes(k)
		}
	}
	g.readsAhead = g.device.Capability > 0 && bytes > g.device.Multiprocessors*cacheShareBytes
}

// weightBytes returns the size of the constants that k's terms go through.
func (g *generation) weightBytes(k *kernel.Kernel) (bytes int) {
	reached := map[*ir.Tensor]int{}
	for _, read := range g.weightsOf(k, k.Over) {
		reached[read.Tensor()] += k.Reach(kernel.AccessOf(read))
	}
	for t, elements := range reached {
		bytes += min(elements, t.Len()) * g.unit.ElementBytes(t)
	}
	return bytes
}

// standsAlone reports whether k has so many weights that holding them gains more than joining a chain.
func (g *generation) standsAlone(k *kernel.Kernel) bool {
	return g.readsAhead && g.weightBytes(k) >= cacheShareBytes
}

// weightsOf returns the constants in k's terms that differ along each of the variables.
func (g *generation) weightsOf(k *kernel.Kernel, vars []*ir.Var) []*ir.Expr {
	return slices.DeleteFunc(slices.Clone(k.Reads()), func(read *ir.Expr) bool {
		return len(vars) == 0 || len(kernel.UsedBy(read, vars)) < len(vars) || !g.unit.IsConstantRead(k, read)
	})
}

// holdWeights has a nest whose teams each read a run of weights of their own hold them in registers.
func (g *generation) holdWeights(n *nest) {
	k := n.kernel
	if !g.readsAhead || g.unit.IsSetup(k) || !n.adjacent || n.limited || k.IsOrdered() || isLimited(n.looped) || n.resultBytes() > maxHoldingResults*wordBytes {
		return
	}
	weights, words := g.weightsOf(k, slices.Concat(n.spread, n.looped)), 0
	for _, read := range weights {
		words += kernel.CeilDiv(ir.Volume(kernel.UsedBy(read, slices.Concat(n.unrolled, n.inner)))*g.unit.ElementBytes(read.Tensor()), wordBytes)
	}
	if len(n.spread) > 0 && words > 0 && words <= heldWords {
		n.weights, n.heldRounds = weights, heldWords/words
	}
}

// holdingOptions returns the teams that hold all their weights, or else the largest.
func (g *generation) holdingOptions(n *nest) []teams {
	options := g.teamOptions(n, []int{min(holdingGroup, g.largestGroup())}, g.device.Multiprocessors, false)
	largest := options[len(options)-1]
	return slices.DeleteFunc(options, func(t teams) bool { return t != largest && t.size*n.heldRounds < n.terms() })
}

// eachHeld is eachRound for a nest that holds weights. It awaits the earlier launches once it has asked for them.
func (n *nest) eachHeld(w *writer, member ir.Index, points []emit.Point, build func(emit.Point)) {
	terms := ir.Volume(n.looped)
	var held []ir.Index
	var reads []*ir.Expr
	for round := range min(n.heldRounds, kernel.CeilDiv(terms, n.size)) {
		held = append(held, member.Plus(round*n.size))
		reads = append(reads, n.instances(n.weights, points, at(held[round], n.looped))...)
	}
	w.Hold("__ldcs", reads...) // marks them to leave the cache before code, state and the row do
	w.releaseAndAwait()
	for _, term := range held {
		w.Branch(w.Value(ir.InRange(term, terms)).Expr, func() { build(at(term, n.looped)) }, nil)
	}
	n.eachRoundFrom(w, min(len(held)*n.size, terms), member, loadsInFlight, build)
}

// instances returns the reads that a thread makes for one value of the looped variables.
func (n *nest) instances(reads []*ir.Expr, points []emit.Point, term emit.Point) (all []*ir.Expr) {
	for _, p := range emit.Unroll(points, n.inner...) {
		for _, read := range reads {
			all = append(all, read.Substitute(join(p, term)))
		}
	}
	return all
}

// prefetch asks for what the weights may have pushed out of the cache, and a task would wait for: all that its
// stores read, and the constants and state in its first terms. A line that is yet to be written comes to no harm.
func (n *nest) prefetch(w *writer, task ir.Index, written footprint) {
	var ofStores, ofTerms []*ir.Expr
	for _, read := range n.kernel.Reads() {
		switch t := read.Tensor(); {
		case written[t] || len(kernel.ReadsOf(read)) > 1 || t.Role() == ir.Constant:
		case !slices.ContainsFunc(n.looped, read.Uses):
			ofStores = append(ofStores, read)
		case n.weights == nil && !n.limited && (w.unit.IsConstant(t) || !w.unit.IsFree(t)):
			ofTerms = append(ofTerms, read)
		}
	}
	_, member := n.place(w)
	if ofStores != nil {
		w.Branch(w.Value(ir.InRange(member, 1)).Expr, func() {
			n.atPoints(w, task, func(points []emit.Point) { w.prefetch(n.instances(ofStores, points, nil)) })
		}, nil)
	}
	if ofTerms != nil {
		w.within(task, w.device.Multiprocessors*aheadThreads/n.threads, func(ir.Index) { // later groups have no time to spare
			n.atPoints(w, task, func(points []emit.Point) {
				for round := range min(loadsInFlight, kernel.CeilDiv(ir.Volume(n.looped), n.size)) {
					w.below(member.Plus(round*n.size), volume(n.looped...), func(term ir.Index) {
						w.prefetch(n.instances(ofTerms, points, w.inside(term, n.looped)))
					})
				}
			})
		})
	}
}

// prefetch brings the quads of some reads into the L2 cache.
func (w *writer) prefetch(reads []*ir.Expr) {
	type quad struct {
		tensor *ir.Tensor
		number ir.Key
	}
	seen := map[quad]bool{}
	for _, read := range kernel.ReadsOf(reads...) { // one that is known to be outside is only its fill
		a := kernel.AccessOf(read)
		if q := (quad{a.Tensor, w.unit.Address(a).Div(emit.Quad).Key()}); !seen[q] {
			seen[q] = true
			w.Statement(cast.If(w.Value(a.Inside()).Expr, cast.Do(cast.Call("prefetch_line", w.Pointer(a))), nil))
		}
	}
}

// releaseAndAwait is await for nests. Where they read ahead, the next launch need not wait with them to start.
func (w *writer) releaseAndAwait() {
	w.Statement(cast.If(cast.Bool(w.ahead), cast.Do(cast.Call("release_launches")), nil))
	w.await()
}
