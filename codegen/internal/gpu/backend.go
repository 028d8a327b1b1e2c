// Package gpu lowers kernels to grids of thread groups, for CUDA and OpenCL alike.
//
// A reduction that reuses its operands is a contraction. It is cut into tiles
// that pass through shared memory, and is summed in registers or on tensor
// cores. Every other kernel is a nest, whose points are spread over threads.
// Nests that need only their own row of one another's results form a chain,
// which is one launch. All sums have a fixed order.
package gpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Precision says how far the factors in a sum of float32 products may be rounded.
type Precision uint8

// The precisions. Sums are always float32.
const (
	Exact Precision = iota
	TF32
	BF16
)

// The compute capabilities that have mma.sync with cp.async, and clusters. Only Hopper itself has wgmma.
const (
	ampere = 80
	hopper = 90
)

// warp is how many threads run in step. On other devices than CUDA's it is only a good size.
const warp = 32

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
	unit      *kernel.Unit
	choose    kernel.Chooser
	schedules map[*kernel.Kernel]schedule
	formats   map[*ir.Tensor]emit.Format
	writers   map[*ir.Tensor]*kernel.Kernel
	twins     map[*ir.Tensor]*ir.Tensor // in bf16
}

func (b *backend) Rewrite(*ir.Program, func(*ir.Tensor) bool, kernel.Chooser) {}

// Generate settles layouts and contractions in program order, and then chains and schedules the nests.
func (b *backend) Generate(u *kernel.Unit, choose kernel.Chooser) ([]plan.Kernel, error) {
	g := &generation{
		backend: b, unit: u, choose: choose, schedules: map[*kernel.Kernel]schedule{},
		formats: map[*ir.Tensor]emit.Format{}, writers: map[*ir.Tensor]*kernel.Kernel{}, twins: map[*ir.Tensor]*ir.Tensor{},
	}
	u.Rebuild(func(k *kernel.Kernel) []*kernel.Kernel { return g.noteWriters(g.arrange(k)) })
	g.dropTwinned()
	g.formChains()
	u.Rebuild(func(k *kernel.Kernel) []*kernel.Kernel {
		switch {
		case g.schedules[k] != nil:
			return []*kernel.Kernel{k}
		case k.Kind == ir.Sort:
			return g.scheduleSort(k)
		}
		return g.scheduleNest(k, true)
	})
	g.alternate()
	code := make([]plan.Kernel, len(u.Kernels))
	for n, k := range u.Kernels {
		var err error
		if code[n], err = g.generate(k, g.schedules[k]); err != nil {
			return nil, fmt.Errorf("layers %q: %w", k.Layers, err)
		}
	}
	return code, nil
}

// arrange lays out what k stores, and schedules k if it is a contraction that is worth tiles.
func (g *generation) arrange(k *kernel.Kernel) []*kernel.Kernel {
	g.unit.RemoveDivisions(k)
	if m := g.asMatrix(k); m != nil {
		if kernels := g.scheduleContraction(k, m); kernels != nil {
			return kernels
		}
	} else if k.Kind != ir.Scatter { // the kernel that filled its tensor has settled the layout
		g.layOut(k, g.orderOfReads(k))
	}
	return append(g.copyStrided(k), k)
}

// describe returns all that the best schedule of k depends on.
func (g *generation) describe(k *kernel.Kernel) string {
	text := fmt.Sprint(g.device.Name, g.dialect.Template, g.precision, k)
	for _, access := range k.Accesses() {
		text += fmt.Sprint(g.unit.Layout(access.Tensor), g.unit.IsConstant(access.Tensor))
	}
	return text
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
	return kernel.Choose(kernel.Noting(g.choose, k), kind, k.Layers, func() string { return g.describe(k) }, options[:min(len(options), maxOptions)])
}

// powersOfTwo returns those from low up to high.
func powersOfTwo(low, high int) (powers []int) {
	for n := low; n <= high; n *= 2 {
		powers = append(powers, n)
	}
	return powers
}

func roundUp(n, multiple int) int { return kernel.CeilDiv(n, multiple) * multiple }
