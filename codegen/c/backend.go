// Package c generates CPU kernels as C, from the templates in templates/cpu.
//
// A reduction that reuses its operands is a contraction, and gets register
// tiles and cache blocks. Every other kernel is a vectorised loop nest. Both
// are chosen by the form of the expression alone.
package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
)

// Backend returns the code generator for a CPU. Like all of codegen, it is outside the promise of compatibility.
func Backend(cpu host.CPU, threads int) compiler.Backend { return Pipelined(cpu, threads, 0) }

// Pipelined is Backend for the pipeline strategy: it takes blocks of so many images
// through as many layers as it can, and not only where that is sure to pay.
func Pipelined(cpu host.CPU, threads, imageBlock int) compiler.Backend {
	return &backend{Costs: DefaultCosts(), cpu: cpu, threads: max(threads, 1), imageBlock: imageBlock}
}

// WithCosts is Backend with other constants in its cost model, for a program that fits them.
func WithCosts(cpu host.CPU, threads int, costs Costs) compiler.Backend {
	return &backend{Costs: costs, cpu: cpu, threads: max(threads, 1)}
}

type backend struct {
	Costs
	cpu        host.CPU
	threads    int
	imageBlock int
}

// generation is the work on one unit.
type generation struct {
	*backend
	unit        *kernel.Unit
	decider     kernel.Decider
	readers     map[*ir.Tensor]int
	lastReaders map[*ir.Tensor]*kernel.Kernel
	writers     map[*ir.Tensor]*kernel.Kernel
	vectors     map[*kernel.Kernel]*ir.Var // that the layouts of a nest were chosen for
	weightBytes int                        // of those that contractions read
	ranked      map[string][]blocking      // by all that they depend on
	weights     map[*ir.Tensor]bool        // made from parameters and constants alone
}

// Lower returns the CPU's half of the table of passes. Contractions come first, since their tiles
// dictate layouts, even of what an earlier kernel stores. Loop nests then suit whatever layouts they meet.
func (b *backend) Lower(u *kernel.Unit, choose kernel.Chooser) ([]compiler.Pass, compiler.Emitter) {
	g := &generation{
		backend: b, unit: u, writers: map[*ir.Tensor]*kernel.Kernel{}, vectors: map[*kernel.Kernel]*ir.Var{}, ranked: map[string][]blocking{},
		decider: kernel.Decider{Unit: u, Choose: choose, Device: fmt.Sprint(b.cpu.Name, b.threads)},
	}
	return []compiler.Pass{
		{Name: "cross streams", Run: func() { u.CrossStreams(g.crossedParts) }},
		{Name: "remove divisions", Run: func() {
			for _, k := range u.Kernels {
				u.RemoveDivisionsFor(k, g.lanes(k))
			}
		}},
		{Name: "pipeline", Run: g.formPipelines},
		{Name: "tile and lay out", Run: g.tileAndLayOut},
		{Name: "pad", Run: kernel.Each(u, g.padLeft)},
		{Name: "reorder", Run: u.EachUnscheduled(g.reorderOperands)},
		{Name: "fuse copies", Run: u.FuseCopies},
		{Name: "pack", Run: kernel.Each(u, g.packWhole)},
		{Name: "pack keys", Run: kernel.Each(u, g.packKeys)},
		{Name: "split depth", Run: kernel.Each(u, g.splitDepth)},
		{Name: "block", Run: kernel.Each(u, g.block)},
		{Name: "count steps", Run: u.CountSteps},
		{Name: "schedule nests", Run: u.EachUnscheduled(func(k *kernel.Kernel) []*kernel.Kernel { return g.scheduleNest(k, true) })},
		{Name: "overlay steps", Run: u.OverlaySteps},
	}, g.generate
}

// traceTensors finds the weights, and the last reader of each tensor.
func (g *generation) traceTensors() {
	g.weights, g.lastReaders, g.weightBytes = map[*ir.Tensor]bool{}, map[*ir.Tensor]*kernel.Kernel{}, 0
	for _, k := range g.unit.Kernels {
		onlyWeights := true
		for _, read := range k.Reads() {
			if t := read.Tensor(); t.Role() == ir.Param || t.Role() == ir.Constant {
				g.weights[t] = true
			}
			if t := read.Tensor(); g.weights[t] && g.lastReaders[t] == nil && k.Kind == ir.Reduce && !g.unit.IsSetup(k) {
				g.weightBytes += t.Len() * t.DType().Size()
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
