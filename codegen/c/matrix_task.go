package c

import (
	"cmp"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// matrixTask emits the tiles of one task on a matrix unit; see matrixShape.
type matrixTask struct {
	*gemmTask
	packed *ir.Tensor // a panel of the left operand, unless that is read in place
	sums   *ir.Tensor // of one tile
}

func (t *matrixTask) emit() {
	t.rowInTile, t.columnInPanel = ir.NewVar("row", t.rows), ir.NewVar("column", t.width())
	t.sums = t.Reserve("sums", t.dtype(), t.rows, t.width())
	if t.packLeft {
		t.packed = t.Reserve("packed_lhs", ir.I32, t.termsInBlock()/t.shape.terms, t.rows, matrixSide)
	}
	t.Fragment("cpu/gemm.c", "matrix_tiles", cast.Holes{
		"height": emit.Number(t.shape.height), "terms": emit.Number(t.shape.terms),
		"pack_left": t.Sealed(t.pack), "multiply": t.Sealed(t.multiply), "epilogue": t.Sealed(t.epilogue),
	})
}

// firstRow returns where the current panel of rows starts, and how many it has.
func (t *matrixTask) firstRow() (first, count ir.Index) {
	first, all := t.CounterBelow("row", t.rowPanels()).Times(t.rows), t.Rows[0].Size()
	if all.Mod(t.rows).Equal(ir.Index{}) {
		return first, ir.Fixed(t.rows)
	}
	return first, ir.Value(all.Sub(first)).Min(ir.Value(ir.Fixed(t.rows))).Index()
}

// call calls a function of the template, and tells it whether the tile has its lower blocks, and its right ones.
func (t *matrixTask) call(function string, args ...cast.Expr) {
	_, rows := t.firstRow()
	columns := t.Column.Size().Sub(t.CounterBelow("column", t.columnPanels()).Times(t.width()))
	tall, wide := t.Value(ir.Below(ir.Fixed(t.shape.height), rows)), t.Value(ir.Below(ir.Fixed(matrixSide), columns))
	t.Statement(cast.Do(cast.Call(function, append([]cast.Expr{tall.Expr, wide.Expr}, args...)...)))
}

// eachBlock emits the loops over all terms, a block at a time. build gets the block's number, and a function that leads to one of its terms.
func (t *matrixTask) eachBlock(build func(block ir.Index, at func(p emit.Point, term ir.Index) emit.Point)) {
	last := len(t.kernel.Over) - 1
	v := t.kernel.Over[last]
	vars := append(slices.Clone(t.kernel.Over[:last]), ir.NewVar("k", v.Extent()/t.shape.terms))
	t.Loops(vars, func() {
		build(ir.Flatten(ir.Indices(vars), ir.Extents(vars)), func(p emit.Point, term ir.Index) emit.Point {
			return emit.With(p, v, vars[last].Index().Times(t.shape.terms).Add(term))
		})
	})
}

// pack copies a panel of rows. What lies below a low one gives sums that nothing reads.
func (t *matrixTask) pack() {
	if t.packed == nil {
		return
	}
	t.eachRow(func(first, row ir.Index) {
		t.eachBlock(func(block ir.Index, at func(emit.Point, ir.Index) emit.Point) {
			lane := t.Lane(t.shape.terms)
			t.Store(kernel.Store{Tensor: t.packed, At: []ir.Index{block, row, lane}, Value: t.Left[0].Substitute(at(t.atRow(first, row), lane))})
		})
	})
}

func (t *matrixTask) eachRow(build func(first, row ir.Index)) {
	first, count := t.firstRow()
	row := ir.NewVarBelow("row", count)
	t.Loops([]*ir.Var{row}, func() { build(first, row.Index()) })
}

func (t *matrixTask) multiply() {
	first, _ := t.firstRow()
	column := t.CounterBelow("column", t.columnPanels()).Times(t.width())
	load := func(function string, passes bool, stride int, corner func(n int) kernel.Access) {
		t.call(function, cast.Bool(passes), t.Address(corner(0)), t.Address(corner(1)), emit.Number(stride*ir.WordBytes))
	}
	t.eachBlock(func(block ir.Index, at func(emit.Point, ir.Index) emit.Point) {
		load("matrices_load_left", t.shape.leftPasses, cmp.Or(t.shape.stride, matrixSide), func(n int) kernel.Access {
			row := ir.Fixed(n * t.shape.height)
			if t.packed != nil {
				return kernel.Access{Tensor: t.packed, At: []ir.Index{block, row, {}}}
			}
			return kernel.AccessOf(t.Left[0]).Substitute(at(t.atRow(first, row), ir.Index{}))
		})
		load("matrices_load_right", t.shape.rightPasses, matrixSide, func(n int) kernel.Access {
			return kernel.AccessOf(t.Right[0]).Substitute(at(emit.With(t.block, t.Column, column.Plus(n*matrixSide)), ir.Index{}))
		})
		t.call(t.matrix)
		if t.kernel.Loop == nil { // a pipeline's blocks stay on their core
			t.claimResults(block, column)
		}
		if t.prefetch {
			t.prefetchNextWords(block.Times(t.shape.terms), t.shape.terms)
		}
	})
	sums := func(row int) cast.Expr {
		return t.Address(kernel.Access{Tensor: t.sums, At: []ir.Index{ir.Fixed(row), {}}})
	}
	t.call("matrices_store", sums(0), sums(t.shape.height))
}

// claimResults asks, as the share of one block of terms, for some lines that the epilogue will touch. Another core may have them.
func (t *matrixTask) claimResults(block, firstColumn ir.Index) {
	first, _ := t.firstRow()
	rows := kernel.CeilDiv(t.rows, t.termsInBlock()/t.shape.terms)
	for _, a := range t.results() {
		if !kernel.Contiguous(t.Unit.Address(a), t.Column) {
			continue
		}
		written := cast.Bool(slices.ContainsFunc(t.kernel.Stores, func(s kernel.Store) bool { return s.Tensor == a.Tensor }))
		for row := range rows {
			at := a.Substitute(emit.With(t.atRow(first, block.Times(rows).Plus(row).Mod(t.rows)), t.Column, firstColumn))
			for line := 0; line < t.width(); line += lineBytes / a.Tensor.DType().Size() {
				t.Statement(cast.Do(cast.Call("claim_line", cast.Binary("+", t.Address(at), emit.Number(line)), written)))
			}
		}
	}
}

func (t *matrixTask) epilogue() {
	t.panels("column", t.Column.Size(), t.width(), func(firstColumn, columns ir.Index) {
		t.eachRow(func(first, row ir.Index) {
			(&tile{gemmTask: t.gemmTask, firstRow: first, firstColumn: firstColumn, columns: columns}).finishRow(t.sums, row)
		})
	})
}
