package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// maxChain is the most kernels in a pipeline, unless the user asks for that strategy.
const maxChain = 12

const (
	minSaving        = 0.01 // of a chain's time: less is within the model's error
	callCycles       = 200  // of calling a kernel for one block, with its pointers and cold branches
	minPrefetchedRun = 4 * lineBytes
	// A tile has usualRows, and needs minBusyRows to hide the latency of its sums.
	usualRows, minBusyRows = 6, 5
)

// pipeline is the choice of taking a chain of kernels through block by block.
type pipeline struct {
	chain   kernel.Chain
	private map[*ir.Tensor]bool
	block   int     // 0 leaves the kernels as they are
	saved   float64 // cycles
}

func (p pipeline) Estimate() float64 { return -p.saved }

func (p pipeline) String() string {
	if p.block == 0 {
		return "separate"
	}
	return fmt.Sprint("blocks of ", p.block)
}

// formPipelines picks the chains, none overlapping, that together save the most; see kernel.Unit.Pipeline.
func (g *generation) formPipelines() {
	u := g.unit
	g.traceTensors()
	type plan struct {
		saved   float64
		options []pipeline // for the chain that starts here, if one does
	}
	best, readers := make([]plan, len(u.Kernels)+1), u.Readers()
	facts := g.surveyKernels()
	limit := maxChain
	if g.imageBlock > 0 {
		limit = 4 * maxChain
	}
	for first := len(u.Kernels) - 1; first >= 0; first-- {
		best[first].saved = best[first+1].saved
		for _, chain := range u.Pipelinable(first, limit) {
			options := g.pipelines(chain, u.Private(chain, readers), facts)
			if len(options) > 0 && options[0].saved+best[first+len(chain.Kernels)].saved > best[first].saved {
				best[first] = plan{options[0].saved + best[first+len(chain.Kernels)].saved, options}
			}
		}
	}
	for first := 0; first < len(u.Kernels); first++ {
		options := best[first].options
		if options == nil {
			continue
		}
		chain := options[0].chain
		describe := func() string { return fmt.Sprint(g.cpu.Name, g.threads, chain.Kernels, ir.ShapeOf(chain.Axes[0])) }
		choose := kernel.Noting(g.decider.Choose, chain.Kernels...)
		if p := kernel.Choose(choose, "pipeline", chain.Kernels[0].Layers, describe, append(options, pipeline{})); p.block > 0 {
			u.Pipeline(chain, p.block, p.private)
		}
		first += len(chain.Kernels) - 1
	}
}

// survey holds what the model of pipelines needs to know of each kernel.
type survey struct {
	cycles   map[*kernel.Kernel]float64 // at the bounds
	accesses map[*kernel.Kernel][]kernel.Access
}

func (g *generation) surveyKernels() survey {
	s := survey{map[*kernel.Kernel]float64{}, map[*kernel.Kernel][]kernel.Access{}}
	for _, k := range g.unit.Kernels {
		s.accesses[k] = k.Accesses()
		s.cycles[k] = float64(k.FLOPs())/float64(2*vectorPipes*g.lanes(k))/g.speedup(k) + float64(k.Traffic())/g.L2BytesPerCycle
	}
	return s
}

// chainModel estimates the cycles of a chain in one call.
type chainModel struct {
	*generation
	length, kernels int
	work            float64
	// The bytes of the operands that every block needs, and
	// of what the kernels hand to one another, in all and at the most at one time.
	shared, handed, live float64
	outside              float64 // bytes that it reads or writes in blocks, and that do not stay in the chain
	sharedRate           float64 // bytes a cycle, the first time
	rowsPerValue         int     // of the narrowest contraction; 0 if there is none
	wide                 bool    // weights vary along the axes, or rows in memory run along them
	serial               bool    // apart, the kernels are too small to share among threads
	matrices             bool    // a contraction may run on a matrix unit
	multiple             int     // that a block's size must be
}

// pipelines returns the block sizes that speed a chain up, best first.
func (g *generation) pipelines(c kernel.Chain, private map[*ir.Tensor]bool, facts survey) (all []pipeline) {
	m, ok := g.modelChain(c, private, facts, ir.TypicalCall)
	if !ok || c.IsLimited() && m.starvesThreads(c) {
		return nil
	}
	if g.imageBlock > 0 && isBatch(c) && !c.IsLimited() {
		block := min(g.imageBlock, m.length)
		for m.length%block != 0 && !c.MayOverhang() {
			block--
		}
		if block < m.length {
			return []pipeline{{c, private, block, m.separateCycles() * float64(m.kernels)}}
		}
	}
	// The last block of an overhanging chain guards its reads, and a matrix unit cannot.
	overhangs, separate := c.MayOverhang() && !m.wide && !m.matrices, m.separateCycles()
	calls, vars := map[ir.Sample]*chainModel{ir.TypicalCall: m}, slices.Concat(c.Kernels[0].Vars(), c.Kernels[m.kernels-1].Vars())
	for _, block := range m.blockSizes() {
		ratio := ir.Overall(vars, func(call ir.Sample) float64 {
			if calls[call] == nil {
				calls[call], _ = g.modelChain(c, private, facts, call)
				calls[call].serial = m.serial
			}
			return calls[call].pipelinedCycles(block) / calls[call].separateCycles()
		})
		if saved := separate * (1 - ratio); saved > minSaving*separate && (c.IsLimited() || overhangs || m.length%block == 0) {
			all = keepBest(all, pipeline{c, private, block, saved}, maxPipelines, func(p pipeline) float64 { return -p.saved })
		}
	}
	return all
}

// starvesThreads reports whether the shortest call has too few rows to share, though each is worth
// sharing, as an item of a batch may be, or though one thread would then fetch all that the blocks share.
func (m *chainModel) starvesThreads(c kernel.Chain) bool {
	least, _ := ir.ShapeOf(c.Axes[0]).Len().Bounds()
	return m.shared > float64(m.cpu.L2) && least < usualRows*m.threads ||
		m.work/float64(m.length) > 2*m.BarrierCycles*float64(m.kernels) && max(least, 1) < m.threads
}

// isBatch reports whether a chain runs along axis 0 of what it stores last.
func isBatch(c kernel.Chain) bool {
	last := len(c.Kernels) - 1
	return len(c.Axes[last]) == 1 && c.Kernels[last].Stores[0].At[0].Equal(c.Axes[last][0].Index())
}

func (g *generation) modelChain(c kernel.Chain, private map[*ir.Tensor]bool, facts survey, call ir.Sample) (*chainModel, bool) {
	m := &chainModel{generation: g, length: call.Volume(c.Axes[0]...), kernels: len(c.Kernels), multiple: 1, sharedRate: g.MemoryBytesPerCycle}
	made, seen := map[*ir.Tensor]bool{}, map[*ir.Tensor]bool{}
	for n, k := range c.Kernels {
		lanes, live := g.lanes(k), 0.0
		for j, a := range facts.accesses[k] {
			bytes := float64(call.Of(a.Tensor.Lengths()...) * a.Tensor.DType().Size())
			first := !slices.ContainsFunc(facts.accesses[k][:j], func(earlier kernel.Access) bool { return earlier.Tensor == a.Tensor })
			switch blocked := a.Uses(c.Axes[n][0]); {
			case !first:
			case blocked && g.weights[a.Tensor]:
				m.wide = true
			case blocked:
				if last := a.At[len(a.At)-1]; !g.unit.IsFree(a.Tensor) && len(a.At) > 1 && slices.ContainsFunc(c.Axes[n], last.Uses) {
					m.wide = true
				}
				if live += bytes; made[a.Tensor] && !seen[a.Tensor] {
					m.handed, seen[a.Tensor] = m.handed+bytes, true
				}
				if !private[a.Tensor] {
					m.outside += bytes
				}
				made[a.Tensor] = made[a.Tensor] || j < len(k.Stores)
			default:
				if m.shared += bytes; !g.unit.IsConstant(a.Tensor) {
					m.sharedRate = g.ForeignBytesPerCycle / 2
				}
			}
		}
		// Axes that weights vary along, and a kernel's only axes, go across the lanes.
		if rest := ir.Usual(k.Vars()...) / ir.Usual(c.Axes[0]...); m.wide || rest < lanes {
			if m.multiple = 2 * lanes; len(c.Axes[n]) > 1 {
				return nil, false
			}
		}
		_, onMatrices := g.matrixKernel(k)
		if last := c.Axes[n][len(c.Axes[n])-1]; len(c.Axes[n]) > 1 && !c.IsLimited() && needsWholeLines(k, last, onMatrices) {
			m.multiple = last.Extent()
		}
		if rows := rowsBeside(k, c.Axes[n]); rows > 0 && (m.rowsPerValue == 0 || rows < m.rowsPerValue) {
			m.rowsPerValue = rows
		}
		m.matrices = m.matrices || onMatrices
		m.work, m.live = m.work+facts.cycles[k]*k.Share(call), max(m.live, live)
	}
	m.serial = m.threads == 1 || m.aloneCycles() < 2*minTaskCycles*float64(m.kernels)
	return m, true
}

// needsWholeLines reports whether k has windows that slide along v, and is a nest or on a matrix unit.
// Only in blocks of whole lines does the one share their loads, and the other read them in place.
func needsWholeLines(k *kernel.Kernel, v *ir.Var, onMatrices bool) bool {
	slides := func(i ir.Index) bool { return i.Uses(v) && slices.ContainsFunc(k.Over, i.Uses) }
	return slices.ContainsFunc(k.Reads(), func(read *ir.Expr) bool {
		return slices.ContainsFunc(read.Indices(), slides) && (onMatrices || len(kernel.UsedBy(read, k.Axes)) == len(k.Axes))
	})
}

// rowsBeside returns how many rows a product has for each value of axes, or 0 if they are not among its rows.
func rowsBeside(k *kernel.Kernel, axes []*ir.Var) int {
	if !k.IsProduct() {
		return 0
	}
	left, right := k.Reductions[0].Body.Args()[0], k.Reductions[0].Body.Args()[1]
	if right.Uses(axes[0]) {
		left, right = right, left
	}
	if right.Uses(axes[0]) {
		return 0
	}
	return ir.Usual(kernel.Without(kernel.Without(kernel.UsedBy(left, k.Axes), right.Vars()...), axes...)...)
}

// blockSizes returns sizes that give each thread the same number of blocks, and the smallest.
func (m *chainModel) blockSizes() (sizes []int) {
	for rounds := 1; rounds*m.threads <= m.length; rounds += 1 + rounds/8 {
		if size := kernel.CeilDiv(kernel.CeilDiv(m.length, rounds*m.threads), m.multiple) * m.multiple; size < m.length {
			sizes = append(sizes, size)
		}
	}
	if m.multiple < m.length && m.threads <= m.length {
		sizes = append(sizes, m.multiple)
	}
	return slices.Compact(sizes)
}

// spilled returns the cycles of writing and reading back the tensors handed on, when so many bytes are live.
func (m *chainModel) spilled(handed, live float64) float64 {
	beyond := func(capacity int) float64 { return min(1, max(0, 2*live/float64(capacity)-1)) }
	return 2 * handed * (beyond(m.cpu.L2)/m.FarBytesPerCycle/2 + beyond(m.cpu.L3/2)/m.MemoryBytesPerCycle)
}

// aloneCycles is the work of the kernels when each runs by itself, on all threads together.
func (m *chainModel) aloneCycles() float64 {
	return m.work + m.shared/m.sharedRate + m.spilled(m.handed, m.live/float64(m.threads))
}

func (m *chainModel) separateCycles() float64 {
	threads, cycles := float64(m.threads), m.aloneCycles()
	if m.serial {
		return cycles
	}
	return (cycles+m.handed/m.ForeignBytesPerCycle)/threads + m.BarrierCycles*float64(m.kernels)
}

func (m *chainModel) pipelinedCycles(block int) float64 {
	block = min(block, m.length)
	share, rounds := float64(block)/float64(m.length), float64(kernel.CeilDiv(kernel.CeilDiv(m.length, block), m.threads))
	step := m.work*share + m.spilled(m.handed*share, m.live*share) + callCycles*float64(m.kernels)
	if m.wide { // short runs of each pixel's channels defeat the prefetchers
		step += m.outside * share / m.MemoryBytesPerCycle * max(0, 1-float64(block*floatBytes)/minPrefetchedRun)
	}
	if rows := block * max(m.rowsPerValue, 1); m.matrices {
		step += m.work * share * (float64(kernel.CeilDiv(rows, matrixSide)*matrixSide)/float64(rows) - 1)
	} else if m.rowsPerValue > 0 {
		step *= float64(max(rows, minBusyRows*kernel.CeilDiv(rows, usualRows))) / float64(rows)
	}
	again := min(1, max(0, 2*m.shared/float64(m.cpu.L2)-0.5)) * m.shared / m.FarBytesPerCycle / 2
	if m.shared > float64(m.cpu.L3)/2 {
		again = m.shared / m.MemoryBytesPerCycle
	}
	if m.threads > 1 {
		rounds += 2 * m.Straggling
	}
	return rounds*step + m.shared/m.sharedRate + (rounds-1)*again + m.BarrierCycles
}
