// Package c generates CPU kernels as C, from the templates in templates/cpu.
//
// A reduction that reuses its operands is a contraction, and gets register
// tiles and cache blocks. Every other kernel is a vectorised loop nest. Both
// are chosen by the form of the expression alone.
package c

import (
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Backend returns the code generator for a CPU. Like all of codegen, it is outside the promise of compatibility.
func Backend(cpu host.CPU, threads int) compiler.Backend { return Pipelined(cpu, threads, 0) }

// Pipelined is Backend for the pipeline strategy: it takes blocks of so many images
// through as many layers as it can, and not only where that is sure to pay.
func Pipelined(cpu host.CPU, threads, imageBlock int) compiler.Backend {
	return &backend{cpu: cpu, threads: max(threads, 1), imageBlock: imageBlock}
}

type backend struct {
	cpu        host.CPU
	threads    int
	imageBlock int
}

// generation is the work on one unit.
type generation struct {
	*backend
	unit        *kernel.Unit
	choose      kernel.Chooser
	readers     map[*ir.Tensor]int
	lastReaders map[*ir.Tensor]*kernel.Kernel
	writers     map[*ir.Tensor]*kernel.Kernel
	schedules   map[*kernel.Kernel]schedule
	weights     map[*ir.Tensor]bool // made from parameters and constants alone
}

// Generate goes through the kernels twice. Contractions are scheduled first,
// along with all layouts, since a contraction may dictate the layout of an
// earlier kernel's result. Loop nests then suit whatever layouts they meet.
func (b *backend) Generate(u *kernel.Unit, choose kernel.Chooser) ([]plan.Kernel, error) {
	g := &generation{
		backend: b, unit: u, choose: choose,
		writers: map[*ir.Tensor]*kernel.Kernel{}, schedules: map[*kernel.Kernel]schedule{},
	}
	for _, k := range u.Kernels {
		u.RemoveDivisions(k)
	}
	g.traceTensors()
	g.formPipelines()
	g.traceTensors()
	g.readers = u.Readers()
	u.Rebuild(g.arrange)
	u.Rebuild(func(k *kernel.Kernel) []*kernel.Kernel {
		if g.schedules[k] != nil {
			return []*kernel.Kernel{k}
		}
		return g.scheduleNest(k, true)
	})
	return g.generateAll()
}

// traceTensors finds the weights, and the last reader of each tensor.
func (g *generation) traceTensors() {
	g.weights, g.lastReaders = map[*ir.Tensor]bool{}, map[*ir.Tensor]*kernel.Kernel{}
	for _, k := range g.unit.Kernels {
		onlyWeights := true
		for _, read := range k.Reads() {
			if t := read.Tensor(); t.Role() == ir.Param || t.Role() == ir.Constant {
				g.weights[t] = true
			}
			onlyWeights, g.lastReaders[read.Tensor()] = onlyWeights && g.weights[read.Tensor()], k
		}
		for _, s := range k.Stores {
			g.weights[s.Tensor] = g.weights[s.Tensor] || onlyWeights
		}
	}
}

// areWeights reports whether the operands read nothing but weights.
func (g *generation) areWeights(operands []*ir.Expr) bool {
	isData := func(x *ir.Expr) bool { return x.Op() == ir.OpRead && !g.weights[x.Tensor()] }
	return !slices.ContainsFunc(operands, func(operand *ir.Expr) bool { return operand.Contains(isData) })
}

// arrange lays out what k stores, and schedules k if it is a contraction.
func (g *generation) arrange(k *kernel.Kernel) []*kernel.Kernel {
	g.unit.RemoveDivisions(k)
	if tilings := g.tilings(k); len(tilings) > 0 {
		return g.scheduleContraction(k, tilings)
	}
	g.arrangeNest(k)
	return []*kernel.Kernel{k}
}

func (g *generation) arrangeNest(k *kernel.Kernel) {
	if k.Kind == ir.Scatter {
		return // the kernel that filled its tensor has settled the layout
	}
	unrolled := k.AxesToUnroll()
	m, axes := g.modelNest(g.unit, k, true), kernel.Without(k.Axes, unrolled...)
	vector := m.agreedVector(axes)
	if vector == nil {
		// Images keep their batch outermost, even if that takes a transposition here: the layers around them need it so.
		if s := k.Stores[0]; s.Tensor.Rank() > 3 && len(axes) > 1 && s.At[0].Equal(axes[0].Index()) && !g.weights[s.Tensor] {
			axes = axes[1:]
		}
		vector, _ = m.bestVector(slices.Concat(k.Over, axes))
	}
	g.layOut(k, vector, unrolled)
}

// layOut puts the vector's axis innermost in all that k stores. The slices
// along the variables in together are used at one time, and get different cache sets.
func (g *generation) layOut(k *kernel.Kernel, vector *ir.Var, together []*ir.Var) {
	for _, s := range k.Stores {
		a := kernel.Arrangement{Order: kernel.Innermost(s.Tensor, -1)}
		if vector != nil {
			a.Order = kernel.Innermost(s.Tensor, axisOf(s.Access(), vector))
		}
		for _, v := range together {
			if axis := slices.IndexFunc(s.At, v.Index().Equal); axis >= 0 {
				a.Skewed = append(a.Skewed, axis)
			}
		}
		g.unit.SetLayout(s.Tensor, a)
		g.writers[s.Tensor] = k
	}
}
