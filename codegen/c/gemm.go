package c

import (
	"cmp"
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
	farRows    *ir.Expr        // a left operand; see prefetchNextRows
	unroll     unrolling
	narrow     bool        // the right operand lies in panels one vector wide; see packWhole
	shape      matrixShape // if the tiling is a matrix unit's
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
	if s.matrix != "" {
		return s.tiling.String() + ", " + s.shape.String() + ", " + s.blocking.String()
	}
	if s.unroll != termsUnrolled {
		return s.tiling.String() + ", " + s.blocking.String() + ", " + s.unroll.String()
	}
	return s.tiling.String() + ", " + s.blocking.String()
}

// review finds the contraction again after its kernel has changed.
func (s *gemm) review() { s.Contraction, _ = kernel.AsContraction(s.kernel, s.Column) }
func (s *gemm) tasks() ir.Index {
	return s.groups().Mul(s.rowBlocks(s.rowPanels())).Times(s.columnBlocks)
}

func (s *gemm) dtype() ir.DType        { return s.kernel.Reductions[0].Body.DType() }
func (s *gemm) width() int             { return s.vectors * s.lanes }
func (s *gemm) groups() ir.Index       { return ir.ShapeOf(s.Groups).Len() }
func (s *gemm) rowPanels() ir.Index    { return ir.ShapeOf(s.Rows).Len().CeilDiv(s.rows) }
func (s *gemm) columnPanels() ir.Index { return s.Column.Size().CeilDiv(s.width()) }

// results returns the accesses of the epilogue that have an element for each result.
func (s *gemm) results() []kernel.Access {
	return slices.DeleteFunc(s.kernel.Accesses(), func(a kernel.Access) bool { return len(kernel.UsedBy(a, s.kernel.Axes)) < len(s.kernel.Axes) })
}

// blockShape returns the most panels of rows, and of columns, that a task has.
func (s *gemm) blockShape() (rows, columns int) {
	rows = cmp.Or(s.blockHeight, kernel.CeilDiv(s.rowPanels().Extent(), s.rowParts))
	return rows, kernel.CeilDiv(s.columnPanels().Extent(), s.columnBlocks)
}

// gemmTask emits one task of a gemm.
type gemmTask struct {
	*gemm
	*emit.Emitter
	// The reduction's variables are those that a depth block fixes, one that it has a chunk of, and those that it has all of.
	cut, chunk  int
	depthBlocks ir.Index // at least 1, for the epilogue of an empty sum
	hasTerms    *ir.Expr
	depthBlock  ir.Index
	block       emit.Point // the group, and the fixed variables
	start       ir.Index   // of the chunk
	term        ir.Index   // the position of a term within the block
	body        *ir.Expr   // of the reduction, reading packed operands
	// Packed operands and partial results are indexed by these, relative to the task.
	rowInTile, panelInBlock, columnInPanel *ir.Var
	packedLeft, packedRight                []kernel.Store
	partial                                *ir.Tensor
	repeatsRows                            bool // see eachHeight
}

func (s *gemm) emit(e *emit.Emitter) {
	t := &gemmTask{gemm: s, Emitter: e, body: s.kernel.Reductions[0].Body}
	t.cutDepth()
	tiles := t.tiles
	if s.matrix != "" {
		tiles = (&matrixTask{gemmTask: t}).emit
	}
	e.Fragment("cpu/gemm.c", "task", cast.Holes{
		"row_blocks": e.Index(s.rowBlocks(s.rowPanels())).Expr, "column_blocks": emit.Number(s.columnBlocks),
		"groups": e.Index(s.groups()).Expr, "by_rows": cast.Bool(s.byRows),
		"row_panels": e.Index(s.rowPanels()).Expr, "column_panels": e.Index(s.columnPanels()).Expr,
		"tiles": e.Sealed(tiles),
	})
}

func (t *gemmTask) tiles() {
	t.reserveScratch()
	t.Fragment("cpu/gemm.c", "tiles", cast.Holes{
		"depth_blocks": t.Index(t.depthBlocks).Expr, "pack_right": t.Sealed(t.packRight), "row_panel": t.Sealed(t.eachHeight),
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
	outer := append(slices.Clone(over[:t.cut]), ir.NewVarBelow("chunk", over[t.cut].Size().CeilDiv(t.chunk)))
	if t.chunk == extent {
		outer[t.cut] = ir.NewVar("chunk", 1)
	}
	blocks := ir.ShapeOf(outer).Len()
	t.depthBlocks, t.hasTerms = blocks.Max(ir.Fixed(1)), ir.Below(ir.Index{}, blocks)

	t.depthBlock = t.CounterBelow("depth", blocks)
	t.block = emit.Join(kernel.Digits(t.depthBlock, outer), kernel.Digits(t.CounterBelow("group", t.groups()), t.Groups))
	t.start = t.block[outer[t.cut]].Times(t.chunk)
	t.term = ir.Flatten(ir.Indices(over[t.cut:]), ir.Extents(over[t.cut:])).Sub(t.start.Times(ir.Volume(over[t.cut+1:])))
}

func (t *gemmTask) termsInBlock() int { return t.chunk * ir.Volume(t.kernel.Over[t.cut+1:]) }

func (t *gemmTask) reserveScratch() {
	terms := t.termsInBlock()
	rowPanels, panels := t.blockShape()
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
	if t.depthBlocks.Extent() > 1 {
		t.partial = t.Reserve("partial", t.dtype(), rowPanels, panels, t.rows, t.width())
	}
}

// panels builds the code for the panel that a C variable numbers: once for whole panels, and once for a narrower last one.
func (t *gemmTask) panels(counter string, length ir.Index, size int, build func(first, size ir.Index)) {
	whole := length.Div(size)
	isWhole, rest := cast.Binary("<", cast.Name(counter), t.Index(whole).Expr), length.Sub(whole.Times(size))
	if none := (ir.Index{}); whole.Equal(none) || rest.Equal(none) {
		isWhole = cast.Bool(rest.Equal(none))
	}
	t.Branch(isWhole, func() { build(t.CounterBelow(counter, whole).Times(size), ir.Fixed(size)) }, func() { build(whole.Times(size), rest) })
}

// lastHeights is how many tiles there are for a last panel of rows with a limit.
const lastHeights = 3

// eachHeight builds the code for a panel of rows. A last panel whose height is known only at run time
// takes the lowest of a few tiles that covers it, and the rows to spare repeat the last one.
func (t *gemmTask) eachHeight() {
	t.panels("row", ir.ShapeOf(t.Rows).Len(), t.rows, func(first, rest ir.Index) {
		if t.repeatsRows = !rest.IsFixed(); rest.IsFixed() {
			t.rowPanel(first, rest.Offset())
			return
		}
		var from func(n, covered int)
		from = func(n, covered int) {
			switch height := kernel.CeilDiv(n*(t.rows-1), lastHeights); {
			case height == t.rows-1:
				t.rowPanel(first, height)
			case height == covered:
				from(n+1, height)
			default:
				t.Branch(cast.Binary("<=", t.Index(rest).Expr, emit.Number(height)), func() { t.rowPanel(first, height) }, func() { from(n+1, height) })
			}
		}
		from(1, 0)
	})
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
		first, end := emit.Number(0), t.Index(v.Size()).Expr
		if level == t.cut {
			first, end = t.Index(t.start).Expr, t.Index(t.start.Plus(t.chunk)).Expr
			if v.IsLimited() || v.Extent()%t.chunk != 0 {
				end = cast.Call("smaller", end, t.Index(v.Size()).Expr)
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
	if t.hasTerms.Is(1) {
		from(t.cut)
	} else {
		t.Branch(t.Value(t.hasTerms).Expr, func() { from(t.cut) }, nil)
	}
}

func (t *gemmTask) packRight() {
	for _, s := range t.packedRight {
		copyPanel := func(first, width ir.Index) {
			p := emit.With(t.block, t.panelInBlock, t.relative("column", t.panelInBlock.Extent()))
			for _, vector := range t.VectorsUpTo(ir.Index{}, t.width(), width) {
				t.Store(s.Substitute(emit.With(emit.With(p, t.columnInPanel, vector), t.Column, first.Add(vector))))
			}
		}
		eachPanel := func(build func(first, width ir.Index)) {
			panel := t.Sealed(func() { t.panels("column", t.Column.Size(), t.width(), build) })
			t.Statement(cast.For("column", cast.Name("column_first"), cast.Name("column_end"), 1, panel))
		}
		// Either way, the source is read in order.
		if s.Value.Op() == ir.OpRead && isContiguous(t.Unit.Address(kernel.AccessOf(s.Value)), t.Column, t.gemm.lanes) {
			t.terms(1, func(*ir.Var) {}, func() { eachPanel(copyPanel) })
		} else {
			eachPanel(func(first, width ir.Index) { t.terms(1, func(*ir.Var) {}, func() { copyPanel(first, width) }) })
		}
	}
}

// atRow returns the point of one row, or of a vector of rows, of the panel that starts at first.
func (t *gemmTask) atRow(first, row ir.Index) emit.Point {
	p := emit.With(t.block, t.rowInTile, row)
	if len(t.Rows) > 0 {
		if p[t.Rows[0]] = first.Add(row); t.repeatsRows {
			p[t.Rows[0]] = kernel.Clamp(first.Add(row), t.Rows[0].Size())
		}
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
			t.panels("column", t.Column.Size(), t.width(), func(firstColumn, columns ir.Index) {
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
