package gpu

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// fragmentRows is the rows of a warp, and fragmentTeam the threads that share two of them.
	fragmentRows, fragmentTeam = 16, 4
	// sliceBytes is the part of a line that one instruction multiplies.
	sliceBytes = 32
	// streamSlots is the most that pay: other groups hide the copies as well.
	streamSlots = 3
	// tileAlignment is that of the pattern by which a tile's pieces are permuted.
	tileAlignment = 8 * lineBytes
)

// coreStream is the schedule of a stream of products on tensor cores. The first product leaves
// a warp's scores in the registers from which the second takes its weights:
//
//	for each panel of 128 rows, a group:     start to copy its queries, and the first blocks
//	  for each block of 64 keys:             wait for it; start to copy a later one
//	    s = q * k                            32 scores of 2 rows in each thread
//	    top = max(top, s); y *= rescaling    4 threads agree on a row
//	    y += exp(s - top) * v
type coreStream struct {
	streaming
	*products
	// warpGroups picks wgmma over mma.sync, and narrow bf16 over TF32.
	warpGroups, narrow bool
	slots              int
}

// coreStreams returns the ways to run a streamed kernel on tensor cores.
func (g *generation) coreStreams(k *kernel.Kernel) (options []option) {
	c := coreStream{streaming: streaming{kernel: k, team: fragmentTeam}, warpGroups: g.device.Capability == hopper, narrow: g.precision == BF16}
	if c.products = asProducts(k); c.products == nil || g.precision == Exact {
		return nil
	}
	if slices.ContainsFunc(slices.Concat(c.factors[:]...), func(o kernel.Operand) bool { return o.Along.IsLimited() }) {
		return nil
	}
	for _, c.rows = range []int{128, 64} {
		for _, c.block = range []int{64, 128, 32} {
			if c.registers() > maxRegisters {
				continue
			}
			most := max(1, min(maxResident, registerFile/c.registers()/c.threads()))
			for c.resident = most; c.resident >= 1; c.resident-- {
				room := (g.device.SharedBytes+reservedBytes)/c.resident - reservedBytes
				if c.slots = min(streamSlots, (room-c.rowsBytes())/c.slotBytes()); c.slots >= 2 {
					option := c
					busy, alone := c.blockCycles()
					option.cycles = g.streamCycles(&option.streaming, busy, alone)
					options = append(options, &option)
					break
				}
			}
		}
	}
	return options
}

func (c *coreStream) threads() int { return c.rows / fragmentRows * warp }

func (c *coreStream) form() string {
	if c.warpGroups {
		return "wgmma_stream"
	}
	return "mma_stream"
}

func (c *coreStream) String() string {
	return fmt.Sprintf("%s of %dx%d, %d stages, %d resident", c.form(), c.rows, c.block, c.slots, c.resident)
}

func (c *coreStream) geometry() Geometry {
	return Geometry{Tasks: c.tasks(), Threads: c.threads(), Resident: c.resident}
}

func (c *coreStream) elementBytes() int {
	if c.narrow {
		return wordBytes / 2
	}
	return wordBytes
}

// mixesByWarpGroups reports whether wgmma takes the second product too.
func (c *coreStream) mixesByWarpGroups() bool { return c.warpGroups && c.narrow }

func (c *coreStream) slices(along *ir.Var) int {
	return kernel.CeilDiv(along.Extent()*c.elementBytes(), sliceBytes)
}

func (c *coreStream) chunks(along *ir.Var) int {
	return kernel.CeilDiv(along.Extent()*c.elementBytes(), lineBytes)
}

// sums returns how many a thread has of each reduction with columns.
func (c *coreStream) sums() int {
	multiple := 16
	if c.mixesByWarpGroups() {
		multiple = lineBytes / c.elementBytes()
	}
	return roundUp(c.kernel.Stream.Column.Extent(), multiple) * fragmentRows / warp
}

// offset returns where the tile of a side's n'th factor starts, among those of the rows or in a slot.
func (c *coreStream) offset(side, n int) (bytes int) {
	for _, o := range c.factors[side][:n] {
		bytes += c.chunks(o.Along) * [2]int{c.rows, c.block}[side] * lineBytes
	}
	return bytes
}

func (c *coreStream) rowsBytes() int { return c.offset(ofRows, len(c.factors[ofRows])) }

// slotBytes has room for the keys' tiles, and then their values.
func (c *coreStream) slotBytes() int {
	return roundUp(c.offset(ofKeys, len(c.factors[ofKeys]))+len(c.keyValues())*c.block*wordBytes, tileAlignment)
}

// terms returns what is computed for each score: the bodies without columns, and the weights of the others.
func (c *coreStream) terms() []*ir.Expr {
	terms := bodiesOf(c.kernel)
	for _, m := range c.mixes {
		terms[m.reduction] = m.weight
	}
	return terms
}

// keyValues returns the terms' reads of one float for each key, such as a gradient's of the maxima. They travel with the keys' tiles.
func (c *coreStream) keyValues() []*ir.Expr {
	return slices.DeleteFunc(kernel.ReadsOf(c.terms()...), func(read *ir.Expr) bool {
		return read.DType() != ir.F32 || read.Number() != 0 || !read.Uses(c.kernel.Stream.Key) || read.Uses(c.kernel.Stream.Row)
	})
}

// fragmentRegisters hold the operands that mma.sync is about to take.
const fragmentRegisters = 16

// registers estimates how many a thread needs. The weights take the place of the scores.
func (c *coreStream) registers() int {
	registers := len(c.scores)*c.block*fragmentRows/warp + loopRegisters
	if !c.mixesByWarpGroups() {
		registers += fragmentRegisters
	}
	for range c.mixes {
		registers += c.sums()
	}
	return registers
}

// blockCycles estimates how long a block keeps its multiprocessor from other groups, and how long it takes with no other.
func (c *coreStream) blockCycles() (busy, alone float64) {
	const (
		termsPerCycle = 4096 // for each byte of an element
		// Instructions of a thread, for each score and for the block.
		perScore, perBlock = 6, 150
		waitCycles         = 300
	)
	terms := 0
	for _, inner := range c.kernel.Stream.Inner {
		terms += inner.Depth.Extent()
	}
	instructions := perScore*len(c.scores)*c.block*fragmentRows/warp + perBlock
	for range c.mixes {
		terms, instructions = terms+c.sums()*warp/fragmentRows, instructions+c.sums()
	}
	multiply, issue := float64(c.rows*c.block*terms*c.elementBytes())/termsPerCycle, float64(instructions*c.threads())/lanes
	return overlap(waitsExposed/2, multiply, issue, float64(c.slotBytes())/copiedBytesPerCycle), multiply + issue + waitCycles
}
