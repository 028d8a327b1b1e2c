package gpu

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// pairSiblings makes one nest of two neighbours of one shape that go through weights, if the second
// needs the first only at its own point. They share the row's loads, and the memory is idle once less.
//
//	up[i] = sum(k) x[k] * u[i, k]                       for i, k: r0 = sum x[k] * u[i, k]; r1 = sum x[k] * g[i, k]
//	y[i] = up[i] * f(sum(k) x[k] * g[i, k])     =>        up[i] = r0; y[i] = r0 * f(r1)
func (g *generation) pairSiblings() {
	var kernels []*kernel.Kernel
	for _, k := range g.unit.Kernels {
		// The kernels that pack k's weights lie in between.
		last := len(kernels) - 1
		for last >= 0 && g.unit.IsSetup(kernels[last]) {
			last--
		}
		if last >= 0 && g.maySharePass(kernels[last]) && g.maySharePass(k) {
			if both := g.paired(kernels[last], k); both != nil {
				kernels, k = slices.Delete(kernels, last, last+1), both
			}
		}
		kernels = append(kernels, k)
	}
	g.unit.Kernels = kernels
}

func (g *generation) maySharePass(k *kernel.Kernel) bool {
	isPlain := k.Schedule == nil && k.Kind == ir.Reduce && len(k.Reductions) == 1 && !k.IsOrdered() && limitOf(k) == nil && !g.unit.IsSetup(k)
	return isPlain && g.standsAlone(k) && len(g.weightsOf(k, k.Vars())) > 0 // so it has one row, and registers to spare
}

// paired returns the kernel that does the work of both, or nil. Their weights must lie alike.
func (g *generation) paired(first, second *kernel.Kernel) *kernel.Kernel {
	if !sameStretch(first, second) || !ir.ShapeOf(first.Axes).Equal(ir.ShapeOf(second.Axes)) || !ir.ShapeOf(first.Over).Equal(ir.ShapeOf(second.Over)) {
		return nil
	}
	k := second.Clone()
	k.Substitute(ir.Bind(second.Vars(), ir.Indices(first.Vars())))
	k.Axes, k.Over = first.Axes, first.Over
	for n := range k.Stores {
		for _, s := range first.Stores {
			if s.Access().Inside().Is(1) {
				k.Stores[n].Value = kernel.Replace(k.Stores[n].Value, s.Tensor.At(s.At...), s.Value)
			}
		}
	}
	if footprintOf(k).meets(footprintOf(first)) || !g.leading(k).Equal(g.leading(first)) {
		return nil
	}
	both := kernel.Union([]*kernel.Kernel{first, k})
	both.Parts = nil
	return both
}
