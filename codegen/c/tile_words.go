package c

import (
	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// prefetchNarrow asks for the weights of later terms where few rows share them, so that the product waits for memory.
// A processor's own prefetcher stops at the end of each page.
func (t *tile) prefetchNarrow() {
	const bytesInFlight = 2048 // in all of a tile's panels: what memory delivers to one core while a miss waits
	if !t.narrow || t.rowPanels().Usual() > 1 {
		return
	}
	vectors := kernel.CeilDiv(t.columns.Extent(), t.gemm.lanes)
	for _, x := range t.Right {
		words := readsOfOneTensor(t.Right, x)
		if x != words[0] || t.kernel.HasWords() && x.DType() != ir.I32 || x.Op() != ir.OpRead {
			continue
		}
		for v := range vectors {
			first := t.Unit.Address(kernel.AccessOf(x.Substitute(t.at(ir.Index{}, ir.Fixed(v*t.gemm.lanes)))))
			for line := 0; line < len(words)*t.gemm.lanes; line += lineBytes / x.DType().Size() {
				t.Prefetch(x.Tensor(), first.Plus(line+bytesInFlight/vectors/x.DType().Size()))
			}
		}
	}
}

// prefetchNextWords fetches a little of the panels of the next task, as the share of so many terms from one on.
// Between them, the tiles of this task fetch them all.
func (t *gemmTask) prefetchNextWords(term ir.Index, terms int) {
	rowPanels, columnPanels := t.blockShape()
	tiles := t.relative("row", rowPanels).Times(columnPanels).Add(t.relative("column", columnPanels))
	for _, x := range t.Right {
		words := readsOfOneTensor(t.Right, x)
		if x != words[0] || x.Op() != ir.OpRead {
			continue
		}
		origin := emit.With(t.block, t.Column, t.CounterBelow("column_end", t.columnPanels().Plus(1)).Times(t.width()))
		for _, v := range t.kernel.Over {
			origin[v] = ir.Index{}
		}
		step := kernel.CeilDiv(len(words)*t.width(), kernel.CeilDiv(t.rowPanels().Usual(), max(t.rowBlocks(t.rowPanels()).Usual(), 1)))
		first := t.Unit.Address(kernel.AccessOf(x.Substitute(origin))).Add(tiles.Times(t.termsInBlock()).Add(term).Times(step))
		for line := 0; line < terms*step; line += lineBytes / ir.WordBytes {
			t.Prefetch(x.Tensor(), first.Plus(line))
		}
	}
}

// accumulateWords takes in one term of each cell, a step of all cells at a time.
func (t *tile) accumulateWords(terms []*ir.Expr) {
	if !t.body.HasDots() {
		for step := range len(t.body.Addends()) {
			for n, c := range t.cells {
				if addends := terms[n].Addends(); step < len(addends) {
					t.Accumulate(c.Accumulator, addends[step], ir.Index{})
				}
			}
		}
		return
	}
	sums, unscaled := make([]*ir.Expr, len(terms)), emit.IsSumOfDots(t.body)
	for n, c := range t.cells {
		if sums[n] = t.Result(c.Accumulator).Add(terms[n]); !unscaled {
			for _, x := range ir.Nodes(terms[n]) { // the last is the whole
				if emit.IsSumOfDots(x) {
					sums[n] = x
				}
			}
		}
	}
	t.Dots(sums...)
	for n, c := range t.cells {
		if unscaled {
			t.Resume(c.Accumulator, sums[n])
		} else {
			t.Accumulate(c.Accumulator, terms[n], ir.Index{})
		}
	}
}
