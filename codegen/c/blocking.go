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
// A task is a block of rows by a block of columns, in one group.
type blocking struct {
	rowParts, columnBlocks int
	// blockHeight, for rows with a limit, is the most panels in a block. Each part then has as many blocks as
	// the call needs: few rows leave the threads to share out the columns, and many do not outgrow the cache.
	blockHeight int
	depth       int // the most terms of the reduction in a block
	packLeft    bool
	byRows      bool // threads share out the rows, and not the groups and columns
	prefetch    bool // the next block of the right operand is fetched during this one
	cycles      float64
}

func (b blocking) Estimate() float64 { return b.cycles }

// rowBlocks returns how many blocks so many panels of rows are cut into.
func (b blocking) rowBlocks(panels ir.Index) ir.Index {
	if b.blockHeight == 0 {
		return ir.Fixed(b.rowParts)
	}
	return panels.CeilDiv(b.rowParts * b.blockHeight).Max(ir.Fixed(1)).Times(b.rowParts)
}

func (b blocking) String() string {
	text := fmt.Sprintf("blocks %dx%d, depth %d", b.rowParts, b.columnBlocks, b.depth)
	if b.blockHeight > 0 {
		text += fmt.Sprint(", height ", b.blockHeight)
	}
	for n, chosen := range []bool{b.packLeft, b.byRows, b.prefetch} {
		if chosen {
			text += []string{", left packed", ", by rows", ", prefetched"}[n]
		}
	}
	return text
}

// blockings returns the ways to block a tiled contraction, best first. Ranking them is much of a start's time, and most layers have twins.
func (g *generation) blockings(s *gemm) []blocking {
	k := s.kernel
	key := fmt.Sprint(g.decider.Describe(k), ir.Extents(k.Vars()), k.Loop == nil, g.unit.Parallel[k.Loop], s.tiling, s.tiling.cycles, s.shape, len(s.prefetched))
	if g.ranked[key] == nil {
		g.ranked[key] = g.rankBlockings(s)
	}
	return g.ranked[key]
}

func (g *generation) rankBlockings(s *gemm) []blocking {
	var calls [ir.LargeCall + 1]*blockingModel
	for call := range calls {
		calls[call] = g.modelBlocking(s, ir.Sample(call))
	}
	depth, vars := calls[ir.LargeCall].depth, s.kernel.Vars()
	var all []blocking
	for _, limit := range []int{depth, 2048, 1024, 512, 256, 128, 64, 32} {
		if limit > depth || limit == depth && len(all) > 0 {
			continue
		}
		for _, columnBlocks := range splitCounts(s.columnPanels().Usual(), g.threads) {
			for _, b := range g.rowCuts(s, columnBlocks) {
				b.columnBlocks, b.depth = columnBlocks, kernel.CeilDiv(depth, kernel.CeilDiv(depth, limit))
				for flags := range 8 {
					if b.packLeft, b.byRows, b.prefetch = flags&1 != 0, flags&2 != 0, flags&4 != 0; calls[ir.LargeCall].allows(b) {
						b.cycles = ir.Overall(vars, func(call ir.Sample) float64 { return calls[call].cycles(b) })
						all = keepBest(all, b, maxBlockings, func(b blocking) float64 { return b.cycles })
					}
				}
			}
		}
	}
	return all
}

// rowCuts returns blockings that say only how the rows are cut.
func (g *generation) rowCuts(s *gemm, columnBlocks int) (cuts []blocking) {
	panels := s.rowPanels()
	for _, parts := range splitCounts(min(panels.Usual(), 2*tasksPerThread*g.threads), g.threads) {
		cuts = append(cuts, blocking{rowParts: parts})
		// The model sees only a few calls, so the tasks of the others must come out even by themselves.
		tasks := parts * columnBlocks * ir.Usual(s.Groups...)
		if !panels.IsFixed() && parts <= g.threads && (tasks%g.threads == 0 || tasks >= tasksPerThread*g.threads || g.unit.Parallel[s.kernel.Loop]) {
			for height := 4; height*parts < panels.Extent(); height *= 2 {
				cuts = append(cuts, blocking{rowParts: parts, blockHeight: height})
			}
		}
	}
	return cuts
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

// blockingModel estimates the cycles of a tiled contraction in one call.
type blockingModel struct {
	*generation
	s                                                        *gemm
	groups, rowPanels, columns, columnPanels, depth, results int
	threads                                                  int
	work, packing                                            float64 // the cycles of all tiles, and of packing the right operand by block
	left                                                     leftOperand
	resultBytes                                              float64 // that the epilogue touches
	words                                                    bool
}

// leftOperand is what the model needs to know of a contraction's left operands.
type leftOperand struct {
	bytes    float64
	stride   int // in bytes, from one term to the next
	computed bool
	adjacent bool // its rows are, so that they are packed in vectors
}

func (g *generation) modelBlocking(s *gemm, call ir.Sample) *blockingModel {
	k, size := s.kernel, s.dtype().Size()
	relative := func(vars ...*ir.Var) float64 {
		return float64(call.Volume(vars...)) / float64(max(ir.Usual(vars...), 1))
	}
	resultBytes := 0
	for _, a := range s.results() {
		resultBytes += call.Volume(k.Axes...) * a.Tensor.DType().Size()
	}
	return &blockingModel{
		generation: g, s: s, groups: call.Volume(s.Groups...), rowPanels: call.Of(s.rowPanels()), columns: call.Volume(s.Column),
		columnPanels: call.Of(s.columnPanels()), depth: call.Volume(k.Over...), results: call.Volume(k.Axes...),
		threads: min(g.threads, g.tasksFor(k, s.tiling.cycles)), words: k.HasWords(),
		resultBytes: float64(resultBytes),
		work:        s.tiling.cycles * relative(k.Vars()...), packing: s.packCycles * relative(kernel.Without(k.Vars(), s.Rows...)...),
		left: leftOperand{
			bytes:    float64(reach(s.Left, k)*size) * k.Share(call),
			stride:   kernel.Stride(g.unit.LeadingAddress(k, s.Left...), k.Over[len(k.Over)-1], 1) * size,
			adjacent: len(s.Rows) > 0 && kernel.Contiguous(g.unit.LeadingAddress(k, s.Left...), s.Rows[0]),
			computed: slices.ContainsFunc(s.Left, func(x *ir.Expr) bool { return x.Op() != ir.OpRead }),
		},
	}
}

// rowBlocks returns how many of a blocking's blocks have rows. It reckons in ints, since each start of a model asks a million times.
func (m *blockingModel) rowBlocks(b blocking) int {
	if b.blockHeight == 0 {
		return min(b.rowParts, m.rowPanels)
	}
	return min(kernel.CeilDiv(m.rowPanels, b.rowParts*b.blockHeight)*b.rowParts, m.rowPanels)
}

// allows reports whether a blocking's options apply to the contraction.
func (m *blockingModel) allows(b blocking) bool {
	s, rowBlocks := m.s, m.rowBlocks(b)
	packable := s.rows > 1 && b.depth*s.lanes*s.dtype().Size() <= m.cpu.L2/8
	manyTasks := rowBlocks > 1 && m.groups*b.columnBlocks > 1
	inOneRun := !m.words || b.depth == ir.Volume(s.kernel.Over) // words lie in panels one vector wide
	streamed := s.right == whole && inOneRun && m.rowPanels > rowBlocks && (rowBlocks == 1 || b.byRows)
	if s.matrix != "" {
		return b.packLeft == (s.shape.stride == 0) && b.depth == m.depth && (manyTasks || !b.byRows) && (streamed && b.columnBlocks > 1 && s.kernel.Loop == nil || !b.prefetch)
	}
	rowBytes := 0
	for _, operand := range s.prefetched {
		rowBytes += operand.stride * s.dtype().Size()
	}
	if b.depth > shallowDepth && b.depth*rowBytes > m.cpu.L2/3 {
		return false // there is no room to fetch the next block
	}
	return (packable || !b.packLeft) && (manyTasks || !b.byRows) && (streamed || !b.prefetch)
}

// cycles estimates the time until the last thread is done.
func (m *blockingModel) cycles(b blocking) float64 {
	s, rowBlocks := m.s, m.rowBlocks(b)
	b.columnBlocks, b.depth = min(b.columnBlocks, m.columnPanels), min(b.depth, m.depth)
	depth, size := float64(m.depth), float64(s.dtype().Size())
	rowPanels, columnPanels := float64(m.rowPanels)/float64(rowBlocks), float64(m.columnPanels)/float64(b.columnBlocks)
	tasks := m.groups * rowBlocks * b.columnBlocks

	task := m.work/float64(tasks) + m.TaskOverhead
	spill := 2 * float64(s.rows*s.width()) * size / m.L2BytesPerCycle
	task += (depth/float64(b.depth) - 1) * rowPanels * columnPanels * (m.TileOverhead + spill)
	task += m.rightCycles(b, task) + rowPanels*depth*m.leftCycles(b, columnPanels)
	if float64(m.results)*size > float64(m.cpu.L3)/4 { // each row of the result starts a new run in memory
		task += rowPanels * float64(s.rows*len(s.kernel.Stores)) * 2 * m.MissCycles
	}
	if m.threads == 1 {
		return task * float64(tasks) * (1 + m.SmallTaskPenalty*min(1, float64(tasks-1))*min(1, minTaskCycles/task))
	}
	// Tasks differ by a panel, and threads by luck: the smaller the last task, the sooner all are done.
	largest := float64(kernel.CeilDiv(m.rowPanels, rowBlocks)*kernel.CeilDiv(m.columnPanels, b.columnBlocks)) / (rowPanels * columnPanels)
	cycles := task * (float64(kernel.CeilDiv(tasks, m.threads)) + (largest-1)/2 + m.Straggling)
	if tasks > rowBlocks && m.left.stride <= int(size) {
		cycles += m.foreignBytes(b) / m.ForeignBytesPerCycle
	}
	return cycles
}

// foreignBytes estimates what a thread takes from other cores' caches, if the last kernel's threads shared out the rows.
func (m *blockingModel) foreignBytes(b blocking) float64 {
	threads := float64(m.threads)
	sharers := threads // of each row
	if b.byRows {
		sharers = float64(kernel.CeilDiv(m.threads, m.rowBlocks(b)))
	}
	if m.s.matrix == "" {
		return m.left.bytes * min(sharers-1, threads/2) / threads
	}
	// A matrix unit has little arithmetic to hide the wait behind, and so waits for the lines of its results too.
	const unhidden = 3
	return unhidden * (m.left.bytes + m.resultBytes/sharers) * (sharers - 1) / threads
}

// rightCycles estimates how long a task that computes for so many cycles waits for its right operand.
func (m *blockingModel) rightCycles(b blocking, computing float64) float64 {
	s, rowBlocks := m.s, m.rowBlocks(b)
	size, l2 := float64(s.dtype().Size()*len(s.Right)), float64(m.cpu.L2)
	all := float64(m.groups*m.depth*m.columns) * size
	bytes := all / float64(m.groups*b.columnBlocks)
	block := float64(b.depth*kernel.CeilDiv(m.columnPanels, b.columnBlocks)*s.width()) * size
	cycles := bytes / m.FarBytesPerCycle
	switch {
	case s.right == perBlock:
		cycles = m.packing / float64(m.groups*b.columnBlocks)
		if all > l2 { // each term starts a new run in memory
			cycles += bytes/m.MemoryBytesPerCycle + 2*m.MissCycles*float64(m.depth)
		}
	case s.right == whole && (all > l2 || s.kernel.Loop == nil): // other layers' weights have pushed it out
		cycles = bytes / m.MemoryBytesPerCycle
	}
	if b.prefetch {
		cycles, block = max(m.UnhiddenShare*cycles, cycles-computing)+m.PrefetchShare*computing, 2*block
	} else if s.right != perBlock && !b.byRows && b.depth == m.depth {
		cycles /= float64(max(1, rowBlocks/m.threads)) // a thread's next task has the same block
	}
	if block > m.BlockShare*l2 { // it no longer stays in cache
		cycles += (float64(m.rowPanels)/float64(rowBlocks) - 1) * min(1, block/l2-m.BlockShare) * bytes / m.FarBytesPerCycle
	}
	return cycles
}

// leftCycles estimates what one term costs a panel of rows, beyond the arithmetic.
func (m *blockingModel) leftCycles(b blocking, columnPanels float64) float64 {
	s, left := m.s, m.left
	fetch := float64(s.rows*s.dtype().Size()) / m.FarBytesPerCycle
	if left.bytes > 0 && left.bytes < float64(m.cpu.L2/4*m.groups) {
		fetch /= m.CachedSpeedup
	}
	switch {
	case s.matrix != "" && b.packLeft:
		return fetch + float64(s.rows*packedVectorCycles)/float64(s.shape.terms)
	case s.matrix != "" && left.bytes < float64(m.cpu.L2/2):
		return 0 // its loads from L2 are part of the work
	case b.packLeft && left.adjacent:
		return fetch + float64(kernel.CeilDiv(s.rows, s.lanes))*m.StreamedVector
	case b.packLeft:
		return fetch + float64(s.rows)*m.PackedElement
	case left.computed:
		return fetch + columnPanels*float64(s.rows)
	case left.stride > 0 && left.stride%pageBytes == 0:
		return fetch + 4*columnPanels*m.L1MissCycles // all terms share one set of L1, so that even a prefetched line is lost
	case left.stride > maxInPlaceStride || left.stride >= lineBytes && b.depth*left.stride > 4*m.cpu.L1:
		return fetch + columnPanels*m.L1MissCycles // every term misses L1, for every panel
	}
	return fetch
}
