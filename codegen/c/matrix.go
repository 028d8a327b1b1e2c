package c

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// This file plans contractions for a matrix unit, which multiplies two blocks of up to 16 by 16 words in one instruction.
// A panel of the right operand is a column of such blocks already. A block of the left is any rows that lie at one stride,
// so it is read in place if its height divides the image's lines:
//
//	y[h<14, w<14, f] = sum(r<3, s<3, c<32) dot(x[h+r, w+s, c], k[f, r, s, c])
//
//	=>    for each two lines h, and each 32 filters f
//	        for r, and for t<96 by 16: sums += x[h ..., 0 ..., t ...] * k[f ..., r, t ...]      blocks of 14 rows by 16 terms
//	        y[h ..., w, f ...] = sums[h ..., w], for w<14
const (
	matrixSide = 16 // the most rows, columns and terms of a block
	// A tile is two blocks each way, so that each one loaded is used twice.
	matrixBlocks = 2
	matrixRows   = matrixBlocks * matrixSide

	// In cycles: a row of a block from L2, a vector of sums on its way through memory, and one of the left operand that is packed.
	loadedRowCycles, storedRowCycles, packedVectorCycles = 1.5, 3, 6
)

// matrixShape is how a contraction is cut into the blocks of a matrix unit.
type matrixShape struct {
	height, terms int
	stride        int // of the left operand's rows, in words, or 0 if they are packed
	// An operand passes if it will not be in L1 when it is next used, and so had better not displace the other.
	leftPasses, rightPasses bool
	cycles                  float64
}

func (s matrixShape) Estimate() float64 { return s.cycles }

func (s matrixShape) String() string {
	return fmt.Sprintf("matrices %dx%d, stride %d", s.height, s.terms, s.stride)
}

// productCycles is for one multiplication, which takes as long however few its rows, or else for its share of the loads.
func (s matrixShape) productCycles() float64 {
	return max(matrixSide, float64(s.height+s.terms)*loadedRowCycles/matrixBlocks)
}

// work estimates a contraction's arithmetic and epilogue in the typical call.
func (s matrixShape) work(k *kernel.Kernel, t tiling) float64 {
	rows, across := ir.Usual(t.Rows...), kernel.CeilDiv(ir.Usual(t.Column), matrixSide)
	products := float64(kernel.CeilDiv(rows, s.height) * ir.Volume(k.Over) / s.terms)
	return float64(ir.Usual(t.Groups...)*across) * (products*s.productCycles() + float64(rows)*(storedRowCycles+t.epilogueCycles))
}

// termsDividing returns the most terms that a block can have, if all blocks of a run are alike.
func termsDividing(run int) int {
	terms := matrixSide
	for run%terms != 0 {
		terms--
	}
	return terms
}

// matrixKernel returns the row of microKernels with which a matrix unit can take k's sum, if there is one.
func (g *generation) matrixKernel(k *kernel.Kernel) (row microKernel, ok bool) {
	n := slices.IndexFunc(microKernels, func(m microKernel) bool {
		return m.matrix != "" && len(k.Reductions) == 1 && m.op == k.Reductions[0].Body.Op() && g.cpu.Has(m.feature)
	})
	return microKernels[max(n, 0)], n >= 0
}

// speedup returns how many times as fast as floats a matrix unit does k's arithmetic, or 1 if none can.
func (g *generation) speedup(k *kernel.Kernel) float64 {
	row, ok := g.matrixKernel(k)
	if !ok {
		return 1
	}
	return matrixSpeedup(map[ir.Op]int{ir.OpDot: ir.WordBytes, ir.OpDotHalves: 2}[row.op])
}

func matrixSpeedup(perWord int) float64 {
	return float64(perWord*matrixSide*matrixSide) / vectorPipes / matrixShape{height: matrixSide, terms: matrixSide}.productCycles()
}

// matrixTiling returns the tiling of a contraction on the matrix unit, if there is one that can take it.
func (g *generation) matrixTiling(k *kernel.Kernel, m *contractionModel) (t tiling, ok bool) {
	row, ok := g.matrixKernel(k)
	if !ok || !k.IsProduct() || k.Reductions[0].Body.Args()[0].Key() != m.Left[0].Key() || !g.unit.ReadsConstants(m.Right[0]) ||
		!slices.Contains(m.packings, whole) || m.rows < matrixSide/2 || m.Column.IsLimited() || !ir.ShapeOf(k.Over).IsFixed() {
		return t, false
	}
	address, run := g.unit.LeadingAddress(k, m.Left...), 1
	for _, v := range slices.Backward(kernel.ByStride(k.Over, address)) {
		if run == 1 || address.Scale(v) == run {
			run *= v.Extent()
		}
	}
	t = tiling{
		Contraction: m.Contraction, axis: slices.Index(k.Axes, m.Column), rows: matrixRows, vectors: matrixBlocks, right: whole,
		epilogueCycles: m.epilogue, matrix: row.matrix,
	}
	t.cycles = matrixShape{height: matrixSide, terms: termsDividing(run)}.work(k, t) + m.extra
	return t, true
}

// blockMatrices is block for a matrix unit.
func (g *generation) blockMatrices(s *gemm) {
	g.shapeMatrices(s)
	s.blocking = kernel.Decide(g.decider, s.kernel, "blocking", g.blockings(s), s.tiling, s.shape)
	// The tiles of a panel of rows share its left operand, and so do the taps of a window. All panels share the right.
	_, columnPanels := s.blockShape()
	room, panel := 3*g.cpu.L1/4, ir.Volume(s.kernel.Over)*matrixRows*ir.WordBytes
	keepsLeft := columnPanels > 1 && panel <= room || s.form() == "conv_direct"
	keepsRight := columnPanels*panel <= room && (!keepsLeft || (columnPanels+1)*panel <= room)
	s.shape.leftPasses, s.shape.rightPasses = !keepsLeft, !keepsRight
}

// shapeMatrices chooses between reading the left operand in place and packing it. By now the rows are one variable.
func (g *generation) shapeMatrices(s *gemm) {
	k, left := s.kernel, s.Left[0]
	adopt := func(shape matrixShape) {
		s.shape, s.rows, s.tiling.cycles = shape, matrixBlocks*shape.height, shape.work(k, s.tiling)
	}
	options := []matrixShape{{height: matrixSide, terms: termsDividing(k.Over[len(k.Over)-1].Extent())}}
	if height, stride := g.evenRows(s); height > 0 {
		options = append(options, matrixShape{height: height, terms: options[0].terms, stride: stride})
	}
	for n, shape := range options {
		adopt(shape)
		options[n].cycles = g.blockings(s)[0].cycles
	}
	slices.SortStableFunc(options, func(a, b matrixShape) int { return cmp.Compare(a.cycles, b.cycles) })
	adopt(kernel.Decide(g.decider, k, "matrices", options, s.tiling))
	if !s.Rows[0].Size().Mod(s.shape.height).Equal(ir.Index{}) { // the last block has rows whose sums nothing reads
		g.unit.Overread(left.Tensor(), s.shape.height*s.shape.stride)
	}
}

// evenRows returns the greatest height at which all blocks of the left operand have their rows at one stride, or 0.
func (g *generation) evenRows(s *gemm) (height, stride int) {
	access, row := kernel.AccessOf(s.Left[0]), s.Rows[0]
	address := g.unit.Address(access)
	if !access.Inside().Is(1) || !g.unit.IsFree(access.Tensor) || !kernel.Contiguous(address, s.kernel.Over[len(s.kernel.Over)-1]) {
		return 0, 0
	}
	for height = matrixSide; height > 1; height-- {
		block, within := ir.NewVar("block", kernel.CeilDiv(row.Extent(), height)), ir.NewVar("row", height)
		at := address.Substitute(map[*ir.Var]ir.Index{row: block.Index().Times(height).Add(within.Index())})
		if stride = at.Scale(within); stride > 0 && !at.Sub(within.Index().Times(stride)).Uses(within) {
			return height, stride
		}
	}
	return 0, 0
}
