package c

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// gemm is the schedule of a contraction, after BLIS. Rows and columns are cut into panels, and where two panels
// cross is a tile, whose sums stay in registers. With tiles of 6 rows by 2 vectors of 8 lanes:
//
//	y[i, j] = sum(k) x[i, k] * w[k, j]    =>    for each block of terms         its part of w stays in L2
//	                                              for each panel of 6 rows      which stays in L1
//	                                                for each panel of 16 columns
//	                                                  for k: sum_r_v += x[i+r, k] * w[k, j+8*v ...], for r<6, v<2
//
// A task is a block of row panels by a block of column panels. The last panel each way may be narrower, and gets tiles of its own.
type gemm struct {
	kernel     *kernel.Kernel
	lanes      int
	prefetched []prefetched
	distant    []kernel.Access // of the epilogue
	unroll     unrolling
	tiling
	blocking
}

// prefetched is a large operand that is read in place, and whose terms follow one another in memory as short rows.
type prefetched struct {
	read   *ir.Expr
	stride int // in elements
}

// form tells a direct convolution, which reads its windows in place, from a matrix product.
func (s *gemm) form() string {
	if !s.packLeft && slices.ContainsFunc(s.kernel.Over, s.slides) {
		return "conv_direct"
	}
	return "gemm"
}

// slides reports whether one row reads, at one value of v, what another reads at the next.
func (s *gemm) slides(v *ir.Var) bool {
	return len(s.Rows) > 0 && slices.ContainsFunc(s.Left[0].Indices(), func(i ir.Index) bool { return i.Uses(v) && i.Uses(s.Rows[0]) })
}

func (s *gemm) String() string {
	if s.depth == 0 { // it is not blocked yet
		return s.tiling.String()
	}
	if s.unroll != termsUnrolled {
		return s.tiling.String() + ", " + s.blocking.String() + ", " + s.unroll.String()
	}
	return s.tiling.String() + ", " + s.blocking.String()
}

// review finds the contraction again after its kernel has changed.
func (s *gemm) review()    { s.Contraction, _ = kernel.AsContraction(s.kernel, s.Column) }
func (s *gemm) tasks() int { return ir.Volume(s.Groups) * s.rowBlocks * s.columnBlocks }

func (s *gemm) dtype() ir.DType   { return s.kernel.Reductions[0].Body.DType() }
func (s *gemm) width() int        { return s.vectors * s.lanes }
func (s *gemm) rowPanels() int    { return kernel.CeilDiv(ir.Volume(s.Rows), s.rows) }
func (s *gemm) columnPanels() int { return kernel.CeilDiv(s.Column.Extent(), s.width()) }

// gemmTask emits one task of a gemm.
type gemmTask struct {
	*gemm
	*emit.Emitter
	// The reduction's variables are those that a depth block fixes, one that it has a chunk of, and those that it has all of.
	cut, chunk  int
	depthBlocks int
	depthBlock  ir.Index
	block       emit.Point // the group, and the fixed variables
	start       ir.Index   // of the chunk
	term        ir.Index   // the position of a term within the block
	body        *ir.Expr   // of the reduction, reading packed operands
	// Packed operands and partial results are indexed by these, relative to the task.
	rowInTile, panelInBlock, columnInPanel *ir.Var
	packedLeft, packedRight                []kernel.Store
	partial                                *ir.Tensor
}

func (s *gemm) emit(e *emit.Emitter) {
	t := &gemmTask{gemm: s, Emitter: e, body: s.kernel.Reductions[0].Body}
	t.cutDepth()
	t.reserveScratch()
	e.Fragment("cpu/gemm.c", "task", cast.Holes{
		"row_blocks": emit.Number(s.rowBlocks), "column_blocks": emit.Number(s.columnBlocks), "depth_blocks": emit.Number(t.depthBlocks),
		"groups": emit.Number(ir.Volume(s.Groups)), "by_rows": cast.Bool(s.byRows),
		"row_panels": emit.Number(s.rowPanels()), "column_panels": emit.Number(s.columnPanels()),
		"pack_right": e.Sealed(t.packRight),
		"row_panel":  e.Sealed(func() { t.panels("row", ir.Volume(s.Rows), s.rows, t.rowPanel) }),
	})
}

func (t *gemmTask) cutDepth() {
	over := t.kernel.Over
	for ir.Volume(over[t.cut+1:]) > t.blocking.depth {
		t.cut++
	}
	extent := over[t.cut].Extent()
	chunks := kernel.CeilDiv(extent, t.blocking.depth/ir.Volume(over[t.cut+1:]))
	t.chunk = kernel.CeilDiv(extent, chunks)
	chunks = kernel.CeilDiv(extent, t.chunk)
	t.depthBlocks = ir.Volume(over[:t.cut]) * chunks

	t.depthBlock = t.Counter("depth", t.depthBlocks)
	digits := ir.Unflatten(t.depthBlock, append(ir.Extents(over[:t.cut]), chunks))
	groups := ir.Unflatten(t.Counter("group", ir.Volume(t.Groups)), ir.Extents(t.Groups))
	t.block = ir.Bind(slices.Concat(t.Groups, over[:t.cut]), slices.Concat(groups, digits))
	t.start = digits[t.cut].Times(t.chunk)
	t.term = ir.Flatten(ir.Indices(over[t.cut:]), ir.Extents(over[t.cut:])).Sub(t.start.Times(ir.Volume(over[t.cut+1:])))
}

func (t *gemmTask) termsInBlock() int { return t.chunk * ir.Volume(t.kernel.Over[t.cut+1:]) }

func (t *gemmTask) reserveScratch() {
	terms, panels := t.termsInBlock(), kernel.CeilDiv(t.columnPanels(), t.columnBlocks)
	t.rowInTile, t.panelInBlock, t.columnInPanel = ir.NewVar("row", t.rows), ir.NewVar("panel", panels), ir.NewVar("column", t.width())
	pack := func(name string, operands []*ir.Expr, shape []int, at ...ir.Index) (stores []kernel.Store) {
		for _, operand := range operands {
			if operand.DType() == t.dtype() || operand.DType() == ir.I32 && t.kernel.HasWords() {
				packed := t.Reserve(name, operand.DType(), shape...)
				t.body = kernel.Replace(t.body, operand, packed.At(at...))
				stores = append(stores, kernel.Store{Tensor: packed, At: at, Value: operand})
			}
		}
		return stores
	}
	if t.right == perBlock {
		// An odd length puts the panels in different cache sets.
		t.packedRight = pack("packed_rhs", t.Right, []int{panels, terms | 1, t.width()}, t.panelInBlock.Index(), t.term, t.columnInPanel.Index())
	}
	if t.packLeft {
		t.packedLeft = pack("packed_lhs", t.Left, []int{terms, kernel.CeilDiv(t.rows, t.gemm.lanes) * t.gemm.lanes}, t.term, t.rowInTile.Index())
	}
	if t.depthBlocks > 1 {
		t.partial = t.Reserve("partial", t.dtype(), kernel.CeilDiv(t.rowPanels(), t.rowBlocks), panels, t.rows, t.width())
	}
}

// panels builds the code for the panel that a C variable numbers: once for whole panels, and once for a narrower last one.
func (t *gemmTask) panels(counter string, extent, size int, build func(first ir.Index, size int)) {
	whole, rest := extent/size, extent%size
	isWhole := cast.Binary("<", cast.Name(counter), emit.Number(whole))
	if whole == 0 || rest == 0 {
		isWhole = cast.Bool(rest == 0)
	}
	t.Branch(isWhole, func() { build(t.Counter(counter, whole).Times(size), size) }, func() { build(ir.Fixed(whole*size), rest) })
}

// relative returns a template's counter less its first value in this task.
func (t *gemmTask) relative(counter string, extent int) ir.Index {
	v := ir.NewVar(counter, extent)
	t.BindTo(v, cast.Binary("-", cast.Name(counter), cast.Name(counter+"_first")))
	return v.Index()
}

// terms emits the loops over the terms of a depth block. enter sees each variable once it has its value.
func (t *gemmTask) terms(unroll int, enter func(v *ir.Var), build func()) {
	var from func(level int)
	from = func(level int) {
		if level == len(t.kernel.Over) {
			build()
			return
		}
		v, factor := t.kernel.Over[level], 1
		first, end := emit.Number(0), emit.Number(v.Extent())
		if level == t.cut {
			first, end = t.Index(t.start).Expr, t.Index(t.start.Plus(t.chunk)).Expr
			if v.Extent()%t.chunk != 0 {
				end = cast.Call("smaller", end, emit.Number(v.Extent()))
			}
		}
		if level == len(t.kernel.Over)-1 {
			if factor = unroll; v.Extent() < 2*unroll {
				factor = v.Extent()
			}
		}
		t.Loop(v, first, end, factor, func() {
			enter(v)
			from(level + 1)
		})
	}
	from(t.cut)
}

func (t *gemmTask) packRight() {
	for _, s := range t.packedRight {
		copyPanel := func(first ir.Index, width int) {
			p := emit.With(t.block, t.panelInBlock, t.relative("column", t.panelInBlock.Extent()))
			for _, vector := range t.VectorsFrom(ir.Index{}, width) {
				t.Store(s.Substitute(emit.With(emit.With(p, t.columnInPanel, vector), t.Column, first.Add(vector))))
			}
		}
		eachPanel := func(build func(ir.Index, int)) {
			panel := t.Sealed(func() { t.panels("column", t.Column.Extent(), t.width(), build) })
			t.Statement(cast.For("column", cast.Name("column_first"), cast.Name("column_end"), 1, panel))
		}
		// Either way, the source is read in order.
		if s.Value.Op() == ir.OpRead && isContiguous(t.Unit.Address(kernel.AccessOf(s.Value)), t.Column, t.gemm.lanes) {
			t.terms(1, func(*ir.Var) {}, func() { eachPanel(copyPanel) })
		} else {
			eachPanel(func(first ir.Index, width int) { t.terms(1, func(*ir.Var) {}, func() { copyPanel(first, width) }) })
		}
	}
}

// atRow returns the point of one row, or of a vector of rows, of the panel that starts at first.
func (t *gemmTask) atRow(first, row ir.Index) emit.Point {
	p := emit.With(t.block, t.rowInTile, row)
	if len(t.Rows) > 0 {
		p[t.Rows[0]] = first.Add(row)
	}
	return p
}

func (t *gemmTask) rowPanel(firstRow ir.Index, rows int) {
	t.Fragment("cpu/gemm.c", "row_panel", cast.Holes{
		"pack_left": t.Sealed(func() {
			for _, s := range t.packedLeft {
				t.terms(1, func(*ir.Var) {}, func() {
					for _, row := range t.leftPieces(s, firstRow, rows) {
						t.Store(s.Substitute(t.atRow(firstRow, row)))
					}
				})
			}
		}),
		"tile": t.Sealed(func() {
			t.panels("column", t.Column.Extent(), t.width(), func(firstColumn ir.Index, columns int) {
				(&tile{gemmTask: t, firstRow: firstRow, height: rows, firstColumn: firstColumn, columns: columns}).emit()
			})
		}),
	})
}

// leftPieces covers the rows of a panel with vectors if they are adjacent in memory, and else one by one.
func (t *gemmTask) leftPieces(s kernel.Store, firstRow ir.Index, rows int) []ir.Index {
	vectors := t.VectorsFrom(ir.Index{}, rows)
	read, lane := s.Value.Substitute(t.atRow(firstRow, vectors[0])), t.LaneAmong(vectors[0].Vars())
	if read.Op() == ir.OpRead && lane != nil && kernel.Contiguous(t.Unit.Address(kernel.AccessOf(read)), lane) {
		return vectors
	}
	return emit.FixedIndices(rows)
}
