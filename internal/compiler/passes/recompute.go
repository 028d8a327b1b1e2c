package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// minRecomputed is the fewest elements for which the time to store a tensor counts for more than that of a kernel's instructions.
	minRecomputed = 1 << 18
	// maxRecomputedCost is about what a GPU, or a core in vectors, computes while it stores an element and loads it again.
	maxRecomputedCost = 2*functionCost + memoryCost
)

// Recompute has the readers of a large tensor compute it again from the one that it comes from, since
// arithmetic is far faster than memory. They load as much as before, and one store less is made.
//
//	a[n, c] = x[n, c] * scale[c]
//	s[n, c] = sigmoid(a[n, c])                 =>    y[n, c] = a * sigmoid(a), where a = x[n, c] * scale[c]
//	y[n, c] = a[n, c] * s[n, c]                      d(a)[n, c] = f(d(y)[n, c], a, sigmoid(a)), likewise
//	d(a)[n, c] = f(d(y)[n, c], a[n, c], s[n, c])
//
// A tensor stays if a reader takes its elements many times, as a contraction or a window does,
// or if it alone reads its source, in whose place it is then stored.
func Recompute(p *ir.Program, constant func(*ir.Tensor) bool) {
	in, uses, kept := inliner{bodies: map[*ir.Tensor]*ir.Stage{}}, usesOf(p), setOf(results(p))
	for k, s := range p.Stages {
		if slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool { return in.bodies[read.Tensor()] != nil }) {
			s = s.Rewrite(in.expand)
		}
		p.Stages[k] = s
		repeats := func(u use) bool { return ir.Volume(u.stage.Vars()) > s.Out.Len() || u.stage.Loop != nil }
		if s.Kind != ir.Map || s.Loop != nil || s.Out.Len() < minRecomputed || kept[s.Out] || constant(s.Out) {
			continue
		}
		source := soleSource(s)
		if source == nil || !isCheap(s.Body) || slices.ContainsFunc(uses[s.Out], repeats) {
			continue
		}
		isOther := func(u use) bool { return u.stage.Out != s.Out }
		if t := source.Tensor(); t.Role() != ir.Computed || !readsAt(source, s.Axes) || slices.ContainsFunc(uses[t], isOther) {
			in.bodies[s.Out] = s
		}
	}
}

// soleSource returns the one read of a map that is not small, if its element is no wider than the map's own.
func soleSource(s *ir.Stage) *ir.Expr {
	large := keep(s.Reads(), func(read *ir.Expr) bool { return read.Tensor().Len()*expansion > s.Out.Len() })
	if len(large) != 1 || large[0].Tensor().Len() != s.Out.Len() || large[0].DType().Size() > s.Out.DType().Size() {
		return nil
	}
	return large[0]
}

func isCheap(body *ir.Expr) bool { return costOf(body) <= maxRecomputedCost && !choosesByIndex(body) }
