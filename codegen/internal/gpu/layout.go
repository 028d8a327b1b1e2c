package gpu

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// tileAndLayOut lays out what k stores, and gives k its tiles if it is a contraction that is worth them.
// The results of a contraction lie along its columns, and those of a nest as its largest read does:
//
//	y[n, f, h, w] = sum(c, r, s) x[n, c, h+r, w+s] * k[f, c, r, s]    =>    y lies as [n, h, w, f]
//	z[n, f, h, w] = max(0, y[n, f, h, w])                                   and so does z
func (g *generation) tileAndLayOut(k *kernel.Kernel) []*kernel.Kernel {
	if k.Stream != nil {
		g.tileStream(k)
		return []*kernel.Kernel{k}
	}
	g.unit.RemoveDivisions(k)
	copies := g.transposeOperands(k)
	if m := g.asMatrix(k); m != nil {
		k = g.tile(k, m)
	} else if k.Kind != ir.Scatter { // the kernel that filled its tensor has settled the layout
		g.layOut(k, g.orderOfReads(k))
	}
	return append(copies, k)
}

// layOut orders the axes of all that k stores as the variables are ordered, outermost first.
func (g *generation) layOut(k *kernel.Kernel, order []*ir.Var) {
	for _, s := range k.Stores {
		innermost := func(axis int) int {
			used := kernel.UsedBy(s.At[axis], order)
			if len(used) == 0 {
				return -1
			}
			return slices.Index(order, used[len(used)-1])
		}
		axes := kernel.Innermost(s.Tensor, -1)
		slices.SortStableFunc(axes, func(a, b int) int { return innermost(a) - innermost(b) })
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: axes})
	}
}

// orderOfReads returns k's variables in the order in which its largest read lies in memory.
func (g *generation) orderOfReads(k *kernel.Kernel) []*ir.Var {
	reads := k.Accesses()[len(k.Stores):]
	if len(reads) == 0 {
		return k.Vars()
	}
	largest := k.Dominant(reads)
	if limitOf(k) != nil && !g.liesAlongAxis(k, largest) {
		return k.Vars() // its terms are anywhere
	}
	if len(kernel.UsedBy(largest, k.Axes)) < len(k.Axes) && largest.Tensor.Rank() < 2 {
		return k.Vars() // it says too little
	}
	return kernel.ByStride(k.Vars(), g.unit.Address(largest))
}

// liesAlongAxis reports whether an access goes through neighbouring elements along one of k's axes.
func (g *generation) liesAlongAxis(k *kernel.Kernel, a kernel.Access) bool {
	return slices.ContainsFunc(k.Axes, func(v *ir.Var) bool { return kernel.Contiguous(g.unit.Address(a), v) })
}

// leading returns the address that the order of k's threads follows: that of
// the access which it makes most often, and among those of the largest.
func (g *generation) leading(k *kernel.Kernel) ir.Index {
	accesses := k.Accesses()
	inner := slices.DeleteFunc(slices.Clone(accesses), func(a kernel.Access) bool {
		return !slices.ContainsFunc(k.Over, a.Uses) || g.isWorthCopying(k, a)
	})
	if len(inner) == 0 || isShort(k.Over...) || limitOf(k) != nil && usualTerms(k) < warp {
		inner = accesses[:len(k.Stores)]
	}
	return g.unit.Address(k.Dominant(inner))
}

// isWorthCopying reports whether a copy in a better layout costs k little: of a constant that it reuses, or of what it reuses very often.
func (g *generation) isWorthCopying(k *kernel.Kernel, a kernel.Access) bool {
	used, terms := kernel.UsedBy(a, k.Vars()), ir.Usual(k.Vars()...)
	if k.Kind != ir.Reduce || g.unit.IsSetup(k) || len(used) < 2 || len(used) == len(k.Vars()) || ir.Volume(used) > a.Tensor.Len() {
		return false
	}
	return g.unit.IsConstantRead(k, a.Tensor.At(a.At...)) || terms >= max(manyTerms, copyReuse*ir.Usual(used...)) && slices.ContainsFunc(k.Over, a.Uses)
}

// copyStrided gives k copies of the operands that lie in another order than its threads; see kernel.Unit.CopyStrided.
func (g *generation) copyStrided(k *kernel.Kernel) []*kernel.Kernel {
	pays := func(a kernel.Access) bool { return g.isWorthCopying(k, a) }
	return append(g.unit.CopyStrided(k, kernel.ByStride(k.Vars(), g.leading(k)), pays), k)
}

// isRun reports whether each run of width values of v is adjacent and aligned in memory, under one guard.
func (g *generation) isRun(a kernel.Access, v *ir.Var, width int) bool {
	if !v.Size().Mod(width).Equal(ir.Index{}) {
		return false
	}
	run, within := ir.NewVarBelow("run", v.Size().Div(width)), ir.NewVar("within", width)
	a.At = slices.Clone(a.At)
	for d, i := range a.At {
		a.At[d] = i.Substitute(map[*ir.Var]ir.Index{v: run.Index().Times(width).Add(within.Index())})
	}
	address := g.unit.Address(a)
	return kernel.Contiguous(address, within) && address.Sub(within.Index()).Mod(width).Equal(ir.Index{}) && !a.Inside().Uses(within)
}
