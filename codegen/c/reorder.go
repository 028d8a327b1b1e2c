package c

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// reorderOperands gives a loop nest a padded copy, with the axis of its vectors innermost, of each tensor for which that pays.
// A window over planes, which would clip or gather each vector, so becomes one over channels:
//
//	y[c, i] = max(k<5) x[c, 2*i+k-2]    =>    copy[j, c] = x[c, j-2]
//	                                          y[c, i] = max(k<5) copy[2*i+k, c]
func (g *generation) reorderOperands(k *kernel.Kernel) (kernels []*kernel.Kernel) {
	v := g.vectors[k]
	if v == nil || g.asTransposition(k.Clone()) != nil {
		return []*kernel.Kernel{k}
	}
	m := g.modelNest(g.unit, k, false)
	if m.folds(v) {
		return []*kernel.Kernel{k}
	}
	for _, group := range m.groups {
		if direct, reordered := m.readCycles(group, v); reordered < direct {
			reads := make([]*ir.Expr, len(group))
			for i, n := range group {
				reads[i] = m.reads[n-len(k.Stores)]
			}
			kernels = append(kernels, g.reorder(k, v, reads...))
		}
	}
	return append(kernels, k)
}

// reorder has reads of one tensor use a padded copy that lies along v, and returns the kernel that makes it.
func (g *generation) reorder(k *kernel.Kernel, v *ir.Var, reads ...*ir.Expr) *kernel.Kernel {
	source, axis := g.unit.Layout(reads[0].Tensor()), axisOf(kernel.AccessOf(reads[0]), v)
	origin, shape := k.Region(reads...)
	if len(reads) == 1 && k.IsProduct() && k.Schedule != nil && coverage(reads[0]) < muchPadding { // a tile skips the padding, if it can see it
		for d, size := range reads[0].Tensor().Lengths() {
			if origin[d].IsFixed() && shape[d].Extent() > size.Extent() {
				origin[d], shape[d] = ir.Index{}, size
			}
		}
	}
	copier := g.unit.CopyRegion(k, origin, shape, reads...)
	copied := copier.Stores[0].Tensor
	steps := copied.Rank() - len(source.Strides) // a constant's copy has all steps of a loop
	order := kernel.Innermost(copied, steps+axis)
	slices.SortStableFunc(order[steps:len(order)-1], func(a, b int) int { return source.Strides[b-steps] - source.Strides[a-steps] })
	g.unit.SetLayout(copied, kernel.Arrangement{Order: order})
	return copier
}

func product(shape ir.Shape) int {
	n := 1
	for _, size := range shape.Extents() {
		n *= size
	}
	return n
}
