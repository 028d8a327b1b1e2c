// Package gpu lowers kernels to grids of thread groups, for CUDA and OpenCL alike.
//
// A reduction that reuses its operands is a contraction. It is cut into tiles
// that pass through shared memory, and is summed in registers or on tensor
// cores. Every other kernel is a nest, whose points are spread over threads.
// Nests that need only their own row of one another's results form a chain,
// which is one launch. So is a loop whose rows are independent and whose weights fit in registers. All sums have a fixed order.
//
// A group is CUDA's block and OpenCL's work group, and a task its number. A quad is four
// neighbouring elements, which one access moves. A slab is the part of a tile's operands that
// goes with a few terms, and a slot the shared memory that holds one.
package gpu

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
)

// Precision says how far the factors in a sum of float32 products may be rounded.
type Precision uint8

// The precisions. Sums are always float32.
const (
	Exact Precision = iota
	TF32
	BF16
)

// The compute capabilities that have dp4a, mma.sync with cp.async, and clusters. Only Hopper itself has wgmma.
const (
	pascal = 61
	ampere = 80
	hopper = 90
)

// Backend returns the code generator for a device and its language.
func Backend(device host.GPU, dialect Dialect, precision Precision) compiler.Backend {
	if device.Capability < ampere {
		precision = Exact
	}
	return &backend{device: device, dialect: dialect, precision: precision}
}

type backend struct {
	device    host.GPU
	dialect   Dialect
	precision Precision
}

// generation is the work on one unit.
type generation struct {
	*backend
	unit       *kernel.Unit
	decider    kernel.Decider
	copies     map[*ir.Tensor]*ir.Tensor // in bf16
	transposed map[transposition]*ir.Tensor
	readsAhead bool // see decideReadAhead
}

// Lower returns the GPUs' half of the table of passes.
func (b *backend) Lower(u *kernel.Unit, choose kernel.Chooser) ([]compiler.Pass, compiler.Emitter) {
	g := &generation{
		backend: b, unit: u, copies: map[*ir.Tensor]*ir.Tensor{}, transposed: map[transposition]*ir.Tensor{},
		decider: kernel.Decider{Unit: u, Choose: choose, Device: fmt.Sprint(b.device.Name, b.dialect.Template, b.precision)},
	}
	return []compiler.Pass{
		{Name: "pair loops", Run: g.pairLoops},
		{Name: "persist", Run: g.persist},
		{Name: "tile and lay out", Run: u.EachUnscheduled(g.tileAndLayOut)},
		{Name: "narrow", Run: g.narrow},
		{Name: "copy strided", Run: u.EachUnscheduled(g.copyStrided)},
		{Name: "narrow weights", Run: u.EachUnscheduled(g.narrowWeights)},
		{Name: "pack", Run: kernel.Each(u, g.pack)},
		{Name: "pack streams", Run: kernel.Each(u, g.packStream)},
		{Name: "split depth", Run: kernel.Each(u, g.splitDepth)},
		{Name: "read ahead", Run: g.decideReadAhead},
		{Name: "pair siblings", Run: g.pairSiblings},
		{Name: "chain", Run: g.formChains},
		{Name: "count steps", Run: u.CountSteps},
		{Name: "schedule nests", Run: u.EachUnscheduled(func(k *kernel.Kernel) []*kernel.Kernel {
			if k.Kind == ir.Sort {
				return g.scheduleSort(k)
			}
			return g.scheduleNest(k, true)
		})},
		{Name: "abreast", Run: g.putAbreast},
		{Name: "alternate", Run: g.alternate},
	}, g.generate
}

// option is a way to run a kernel, with an estimate of its time in cycles.
type option interface {
	fmt.Stringer
	estimate() float64
}

const maxOptions = 16

// pick chooses among the best of the options.
func pick[T option](g *generation, kind string, k *kernel.Kernel, options []T) T {
	slices.SortStableFunc(options, func(a, b T) int { return cmp.Compare(a.estimate(), b.estimate()) })
	return kernel.Decide(g.decider, k, kind, options[:min(len(options), maxOptions)])
}

// powersOfTwo returns those from low up to high.
func powersOfTwo(low, high int) (powers []int) {
	for n := low; n <= high; n *= 2 {
		powers = append(powers, n)
	}
	return powers
}

// divisorNear is kernel.DivisorNear for a length that may be a limit. The result divides it at every size.
func divisorNear(n ir.Index, wanted int) int {
	common := big.NewInt(int64(n.Offset()))
	for _, term := range n.Terms() {
		common.GCD(nil, nil, common, big.NewInt(int64(term.Scale)))
	}
	return kernel.DivisorNear(int(common.Int64()), wanted)
}

func roundUp(n, multiple int) int { return kernel.CeilDiv(n, multiple) * multiple }
