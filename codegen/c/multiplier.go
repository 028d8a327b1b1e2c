package c

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
)

// microKernel is one way to multiply the bytes of two vectors of words. Its C is in templates/cpu/dots.c.
// Everything else about a product of bytes is the same for all of them, and for floats; see gemm.
type microKernel struct {
	feature string // that the processor must have
	op      ir.Op
	largest int // of the products for which it is exact
	emit.Multiplication
	// Instructions: for each dot, and the multiplications among them; for each run of dots; to prepare each operand.
	perDot, multiplications, perRun, perOperand int
	// Registers: for each operand, and beside those.
	copies, spare int
	// matrix, in place of all that, names the multiplication of a matrix unit; see matrixTiling.
	matrix string
}

const (
	anyProduct   = math.MaxUint8 * -math.MinInt8
	smallProduct = math.MaxInt16 / 2 // two fit 16 bits
)

// microKernels lists the fastest first, and then those of matrix units, which take only some contractions.
var microKernels = []microKernel{
	{"avx512vnni", ir.OpDot, anyProduct, emit.Multiplication{Dot: "dot_avx512_vnni"}, 1, 1, 0, 0, 1, 0, ""},
	{"avxvnni", ir.OpDot, anyProduct, emit.Multiplication{Dot: "dot_avx_vnni"}, 1, 1, 0, 0, 1, 0, ""},
	{"avx2", ir.OpDot, smallProduct, emit.Multiplication{Pairs: "pairs_avx2", Add: "add_pairs", Widen: "widen_avx2"}, 2, 1, 1, 0, 1, 2, ""},
	{"avx2", ir.OpDot, anyProduct, emit.Multiplication{Dot: "dot_avx2"}, 4, 2, 0, 2, 2, 2, ""},
	{"i8mm", ir.OpDot, anyProduct, emit.Multiplication{Dot: "dot_i8mm"}, 1, 1, 0, 0, 1, 0, ""},
	{"dotprod", ir.OpDotSigned, anyProduct, emit.Multiplication{Dot: "dot_signed_neon"}, 1, 1, 0, 0, 1, 0, ""},
	{"", ir.OpDot, anyProduct, emit.Multiplication{Dot: "dot_portable"}, 12, 2, 0, 2, 2, 3, ""},
	{"avx512bf16", ir.OpDotHalves, anyProduct, emit.Multiplication{Dot: "dot_avx512_bf16"}, 1, 1, 0, 0, 1, 0, ""},
	{feature: "amx", op: ir.OpDot, matrix: "matrices_dot_bytes"},
	{feature: "amx", op: ir.OpDotHalves, matrix: "matrices_dot_halves"},
}

// microKernel returns the fastest that the processor has and that passes a test.
func (b *backend) microKernel(suits func(microKernel) bool) microKernel {
	return microKernels[slices.IndexFunc(microKernels, func(m microKernel) bool { return (m.feature == "" || b.cpu.Has(m.feature)) && suits(m) })]
}

// multiplications names the C functions of the micro-kernels that a processor has for vectors of so many lanes.
func multiplications(cpu host.CPU, lanes int) (names []string) {
	for _, m := range microKernels {
		if m.feature == "" || cpu.Has(m.feature) && lanes*ir.WordBytes == cpu.VectorBytes {
			names = append(names, m.Dot, m.Pairs, m.Add, m.Widen)
		}
	}
	return names
}

// Multiplier asks for the bytes that the fastest micro-kernel takes.
func (b *backend) Multiplier(choose kernel.Chooser) passes.Multiplier {
	best := b.microKernel(func(microKernel) bool { return true })
	levels, halves := min(math.MaxInt8, best.largest/math.MaxUint8), b.cpu.Has("avx512bf16")
	speedup := func(bits int) float64 {
		const dotsInBlock = 8
		if bits > 8 && b.cpu.Has("amx") {
			return matrixSpeedup(ir.WordBits / bits)
		}
		if bits > 8 {
			return map[bool]float64{false: 1, true: 2}[halves]
		}
		m := best
		m.Run = m.largest / (levels * (1<<bits - 1))
		return dotsInBlock * ir.WordBytes / b.dotTime(m, dotsInBlock)
	}
	return passes.Multiplier{
		Op: best.op, Levels: levels, Halves: halves, Speedup: speedup, CacheBytes: b.cpu.L2,
		PrefersFloats: func(c passes.Convolution, bits int) bool { return bool(b.chooseArithmetic(c, speedup(bits), choose)) },
	}
}

// dotTime returns the time of some dots, in multiply-adds of floats.
func (b *backend) dotTime(m microKernel, dots int) float64 {
	runs := kernel.CeilDiv(dots, max(m.Run, 1))
	all, multiplications := float64(dots*m.perDot+runs*m.perRun)*integerShare, float64(dots*m.multiplications+runs*m.perRun)
	if b.cpu.OneMultiplier {
		return max(all, multiplications*vectorPipes)
	}
	return max(all, multiplications)
}

// inFloats is the choice of how to compute a quantised convolution that has a Winograd algorithm.
type inFloats bool

func (f inFloats) String() string { return map[inFloats]string{false: "words", true: "floats"}[f] }

// chooseArithmetic takes floats only for a clear gain, since their transformed filters take 16 times the memory.
func (b *backend) chooseArithmetic(c passes.Convolution, speedup float64, choose kernel.Chooser) inFloats {
	const clearGain = 1.25
	tiles, points := c.Tiles(1, ir.TypicalCall)
	lanes := b.cpu.VectorBytes / floatBytes
	integers := float64(tiles*points*c.Channels*kernel.CeilDiv(c.Filters, lanes)) / vectorPipes / speedup
	floats := math.Inf(1)
	for tile := 2; tile <= c.MaxTile(); tile++ {
		floats = min(floats, b.convolutionCycles(c, tile, true, ir.TypicalCall))
	}
	options := []inFloats{clearGain*floats < integers, clearGain*floats >= integers}
	if floats > integers {
		options = options[:1]
	}
	describe := func() string {
		return fmt.Sprint(b.cpu.Target(), b.threads, c.Taps, c.Size, c.Batch, c.Channels, c.Filters)
	}
	return kernel.Choose(choose, "arithmetic", []string{c.Stage.Layer}, describe, options)
}

// microKernelFor returns the fastest micro-kernel that is exact for a dot.
func (b *backend) microKernelFor(dot *ir.Expr) microKernel {
	largest := max(int(dot.Number()), 1)
	m := b.microKernel(func(m microKernel) bool { return m.op == dot.Op() && m.largest >= largest })
	m.Run = m.largest / largest
	return m
}

// termCost is what one term asks of a tile.
type termCost struct {
	// Vector instructions: for each sum, and to prepare the operands of each row and of each vector of columns.
	perSum, perRow, perVector float64
	// Registers likewise, with those that do not grow with the tile.
	ofSum, ofVector, ofAll int
}

// integerShare is the time of an integer instruction in multiply-adds, since one more pipe can take it.
const integerShare = vectorPipes / (vectorPipes + 1)

func (b *backend) termCost(k *kernel.Kernel, c kernel.Contraction) termCost {
	body := k.Reductions[0].Body
	dots := slices.DeleteFunc(slices.Clone(ir.Nodes(body)), func(x *ir.Expr) bool { return !x.Op().IsDot() })
	cost, unpacking := termCost{perVector: float64(c.Unpacking) * integerShare, ofSum: 1}, min(c.Unpacking, 1)
	switch {
	case !k.HasWords():
		cost.perSum, cost.ofVector, cost.ofAll = float64(c.Work), len(c.Right), len(c.Left)+min(2*(c.Work-1), 4)
	case len(dots) == 0: // one product at a time
		cost.perSum, cost.ofVector, cost.ofAll = float64(len(c.Left)), len(c.Right)+1, 3
	default:
		m, count := b.microKernelFor(dots[0]), float64(len(dots))
		cost.perSum = b.dotTime(m, len(dots))
		cost.perRow = count * float64(m.perOperand) * integerShare
		cost.perVector += cost.perRow
		cost.ofVector, cost.ofAll = m.copies+unpacking, m.copies+m.spare+unpacking
		scaled := !emit.IsSumOfDots(body)
		if scaled { // a block's own sum is converted and scaled
			cost.perSum += 3
		}
		if scaled || m.Run > 1 && len(dots) > 1 {
			cost.ofSum++
		}
	}
	return cost
}
