package c

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

// algorithm is a way to compute a convolution.
type algorithm struct {
	tile   int // of Winograd's algorithm; 1 is the plain sum
	rank   int // of the tile
	cycles float64
}

func (a algorithm) Estimate() float64 { return a.cycles }

func (a algorithm) String() string {
	if a.tile == 1 {
		return "direct"
	}
	return fmt.Sprint("winograd ", a.tile, strings.Repeat(fmt.Sprint("x", a.tile), a.rank-1))
}

// Algorithms trades stores for arithmetic, and picks an algorithm for each convolution.
func (b *backend) Algorithms(p *ir.Program, constant func(*ir.Tensor) bool, choose kernel.Chooser) {
	passes.Recompute(p, constant)
	isFixed := func(c passes.Convolution) bool { return !c.Gradient && constant(c.Filter()) }
	totals := b.convolutionTotals(p, isFixed)
	passes.Winograd(p, func(c passes.Convolution) int {
		fixed := isFixed(c)
		var all []algorithm
		for tile := 1; tile <= c.MaxTile(); tile++ {
			// A layer counts in each call by its share of that call. Deep ones, which wait for their filters, fill a small call.
			cycles := 0.0
			for call, total := range totals {
				cycles += b.convolutionCycles(c, tile, fixed, ir.Sample(call)) * totals[ir.TypicalCall] / total / float64(len(totals))
			}
			candidate := algorithm{tile, len(c.Size), cycles}
			all = keepBest(all, candidate, c.MaxTile(), func(a algorithm) float64 { return a.cycles })
		}
		best := all[0].cycles
		all = slices.DeleteFunc(all, func(a algorithm) bool { return a.tile > 1 && a.cycles > hopeless*best })
		describe := func() string {
			return fmt.Sprint(b.cpu.Name, b.threads, c.Stage.Out.DType(), c.Taps, c.Size, c.Batch, c.Channels, c.Filters, c.Gradient, fixed)
		}
		return kernel.Choose(choose, "algorithm", []string{c.Stage.Layer}, describe, all).tile
	})
}

// convolutionTotals estimates all of p's convolutions in each call, with the tiles that suit that call.
func (b *backend) convolutionTotals(p *ir.Program, isFixed func(passes.Convolution) bool) (totals [ir.LargeCall + 1]float64) {
	passes.Winograd(p, func(c passes.Convolution) int {
		for call := range totals {
			least := math.Inf(1)
			for tile := 1; tile <= c.MaxTile(); tile++ {
				least = min(least, b.convolutionCycles(c, tile, isFixed(c), ir.Sample(call)))
			}
			totals[call] += max(least, 1)
		}
		return 1
	})
	return totals
}

// convolutionCycles estimates a convolution with the given tile. fixed says that its filters are transformed only once.
func (b *backend) convolutionCycles(c passes.Convolution, tile int, fixed bool, call ir.Sample) float64 {
	size := c.Stage.Out.DType().Size()
	lanes := b.cpu.VectorBytes / size
	count, perTile := c.Tiles(tile, call)
	tiles, points := float64(count), float64(perTile)
	channels, filters := float64(kernel.CeilDiv(c.Channels, lanes)), float64(kernel.CeilDiv(c.Filters, lanes))
	weights := points * float64(c.Channels) * filters // in vectors

	cycles := tiles * weights / vectorPipes
	// A small call does little but fetch filters, so for a range it counts even those that one layer's cache would hold.
	if bytes := weights * float64(b.cpu.VectorBytes); bytes > float64(b.cpu.L2) || !ir.ShapeOf(c.Stage.Vars()).IsFixed() {
		cycles += bytes / b.MemoryBytesPerCycle
	}
	if tile == 1 {
		return cycles
	}
	cycles += tiles * points * (channels + filters) * b.ImageTransformCycles
	if !c.Gradient {
		cycles += tiles * points * filters * b.TileOverhead / sumsInTile
	}
	if !fixed {
		cycles += weights * b.FilterTransformCycles
	}
	return cycles
}

// Streams weighs the products that streams repeat, and those that masks spare them, against the traffic of stored scores.
func (b *backend) Streams(a passes.Attention, choose kernel.Chooser) bool {
	const passesPerStream = 2 // over stored scores: the forward ones mostly stay in a pipeline's cache
	lanes := float64(b.cpu.VectorBytes / a.DType.Size())
	softmax, terms := float64(a.Streams)*b.FunctionCycles/lanes, float64(a.Streamed)
	if a.Streams > 2 { // The gradients' two streams are crossed, which spares two of the three products that are repeated.
		terms -= float64(a.Streamed-a.Stored) * 2 / 3
	}
	// A panel of two vectors takes all keys that any of its rows needs, and each row is transposed on its way in and out.
	rows := float64(a.Rows)
	streamed := (a.Live+lanes/rows)*(terms/vectorPipes/lanes+softmax) + terms*transposedElement/rows
	stored := float64(a.Stored)/vectorPipes/lanes + float64(a.Streams*passesPerStream*a.DType.Size())/b.FarBytesPerCycle + b.FunctionCycles/lanes
	options := []passes.Streaming{streamed < stored, streamed >= stored}
	if a.Needed {
		options = []passes.Streaming{true}
	}
	return bool(kernel.Choose(choose, "attention", []string{a.Layer}, func() string { a.Layer = ""; return fmt.Sprint(b.cpu.Name, b.threads, a) }, options))
}
