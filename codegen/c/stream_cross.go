package c

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// dealtVectors is how many vectors of rows go to a part at a time. Every width of panel divides it, so a part's sum is the same under any schedule.
const dealtVectors = 12

// eachPanelOfPart emits a task of a stream that also sums across its rows. The task owns one part of that sum,
// and adds its panels to it in order. Rows are dealt out in turn, so that a mask leaves the parts about equal work.
//
//	sums[part, key, c ...] = 0
//	for each panel of the part, for each block of keys:
//	  the block's scores, weights and sums for each row, as in any stream
//	  for each 6 keys, for each row:    sums[part, key, c ...] += weights[key][row] * operand[row][c ...]
func (t *streamTask) eachPanelOfPart() {
	sum, parts := t.kernel.Crossed().Substitute(t.at), t.Part.Extent()
	t.Loops(append(slices.Clone(t.Outer), t.Key), func() {
		t.eachColumns(1, func(columns []ir.Index) {
			t.Store(kernel.Store{Tensor: sum.Tensor, At: sum.At, Value: ir.Sum.Identity(sum.Value.DType())}.Substitute(emit.Point{t.Column: columns[0]}))
		})
	})
	panel := ir.NewVarBelow("panel", t.panels())
	t.Loops([]*ir.Var{panel}, func() {
		part := panel.Index().Div(dealtVectors / t.vectors).Mod(parts)
		t.Branch(t.Value(ir.InRange(part.Sub(t.at[t.Part]), 1)).Expr, func() { t.panel(panel.Index()) }, nil)
	})
}

// eachColumns emits a loop over the columns, so many vectors at a time.
func (t *streamTask) eachColumns(vectors int, build func(columns []ir.Index)) {
	(&nest{lanes: t.lanes, vectors: vectors}).emitSpan(t.Emitter, span{0, t.Column.Size()}, build)
}

// reserveCrossed has the sum across the rows read its operand in scratch memory.
func (t *streamTask) reserveCrossed() {
	if sum := t.kernel.Crossed(); sum != nil {
		weight, operand := sum.Value.Args()[0], sum.Value.Args()[1]
		held := t.Reserve("crossing", operand.DType(), t.rows(), kernel.CeilDiv(t.Column.Extent(), t.lanes)*t.lanes)
		t.crossing = kernel.Store{Tensor: held, At: ir.Indices([]*ir.Var{t.inPanel, t.Column}), Value: operand}
		sum.Value = weight.Mul(held.At(t.crossing.At...))
	}
}

func (t *streamTask) packCrossed() {
	if t.Part == nil {
		return
	}
	t.Loops([]*ir.Var{t.inPanel}, func() {
		t.eachColumns(1, func(columns []ir.Index) { t.Store(t.crossing.Substitute(emit.With(t.at, t.Column, columns[0]))) })
	})
}

// cross takes a block into the sum across the rows, in tiles of keys by vectors of columns, and then the last keys singly.
func (t *streamTask) cross(p emit.Point, first ir.Index) {
	const registersPerVector = 8 // of a tile: its sums for 6 keys, and the operand
	if t.Part == nil {
		return
	}
	vectors := min(t.registers/registersPerVector, kernel.CeilDiv(t.Column.Extent(), t.lanes))
	height, keys := min(sumsInFlight, (t.registers-vectors-1)/vectors, t.block), cast.Binary("-", cast.Name("block_end"), cast.Name("key"))
	tiles := func(height int, from, end cast.Expr) {
		tile := ir.NewVar("tile", t.block)
		t.Loop(tile, from, end, 1, func() {
			key, place := ir.NewVar("key", t.Key.Extent()-height+1), tile.Index().Times(height)
			t.BindTo(key, t.Index(first.Add(place)).Expr)
			t.eachColumns(vectors, func(columns []ir.Index) {
				var points []emit.Point
				for line := range height {
					at := emit.Join(t.at, p, emit.Point{t.Key: key.Index().Plus(line), t.inBlock: place.Plus(line)})
					points = append(points, emit.SpreadOver([]emit.Point{at}, t.Column, columns)...)
				}
				t.Statement(cast.Block(t.Sealed(func() { t.crossTile(points) })))
			})
		})
	}
	whole := cast.Call("quotient", keys, emit.Number(height))
	tiles(height, emit.Number(0), whole)
	tiles(1, cast.Binary("*", whole, emit.Number(height)), keys)
}

// crossTile adds the panel's own rows to the sums at some points.
func (t *streamTask) crossTile(points []emit.Point) {
	s, sums := *t.kernel.Crossed(), make([]emit.Accumulator, len(points))
	for n, p := range points {
		sums[n] = t.NewAccumulator(kernel.Reduction{Reducer: ir.Sum, Body: s.Value}, t.LaneOf(p[t.Column]), n)
		t.Resume(sums[n], s.Tensor.At(s.At...).Substitute(p))
	}
	t.Loop(t.inPanel, t.Index(t.own).Expr, t.height, 2, func() {
		for n, p := range points {
			t.Accumulate(sums[n], s.Value.Substitute(p), ir.Index{})
		}
	})
	for n, p := range points {
		t.Store(kernel.Store{Tensor: s.Tensor, At: s.Access().Substitute(p).At, Value: t.Result(sums[n])})
	}
}
