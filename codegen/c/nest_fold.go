package c

import (
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// A short reduction whose terms are neighbours in memory spends most of its time combining the lanes, and has a scalar
// epilogue. A folded nest has its vectors along the results all the same. It takes each lane's terms as vectors too,
// and then combines the lanes of all those sums at once. With 4 lanes:
//
//	                                         for j, by 4:
//	                                           for l<4: partial[l] = q[0 ...] * k[j+l, 0 ...] + q[4 ...] * k[j+l, 4 ...]
//	s[j] = exp(sum(d<8) q[d] * k[j, d])  =>    s[j ...] = exp(fold(partial[0], ..., partial[3]))
//
// So one query meets a stream's keys as they lie, and no copy of them is transposed.

const (
	maxFoldedTerms = 128 // with more, combining the lanes of each result by itself is a small share
	foldCycles     = 2   // for each result: a store, a load, two shuffles and a sum
)

// foldedCycles estimates the kernel as a folded nest with its results along v.
func (m *nestModel) foldedCycles(v *ir.Var) float64 {
	k := m.kernel
	if k.Kind != ir.Reduce || k.IsOrdered() || len(k.Over) != 1 || len(m.unrolled) > 0 || !slices.Contains(k.Axes, v) {
		return math.Inf(1)
	}
	term := k.Over[0]
	isOdd := func(r kernel.Reduction) bool { return r.Body.DType().Size() != widest(k).Size() }
	if term.Extent() > maxFoldedTerms || ir.Usual(term) < m.lanes || slices.ContainsFunc(k.Reductions, isOdd) || m.hasDataLanes(term) {
		return math.Inf(1)
	}
	// No term waits for another result's, so they fill both pipes.
	terms, rest := m.inner/m.width(term), m.outer/m.width(v)+foldCycles*float64(len(k.Reductions)*ir.Volume(k.Axes)*m.lanes)/m.width(v)
	for n, access := range m.accesses {
		switch {
		case !access.Uses(term):
			rest += m.accessCycles(n, v)
		case !m.isContiguous(n, term):
			return math.Inf(1)
		case access.Uses(v):
			terms += m.accessCycles(n, term)
		}
	}
	return terms/vectorPipes + rest
}

// folds reports whether a nest with vectors along v is best folded.
func (m *nestModel) folds(v *ir.Var) bool { return m.foldedCycles(v) < m.plainCycles(v) }

// fold makes n a folded nest. Loops that reread the largest operand go inside, where it is still in L1.
func (g *generation) fold(n *nest) {
	k, u := n.kernel, g.unit
	n.prefetched = slices.DeleteFunc(k.Accesses(), func(a kernel.Access) bool {
		return !a.Uses(k.Over[0]) || !g.isFar(a.Tensor) || u.Address(a).Scale(n.vector) != k.Over[0].Extent()
	})
	address := u.LeadingAddress(k, k.Reductions[0].Body)
	outer := kernel.ByStride(kernel.UsedBy(address, n.loops), address)
	n.loops, n.folded = append(outer, kernel.Without(n.loops, outer...)...), true
}

// reduceFolded emits the work of a folded nest at one vector of points.
func (n *nest) reduceFolded(e *emit.Emitter, p emit.Point) {
	k, lane := n.kernel, e.LaneOf(p[n.vector])
	each := ir.NewVar("lane", 1)
	if v := e.LaneAmong(lane.Vars()); v != nil {
		each = ir.NewVarBelow("lane", v.Size())
	}
	partials := make([]*ir.Tensor, len(k.Reductions))
	for j, r := range k.Reductions {
		partials[j] = e.Reserve("partials", r.Body.DType(), n.lanes, n.lanes)
	}
	across := &nest{kernel: k, vector: k.Over[0], lanes: n.lanes, vectors: min(maxNestVectors, kernel.CeilDiv(k.Over[0].Extent(), n.lanes))}
	e.Loops([]*ir.Var{each}, func() {
		one := emit.With(p, n.vector, p[n.vector].Sub(lane).Add(each.Index()))
		for _, a := range n.prefetched {
			prefetchAhead(e, a.Substitute(emit.With(one, k.Over[0], ir.Index{})), k.Over[0].Extent())
		}
		for j, sums := range across.accumulateTerms(e, one) {
			e.Store(kernel.Store{Tensor: partials[j], At: []ir.Index{each.Index(), e.Lane(n.lanes)}, Value: e.Joined(sums)})
		}
	})
	e.Statement(e.Sealed(func() {
		var results []*ir.Expr
		for j, r := range k.Reductions {
			rows := make([]*ir.Expr, each.Extent())
			for l := range rows {
				rows[l] = partials[j].At(ir.Fixed(l), e.Lane(n.lanes))
			}
			results = append(results, e.Fold(r.Reducer.Op(), rows, lane))
		}
		e.Store(emit.Finish(k, p, results...)...)
	}))
}
