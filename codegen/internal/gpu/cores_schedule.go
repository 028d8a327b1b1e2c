package gpu

import (
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// The rows and columns of a tile, and those of one warp, for wgmma and for mma.sync.
var (
	warpGroupShapes = [][2][2]int{
		{{128, 256}, {16, 256}}, {{256, 128}, {16, 128}}, {{128, 128}, {16, 128}}, {{256, 64}, {16, 64}}, {{128, 64}, {16, 64}},
		{{64, 128}, {16, 128}}, {{128, 32}, {16, 32}}, {{64, 64}, {16, 64}}, {{64, 32}, {16, 32}},
	}
	warpShapes = [][2][2]int{
		{{128, 128}, {64, 64}}, {{64, 256}, {64, 64}}, {{128, 64}, {64, 32}}, {{64, 128}, {64, 32}},
		{{128, 32}, {32, 32}}, {{32, 128}, {32, 32}}, {{64, 64}, {32, 32}}, {{64, 32}, {16, 32}}, {{32, 64}, {32, 16}}, {{32, 32}, {16, 16}},
	}
)

const (
	maxSlots    = 8
	maxCluster  = 8
	maxResident = 4
	// reservedBytes is the shared memory that the driver keeps for each group.
	reservedBytes = 1024
)

// coreOptions returns the ways to run m on tensor cores. Factors that cannot both be fed in bf16 are multiplied in TF32.
func (g *generation) coreOptions(m *matrix) (options []option) {
	if g.precision == Exact || !m.isProduct() || m.term.Body.DType() != ir.F32 {
		return nil
	}
	_, narrow := g.feedCores(m, false, true)
	for _, warpGroups := range []bool{true, false} {
		c, ok := g.feedCores(m, warpGroups, narrow && g.precision == BF16)
		if !ok || warpGroups && g.device.Capability != hopper {
			continue
		}
		shapes := warpShapes
		if warpGroups {
			shapes = warpGroupShapes
		}
		for _, shape := range shapes {
			if c.size, c.warpSize = shape[0], shape[1]; c.hasWholeSquares() {
				options = append(options, g.splitOptions(c)...)
			}
		}
	}
	return options
}

// hasWholeSquares reports whether the slots that wgmma must transpose are made of the squares that it takes.
func (c *coreTiles) hasWholeSquares() bool {
	for n, f := range c.feeds {
		if c.warpGroups && f.across && c.size[n]%c.slab != 0 {
			return false
		}
	}
	return true
}

// feedCores returns a schedule with its feeds, if both factors have one.
func (g *generation) feedCores(m *matrix, warpGroups, narrow bool) (c coreTiles, ok bool) {
	c = coreTiles{tiling: tiling{matrix: m, slab: lineBytes / 4}, warpGroups: warpGroups, narrow: narrow}
	feedOf := func(s side) (feed, bool) { return g.feedOf(m, s, warpGroups) }
	if narrow {
		c.slab, feedOf = lineBytes/2, func(s side) (feed, bool) { return g.narrowFeedOf(m, s) }
	}
	for n, s := range m.sides {
		if c.feeds[n], ok = feedOf(s); !ok {
			break
		}
	}
	return c, ok
}

// splitOptions returns the ways to share out the depth and the shared memory for one shape of tile.
func (g *generation) splitOptions(c coreTiles) (options []option) {
	clusters := []int{1}
	if g.device.Capability == hopper {
		clusters = powersOfTwo(1, maxCluster)
	}
	known := map[[3]int]bool{}
	for _, c.cluster = range clusters {
		for c.resident = min(maxResident, registerFile/c.registers()/c.threads()); c.resident >= 1; c.resident-- {
			parts := []int{1}
			if c.cluster == 1 {
				parts = g.partCounts(c.tiling, c.resident)
			}
			for _, c.parts = range parts {
				if fits := c.fit(g.device.SharedBytes); fits && !known[[3]int{c.cluster, c.parts, c.slots}] {
					option := c
					option.cycles = g.cyclesOf(&option.tiling, option.cost()) + g.copyCycles(&option)
					options, known[[3]int{c.cluster, c.parts, c.slots}] = append(options, &option), true
				}
			}
		}
	}
	return options
}

// fit gives c as many slots as its resident groups have room for. It reports
// whether they are enough to hide the copies, and most groups of a cluster have work.
func (c *coreTiles) fit(sharedBytes int) bool {
	room, slabs := (sharedBytes+reservedBytes)/c.resident-reservedBytes, c.slabs().Extent()
	if c.slots = min(maxSlots, room/c.slotBytes()); c.slots >= slabs {
		c.slots = min(maxSlots, slabs+1) // a slot beyond the last slab takes no room
	}
	idle := c.cluster*c.parts - kernel.CeilDiv(ir.Usual(c.depth), c.slabs().Usual()*c.slab)
	return c.slots >= min(3, slabs+1) && c.sharedBytes() <= room && idle <= c.cluster/4
}

// The registers of a thread beside its sums and fragments: for its loop, and for the address and guard of each copy of a quad, or of its four words.
const loopRegisters, quadCopyRegisters, wordCopyRegisters = 40, 2, 8

// registers estimates how many a thread needs.
func (c *coreTiles) registers() int {
	registers := c.warpSize[0]*c.warpSize[1]/warp + loopRegisters
	if !c.warpGroups {
		registers += (c.warpSize[0] + c.warpSize[1]) / 2
	}
	for n, f := range c.feeds {
		if copies := c.size[n] * lineBytes / quadBytes / c.threads(); f.quads {
			registers += quadCopyRegisters * copies
		} else {
			registers += wordCopyRegisters * copies
		}
	}
	return min(registers, maxRegisters)
}

// The tensor cores' cost model, in cycles. It is fitted to the times of many tilings on an H100.
const (
	// What a group can store, read of a neighbour's shared memory, and copy from the L2 cache.
	storedBytesPerCycle, peerBytesPerCycle, copiedBytesPerCycle = 69, 28, 60
	// The results to which a slab is added in a cycle.
	resultsPerCycleByWarps, resultsPerCycleByWarpGroups = 16, 32
	// wordPenalty is how much slower a slab is copied in words than in quads.
	wordPenalty = 2.7
	// cyclesPerQuad is a thread's wait for each quad of its epilogue.
	cyclesPerQuad = 24
	// clusterCycles is the wait for a cluster's multiprocessors to be free together, and for its two barriers.
	clusterCycles = 2170
	// barrierCycles is the barrier between slabs, and copyLatency the time from the start of a slab's copy to its end.
	barrierCycles, copyLatency = 36, 1100
	// A group that is alone leaves the cores idle for a share of each slab: mma.sync while it
	// loads fragments, and wgmma while it waits for its products, unless it has a slot to spare.
	idleByWarps, idleByWarpGroups = 0.27, 0.09
)

// cost estimates one group.
func (c *coreTiles) cost() groupCost {
	tileBytes, idle := float64(c.size[0]*c.size[1]*wordBytes), idleByWarps
	if spare := c.slots - c.ahead() - 1; c.warpGroups {
		idle = idleByWarpGroups * float64(1-spare)
	}
	moved := tileBytes * float64(c.epilogueAccesses) / float64(c.cluster)
	epilogue, start := moved/storedBytesPerCycle, groupLatency+cyclesPerQuad*moved/quadBytes/float64(c.threads())
	if c.cluster > 1 {
		epilogue, start = epilogue+tileBytes/peerBytesPerCycle, start+clusterCycles
	}
	slabs, slab := float64(c.slabs().Usual()), c.slabCycles()
	return groupCost{
		resident: c.resident, busy: slabs*slab + epilogue + barrierCycles,
		alone: slabs*max(slab*(1+idle)+barrierCycles, copyLatency/float64(c.ahead())) + epilogue + start,
	}
}

// slabCycles estimates one slab from the slowest of the tensor cores, shared memory and the L2 cache.
func (c *coreTiles) slabCycles() float64 {
	const warpGroupRows = 64
	area, lines := float64(c.size[0]*c.size[1]), float64(c.size[0]+c.size[1])
	// Shared memory moves one line in a cycle.
	products, linesRead := area/resultsPerCycleByWarps, float64(c.threads()/warp*(c.warpSize[0]+c.warpSize[1]))
	if c.warpGroups {
		products, linesRead = area/resultsPerCycleByWarpGroups, float64(c.size[0]/warpGroupRows*(warpGroupRows+c.size[1]))
	}
	fetch := 0.0
	for n, f := range c.feeds {
		cycles := float64(min(c.size[n], ir.Usual(c.sides[n].line))) * lineBytes / copiedBytesPerCycle
		if !f.quads {
			cycles *= wordPenalty
		}
		fetch += cycles
	}
	return max(products, linesRead+lines, fetch)
}

// copyCycles estimates the launches that copy operands in each step.
func (g *generation) copyCycles(c *coreTiles) (cycles float64) {
	for n, s := range c.sides {
		elements := ir.Usual(c.group, s.line, c.depth)
		switch t := s.operands[0].Tensor(); {
		case c.feeds[n].copy == inPlace || g.unit.IsConstantRead(c.kernel, s.operands[0]):
		case c.feeds[n].copy == ofOperand:
			cycles += passCycles(float64(2*wordBytes*elements), g.device.Multiprocessors)
		case !g.unit.IsFree(t):
			cycles += passCycles(float64(2*wordBytes*t.Lengths().Usual()), g.device.Multiprocessors)
		}
	}
	return cycles
}
