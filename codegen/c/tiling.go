package c

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// The largest tiles: two vectors by 14 rows fill 32 registers, and one row of 8 hides the latency of its sums.
	maxTileRows, maxTileVectors = 14, sumsInFlight
	// transposingPenalty is on packing a strided operand in each task, when many rows make many tasks that repeat it.
	transposingPenalty = 1.5
)

// packing says how the right operand of a contraction reaches its tiles.
type packing uint8

const (
	inPlace  packing = iota // it is read where it lies
	perBlock                // each task packs the block that it needs
	whole                   // another kernel packs all of it, once if it is constant
)

func (p packing) String() string {
	return [...]string{"in place", "packed by block", "packed whole"}[p]
}

// tiling is the choice of how a contraction uses the registers.
type tiling struct {
	kernel.Contraction
	axis           int // of the column, among the kernel's
	rows, vectors  int // of a tile
	right          packing
	cycles         float64
	packCycles     float64 // of packing the right operand by block, once
	epilogueCycles float64 // for each vector
	matrix         string  // see microKernel
}

func (t tiling) Estimate() float64 { return t.cycles }

func (t tiling) String() string {
	if t.matrix != "" {
		return fmt.Sprintf("column i%d, matrix unit", t.axis)
	}
	return fmt.Sprintf("column i%d, tile %dx%d, right %s", t.axis, t.rows, t.vectors, t.right)
}

// tilings returns the ways to run k as a contraction, best first, or none if a plain loop nest is better.
func (g *generation) tilings(k *kernel.Kernel) []tiling {
	var all []tiling
	var nest *nestModel
	for axis, column := range k.Axes {
		c, ok := kernel.AsContraction(k, column)
		if !ok || ir.Volume(k.Over) < 2 || widest(k).Size() != k.Reductions[0].Body.DType().Size() {
			continue
		}
		if k.HasWords() && !g.suitsWords(c) {
			continue
		}
		if nest == nil {
			nest = g.modelNest(g.unit, k, true)
		}
		if nest.hasDataLanes(column) {
			continue
		}
		m := g.modelContraction(k, c, nest)
		if t, ok := g.matrixTiling(k, m); ok {
			all = keepBest(all, t, maxTilings, tiling.Estimate)
		}
		for vectors := 1; vectors <= min(maxTileVectors, kernel.CeilDiv(column.Extent(), m.lanes)); vectors++ {
			for rows := 1; rows <= min(maxTileRows, m.rows) && m.fits(rows, vectors, g.cpu.Registers); rows++ {
				for _, right := range m.packings {
					t := tiling{c, axis, rows, vectors, right, m.cycles(rows, vectors, right), m.packOnce, m.epilogue, ""}
					all = keepBest(all, t, maxTilings, tiling.Estimate)
				}
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	if _, plain := nest.bestVector(k.Vars()); plain*k.Share(ir.TypicalCall) < all[0].cycles && !k.HasWords() {
		return nil
	}
	return all
}

// suitsWords reports whether the operands of a contraction of words are on the sides that its terms were written for.
func (g *generation) suitsWords(c kernel.Contraction) bool {
	return !slices.ContainsFunc(c.Left, func(x *ir.Expr) bool { return x.Unpacks() || g.unit.ReadsConstants(x) && x.DType() == ir.I32 })
}

// contractionModel estimates the cycles of a contraction with one choice of column.
type contractionModel struct {
	*Costs
	kernel.Contraction
	term                         termCost
	lanes, vectorBytes           int
	groups, rows, columns, depth int
	packings                     []packing
	packCycles                   map[packing]float64
	packOnce                     float64
	inPlacePenalty               float64 // on each load of the right operand
	epilogue                     float64 // for each vector of results
	leftMiss                     float64 // for each term of a panel of rows
	extra                        float64
	enlarged                     float64   // how many times the typical results it reckons with
	anyRows                      []*ir.Var // the rows, if they may be any number, and are not a pipeline's block
	affineRows                   bool      // one pointer serves all rows of a tile
	words                        bool
}

func (g *generation) modelContraction(k *kernel.Kernel, c kernel.Contraction, nest *nestModel) *contractionModel {
	m := &contractionModel{
		Costs: &g.Costs, Contraction: c, term: g.termCost(k, c), lanes: nest.lanes, vectorBytes: g.cpu.VectorBytes, words: k.HasWords(),
		epilogue: nest.outer / float64(ir.Volume(k.Axes)), packCycles: map[packing]float64{},
		groups: ir.Usual(c.Groups...), rows: ir.Usual(c.Rows...), columns: ir.Usual(c.Column), depth: ir.Usual(k.Over...),
	}
	if !ir.ShapeOf(c.Rows).IsFixed() { // a tile that suits many rows serves few nearly as well, but not the other way round
		m.rows = max(m.rows, min(ir.Volume(c.Rows), maxTileRows*maxTileRows))
		if !g.unit.Parallel[k.Loop] && !k.HasWords() && ir.Volume(c.Rows) > 2*maxTileRows {
			m.anyRows = c.Rows
		}
	}
	if c.Column.IsLimited() {
		m.columns = max(m.columns, min(c.Column.Extent(), maxNestVectors*m.lanes))
	}
	m.enlarged = float64(m.rows*m.columns) / float64(ir.Usual(c.Rows...)*ir.Usual(c.Column))
	for n, access := range nest.accesses {
		switch {
		case slices.ContainsFunc(k.Over, access.Uses):
		case access.Uses(c.Column) && !nest.isContiguous(n, c.Column):
			m.epilogue += g.StridedElement * float64(m.lanes)
		default:
			m.epilogue++
		}
	}
	computedOrGuarded := func(x *ir.Expr) bool { return x.Op() != ir.OpRead || !kernel.AccessOf(x).Inside().Is(1) }
	m.affineRows = len(c.Rows) == 1 && !slices.ContainsFunc(c.Left, computedOrGuarded)
	g.modelPackings(k, m)
	m.extra = g.readersCycles(k, c.Column)
	m.leftMiss = g.leftMissCycles(k, c)
	// With a limit across the lanes, half of the last vector is idle on average. Weights could have had them all.
	if c.Column.IsLimited() && g.areWeights(c.Left) && !g.areWeights(c.Right) {
		m.enlarged /= ir.Overall([]*ir.Var{c.Column}, func(call ir.Sample) float64 { return 1 + float64(m.lanes)/2/float64(call.Volume(c.Column)) })
	}
	// With pixels across the lanes, the result's readers meet a layout that they must undo.
	if g.areWeights(c.Left) && !g.areWeights(c.Right) && k.Stores[0].Tensor.Rank() > 3 {
		m.extra += float64(ir.Usual(k.Axes...)) * 2 * g.StridedElement
	}
	return m
}

// leftMissCycles estimates the wait for each term of a large left operand whose terms lie in different pages.
func (g *generation) leftMissCycles(k *kernel.Kernel, c kernel.Contraction) float64 {
	address := g.unit.LeadingAddress(k, c.Left...)
	terms := kernel.ByStride(k.Over, address)
	if kernel.Stride(address, terms[len(terms)-1], 1)*floatBytes < pageBytes || reachOf(c.Left[0])*floatBytes < g.cpu.L2 {
		return 0
	}
	return g.MissCycles
}

// readersCycles estimates what a column costs the kernels that copy k's result to memory of a fixed layout.
func (g *generation) readersCycles(k *kernel.Kernel, column *ir.Var) (cycles float64) {
	for _, s := range k.Stores {
		reader, axis := g.lastReaders[s.Tensor], axisOf(s.Access(), column)
		if reader == nil || reader.Kind != ir.Map || axis < 0 {
			continue
		}
		reads := reader.Reads()
		along := reads[slices.IndexFunc(reads, func(x *ir.Expr) bool { return x.Tensor() == s.Tensor })].Indices()[axis].Vars()
		for _, stored := range reader.Stores {
			if len(along) == 1 && !g.unit.IsFree(stored.Tensor) && kernel.Stride(g.unit.Address(stored.Access()), along[0], 1)*floatBytes > maxInPlaceStride {
				cycles += 2 * g.StridedElement * float64(stored.Tensor.Lengths().Usual())
			}
		}
	}
	return cycles
}

// reach returns how many elements the operands read.
func reach(operands []*ir.Expr, k *kernel.Kernel) (elements int) {
	for _, operand := range operands {
		operand.Walk(func(x *ir.Expr) {
			if x.Op() == ir.OpRead && x.Tensor().Role() != ir.Param {
				elements += k.Reach(kernel.AccessOf(x))
			}
		})
	}
	return elements
}

// modelPackings lists the packings that the right operands allow, with their costs.
func (g *generation) modelPackings(k *kernel.Kernel, m *contractionModel) {
	direct, compact := true, true
	for _, operand := range m.Right {
		perElement, elements := g.StridedElement, float64(ir.Usual(kernel.UsedBy(operand, k.Vars())...))
		contiguous := false
		if operand.Op() == ir.OpRead {
			access := kernel.AccessOf(operand)
			address := g.unit.Address(access)
			if contiguous = isContiguous(address, m.Column, m.lanes) && !access.Inside().Uses(m.Column); contiguous {
				perElement = g.StreamedVector / float64(m.lanes)
			}
			innermost := kernel.ByStride(kernel.UsedBy(operand, k.Over), address)
			if kernel.Stride(address, innermost[len(innermost)-1], 1)*operand.DType().Size() > maxInPlaceStride {
				m.inPlacePenalty = 1
				if reachOf(operand)*floatBytes > g.cpu.L2 { // no prefetcher foresees the first use of a line
					m.packCycles[inPlace] += elements * float64(operand.DType().Size()) / lineBytes * g.MissCycles
				}
			}
		}
		direct = direct && contiguous
		compact = compact && elements <= 2*float64(reachOf(operand)) && (operand.DType().IsFloat() || k.HasWords())
		m.packCycles[perBlock] += perElement * float64(m.groups) * float64(m.depth) * float64(m.columns)
		if !g.isPackedAtSource(k, operand) && !g.unit.ReadsConstants(operand) {
			if k.Loop != nil && !g.unit.VariesByStep(k, operand) {
				elements /= float64(k.Loop.Step.Extent())
			}
			// It is written out and read back, and costs a launch. But no two tasks repeat it.
			m.packCycles[whole] += (perElement+g.StreamedVector/float64(m.lanes)*min(1, elements*floatBytes/float64(g.cpu.L2)))*elements + minTaskCycles/4
		}
	}
	m.packOnce = m.packCycles[perBlock]
	// With few columns the tasks share them, and each packs them again.
	m.packCycles[perBlock] *= max(1, float64(g.tasksFor(k, math.Inf(1)))/float64(m.groups*kernel.CeilDiv(m.columns, maxNestVectors*m.lanes)))
	if !direct && m.rows > m.columns {
		m.packCycles[perBlock] *= transposingPenalty
	}
	if compact {
		m.packings = append(m.packings, whole)
	}
	if direct {
		m.packings = append(m.packings, inPlace)
	}
	m.packings = append(m.packings, perBlock)
}

// reachOf returns the size of the largest tensor that x reads.
func reachOf(x *ir.Expr) (elements int) {
	x.Walk(func(node *ir.Expr) {
		if node.Op() == ir.OpRead {
			elements = max(elements, node.Tensor().Lengths().Usual())
		}
	})
	return elements
}

// fits reports whether a tile's sums, operands and temporaries all have registers.
func (m *contractionModel) fits(rows, vectors, registers int) bool {
	operands := vectors*m.term.ofVector + m.term.ofAll
	if rows == 1 && m.Unpacking == 0 {
		operands = m.term.ofVector + m.term.ofAll
	}
	const pointerRegisters = 8 // of the 16 general ones, those that are free to follow a row each
	return rows*vectors*m.term.ofSum+operands <= registers && (m.affineRows || rows <= pointerRegisters)
}

func (m *contractionModel) cycles(rows, vectors int, right packing) float64 {
	total, allVectors := 0.0, kernel.CeilDiv(m.columns, m.lanes)
	panels, scale := [][2]int{{rows, m.rows / rows}, {m.rows % rows, 1}}, 1.0
	if m.anyRows != nil { // The last tile repeats, on average, half the rows by which its heights differ.
		repeated := float64(rows-1) / lastHeights / 2
		waste := ir.Overall(m.anyRows, func(call ir.Sample) float64 { return 1 + repeated/float64(call.Volume(m.anyRows...)) })
		panels, scale = [][2]int{{rows, 1}}, waste*float64(m.rows)/float64(rows)
	}
	for _, down := range panels {
		for _, across := range [][2]int{{vectors, allVectors / vectors}, {allVectors % vectors, 1}} {
			total += m.tileCycles(down[0], across[0], right) * float64(down[1]) * float64(across[1]) * scale
		}
	}
	total += m.leftMiss * float64(m.depth) * float64(kernel.CeilDiv(m.rows, rows))
	return total*float64(m.groups)/m.enlarged + m.packCycles[right] + m.extra
}

func (m *contractionModel) tileCycles(rows, vectors int, right packing) float64 {
	if rows*vectors == 0 {
		return 0
	}
	arithmetic := (float64(rows*vectors)*m.term.perSum + float64(rows)*m.term.perRow + float64(vectors)*m.term.perVector) / vectorPipes
	loads := float64(rows*len(m.Left)+vectors*len(m.Right)) / vectorPipes
	streaming := float64(vectors*len(m.Right)*m.vectorBytes) / m.L2BytesPerCycle
	if right == inPlace {
		streaming *= 1 + 2*m.inPlacePenalty
	}
	issue := (arithmetic+loads)*vectorPipes/issueWidth + 1
	if m.words { // Panels one vector wide are separate streams, which L2 serves at twice the rate.
		streaming /= 2
	}
	sixth := func(x float64) float64 { return x * x * x * x * x * x }
	// A resource that is nearly the bottleneck costs something too.
	step := math.Cbrt(math.Sqrt(sixth(arithmetic) + sixth(loads) + sixth(streaming) + sixth(issue) + sixth(addLatency)))
	return step*float64(m.depth) + m.TileOverhead + m.epilogue*float64(rows*vectors)
}
