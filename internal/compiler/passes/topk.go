package passes

import (
	"math"
	"math/bits"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// roundsPerLevel is how many rounds of selection, which run in vectors, cost about one level of a merge sort, which does not.
const roundsPerLevel = 3

// TopK replaces a sort of which only the first few places are read by a round of selection for each.
//
//	order[j] = sort argmax x[j]          best1 = max(j) x[j]              at1 = min(j) of j where x[j] == best1
//	y[i<2] = order[i]              =>    best2 = max(j) x[j] after at1    at2 = min(j) of j where x[j] == best2, after at1
//	                                     order[j] = choose(j: at1, at2)
//
// An element is after another if the sort would put it so: equal ones keep their order, and NaN is the largest.
func TopK(p *ir.Program) {
	uses, kept, tops := usesOf(p), setOf(results(p)), map[*ir.Tensor]*ir.Tensor{}
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool { return tops[read.Tensor()] != nil }) {
			s = s.Rewrite(redirecting(tops))
		}
		if places := placesRead(s, uses[s.Out]); places > 0 && !kept[s.Out] {
			tops[s.Out] = selectTop(b, s, places)
		} else {
			b.Add("", nil, *s)
		}
		return true
	})
}

// placesRead returns how many of a sort's first places are read, or 0 if s is no sort or they are too many.
func placesRead(s *ir.Stage, uses []use) (places int) {
	if s.Kind != ir.Sort || s.Loop != nil || s.Out.Dim(s.Along) > math.MaxInt32/2 {
		return 0
	}
	for _, u := range uses {
		_, last := u.read.Indices()[s.Along].Bounds()
		places = max(places, last+1)
	}
	if length := s.Out.Dim(s.Along); places > length/2 || places > roundsPerLevel*bits.Len(uint(length)) {
		return 0
	}
	return places
}

// selectTop adds the rounds, and returns a tensor of the first places of a sort.
func selectTop(b *ir.Builder, s *ir.Stage, places int) *ir.Tensor {
	along, x := s.Axes[s.Along], s.Body
	rows := slices.Delete(slices.Clone(s.Axes), s.Along, s.Along+1)
	reduce := func(name string, reducer ir.Reducer, body *ir.Expr) *ir.Expr {
		stage := ir.Stage{Kind: ir.Reduce, Reducer: reducer, Axes: rows, Over: []*ir.Var{along}, Body: body}
		return b.Add(s.Out.Name()+"."+name, ir.ShapeOf(rows), stage).At(ir.Indices(rows)...)
	}
	// A NaN stands in as +infinity. Its ticket then puts it before a true one in falling order, and after it in rising order.
	length, isNumber := ir.Const(ir.I32, float64(along.Extent())), always
	reducer, before := ir.Min, (*ir.Expr).Less
	if x.DType().IsFloat() {
		isNumber = x.Equal(x)
		x = ir.Select(isNumber, x, ir.Num(math.Inf(1)))
	}
	late := isNumber.Not()
	if s.Reducer == ir.ArgMax {
		reducer, before, late = ir.Max, func(a, b *ir.Expr) *ir.Expr { return b.Less(a) }, isNumber
	}
	ticket := ir.Value(along.Index()).Cast(ir.I32).Add(ir.Select(late, length, ir.Num(0)))
	left, positions := always, make([]*ir.Expr, places)
	for n := range positions {
		best := reduce("best", reducer, ir.Select(left, x, reducer.Identity(x.DType())))
		first := reduce("ticket", ir.Min, ir.Select(left.And(x.Equal(best)), ticket, ir.Min.Identity(ir.I32)))
		left = before(best, x).Or(x.Equal(best).And(first.Less(ticket)))
		positions[n] = ir.Select(first.Less(length), first, first.Sub(length)).Cast(s.Out.DType())
	}
	place := ir.NewVarBelow("place", along.Size().Min(ir.Fixed(places)))
	axes := slices.Insert(rows[:len(rows):len(rows)], s.Along, place)
	return b.Add(s.Out.Name(), ir.ShapeOf(axes), ir.Stage{Axes: axes, Body: ir.Choose(place.Index(), positions...)})
}
