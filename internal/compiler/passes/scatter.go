package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// minSearched is the fewest values of a variable that are worth replacing by a subscript from data.
// Fewer are tested in a few vectors.
const minSearched = 32

// Scatter solves the test in a reduction that picks its terms by comparing data with an axis.
//
//	y[n, f] = sum(e) select(to[e] == n, x[e, f], 0)    =>    y = scatter sum(f, e) to [to[e], f] x[e, f]
//
// Afterwards no element searches all the terms for its own.
func Scatter(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce || s.Loop != nil || s.Reducer.IsArg() || s.Reducer == ir.Product {
			return false
		}
		axis, value, body := solveTest(s, s.Axes, func(data *ir.Expr) bool { return usesAny(data, s.Over) })
		if axis == nil {
			return false
		}
		target := ir.Indices(s.Axes)
		target[slices.Index(s.Axes, axis)] = value
		over := keep(s.Vars(), func(v *ir.Var) bool { return v != axis })
		b.Add("", nil, ir.Stage{Kind: ir.Scatter, Reducer: s.Reducer, Out: s.Out, Over: over, Target: target, Body: body})
		return true
	})
}

// Pick is Scatter for a test of a summed variable. It follows Differentiate, since its gradient would scatter.
//
//	y[i] = sum(k) select(label[i] == k, x[i, k], 0)    =>    y[i] = x[i, label[i]]
func Pick(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce || s.Reducer != ir.Sum {
			return false
		}
		v, value, body := solveTest(s, s.Over, func(data *ir.Expr) bool { return !usesAny(data, s.Over) })
		if v == nil {
			return false
		}
		picked := *s
		picked.Over, picked.Body = keep(s.Over, func(other *ir.Var) bool { return other != v }), guarded(ir.Below(value, v.Size()), body)
		b.Add("", nil, picked)
		return true
	})
}

// solveTest finds, in the guard of a reduction's terms, a test that one of vars equals some suitable data.
// It returns that variable or nil, the value that it then has, and the body at that value.
func solveTest(s *ir.Stage, vars []*ir.Var, suits func(data *ir.Expr) bool) (v *ir.Var, value ir.Index, body *ir.Expr) {
	identity := s.Reducer.Identity(s.Body.DType())
	guard, term := splitTerm(s.Body, identity)
	for _, test := range conjuncts(guard) {
		if test.Op() != ir.OpEqual {
			continue
		}
		for side, position := range test.Args() {
			data := test.Args()[1-side]
			if position.Op() == ir.OpCast && position.DType() != ir.U8 && position.DType() != ir.Bool {
				position = position.Args()[0]
			}
			if position.Op() != ir.OpValue || len(position.Vars()) != 1 || !data.Contains(isRead) {
				continue
			}
			v, i := position.Vars()[0], position.Indices()[0]
			if !slices.Contains(vars, v) || v.Extent() < minSearched || !i.Equal(v.Index().Plus(i.Offset())) || data.Uses(v) || !suits(data) {
				continue
			}
			if !data.DType().IsFloat() { // a float must still be tested for being whole
				guard = guard.Rewrite(replacing(test, always))
			}
			value = data.Index().Plus(-i.Offset())
			return v, value, ir.Select(guard, term, identity).Substitute(map[*ir.Var]ir.Index{v: value})
		}
	}
	return nil, value, nil
}

// splitTerm returns the condition under which a term of a reduction is not the identity, and the term there.
func splitTerm(e, identity *ir.Expr) (guard, term *ir.Expr) {
	if e.Op() != ir.OpSelect || e.Args()[2].Key() != identity.Key() {
		return always, e
	}
	guard, term = splitTerm(e.Args()[1], identity)
	return e.Args()[0].And(guard), term
}
