package passes

import "github.com/latte/latte/internal/ir"

// minHoistedReuse is how many points must share a value for it to be worth storing.
const minHoistedReuse = 4

// Hoist computes before a loop the costly functions that need nothing from it, and that many of its points share.
//
//	loop t:                                                 a[t, i] = sigmoid(x[t, i])
//	  h[t, i, n] = sigmoid(x[t, i]) * h[t-1, i, n]    =>    loop t:
//	                                                          h[t, i, n] = a[t, i] * h[t-1, i, n]
//
// What only one side of a choice needs stays there, where its gradient is guarded.
func Hoist(p *ir.Program) {
	runs := ir.Runs(p.Stages)
	p.Stages = nil
	for _, run := range runs {
		var kept []*ir.Stage
		inside, hoisted := setOf(outputsOf(run)), map[ir.Key]*ir.Expr{}
		for _, s := range run {
			if s.Loop == nil {
				kept = append(kept, s)
				continue
			}
			for _, e := range hoistable(s, inside) {
				if hoisted[e.Key()] == nil {
					axes := keep(s.Vars(), e.Uses)
					stage := ir.Stage{Axes: axes, Body: e, Layer: s.Layer, Phase: s.Phase}
					hoisted[e.Key()] = ir.NewBuilder(p, e.DType()).Add(s.Out.Name()+"."+e.Op().String(), ir.ShapeOf(axes), stage).At(ir.Indices(axes)...)
				}
			}
			if len(hoisted) > 0 {
				s = s.Rewrite(func(e *ir.Expr) *ir.Expr {
					if read := hoisted[e.Key()]; read != nil && read.DType() == e.DType() {
						return read
					}
					return e
				})
			}
			kept = append(kept, s)
		}
		p.Stages = append(p.Stages, kept...)
	}
}

// hoistable returns the innermost of the functions that Hoist takes out of s.
func hoistable(s *ir.Stage, inside map[*ir.Tensor]bool) (found []*ir.Expr) {
	seen := map[ir.Key]bool{}
	var visit func(*ir.Expr)
	visit = func(e *ir.Expr) {
		if seen[e.Key()] || e.Op() == ir.OpSelect || e.Op() == ir.OpChoose {
			return
		}
		seen[e.Key()] = true
		before := len(found)
		for _, arg := range e.Args() {
			visit(arg)
		}
		if len(found) == before && e.Op().IsTranscendental() && e.DType() == s.Body.DType() && ir.Volume(e.Vars()) <= ir.Volume(s.Vars())/minHoistedReuse &&
			!e.Contains(func(node *ir.Expr) bool { return inside[node.Tensor()] }) {
			found = append(found, e)
		}
	}
	visit(s.Body)
	return found
}
