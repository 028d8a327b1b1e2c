package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// shallowDepth is the terms in a block that is always allowed, so that some blocking is.
const shallowDepth = 64

// blocking is the choice of how a contraction uses the caches and the threads.
type blocking struct {
	rowBlocks, columnBlocks int // a task is one of each, in one group
	depth                   int // the most terms of the reduction in a block
	packLeft                bool
	byRows                  bool // threads share out the rows, and not the groups and columns
	prefetch                bool // the next block of the right operand is fetched during this one
	cycles                  float64
}

func (b blocking) Estimate() float64 { return b.cycles }

func (b blocking) String() string {
	text := fmt.Sprintf("blocks %dx%d, depth %d", b.rowBlocks, b.columnBlocks, b.depth)
	for n, chosen := range []bool{b.packLeft, b.byRows, b.prefetch} {
		if chosen {
			text += []string{", left packed", ", by rows", ", prefetched"}[n]
		}
	}
	return text
}

// blockings returns the ways to block a tiled contraction, best first.
func (g *generation) blockings(s *gemm) []blocking {
	depth, left := ir.Usual(s.kernel.Over...), g.surveyLeft(s)
	var all []blocking
	for _, limit := range []int{depth, 2048, 1024, 512, 256, 128, 64, 32} {
		if limit > depth || limit == depth && len(all) > 0 {
			continue
		}
		for _, columnBlocks := range splitCounts(s.columnPanels().Usual(), g.threads) {
			for _, rowBlocks := range splitCounts(min(s.rowPanels().Usual(), 2*tasksPerThread*g.threads), g.threads) {
				for flags := range 8 {
					b := blocking{
						rowBlocks: rowBlocks, columnBlocks: columnBlocks, depth: kernel.CeilDiv(depth, kernel.CeilDiv(depth, limit)),
						packLeft: flags&1 != 0, byRows: flags&2 != 0, prefetch: flags&4 != 0,
					}
					if g.allows(s, b) {
						b.cycles = g.blockingCycles(s, left, b)
						all = keepBest(all, b, maxBlockings, func(b blocking) float64 { return b.cycles })
					}
				}
			}
		}
	}
	return all
}

// splitCounts returns a spread of numbers of pieces to cut n things into.
func splitCounts(n, threads int) []int {
	counts := []int{n}
	for _, start := range []int{1, 3, threads} {
		for count := start; count < n; count *= 2 {
			counts = append(counts, count)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

// allows reports whether a blocking's options apply to the contraction.
func (g *generation) allows(s *gemm, b blocking) bool {
	packable := s.rows > 1 && b.depth*s.lanes*s.dtype().Size() <= g.cpu.L2/8
	manyTasks := b.rowBlocks > 1 && ir.Usual(s.Groups...)*b.columnBlocks > 1
	streamed := s.right == whole && !s.kernel.HasWords() && s.rowPanels().Usual() > b.rowBlocks && (b.rowBlocks == 1 || b.byRows)
	rowBytes := 0
	for _, operand := range s.prefetched {
		rowBytes += operand.stride * s.dtype().Size()
	}
	if b.depth > shallowDepth && b.depth*rowBytes > g.cpu.L2/3 {
		return false // there is no room to fetch the next block
	}
	return (packable || !b.packLeft) && (manyTasks || !b.byRows) && (streamed || !b.prefetch)
}

// leftOperand is what the model needs to know of a contraction's left operands.
type leftOperand struct {
	bytes    float64
	stride   int // in bytes, from one term to the next
	computed bool
}

func (g *generation) surveyLeft(s *gemm) leftOperand {
	size := s.dtype().Size()
	return leftOperand{
		bytes:    float64(reach(s.Left, s.kernel)*size) * s.kernel.UsualShare(),
		stride:   kernel.Stride(g.unit.LeadingAddress(s.kernel, s.Left...), s.kernel.Over[len(s.kernel.Over)-1], 1) * size,
		computed: slices.ContainsFunc(s.Left, func(x *ir.Expr) bool { return x.Op() != ir.OpRead }),
	}
}

// blockingCycles estimates the time until the last thread is done.
func (g *generation) blockingCycles(s *gemm, left leftOperand, b blocking) float64 {
	depth, size := float64(ir.Usual(s.kernel.Over...)), float64(s.dtype().Size())
	rowPanels, columnPanels := float64(s.rowPanels().Usual())/float64(b.rowBlocks), float64(s.columnPanels().Usual())/float64(b.columnBlocks)
	tasks := ir.Usual(s.Groups...) * b.rowBlocks * b.columnBlocks
	threads := min(g.threads, g.tasksFor(s.kernel, s.tiling.cycles))

	task := s.tiling.cycles/float64(tasks) + g.TaskOverhead
	spill := 2 * float64(s.rows*s.width()) * size / g.L2BytesPerCycle
	task += (depth/float64(b.depth) - 1) * rowPanels * columnPanels * (g.TileOverhead + spill)
	task += g.rightCycles(s, b, task, threads) + rowPanels*depth*g.leftCycles(s, left, b, columnPanels)
	if float64(ir.Usual(s.kernel.Axes...))*size > float64(g.cpu.L3)/4 { // each row of the result starts a new run in memory
		task += rowPanels * float64(s.rows*len(s.kernel.Stores)) * 2 * g.MissCycles
	}
	if threads == 1 {
		return task * float64(tasks) * (1 + g.SmallTaskPenalty*min(1, float64(tasks-1))*min(1, minTaskCycles/task))
	}
	// Tasks differ by a panel, and threads by luck: the smaller the last task, the sooner all are done.
	largest := float64(kernel.CeilDiv(s.rowPanels().Usual(), b.rowBlocks)*kernel.CeilDiv(s.columnPanels().Usual(), b.columnBlocks)) / (rowPanels * columnPanels)
	cycles := task * (float64(kernel.CeilDiv(tasks, threads)) + (largest-1)/2 + g.Straggling)
	if !b.byRows && tasks > b.rowBlocks && left.stride <= int(size) {
		cycles += left.bytes / 2 / g.ForeignBytesPerCycle // the rows were shared out when they were written
	}
	return cycles
}

// rightCycles estimates how long a task that computes for so many cycles waits for its right operand.
func (g *generation) rightCycles(s *gemm, b blocking, computing float64, threads int) float64 {
	size, l2 := float64(s.dtype().Size()*len(s.Right)), float64(g.cpu.L2)
	all := float64(ir.Usual(s.Groups...)*ir.Usual(s.kernel.Over...)*ir.Usual(s.Column)) * size
	bytes := all / float64(ir.Usual(s.Groups...)*b.columnBlocks)
	block := float64(b.depth*kernel.CeilDiv(s.columnPanels().Usual(), b.columnBlocks)*s.width()) * size
	cycles := bytes / g.FarBytesPerCycle
	switch {
	case s.right == perBlock:
		cycles = s.packCycles / float64(ir.Usual(s.Groups...)*b.columnBlocks)
		if all > l2 { // each term starts a new run in memory
			cycles += bytes/g.MemoryBytesPerCycle + 2*g.MissCycles*float64(ir.Usual(s.kernel.Over...))
		}
	case s.right == whole && (all > l2 || s.kernel.Loop == nil): // other layers' weights have pushed it out
		cycles = bytes / g.MemoryBytesPerCycle
	}
	if b.prefetch {
		cycles, block = max(g.UnhiddenShare*cycles, cycles-computing)+g.PrefetchShare*computing, 2*block
	} else if s.right != perBlock && !b.byRows && b.depth == ir.Usual(s.kernel.Over...) {
		cycles /= float64(max(1, b.rowBlocks/threads)) // a thread's next task has the same block
	}
	if block > g.BlockShare*l2 { // it no longer stays in cache
		cycles += (float64(s.rowPanels().Usual())/float64(b.rowBlocks) - 1) * min(1, block/l2-g.BlockShare) * bytes / g.FarBytesPerCycle
	}
	return cycles
}

// leftCycles estimates what one term costs a panel of rows, beyond the arithmetic.
func (g *generation) leftCycles(s *gemm, left leftOperand, b blocking, columnPanels float64) float64 {
	fetch := float64(s.rows*s.dtype().Size()) / g.FarBytesPerCycle
	if left.bytes > 0 && left.bytes < float64(g.cpu.L2/4*ir.Usual(s.Groups...)) {
		fetch /= g.CachedSpeedup
	}
	switch {
	case b.packLeft:
		return fetch + float64(s.rows)*g.PackedElement
	case left.computed:
		return fetch + columnPanels*float64(s.rows)
	case left.stride > maxInPlaceStride || left.stride >= lineBytes && b.depth*left.stride > 4*g.cpu.L1:
		return fetch + columnPanels*g.L1MissCycles // every term misses L1, for every panel
	}
	return fetch
}
