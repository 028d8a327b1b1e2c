package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// CrossStreams has a streamed kernel do the sum of another, whose rows are its keys and whose keys are its rows, if they
// have the same weights. So the gradients of queries, keys and values come from one pass over the scores, not from two.
//
//	for i, c, j:                                   for j, c, i, part<2:
//	  dq[i, c] = sum(j) w(i, j) * k[j, c]            dk[j, c] = sum(i) w(i, j) * q[i, c]
//	for j, c, i:                             =>      parts[part, i, c] = sum across the part's rows w(i, j) * k[j, c]
//	  dk[j, c] = sum(i) w(i, j) * q[i, c]          for i, c, part:
//	                                                 dq[i, c] = sum(part) parts[part, i, c]
//
// partsFor says into how many parts the rows of the one are dealt, or 0 to leave the two apart.
func (u *Unit) CrossStreams(partsFor func(host, guest *Kernel) int) {
	streams := slices.DeleteFunc(slices.Clone(u.Kernels), func(k *Kernel) bool { return k.Stream == nil || k.Stream.Column == nil || len(k.Sizes()) > 0 })
	for _, guest := range streams {
		for _, host := range streams {
			if host.Stream == nil { // it was a guest
				continue
			}
			term, values := crossedTerm(host, guest)
			if term == nil || !u.mayWait(guest, host) {
				continue
			}
			if parts := partsFor(host, guest); parts > 0 {
				u.cross(host, guest, term, values, parts)
				break
			}
		}
	}
}

// crossedTerm returns the term of the guest's one sum, as the host would compute it, and the values there of the guest's variables.
// It returns nil unless the term is one of the host's weights times an operand of the host's rows.
func crossedTerm(host, guest *Kernel) (*ir.Expr, map[*ir.Var]ir.Index) {
	h, g := host.Stream, guest.Stream
	around, sum := slices.Concat(h.Groups, h.Outer), guest.Reductions[0]
	if host == guest || h.Part != nil || g.Part != nil || len(guest.Reductions) > 1 || sum.Reducer != ir.Sum || sum.Body.Op() != ir.OpMul ||
		host.Phase != guest.Phase || ir.Volume(g.Outer) > 1 || ir.Volume(g.Groups) != ir.Volume(around) ||
		!alike([]*ir.Var{g.Row, g.Key, g.Column}, []*ir.Var{h.Key, h.Row, h.Column}) {
		return nil, nil
	}
	values := Digits(ir.Flatten(ir.Indices(around), ir.Extents(around)), g.Groups)
	values[g.Row], values[g.Key], values[g.Column] = h.Key.Index(), h.Row.Index(), h.Column.Index()
	term := sum.Body.Substitute(values)
	for n, inner := range g.Inner {
		same := slices.IndexFunc(h.Inner, func(own Inner) bool {
			body := inner.Body.Substitute(values).Substitute(map[*ir.Var]ir.Index{inner.Depth: own.Depth.Index()})
			return own.Reducer == inner.Reducer && own.Depth.Extent() == inner.Depth.Extent() && own.Body.Key() == body.Key()
		})
		if same < 0 {
			return nil, nil
		}
		term = Replace(term, g.Score(n).Substitute(values), h.Score(same))
	}
	// The host skips only keys where its weights are zero.
	weight, operand := term.Args()[0], term.Args()[1]
	weighs := func(r Reduction) bool {
		return r.Reducer == ir.Sum && r.Body.Op() == ir.OpMul && r.Body.Args()[0].Key() == weight.Key() && isDense(r.Body.Args()[1]) && !host.IsRescaled(r)
	}
	if weight.Uses(h.Column) || !operand.Uses(h.Column) || len(UsedBy(operand, append([]*ir.Var{h.Key}, h.Outer...))) > 0 ||
		!slices.ContainsFunc(host.Reductions, weighs) {
		return nil, nil
	}
	return term, values
}

// isDense reports whether no test decides the value of e.
func isDense(e *ir.Expr) bool {
	return !e.Contains(func(node *ir.Expr) bool { return node.DType() == ir.Bool })
}

// mayWait reports whether the guest can run with the host: whether none of the kernels from one to the other depends on which comes first.
func (u *Unit) mayWait(guest, host *Kernel) bool {
	g, h := slices.Index(u.Kernels, guest), slices.Index(u.Kernels, host)
	feeds := func(a, b *Kernel) bool {
		return slices.ContainsFunc(b.Reads(), func(read *ir.Expr) bool {
			return slices.ContainsFunc(a.Stores, func(s Store) bool { return s.Tensor == read.Tensor() })
		})
	}
	return g >= 0 && h >= 0 && u.IsSetup(guest) == u.IsSetup(host) && !slices.ContainsFunc(u.Kernels[min(g, h):max(g, h)+1], func(k *Kernel) bool {
		return feeds(k, guest) || feeds(guest, k)
	})
}

// cross gives the host the guest's term, and makes the guest the sum of the parts, with its stores as they were.
func (u *Unit) cross(host, guest *Kernel, term *ir.Expr, values map[*ir.Var]ir.Index, parts int) {
	part, own := ir.NewVar("part", parts), ir.NewVar("part", parts)
	axes := append([]*ir.Var{own}, guest.Axes...)
	partial := ir.NewShaped(ir.Computed, guest.Reductions[0].Result.Name()+".parts", term.DType(), ir.ShapeOf(axes))
	u.derived[partial], values[own] = u.IsSetup(host), part.Index()
	host.Stream.Part, host.Over = part, append(host.Over, part)
	host.Stores = append(host.Stores, Store{partial, Access{partial, ir.Indices(axes)}.Substitute(values).At, term})

	guest.Kind, guest.Stream, guest.Axes, guest.Over = ir.Reduce, nil, loopVars(guest.Axes, nil), []*ir.Var{own}
	if guest.Reductions[0].Body = partial.At(ir.Indices(axes)...); parts == 1 {
		guest.Unreduce()
	}
	u.Kernels = slices.DeleteFunc(u.Kernels, func(k *Kernel) bool { return k == guest })
	u.Kernels = slices.Insert(u.Kernels, slices.Index(u.Kernels, host)+1, guest)
}
