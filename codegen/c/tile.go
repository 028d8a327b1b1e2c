package c

import (
	"math/bits"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	termsUnrolled     = 4
	maxPrefetchedRuns = 8
	// maxUnrolledEpilogue is the most cycles a vector that an epilogue may take and still be written out for each row.
	maxUnrolledEpilogue = 8
)

// tile emits the micro-kernel for one size of tile.
type tile struct {
	*gemmTask
	firstRow, firstColumn ir.Index
	height                int
	columns               ir.Index
	cells                 []cell
}

// cell is one vector of a tile's results.
type cell struct {
	emit.Accumulator
	row, column ir.Index // within the tile
}

func (t *tile) emit() {
	for _, row := range emit.FixedIndices(t.height) {
		for vector, column := range t.VectorsUpTo(ir.Index{}, t.width(), t.columns) {
			t.cells = append(t.cells, cell{t.NewAccumulator(t.kernel.Reductions[0], t.LaneOf(column), row.Offset(), vector), row, column})
		}
	}
	t.Fragment("cpu/tile.c", "tile", cast.Holes{
		"prefetches":   cast.Bool(len(t.distant) > 0),
		"prefetch":     t.Sealed(t.prefetchEpilogue),
		"depth_blocks": t.Index(t.depthBlocks).Expr,
		"accumulate":   t.Sealed(t.accumulateBlock),
		"epilogue":     t.Sealed(t.epilogue),
		"spill": t.Sealed(func() {
			t.eachPartial(func(c cell, at []ir.Index) {
				t.Store(kernel.Store{Tensor: t.partial, At: at, Value: t.Result(c.Accumulator)})
			})
		}),
	})
}

func (t *tile) at(row, column ir.Index) emit.Point {
	p := t.atRow(t.firstRow, row)
	p[t.Column], p[t.columnInPanel] = t.firstColumn.Add(column), column
	return p
}

// eachPartial visits the place of each cell between depth blocks.
func (t *tile) eachPartial(visit func(c cell, at []ir.Index)) {
	if t.partial == nil {
		return
	}
	row, column := t.relative("row", t.partial.Dim(0)), t.relative("column", t.partial.Dim(1))
	for _, c := range t.cells {
		visit(c, []ir.Index{row, column, c.row, c.column})
	}
}

func (t *tile) accumulateBlock() {
	if t.partial != nil {
		t.Branch(cast.Binary(">", cast.Name("depth"), emit.Number(0)), func() {
			t.eachPartial(func(c cell, at []ir.Index) {
				t.Resume(c.Accumulator, t.partial.At(at...))
			})
		}, nil)
	}
	panel := t.relative("column", t.panelInBlock.Extent())
	t.terms(int(t.unroll), t.skipPadding, func() {
		if t.prefetch && t.kernel.HasWords() {
			t.prefetchNextWords(t.term, 1)
		} else if t.prefetch {
			t.prefetchNextBlock()
		}
		t.prefetchNarrow()
		t.prefetchOperands()
		t.prefetchNextRows()
		terms := make([]*ir.Expr, len(t.cells))
		for n, c := range t.cells {
			terms[n] = t.body.Substitute(emit.With(t.at(c.row, c.column), t.panelInBlock, panel))
		}
		t.accumulate(terms)
		if t.slides(t.kernel.Over[len(t.kernel.Over)-1]) {
			t.Fragment("cpu/conv_direct.c", "forget_loads", nil)
		}
	})
}

// accumulate takes in one term of each cell.
func (t *tile) accumulate(terms []*ir.Expr) {
	if t.kernel.HasWords() {
		t.accumulateWords(terms)
		return
	}
	for n, c := range t.cells {
		t.Accumulate(c.Accumulator, terms[n], ir.Index{})
	}
}

// prefetchNextBlock fetches a little of the packed block that comes after this
// one. Between them, the row panels of a task fetch all of it. If they are few they wait for memory,
// which delivers half as much again to a core that asks for several runs at once.
func (t *tile) prefetchNextBlock() {
	right, width := t.Right[0], t.width()
	panel, chunk := ir.Volume(t.kernel.Over)*width, t.termsInBlock()*width
	rowPanels, columnPanels := t.blockShape()
	lastDepth := t.depthBlock.Plus(1).Div(t.depthBlocks.Extent())
	next := ir.Fixed(chunk).Add(lastDepth.Times(columnPanels*panel - t.depthBlocks.Extent()*chunk))
	start := t.Unit.Address(kernel.AccessOf(right.Substitute(t.at(ir.Index{}, ir.Index{})))).Sub(t.term.Times(width))
	progress := t.relative("row", rowPanels).Times(t.termsInBlock()).Add(t.term)
	height := t.rowPanels().Plus(-1).DivBy(t.rowBlocks(t.rowPanels())).Plus(1).Max(ir.Fixed(1))
	panels := height.Usual()
	if t.repeatsRows { // as in the calls that have no other panel
		panels = 1
	}
	runs := min(max(2*width*right.DType().Size()/lineBytes/panels, 1), maxPrefetchedRuns)
	pace := height.Times(runs).Plus(width - 1).DivBy(height.Times(runs))
	for run := range runs {
		t.Prefetch(right.Tensor(), start.Add(next).Add(progress.Mul(pace)).Plus(run*chunk/runs))
	}
}

// prefetchOperands does the same for the next depth block of each large operand, with all of a task's tiles.
// A lone tile uses nothing twice, so it looks only a little way ahead.
func (t *tile) prefetchOperands() {
	terms := t.termsInBlock()
	rowPanels, columnPanels := t.blockShape()
	for _, s := range t.prefetched {
		if rowPanels*columnPanels == 1 {
			prefetchAhead(t.Emitter, kernel.AccessOf(s.read.Substitute(t.at(ir.Index{}, ir.Index{}))), min(s.stride, t.width()))
			continue
		}
		origin := emit.With(emit.With(t.atRow(ir.Index{}, ir.Index{}), t.Column, ir.Index{}), t.kernel.Over[0], t.start)
		next := t.Unit.Address(kernel.AccessOf(s.read).Substitute(origin)).Plus(terms * s.stride)
		tiles := t.relative("row", rowPanels).Times(columnPanels).Add(t.relative("column", columnPanels))
		t.Prefetch(s.read.Tensor(), next.Add(tiles.Times(terms).Add(t.term).Times(kernel.CeilDiv(s.stride, rowPanels*columnPanels))))
	}
}

// prefetchNextRows fetches what the next panel of rows will pack, if each of its terms has a line of its own in a large tensor.
// The tiles of this panel share that out.
func (t *tile) prefetchNextRows() {
	if t.farRows == nil {
		return
	}
	_, columnPanels := t.blockShape()
	shares, over := 1<<(bits.Len(uint(columnPanels))-1), t.kernel.Over[0]
	term := t.relative("column", columnPanels).Mod(shares).Times(t.termsInBlock()).Add(t.term).Div(shares)
	last := emit.With(t.atRow(t.firstRow, ir.Fixed(2*t.rows-1)), over, t.start.Add(term))
	t.Prefetch(t.farRows.Tensor(), t.Unit.Address(kernel.AccessOf(t.farRows).Substitute(last)))
}

// prefetchAhead asks for a run of elements some pages after an access. A core's own prefetcher stops at the end of each page.
func prefetchAhead(e *emit.Emitter, a kernel.Access, elements int) {
	size := a.Tensor.DType().Size()
	for line := 0; line < elements; line += lineBytes / size {
		e.Prefetch(a.Tensor, e.Unit.Address(a).Plus(line+prefetchedBytes/size))
	}
}

// prefetchEpilogue asks for the lines of large tensors that the epilogue will touch, if rows lie so far apart that no prefetcher follows them.
func (t *tile) prefetchEpilogue() {
	for _, a := range t.distant {
		for _, row := range emit.FixedIndices(t.height) {
			for column := 0; column < min(t.columns.Extent(), t.width()); column += lineBytes / a.Tensor.DType().Size() {
				t.Prefetch(a.Tensor, t.Unit.Address(a.Substitute(t.at(row, ir.Fixed(column)))))
			}
		}
	}
}

// skipPadding leaves the loop of v early where all rows of a product read zeros, if v is the last to decide that.
func (t *tile) skipPadding(v *ir.Var) {
	if !t.kernel.IsProduct() || t.Left[0].Op() != ir.OpRead || t.packLeft || t.Left[0].Number() != 0 {
		return
	}
	guard, last := kernel.AccessOf(t.Left[0]).Inside(), t.kernel.Over[len(t.kernel.Over)-1]
	if deciding := kernel.UsedBy(guard, t.kernel.Over); len(deciding) == 0 || v != deciding[len(deciding)-1] || v == last {
		return
	}
	inside := ir.Const(ir.Bool, 0)
	for _, row := range emit.FixedIndices(t.height) {
		inside = inside.Or(guard.Substitute(t.atRow(t.firstRow, row)))
	}
	t.Fragment("cpu/conv_direct.c", "skip_padding", cast.Holes{"any_inside": t.Value(inside).Expr})
}

func (t *tile) epilogue() {
	if t.epilogueCycles <= maxUnrolledEpilogue || t.height == 1 {
		for _, c := range t.cells {
			t.Store(emit.Finish(t.kernel, t.at(c.row, c.column), t.Result(c.Accumulator))...)
		}
		return
	}
	name := t.Name("tile")
	t.Statement(cast.DeclareArray(emit.ScalarType(t.dtype()), name, t.height*t.width(), nil))
	results := t.Private(t.Declared(cast.Name(name)), t.dtype(), t.height, t.width())
	for _, c := range t.cells {
		t.Store(kernel.Store{Tensor: results, At: []ir.Index{c.row, c.column}, Value: t.Result(c.Accumulator)})
	}
	row := ir.NewVar("row", t.height)
	t.Loops([]*ir.Var{row}, func() { t.finishRow(results, row.Index()) })
}

// finishRow runs the epilogue on a row of results that are in memory.
func (t *tile) finishRow(results *ir.Tensor, row ir.Index) {
	for _, column := range t.VectorsUpTo(ir.Index{}, t.width(), t.columns) {
		t.Store(emit.Finish(t.kernel, t.at(row, column), results.At(row, column))...)
	}
}
