package gpu

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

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
	largest := dominant(k, reads)
	if len(kernel.UsedBy(largest, k.Axes)) < len(k.Axes) && largest.Tensor.Rank() < 2 {
		return k.Vars() // it says too little
	}
	return kernel.ByStride(k.Vars(), g.unit.Address(largest))
}

// dominant returns the first of the accesses that reach the most elements.
func dominant(k *kernel.Kernel, accesses []kernel.Access) kernel.Access {
	return slices.MaxFunc(accesses, func(a, b kernel.Access) int { return k.Reach(a) - k.Reach(b) })
}

// leading returns the address that the order of k's threads follows: that of
// the access which it makes most often, and among those of the largest.
func (g *generation) leading(k *kernel.Kernel) ir.Index {
	accesses := k.Accesses()
	inner := slices.DeleteFunc(slices.Clone(accesses), func(a kernel.Access) bool {
		return !slices.ContainsFunc(k.Over, a.Uses) || g.isWorthCopying(k, a)
	})
	if len(inner) == 0 || ir.Volume(k.Over) <= maxUnrolledTerms {
		inner = accesses[:len(k.Stores)]
	}
	return g.unit.Address(dominant(k, inner))
}

// isWorthCopying reports whether a copy in a better layout costs k little: of a constant that it reuses, or of what it reuses very often.
func (g *generation) isWorthCopying(k *kernel.Kernel, a kernel.Access) bool {
	used, terms := kernel.UsedBy(a, k.Vars()), ir.Volume(k.Vars())
	if k.Kind != ir.Reduce || g.unit.IsSetup(k) || len(used) < 2 || len(used) == len(k.Vars()) || ir.Volume(used) > a.Tensor.Len() {
		return false
	}
	return g.isConstantRead(k, a.Tensor.At(a.At...)) || terms >= max(manyTerms, copyReuse*ir.Volume(used)) && slices.ContainsFunc(k.Over, a.Uses)
}

func (g *generation) isConstantRead(k *kernel.Kernel, read *ir.Expr) bool {
	return g.unit.ReadsConstants(read) && !g.unit.VariesByStep(k, read)
}

// copyStrided gives k copies of the operands that lie in another order than its threads.
func (g *generation) copyStrided(k *kernel.Kernel) (copies []*kernel.Kernel) {
	order := kernel.ByStride(k.Vars(), g.leading(k))
	for _, read := range k.Reads() {
		access := kernel.AccessOf(read)
		if !g.isWorthCopying(k, access) {
			continue
		}
		if vars := kernel.UsedBy(access, order); !kernel.Contiguous(g.unit.Address(access), vars[len(vars)-1]) {
			copier, copied := g.unit.Copy(k, read, vars)
			k.Replace(read, copied)
			copies = append(copies, copier)
		}
	}
	return copies
}

// isRun reports whether each run of width values of v is adjacent and aligned in memory, under one guard.
func (g *generation) isRun(a kernel.Access, v *ir.Var, width int) bool {
	if v.Extent()%width != 0 {
		return false
	}
	run, within := ir.NewVar("run", v.Extent()/width), ir.NewVar("within", width)
	a.At = slices.Clone(a.At)
	for d, i := range a.At {
		a.At[d] = i.Substitute(map[*ir.Var]ir.Index{v: run.Index().Times(width).Add(within.Index())})
	}
	address := g.unit.Address(a)
	return kernel.Contiguous(address, within) && address.Sub(within.Index()).Mod(width).Equal(ir.Index{}) && !a.Inside().Uses(within)
}
