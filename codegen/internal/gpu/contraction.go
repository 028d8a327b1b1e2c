package gpu

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// tiledSchedule is a schedule of a matrix.
type tiledSchedule interface {
	schedule
	option
	tiled() *tiling
	// prepare returns the kernels that copy operands into the form that the schedule reads.
	prepare(g *generation) []*kernel.Kernel
}

// untiled is the option to leave a small contraction to a nest.
type untiled float64

func (u untiled) String() string    { return "no tiles" }
func (u untiled) estimate() float64 { return float64(u) }

// maxScatteredResults is the most results that a tile's epilogue stores out of order.
const maxScatteredResults = 1 << 15

// tile returns the kernel that does the work of k in tiles, or k itself if a nest is better.
func (g *generation) tile(k *kernel.Kernel, m *matrix) *kernel.Kernel {
	options := g.coreOptions(m)
	if len(options) == 0 {
		options = g.registerOptions(m)
	}
	s, isTiled := pick(g, "tiles", k, append(options, g.untiled(k))).(tiledSchedule)
	if !isTiled {
		return k
	}
	m.kernel.Decisions, m.kernel.Schedule, s.tiled().part = k.Decisions, s, ir.NewVar("part", 1)
	return m.kernel
}

// splitDepth leaves the stores to a second launch where tiles are too few to fill the device, and
// share out the depth, or where their results lie in another order; see kernel.Unit.SplitReduction.
//
//	w[i<64, j<64] -= rate * sum(k<8192) a[k, i] * b[k, j]    =>    parts[p<128, i, j] = sum(k<64) ..., in 128 tiles
//	                                                               w[i, j] -= rate * sum(p<128) parts[p, i, j], a nest
func (g *generation) splitDepth(s tiledSchedule) []*kernel.Kernel {
	t := s.tiled()
	if t.parts == 1 && !g.scattersResults(t.matrix) {
		return []*kernel.Kernel{t.kernel}
	}
	depth := t.kernel.Extend(t.depth, t.slabs().Extent()*t.slab*t.cluster*t.parts)
	axes := slices.DeleteFunc([]*ir.Var{t.group, t.sides[0].line, t.sides[1].line}, func(v *ir.Var) bool { return v.Extent() == 1 })
	first, second := g.unit.SplitReduction(t.kernel, depth, t.parts, axes)
	t.kernel, t.part = first, first.Axes[0]
	return []*kernel.Kernel{first, second}
}

// scattersResults reports whether the stores are better left to a nest that has their order.
func (g *generation) scattersResults(m *matrix) bool {
	return ir.Usual(m.kernel.Axes...) > maxScatteredResults && slices.ContainsFunc(m.kernel.Stores, func(s kernel.Store) bool {
		return kernel.Stride(g.unit.Address(s.Access()), m.sides[1].line, 1) > 1
	})
}

// untiled estimates k as a nest, in which every term loads its own operands.
func (g *generation) untiled(k *kernel.Kernel) untiled {
	const termsPerCycle = 6 // far below the lanes, since loads bound it
	return untiled(groupLatency + (float64(ir.Usual(k.Vars()...))/termsPerCycle+g.unit.UsualTraffic(k)/cachedBytes)/float64(g.device.Multiprocessors))
}

// partCounts returns the numbers of parts that are worth trying for a tiling, so that it fills the device once or twice.
func (g *generation) partCounts(t tiling, resident int) []int {
	t.parts = 1
	counts, slots, slabs := []int{1}, g.device.Multiprocessors*resident, t.slabs().Usual()
	for _, tasks := range []int{slots / resident / 2, slots / resident, slots, 2 * slots} {
		if parts := min(tasks/t.tasks().Usual(), slabs/2); parts > 1 && hasRoomForParts(t.kernel, parts) {
			counts = append(counts, kernel.CeilDiv(slabs, kernel.CeilDiv(slabs, parts)))
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// groupCost describes one group of a tiling, in cycles.
type groupCost struct {
	resident int
	// busy is how long it keeps its multiprocessor from other groups, and alone how long it takes with no other.
	busy, alone float64
}

// The tilings' cost model, fitted to the times of many tilings of products and convolutions on an H100.
const (
	// clusteredShare is the share of the multiprocessors that clusters of more than two can use. Each needs neighbours, and some are left over.
	clusteredShare = 10.0 / 11
	// waitsExposed is the share of a group's waits that the groups beside it do not fill, since they tend to wait at the same time.
	waitsExposed = 0.75
	// tilingExposed is the share of the shorter of arithmetic and memory traffic that the longer does not hide: a tile's stores follow all its sums.
	tilingExposed = 0.37
)

// cyclesOf estimates a tiling from its busiest multiprocessor, and from what it must move through memory.
func (g *generation) cyclesOf(t *tiling, c groupCost) float64 {
	processors := g.device.Multiprocessors
	if t.cluster > 2 {
		processors = max(1, int(math.Round(float64(processors)*clusteredShare)))
	}
	each := kernel.CeilDiv(t.tasks().Usual(), processors)
	wave := func(groups int) float64 {
		shared := float64(groups) * c.busy
		return max(shared, c.alone) + waitsExposed*(min(shared, c.alone)-c.busy)
	}
	cycles := float64(each/c.resident) * wave(c.resident)
	if each%c.resident > 0 {
		cycles += wave(each % c.resident)
	}
	memory := t.traffic / (float64(g.device.Multiprocessors) * busyBytes)
	if cycles = overlap(tilingExposed, cycles, memory); t.parts > 1 {
		cycles += passCycles(float64(t.parts*ir.Usual(t.kernel.Axes...)*wordBytes), processors)
	}
	return cycles
}
