package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// blocking is the choice of how a contraction uses the caches and the threads.
type blocking struct {
	rowBlocks, columnBlocks int // a task is one of each, in one group
	depth                   int // the most terms of the reduction in a block
	packLeft                bool
	byRows                  bool // threads share out the rows, and not the groups and columns
	prefetch                bool // the next block of the right operand is fetched during this one
	cycles                  float64
}

func (b blocking) String() string {
	text := fmt.Sprintf("blocks %dx%d, depth %d", b.rowBlocks, b.columnBlocks, b.depth)
	for n, chosen := range []bool{b.packLeft, b.byRows, b.prefetch} {
		if chosen {
			text += []string{", left packed", ", by rows", ", prefetched"}[n]
		}
	}
	return text
}

const (
	maxBlockings = 12
	// farBytesPerCycle is what one core gets from beyond its L2.
	farBytesPerCycle = 12.0
	// minUnguardedRun is the fewest terms between two tests of a guard for which a padded copy is not worth making.
	minUnguardedRun = 12
)

// scheduleContraction picks one of the tilings, and returns k among the kernels that then serve it.
func (g *generation) scheduleContraction(k *kernel.Kernel, tilings []tiling) []*kernel.Kernel {
	t := kernel.Choose(kernel.Noting(g.choose, k), "tiling", k.Layers, func() string { return g.describe(k) }, tilings)
	g.layOut(k, t.Column, t.Groups)
	g.offerChannelBlocks(k, t.Column)
	k.Over = byStride(k.Over, g.leadingAddress(t.Left))
	kernels := g.padLeft(k, t.Left)
	var after []*kernel.Kernel
	if t.Contraction, _ = kernel.AsContraction(k, t.Column); t.right == whole {
		kernels = append(kernels, g.packWhole(k, t)...)
	}
	if parts := g.depthParts(k, t); parts > 1 {
		first, second := g.unit.SplitReduction(k, k.Over[0], parts, slices.Concat(t.Groups, byStride(t.Rows, g.leadingAddress(t.Left)), []*ir.Var{t.Column}))
		k, after = first, []*kernel.Kernel{second}
	}
	k.Over = g.unit.Coalesce(k, k.Over)
	t.Contraction, _ = kernel.AsContraction(k, t.Column)
	if len(t.Rows) > 1 {
		k.Merge(g.rowOrder(t)...)
		t.Contraction, _ = kernel.AsContraction(k, t.Column)
	}
	t.axis = slices.Index(k.Axes, t.Column)
	s := &gemm{kernel: k, tiling: t, lanes: g.lanes(k)}
	s.blocking = kernel.Choose(kernel.Noting(g.choose, k), "blocking", k.Layers, func() string { return g.describe(k) + t.String() }, g.blockings(s))
	g.schedules[k] = s
	return slices.Concat(kernels, []*kernel.Kernel{k}, after)
}

// channelBlock is how many channels of an image lie together: NCHW[v]c. 0 stands for all of them, NHWC.
type channelBlock int

func (v channelBlock) String() string {
	if v == 0 {
		return "channels last"
	}
	return fmt.Sprint("channels in blocks of ", int(v))
}

// offerChannelBlocks lets the tuner cut the channels of an image into blocks.
// The model never does: unblocked, a tap of the next layer is one long run.
func (g *generation) offerChannelBlocks(k *kernel.Kernel, column *ir.Var) {
	options, s := []channelBlock{0}, k.Stores[len(k.Stores)-1]
	if block := 2 * g.lanes(k); s.Tensor.Rank() == 4 && axisOf(s.Access(), column) == 1 && column.Extent()%block == 0 && column.Extent() > block && g.unit.IsFree(s.Tensor) {
		options = append(options, channelBlock(block))
	}
	if v := kernel.Choose(kernel.Noting(g.choose, k), "layout", k.Layers, func() string { return g.describe(k) }, options); v > 0 {
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: kernel.Innermost(s.Tensor, -1), Blocked: 1, Block: int(v)})
	}
}

// describe returns all that the best schedule of k depends on.
func (g *generation) describe(k *kernel.Kernel) string {
	text := fmt.Sprint(g.cpu.Name, g.threads, k)
	for _, read := range k.Reads() {
		text += fmt.Sprint(g.unit.Layout(read.Tensor()), g.unit.IsConstant(read.Tensor()))
	}
	return text
}

// leadingAddress returns the address of the largest read in the operands.
func (g *generation) leadingAddress(operands []*ir.Expr) (address ir.Index) {
	most := 0
	for _, operand := range operands {
		operand.Walk(func(x *ir.Expr) {
			if x.Op() == ir.OpRead && x.Tensor().Len() > most {
				address, most = g.unit.Address(kernel.AccessOf(x)), x.Tensor().Len()
			}
		})
	}
	return address
}

// coverage estimates the share of a read's subscripts that fall inside its tensor.
func coverage(read *ir.Expr) float64 {
	share := 1.0
	for d, i := range read.Indices() {
		low, high := i.Bounds()
		share *= min(1, float64(read.Tensor().Dim(d))/float64(high-low+1))
	}
	return share
}

// padLeft gives a padded copy to each left operand whose guard would be tested in the inner loops.
func (g *generation) padLeft(k *kernel.Kernel, left []*ir.Expr) (copies []*kernel.Kernel) {
	for _, operand := range left {
		if operand.Op() != ir.OpRead || coverage(operand) < 1.0/16 {
			continue
		}
		guard := kernel.AccessOf(operand).Inside()
		last := len(k.Over) - 1
		for last >= 0 && !guard.Uses(k.Over[last]) {
			last--
		}
		if last >= 0 && ir.Volume(k.Over[last+1:]) < minUnguardedRun {
			copier, padded := g.unit.Pad(k, operand)
			k.Replace(operand, padded)
			g.arrangeNest(copier)
			copies = append(copies, copier)
		}
	}
	return copies
}

// rowOrder orders the rows as the left operand lies in memory. Where much of it
// is padding, the rows of a tile differ only in a variable that the guards
// ignore, such as the batch, so that the tile can skip the padding.
func (g *generation) rowOrder(t tiling) []*ir.Var {
	rows := byStride(t.Rows, g.leadingAddress(t.Left))
	if left := t.Left[0]; left.Op() == ir.OpRead && coverage(left) < 0.65 && rows[0].Extent() >= 2*t.rows && !kernel.AccessOf(left).Inside().Uses(rows[0]) {
		return append(rows[1:], rows[0])
	}
	return rows
}

// isPackedAtSource reports whether the loop nest that computes an operand can store it packed, for k alone.
func (g *generation) isPackedAtSource(k *kernel.Kernel, operand *ir.Expr) bool {
	t := operand.Tensor()
	if t == nil || !g.unit.IsFree(t) || g.readers[t] != 1 || g.writers[t] == nil || g.writers[t].Kind > ir.Reduce || g.schedules[g.writers[t]] != nil {
		return false
	}
	vars := varsOf(operand, k.Vars())
	return ir.Volume(vars) == t.Len() && !slices.ContainsFunc(vars, func(v *ir.Var) bool { return !slices.ContainsFunc(operand.Indices(), v.Index().Equal) })
}

// packWhole lays out each right operand as [groups][panel][terms][columns of the panel], in a copy if need be.
func (g *generation) packWhole(k *kernel.Kernel, t tiling) (copies []*kernel.Kernel) {
	for _, operand := range t.Right {
		vars, packed := varsOf(operand, slices.Concat(t.Groups, []*ir.Var{t.Column}, k.Over)), operand
		if !g.isPackedAtSource(k, operand) {
			var copier *kernel.Kernel
			copier, packed = g.unit.Copy(k, operand, vars)
			k.Replace(operand, packed)
			copies = append(copies, copier)
		}
		a := kernel.Arrangement{Block: t.vectors * g.lanes(k)}
		for axis, i := range packed.Indices() {
			if !slices.ContainsFunc(vars, i.Uses) {
				a.Order = append(a.Order, axis)
			}
		}
		for _, v := range vars {
			axis := slices.IndexFunc(packed.Indices(), v.Index().Equal)
			if a.Order = append(a.Order, axis); v == t.Column {
				a.Blocked = axis
			} else if slices.Contains(t.Groups, v) {
				a.Skewed = append(a.Skewed, axis)
			}
		}
		g.unit.SetLayout(packed.Tensor(), a)
	}
	return copies
}

// depthParts returns how many threads share the reduction of a small result, which is cheaper than sharing its operands.
func (g *generation) depthParts(k *kernel.Kernel, t tiling) int {
	const minPartDepth = 512
	results, depth := ir.Volume(k.Axes), ir.Volume(k.Over)
	wanted := min(g.tasksFor(k, t.cycles)/2/ir.Volume(t.Groups), depth/minPartDepth)
	if results*4 > g.cpu.L2/2 || depth < 2*max(ir.Volume(t.Rows), t.Column.Extent()) || t.right == whole && g.unit.ReadsConstants(t.Right[0]) {
		return 1
	}
	parts := divisorNear(k.Over[0].Extent(), wanted)
	if parts == k.Over[0].Extent() && len(k.Over) == 1 {
		return 1
	}
	return parts
}

// blockings returns the ways to block a tiled contraction, best first.
func (g *generation) blockings(s *gemm) []blocking {
	depth, left := ir.Volume(s.kernel.Over), g.surveyLeft(s)
	var all []blocking
	for _, limit := range []int{depth, 2048, 1024, 512, 256, 128, 64, 32} {
		if limit > depth || limit == depth && len(all) > 0 {
			continue
		}
		for _, columnBlocks := range splitCounts(s.columnPanels(), g.threads) {
			for _, rowBlocks := range splitCounts(min(s.rowPanels(), 2*tasksPerThread*g.threads), g.threads) {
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
	manyTasks := b.rowBlocks > 1 && ir.Volume(s.Groups)*b.columnBlocks > 1
	streamed := s.right == whole && s.rowPanels() > b.rowBlocks && (b.rowBlocks == 1 || b.byRows)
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
		bytes:    float64(reach(s.Left, s.kernel) * size),
		stride:   kernel.Stride(g.leadingAddress(s.Left), s.kernel.Over[len(s.kernel.Over)-1], 1) * size,
		computed: slices.ContainsFunc(s.Left, func(x *ir.Expr) bool { return x.Op() != ir.OpRead }),
	}
}

// blockingCycles estimates the time until the last thread is done.
func (g *generation) blockingCycles(s *gemm, left leftOperand, b blocking) float64 {
	depth, size := float64(ir.Volume(s.kernel.Over)), float64(s.dtype().Size())
	rowPanels, columnPanels := float64(s.rowPanels())/float64(b.rowBlocks), float64(s.columnPanels())/float64(b.columnBlocks)
	tasks := ir.Volume(s.Groups) * b.rowBlocks * b.columnBlocks
	threads := min(g.threads, g.tasksFor(s.kernel, s.tiling.cycles))

	task := s.tiling.cycles/float64(tasks) + 100
	spill := 2 * float64(s.rows*s.width()) * size / l2BytesPerCycle
	task += (depth/float64(b.depth) - 1) * rowPanels * columnPanels * (tileOverhead + spill)
	task += g.rightCycles(s, b, task, threads) + rowPanels*depth*g.leftCycles(s, left, b, columnPanels)
	if float64(ir.Volume(s.kernel.Axes))*size > float64(g.cpu.L3)/4 { // each row of the result starts a new run in memory
		task += rowPanels * float64(s.rows*len(s.kernel.Stores)) * 2 * missCycles
	}
	if threads == 1 {
		return task * float64(tasks) * (1 + 0.5*min(1, float64(tasks-1))*min(1, minTaskCycles/task))
	}
	// Tasks differ by a panel, and threads by luck: the smaller the last task, the sooner all are done.
	largest := float64(kernel.CeilDiv(s.rowPanels(), b.rowBlocks)*kernel.CeilDiv(s.columnPanels(), b.columnBlocks)) / (rowPanels * columnPanels)
	cycles := task * (float64(kernel.CeilDiv(tasks, threads)) + (largest-1)/2 + 0.05)
	if !b.byRows && tasks > b.rowBlocks && left.stride <= int(size) {
		cycles += left.bytes / 2 / foreignBytesPerCycle // the rows were shared out when they were written
	}
	return cycles
}

// rightCycles estimates how long a task that computes for so many cycles waits for its right operand.
func (g *generation) rightCycles(s *gemm, b blocking, computing float64, threads int) float64 {
	size, l2 := float64(s.dtype().Size()*len(s.Right)), float64(g.cpu.L2)
	all := float64(ir.Volume(s.Groups)*ir.Volume(s.kernel.Over)*s.Column.Extent()) * size
	bytes := all / float64(ir.Volume(s.Groups)*b.columnBlocks)
	block := float64(b.depth*kernel.CeilDiv(s.columnPanels(), b.columnBlocks)*s.width()) * size
	cycles := bytes / farBytesPerCycle
	switch {
	case s.right == perBlock:
		cycles = s.packCycles / float64(ir.Volume(s.Groups)*b.columnBlocks)
		if all > l2 { // each term starts a new run in memory
			cycles += bytes/memoryBytesPerCycle + 2*missCycles*float64(ir.Volume(s.kernel.Over))
		}
	case s.right == whole && (all > l2 || s.kernel.Loop == nil): // other layers' weights have pushed it out
		cycles = bytes / memoryBytesPerCycle
	}
	if b.prefetch {
		cycles, block = max(0.2*cycles, cycles-computing)+0.02*computing, 2*block
	} else if s.right != perBlock && !b.byRows && b.depth == ir.Volume(s.kernel.Over) {
		cycles /= float64(max(1, b.rowBlocks/threads)) // a thread's next task has the same block
	}
	if block > 0.4*l2 { // it no longer stays in cache
		cycles += (float64(s.rowPanels())/float64(b.rowBlocks) - 1) * min(1, block/l2-0.4) * bytes / farBytesPerCycle
	}
	return cycles
}

// leftCycles estimates what one term costs a panel of rows, beyond the arithmetic.
func (g *generation) leftCycles(s *gemm, left leftOperand, b blocking, columnPanels float64) float64 {
	fetch := float64(s.rows*s.dtype().Size()) / farBytesPerCycle
	if left.bytes > 0 && left.bytes < float64(g.cpu.L2/4*ir.Volume(s.Groups)) {
		fetch /= 8
	}
	switch {
	case b.packLeft:
		return fetch + float64(s.rows)*0.6
	case left.computed:
		return fetch + columnPanels*float64(s.rows)
	case left.stride > maxInPlaceStride || left.stride >= 64 && b.depth*left.stride > 4*g.cpu.L1:
		return fetch + columnPanels*0.75 // every term misses L1, for every panel
	}
	return fetch
}
