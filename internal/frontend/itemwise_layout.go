package frontend

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// layout says where a tensor keeps its items: a position p on the axis belongs to
// item p/inner % items. Reshapes merge the batch with the axes on either side of it.
type layout struct{ axis, inner int }

// analysis follows one program's batch through its stages.
type analysis struct {
	*ItemProver
	items    int
	item     *ir.Var
	stages   map[*ir.Tensor]*ir.Stage
	batched  map[*ir.Tensor]bool // depends on a batched input
	layouts  map[*ir.Tensor]layout
	splits   map[*ir.Stage]layout // of the stage's own variables
	tensors  map[*ir.Tensor]*ir.Tensor
	expanded map[ir.Key]*ir.Expr // reads that have been looked through
	pending  []*ir.Tensor        // those in tensors whose stages are still to be described
	failed   bool
}

// spread finds the layout of each tensor that the batch reaches. It repeats because a loop reads ahead.
func (a *analysis) spread(stages []*ir.Stage) {
	for changed := true; changed; {
		changed = false
		for _, s := range stages {
			if _, done := a.layouts[s.Out]; done {
				continue
			}
			reads := s.Reads()
			if !a.batched[s.Out] && slices.ContainsFunc(reads, func(r *ir.Expr) bool { return a.batched[r.Tensor()] }) {
				a.batched[s.Out], changed = true, true
			}
			reads = slices.DeleteFunc(reads, func(r *ir.Expr) bool { _, known := a.layouts[r.Tensor()]; return !known })
			if len(reads) > 0 && a.place(s, reads) {
				changed = true
			}
		}
	}
}

// place looks for the variable of s that walks the items of what it reads.
func (a *analysis) place(s *ir.Stage, reads []*ir.Expr) bool {
	if a.items == 1 { // A lone item is the whole tensor.
		a.layouts[s.Out] = layout{}
		return true
	}
	vars, candidates := s.Vars(), s.Out.Shape()
	if s.Kind == ir.Scatter {
		candidates = ir.Extents(vars)
	}
	for _, split := range a.candidates(candidates) {
		if s.Loop != nil && split.axis == 0 || (s.Kind == ir.Scan || s.Kind == ir.Sort) && split.axis == s.Along {
			continue
		}
		v := vars[split.axis]
		values := map[*ir.Var]ir.Index{v: a.join(ir.NewVar("rest", v.Extent()/a.items).Index(), split)}
		strays := func(at []ir.Index, l layout) bool {
			_, own := a.within(at[l.axis].Substitute(values), l)
			return !own
		}
		if slices.ContainsFunc(reads, func(r *ir.Expr) bool { return strays(r.Indices(), a.layouts[r.Tensor()]) }) {
			continue
		}
		outs := []layout{split}
		if s.Kind == ir.Scatter {
			outs = slices.DeleteFunc(a.candidates(s.Out.Shape()), func(l layout) bool { return strays(s.Target, l) })
		}
		if len(outs) > 0 {
			a.splits[s], a.layouts[s.Out] = split, outs[0]
			return true
		}
	}
	return false
}

// candidates lists every way in which an array of this shape could hold the items.
func (a *analysis) candidates(shape []int) (layouts []layout) {
	for axis, size := range shape {
		rest := size / a.items
		for d := 1; size%a.items == 0 && d*d <= rest; d++ {
			if rest%d == 0 {
				layouts = append(layouts, layout{axis, rest / d}, layout{axis, d})
			}
		}
	}
	return layouts
}

// join turns a position within the current item into a position on the whole axis.
func (a *analysis) join(i ir.Index, l layout) ir.Index {
	return i.Div(l.inner).Times(a.items * l.inner).Add(a.item.Index().Times(l.inner)).Add(i.Mod(l.inner))
}

// within undoes join. It reports false unless the position always lies in the current item.
func (a *analysis) within(i ir.Index, l layout) (ir.Index, bool) {
	i = i.Sub(a.item.Index().Times(l.inner))
	outer, inner := i.Div(a.items*l.inner), i.Mod(a.items*l.inner)
	return outer.Times(l.inner).Add(inner), !i.Uses(a.item) && inner.Within(l.inner)
}
