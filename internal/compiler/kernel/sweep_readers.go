package kernel

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// maxSweptSum is the most steps that a sweep sums one by one. Longer sums are cut into parts, which rounds less.
const maxSweptSum = 1 << 13

// joinSweep has a sweep do all or part of a reduction that has a term for each of its points, and reports whether s is placed.
func (f *fuser) joinSweep(s *ir.Stage, g *group) bool {
	if g == nil || g.Kind != ir.Sweep || s.Kind != ir.Reduce || s.Reducer.IsArg() || s.Stream != nil || !f.hasRoom(g, s) {
		return false
	}
	values, term := f.atPointOf(g, s, loopVars(s.Vars(), nil), s.Reads())
	if term == nil {
		return false
	}
	var over []*ir.Var // in the sweep's terms
	for _, v := range loopVars(s.Over, nil) {
		over = append(over, values[v].Vars()...)
	}
	if slices.Contains(over, g.Over[0]) {
		return f.reduceAlongSteps(s, g, values, term)
	}
	return len(over) == 1 && f.reduceAcrossRows(s, g, over[0], Store{s.Out, Access{s.Out, ir.Indices(s.Axes)}.Substitute(values).At, term})
}

// reduceAlongSteps carries a total for each row. That spares a pass which would cross the whole state against its grain.
//
//	dw[i] = sum(n, t) dh[t, n, i] * x[n, t, i]    =>    in the sweep of dh: running[t, n, i] = running[t-1, n, i] + dh * x[n, t, i]
//	                                                    dw[i] = sum(n) running[last, n, i]
func (f *fuser) reduceAlongSteps(s *ir.Stage, g *group, values map[*ir.Var]ir.Index, term *ir.Expr) bool {
	step, dtype := g.Over[0], s.Out.DType()
	if step.Extent() > maxSweptSum || len(g.Reductions) >= maxCarried {
		return false
	}
	before := ir.NewTensor(ir.Computed, s.Out.Name(), dtype)
	total := ir.Binary(s.Reducer.Op(), before.At(), term).Cast(dtype)
	g.Reductions = append(g.Reductions, Reduction{Result: before, Body: total, Start: s.Reducer.Identity(dtype)})

	rows := slices.DeleteFunc(loopVars(s.Vars(), nil), func(v *ir.Var) bool { return values[v].Uses(step) })
	running := ir.NewShaped(ir.Computed, s.Out.Name()+".running", dtype, append(ir.Shape{step.Size()}, ir.ShapeOf(rows)...))
	g.Stores = append(g.Stores, Store{running, append([]ir.Index{step.Index()}, Access{At: ir.Indices(rows)}.Substitute(values).At...), total})
	f.settle(&ir.Stage{Out: running, Body: s.Body, Layer: s.Layer}, g)

	rest := *s
	rest.Over, rest.Body = Without(rows, s.Axes...), running.AtOr(s.Reducer.Identity(dtype).Number(), append([]ir.Index{step.Size().Plus(-1)}, ir.Indices(rows)...)...)
	if len(rest.Over) == 0 {
		rest.Kind = ir.Map
	}
	f.place(&rest)
	return true
}

// reduceAcrossRows gives one row all the states along a short axis, if the reduction across them is their only reader. They are then never stored.
//
//	y[t, i] = sum(n<2) h[t, i, n] * c[t, n]    =>    in the sweep of h, for each i: y[t, i] = h0 * c[t, 0] + h1 * c[t, 1]
func (f *fuser) reduceAcrossRows(s *ir.Stage, g *group, v *ir.Var, term Store) bool {
	isNeeded := func(store Store) bool {
		return !f.unit.IsFree(store.Tensor) || f.targets[store.Tensor] != nil ||
			slices.ContainsFunc(f.users[store.Tensor], func(user *ir.Stage) bool { return user != s && f.home[user.Out] != g }) ||
			len(f.readers[store.Tensor]) > 0
	}
	if v.IsLimited() || v.Extent() > min(maxCarried/max(len(g.Reductions), 1), g.MostCopies()) || slices.ContainsFunc(g.Stores, isNeeded) {
		return false
	}
	carried, total := g.Reductions, s.Reducer.Identity(s.Out.DType())
	g.Axes, g.Reductions = Without(g.Axes, v), nil
	for n := range v.Extent() {
		own := map[*ir.Tensor]*ir.Expr{}
		for _, r := range carried {
			own[r.Result] = ir.NewTensor(ir.Computed, r.Result.Name(), r.Result.DType()).At()
		}
		here := func(e *ir.Expr) *ir.Expr {
			return e.Substitute(map[*ir.Var]ir.Index{v: ir.Fixed(n)}).Rewrite(func(e *ir.Expr) *ir.Expr { return cmp.Or(own[e.Tensor()], e) })
		}
		for _, r := range carried {
			g.Reductions = append(g.Reductions, Reduction{Result: own[r.Result].Tensor(), Body: here(r.Body), Start: r.Start})
		}
		total = ir.Binary(s.Reducer.Op(), total, here(term.Value)).Cast(s.Out.DType())
	}
	g.Stores = []Store{{term.Tensor, term.At, total}}
	f.settle(s, g)
	return true
}

// storeLastSteps shrinks to one step each tensor of a sweep that is read only there, as the result of a neuron's loop is.
// The other steps' stores then fall outside it.
//
//	h[k<9, i] = ...;  y[i] = h[8, i]    =>    h[k-8, i] = ...;  y[i] = h[0, i]
func (u *Unit) storeLastSteps() {
	if !slices.ContainsFunc(u.Kernels, func(k *Kernel) bool { return k.Kind == ir.Sweep }) {
		return
	}
	reads, readers := map[*ir.Tensor][]*ir.Expr{}, map[*ir.Tensor][]*Kernel{}
	for _, k := range u.Kernels {
		for _, read := range k.Reads() {
			reads[read.Tensor()], readers[read.Tensor()] = append(reads[read.Tensor()], read), append(readers[read.Tensor()], k)
		}
	}
	for _, k := range u.Kernels {
		for n, s := range k.Stores {
			if k.Kind != ir.Sweep || !u.IsFree(s.Tensor) || slices.ContainsFunc(readers[s.Tensor], func(reader *Kernel) bool { return reader.Kind == ir.Scatter }) {
				continue // Rewrite would not reach the target of a scatter
			}
			d := slices.IndexFunc(s.At, func(i ir.Index) bool { return i.Uses(k.Over[0]) })
			kept := reads[s.Tensor][0].Indices()[d]
			if len(kept.Vars()) > 0 || len(ReadsOf(ir.Value(kept))) > 0 || !ir.Below(kept, s.Tensor.Length(d)).Is(1) ||
				slices.ContainsFunc(reads[s.Tensor], func(read *ir.Expr) bool { return !read.Indices()[d].Equal(kept) }) {
				continue
			}
			short := ir.NewShaped(ir.Computed, s.Tensor.Name(), s.Tensor.DType(), slices.Replace(s.Tensor.Lengths(), d, d+1, ir.Fixed(1)))
			shifted := func(at []ir.Index) []ir.Index { return slices.Replace(slices.Clone(at), d, d+1, at[d].Sub(kept)) }
			k.Stores[n].Tensor, k.Stores[n].At = short, shifted(s.At)
			for _, reader := range readers[s.Tensor] {
				reader.Rewrite(func(e *ir.Expr) *ir.Expr {
					if e.Tensor() == s.Tensor {
						return short.AtOr(e.Number(), shifted(e.Indices())...)
					}
					return e
				})
			}
		}
	}
}
