package passes

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// CSE eliminates common subexpressions: readers of stages that compute the same read the first of them.
//
//	a[i] = exp(x[i])              a[i] = exp(x[i])
//	b[j] = exp(x[j])        =>
//	y[i] = a[i] * b[i]            y[i] = a[i] * a[i]
//
// A stage of a loop may be that first one. So the gradient of a cell's gates serves both the state and the input.
func CSE(p *ir.Program) { cse(p, func(*ir.Stage) bool { return true }) }

// cse is CSE among some of the stages.
func cse(p *ir.Program, among func(*ir.Stage) bool) {
	type signature struct {
		form string
		body ir.Key
	}
	first, replaced, kept := map[signature]*ir.Tensor{}, map[*ir.Tensor]*ir.Tensor{}, setOf(results(p))
	type place struct {
		position int
		size     ir.Key
	}
	canonical := map[place]*ir.Var{}
	for k, s := range p.Stages {
		if slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool { return replaced[read.Tensor()] != nil }) {
			s = s.Rewrite(redirecting(replaced))
		}
		if p.Stages[k] = s; s.Kind.IsOrdered() || kept[s.Out] || !among(s) {
			continue
		}
		values, places := map[*ir.Var]ir.Index{}, []place{}
		for d, v := range s.Vars() {
			at := place{d, v.Size().Key()}
			if canonical[at] == nil {
				canonical[at] = ir.NewVarBelow("", v.Size())
			}
			values[v], places = canonical[at].Index(), append(places, at)
		}
		key := signature{fmt.Sprint(s.Kind, s.Reducer, s.Out.DType(), len(s.Axes), places), s.Body.Substitute(values).Key()}
		if first[key] == nil {
			first[key] = s.Out
		} else if s.Loop == nil {
			replaced[s.Out] = first[key]
		}
	}
}
