package gpu

import (
	"slices"

	"github.com/latte/latte/ir"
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
	maxStages   = 6
	maxCluster  = 8
	maxResident = 4
	// reservedBytes is the shared memory that the driver keeps for each group.
	reservedBytes = 1024
)

// coreOptions returns the ways to run m on tensor cores.
func (g *generation) coreOptions(m *matrix) (options []option) {
	if g.precision == Exact || !m.isProduct() || m.term.Body.DType() != ir.F32 {
		return nil
	}
	for _, warpGroups := range []bool{true, false} {
		c, ok := g.feedCores(m, warpGroups)
		if !ok || warpGroups && g.device.Capability != hopper {
			continue
		}
		shapes := warpShapes
		if warpGroups {
			shapes = warpGroupShapes
		}
		for _, shape := range shapes {
			c.size, c.warpSize = shape[0], shape[1]
			options = append(options, g.splitOptions(c)...)
		}
	}
	return options
}

// feedCores settles the precision and the feeds. A product whose factors cannot both be copied in bf16 is done in TF32.
func (g *generation) feedCores(m *matrix, warpGroups bool) (c coreTiles, ok bool) {
	c = coreTiles{tiling: tiling{matrix: m, slab: lineBytes / 2}, warpGroups: warpGroups, narrow: true}
	var fed [2]bool
	for n, s := range m.sides {
		c.feeds[n], fed[n] = g.narrowFeedOf(m, s)
	}
	if g.precision != BF16 || !fed[0] || !fed[1] {
		c.slab, c.narrow = lineBytes/4, false
		for n, s := range m.sides {
			c.feeds[n], fed[n] = g.feedOf(m, s, warpGroups)
		}
	}
	return c, fed[0] && fed[1]
}

// splitOptions returns the ways to share out the depth and the shared memory for one shape of tile.
func (g *generation) splitOptions(c coreTiles) (options []option) {
	clusters := []int{1}
	if g.device.Capability == hopper {
		clusters = powersOfTwo(1, maxCluster)
	}
	for _, c.cluster = range clusters {
		for c.resident = min(maxResident, registerFile/c.registers()/c.threads()); c.resident >= 1; c.resident-- {
			room := (g.device.SharedBytes+reservedBytes)/c.resident - reservedBytes
			for _, c.parts = range g.partCounts(c.tiling, c.resident) {
				c.stages = min(maxStages, c.slabs()+1, room/c.stageBytes())
				if c.slabs() == c.stages && c.stages < maxStages {
					c.stages++ // the last is never used
				}
				isEmpty := (c.cluster*c.parts-1)*c.slabs()*c.slab >= c.depth.Extent()+c.slabs()*c.slab*(c.cluster/4)
				isKnown := slices.ContainsFunc(options, func(o option) bool { return o.String() == c.String() })
				if c.stages >= min(3, c.slabs()+1) && c.sharedBytes() <= room && !isEmpty && !isKnown && (c.parts == 1 || c.cluster == 1) {
					option := c
					option.cycles = g.cyclesOf(&option.tiling, option.cost()) + g.copyCycles(&option)
					options = append(options, &option)
				}
			}
		}
	}
	return options
}

// registers estimates how many a thread needs.
func (c *coreTiles) registers() int {
	registers := c.warpSize[0]*c.warpSize[1]/warp + 40
	if !c.warpGroups {
		registers += (c.warpSize[0] + c.warpSize[1]) / 2
	}
	for n, f := range c.feeds {
		if copies := c.size[n] * lineBytes / quadBytes / c.threads(); f.quads {
			registers += 2 * copies
		} else {
			registers += 8 * copies
		}
	}
	return min(registers, 255)
}

// cost estimates one group from the slowest of the tensor cores, shared memory and the L2 cache.
func (c *coreTiles) cost() groupCost {
	const sharedBytesPerCycle, cacheBytesPerCycle, termsPerLine = 128, 38, lineBytes / 4
	area, lines := float64(c.size[0]*c.size[1]), float64(c.size[0]+c.size[1])
	products, fragments := area*termsPerLine/520, float64(c.threads()/warp*(c.warpSize[0]+c.warpSize[1]))
	if c.warpGroups {
		products, fragments = area*termsPerLine/950, float64(c.size[0]/64*(64+c.size[1]))
	}
	fetch := 0.0
	for n, f := range c.feeds {
		cycles := float64(min(c.size[n], c.sides[n].line.Extent())) * lineBytes / cacheBytesPerCycle
		if fetch += cycles; !f.quads {
			fetch += cycles
		}
	}
	slab := max(products, (fragments+lines)*lineBytes/sharedBytesPerCycle, fetch)
	epilogue := area * 4 * float64(1+len(c.kernel.Stores)) / float64(c.cluster) / aloneBytes
	if c.cluster > 1 {
		epilogue += area * 4 / 40
	}
	busy := float64(c.slabs())*slab + epilogue
	alone := float64(c.slabs())*max(1.1*slab, 100+slab/2+memoryLatency/float64(c.ahead())) + epilogue + 3*memoryLatency
	if c.cluster > 1 {
		alone += 1.5 * memoryLatency
	}
	return groupCost{resident: c.resident, busy: busy, alone: alone}
}

// copyCycles estimates the copies that each step makes for a schedule.
func (g *generation) copyCycles(c *coreTiles) (cycles float64) {
	for n, s := range c.sides {
		if c.feeds[n].copy == ofOperand && !g.isConstantRead(c.kernel, s.operands[0]) {
			cycles += combineCycles(float64(2*4*c.group.Extent()*s.line.Extent()*c.depth.Extent()), g.device.Multiprocessors)
		}
	}
	return cycles
}
