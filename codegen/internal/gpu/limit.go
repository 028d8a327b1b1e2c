package gpu

import (
	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// A limit is a number, from data, of the terms of a reduction that count. A nest's loop stops there:
//
//	y[n] = sum(k<200) x[start[n]+k] if k < length[n]    =>    for k < length[n]: sum += x[start[n]+k]

// limitOf returns the limit of k's one reduction, or nil.
func limitOf(k *kernel.Kernel) *ir.Expr {
	if len(k.Reductions) != 1 || len(k.Over) != 1 || k.IsOrdered() {
		return nil
	}
	r, v := k.Reductions[0], k.Over[0]
	if r.Body.Op() != ir.OpSelect || r.Body.Args()[2].Key() != r.Reducer.Identity(r.Body.DType()).Key() {
		return nil
	}
	test := r.Body.Args()[0]
	if test.Op() != ir.OpLess || test.Args()[0].Key() != ir.Value(v.Index()).Key() || test.Args()[1].Uses(v) || kernel.ReadsOf(test.Args()[1]) == nil {
		return nil
	}
	return test.Args()[1]
}

// usualTerms estimates how many terms count in a reduction with a limit: so many that its points go once through what they read.
func usualTerms(k *kernel.Kernel) int {
	terms := 1
	for _, read := range k.Reads() {
		if read.Uses(k.Over[0]) {
			terms = max(terms, kernel.CeilDiv(read.Tensor().Len(), ir.Volume(kernel.UsedBy(read, k.Axes))))
		}
	}
	return min(terms, k.Over[0].Extent())
}

// limitedLoads returns how many loads the slowest team waits for in turn. It has several times the
// usual number of terms, and a term's position, its subscripts and its value are each looked up by the one before.
func (n *nest) limitedLoads(size int) float64 {
	const longestOverUsual, lookUps = 3, 3
	return float64(lookUps * kernel.CeilDiv(min(longestOverUsual*(n.terms()-1)+1, n.looped[0].Extent()), size))
}

// eachBelowLimit runs through one member's terms, as far as any of the points needs.
func (n *nest) eachBelowLimit(w *writer, member ir.Index, points []emit.Point, build func(emit.Point)) {
	term, longest := n.looped[0], ir.Const(ir.I64, 0)
	for _, p := range points {
		longest = longest.Max(limitOf(n.kernel).Substitute(p))
	}
	rounds := longest.Min(ir.Value(term.Size())).Index().Sub(member).Plus(n.size - 1).Div(n.size)
	round := ir.NewVar("round", kernel.CeilDiv(term.Extent(), n.size))
	// Unrolling for terms that seldom come would only take registers.
	w.Loop(round, emit.Number(0), w.Index(rounds).Expr, min(loadsInFlight, n.terms()/n.size), func() {
		build(emit.Point{term: w.namedBelow(round.Index().Times(n.size).Add(member), term.Size())})
	})
}
