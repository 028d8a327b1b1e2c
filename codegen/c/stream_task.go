package c

import (
	"cmp"
	"maps"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// streamTask emits one task of a stream. Its tensors are in scratch memory, and have the rows of the panel last.
type streamTask struct {
	*stream
	*emit.Emitter
	*kernel.Stream
	kernel          *kernel.Kernel // a copy that reads them
	at              emit.Point     // the group, and the row in terms of inPanel
	inPanel         *ir.Var
	inBlock         *ir.Var
	own             ir.Index  // the first row that the panel before has not done
	height          cast.Expr // of the rows that there are
	results         []*ir.Tensor
	packed, weights []kernel.Store
	scores          []kernel.Store
	peaked          *kernel.Store // the terms of a maximum by which sums are rescaled
	rescaling       *ir.Tensor
	crossing        kernel.Store // the operand of a sum across the rows, which has the column last
}

func (s *stream) emit(e *emit.Emitter) {
	t := &streamTask{stream: s, Emitter: e, kernel: s.kernel.Clone(), inPanel: ir.NewVar("row", s.rows()), inBlock: ir.NewVar("key", s.block)}
	t.Stream = t.kernel.Stream
	task, panel := e.CounterBelow("task", s.tasks()), ir.NewVarBelow("panel", s.panels())
	t.at = kernel.Digits(task, append(slices.Clone(t.Groups), cmp.Or(t.Part, panel)))
	if t.Part != nil {
		t.eachPanelOfPart()
	} else {
		t.panel(t.at[panel])
	}
}

// panel emits the work on one panel of rows.
func (t *streamTask) panel(panel ir.Index) {
	s, e := t.stream, t.Emitter
	// The last panel moves inwards to end with the rows. Beyond a limit it overhangs.
	unmoved := panel.Times(s.rows())
	first := ir.Value(unmoved).Min(ir.Value(ir.Fixed(t.Row.Extent() - s.rows()))).Index()
	if t.Row.IsLimited() || t.Row.Extent()%s.rows() == 0 {
		first = unmoved
	}
	t.at[t.Row], t.own, t.height = first.Add(t.inPanel.Index()), unmoved.Sub(first), emit.Number(s.rows())
	if t.Row.IsLimited() {
		t.height = e.Index(t.Row.Size().Sub(first).Min(ir.Fixed(s.rows()))).Expr
	}
	t.reserveScratch()
	e.Fragment("cpu/stream.c", "task", cast.Holes{
		"keys": e.Index(t.Key.Size()).Expr, "rows": t.height, "outers": e.Index(ir.ShapeOf(t.Outer).Len()).Expr, "block": emit.Number(s.block),
		"find_keys": e.Sealed(func() {
			e.Bind(t.inPanel, "row")
			e.Fragment("cpu/stream.c", "find_keys", cast.Holes{"first": e.Value(t.First.Substitute(t.at)).Expr, "end": e.Value(t.End.Substitute(t.at)).Expr})
		}),
		"pack_rows": e.Sealed(t.packRows), "start": e.Sealed(t.start), "finish": e.Sealed(t.finish),
		"score": t.inBlocks(t.score), "raise_peak": t.inBlocks(t.raisePeak), "weigh": t.inBlocks(t.weigh), "mix": t.inBlocks(t.mix),
		"cross": t.inBlocks(t.cross),
	})
}

// reserveScratch gives room to all that passes from one part of the task to another, and has the kernel read it there.
func (t *streamTask) reserveScratch() {
	k, width := t.kernel, kernel.CeilDiv(t.rows(), t.lanes)*t.lanes
	hold := func(name string, value *ir.Expr, v *ir.Var, extra int) kernel.Store {
		s := kernel.Store{Tensor: t.Reserve(name, value.DType(), v.Extent()+extra, width), At: ir.Indices([]*ir.Var{v, t.inPanel}), Value: value}
		k.Replace(value, s.Tensor.At(s.At...))
		return s
	}
	t.reserveCrossed()
	for _, operand := range k.RowOperands() {
		t.packed = append(t.packed, hold("packed", operand.Expr, operand.Along, 0))
	}
	for n := range t.Inner {
		t.scores = append(t.scores, hold("scores", t.Score(n), t.inBlock, t.tile))
	}
	if slices.ContainsFunc(k.Reductions, k.IsRescaled) {
		t.peaked, t.rescaling = new(hold("peaked", k.Reductions[0].Body, t.inBlock, 0)), t.Reserve("rescaling", k.Reductions[0].Body.DType(), width)
	}
	for n := range k.Reductions {
		r := &k.Reductions[n]
		if !t.IsWide(r.Body) {
			t.results = append(t.results, t.Reserve("results", r.Body.DType(), 1, width))
			continue
		}
		t.results = append(t.results, t.Reserve("results", r.Body.DType(), t.Column.Extent(), width))
		for _, weight := range kernel.Operands(r.Body, []*ir.Var{t.inPanel, t.inBlock}, []*ir.Var{t.Column}) {
			if weight.Op() != ir.OpRead {
				s := kernel.Store{Tensor: t.Reserve("weights", weight.DType(), t.block, width), At: ir.Indices([]*ir.Var{t.inBlock, t.inPanel}), Value: weight}
				t.weights, r.Body = append(t.weights, s), kernel.Replace(r.Body, weight, s.Tensor.At(s.At...))
				if c := k.Crossed(); c != nil && c.Value.Args()[0].Key() == weight.Key() {
					c.Value = kernel.Replace(c.Value, weight, s.Tensor.At(s.At...))
				}
			}
		}
	}
}

// vectorsOfRows returns the vectors that cover the panel.
func (t *streamTask) vectorsOfRows() []ir.Index { return t.VectorsFrom(ir.Index{}, t.rows()) }

// on returns x for some rows of the panel, at a point.
func (t *streamTask) on(x *ir.Expr, rows ir.Index, p emit.Point) *ir.Expr {
	if t.peaked != nil {
		x = kernel.Replace(x, t.kernel.Reductions[0].Result.At(), t.results[0].At(ir.Index{}, t.inPanel.Index()))
	}
	return x.Substitute(t.at).Substitute(emit.With(p, t.inPanel, rows))
}

// put stores a value for some rows of the panel in a line of scratch memory.
func (t *streamTask) put(to *ir.Tensor, line, rows ir.Index, value *ir.Expr) {
	t.Store(kernel.Store{Tensor: to, At: []ir.Index{line, rows}, Value: value})
}

func (t *streamTask) packRows() {
	t.packCrossed()
	for _, s := range t.packed {
		if along := s.At[0].Vars(); len(along) == 1 && t.liesAlong(s.Value, along[0]) {
			t.transpose(s.Tensor, t.rows(), along[0].Extent(), func(row, columns ir.Index) *ir.Expr { return t.on(s.Value, row, emit.Point{along[0]: columns}) })
			continue
		}
		t.Loops(s.At[0].Vars(), func() {
			for _, rows := range t.vectorsOfRows() {
				t.put(s.Tensor, s.At[0], rows, t.on(s.Value, rows, emit.Point{}))
			}
		})
	}
}

// transposes reports whether squares of the kernel's vectors can be transposed in registers.
func (t *streamTask) transposes() bool { return widest(t.kernel) == ir.F32 }

// liesAlong reports whether an operand is best computed in vectors along v, and then transposed.
func (t *streamTask) liesAlong(operand *ir.Expr, v *ir.Var) bool {
	return t.transposes() && !operand.Contains(func(x *ir.Expr) bool {
		if x.Op() != ir.OpRead {
			return dependsOnData(kernel.Access{At: x.Indices()}, v)
		}
		return x.Uses(v) && !kernel.Contiguous(t.Unit.Address(kernel.AccessOf(x)), v)
	})
}

// transpose stores the rows of a matrix as the columns of scratch memory, a square of vectors at a time.
func (t *streamTask) transpose(to *ir.Tensor, height, width int, value func(row, columns ir.Index) *ir.Expr) {
	squares := &nest{lanes: t.lanes, vectors: 1}
	squares.emitSpan(t.Emitter, span{0, ir.Fixed(height)}, func(down []ir.Index) {
		squares.emitSpan(t.Emitter, span{0, ir.Fixed(width)}, func(across []ir.Index) {
			var rows []*ir.Expr
			for _, row := range t.EachLane(down[0]) {
				rows = append(rows, value(row, across[0]))
			}
			columns := t.Transpose(rows, t.LaneOf(down[0]))
			for c, column := range t.EachLane(across[0]) {
				t.put(to, column, down[0], columns[c])
			}
		})
	})
}

func (t *streamTask) start() {
	for n, r := range t.kernel.Reductions {
		line := ir.NewVar("column", t.results[n].Dim(0))
		t.Loops([]*ir.Var{line}, func() {
			for _, rows := range t.vectorsOfRows() {
				t.put(t.results[n], line.Index(), rows, r.Reducer.Identity(r.Body.DType()))
			}
		})
	}
}

// inBlocks returns a part of the work on one block. build gets the values of the outer variables, and the first key.
func (t *streamTask) inBlocks(build func(p emit.Point, first ir.Index)) cast.Stmt {
	return cast.Block(t.Sealed(func() {
		build(kernel.Digits(t.CounterBelow("outer", ir.ShapeOf(t.Outer).Len()), t.Outer), t.CounterBelow("key", t.Key.Size()))
	}))
}

// eachKey emits the loop over the keys of a block.
func (t *streamTask) eachKey(p emit.Point, first ir.Index, unroll int, build func(emit.Point)) {
	key := ir.NewVarBelow("key", t.Key.Size())
	t.Loop(key, cast.Name("key"), cast.Name("block_end"), unroll, func() {
		place := ir.NewVar("place", t.block)
		t.BindTo(place, t.Index(key.Index().Sub(first)).Expr)
		build(emit.Join(p, emit.Point{t.Key: key.Index(), t.inBlock: place.Index()}))
	})
}

// tileOf declares the sums of a tile of so many lines, and returns a function that visits them.
func (t *streamTask) tileOf(r kernel.Reduction, lines int) (each func(visit func(sum emit.Accumulator, line int, rows ir.Index))) {
	var sums []emit.Accumulator
	for line := range lines {
		for v, rows := range t.vectorsOfRows() {
			sums = append(sums, t.NewAccumulator(r, t.LaneOf(rows), line, v))
		}
	}
	return func(visit func(emit.Accumulator, int, ir.Index)) {
		vectors := t.vectorsOfRows()
		for n, sum := range sums {
			visit(sum, n/len(vectors), vectors[n%len(vectors)])
		}
	}
}

// score computes the inner reductions, in whole tiles of keys.
func (t *streamTask) score(p emit.Point, first ir.Index) {
	keys := cast.Binary("-", cast.Name("block_end"), cast.Name("key"))
	for n, inner := range t.Inner {
		tile := ir.NewVar("tile", t.block/t.tile)
		t.Loop(tile, emit.Number(0), cast.Call("quotient", cast.Binary("+", keys, emit.Number(t.tile-1)), emit.Number(t.tile)), 1, func() {
			each, place := t.tileOf(inner.Reduction, t.tile), tile.Index().Times(t.tile)
			t.Loop(inner.Depth, emit.Number(0), emit.Number(inner.Depth.Extent()), termsUnrolled, func() {
				each(func(sum emit.Accumulator, line int, rows ir.Index) {
					t.Accumulate(sum, t.on(inner.Body, rows, emit.With(p, t.Key, first.Add(place).Plus(line))), ir.Index{})
				})
			})
			each(func(sum emit.Accumulator, line int, rows ir.Index) {
				t.put(t.scores[n].Tensor, place.Plus(line), rows, t.Result(sum))
			})
		})
	}
}

// raisePeak takes a block into the maximum, and works out the factor for the sums so far.
func (t *streamTask) raisePeak(p emit.Point, first ir.Index) {
	if t.peaked == nil {
		return
	}
	each := t.tileOf(t.kernel.Reductions[0], 1)
	each(func(top emit.Accumulator, _ int, rows ir.Index) { t.Resume(top, t.results[0].At(ir.Index{}, rows)) })
	t.eachKey(p, first, 1, func(p emit.Point) {
		each(func(top emit.Accumulator, _ int, rows ir.Index) {
			t.Accumulate(top, t.on(t.peaked.Value, rows, p), ir.Index{})
			t.put(t.peaked.Tensor, p[t.inBlock], rows, t.on(t.peaked.Value, rows, p))
		})
	})
	each(func(top emit.Accumulator, _ int, rows ir.Index) {
		t.Store(kernel.Store{Tensor: t.rescaling, At: []ir.Index{rows}, Value: kernel.Rescaling(t.results[0].At(ir.Index{}, rows), t.Result(top))})
		t.put(t.results[0], ir.Index{}, rows, t.Result(top))
	})
}

// resume has the n'th reduction go on from a line of its results.
func (t *streamTask) resume(n int, sum emit.Accumulator, line, rows ir.Index) {
	partial := t.results[n].At(line, rows)
	if original := t.stream.kernel; original.IsRescaled(original.Reductions[n]) {
		partial = partial.Mul(t.rescaling.At(rows))
	}
	t.Resume(sum, partial)
}

// weigh computes the weights, and takes a block into the reductions that have one result for each row.
func (t *streamTask) weigh(p emit.Point, first ir.Index) {
	narrow := map[int]func(func(emit.Accumulator, int, ir.Index)){}
	for n, r := range t.kernel.Reductions {
		if !t.IsWide(r.Body) && (n > 0 || t.peaked == nil) {
			narrow[n] = t.tileOf(r, 1)
			narrow[n](func(sum emit.Accumulator, _ int, rows ir.Index) { t.resume(n, sum, ir.Index{}, rows) })
		}
	}
	t.eachKey(p, first, 1, func(p emit.Point) {
		for _, rows := range t.vectorsOfRows() {
			for _, s := range t.weights {
				t.put(s.Tensor, p[t.inBlock], rows, t.on(s.Value, rows, p))
			}
		}
		for _, n := range slices.Sorted(maps.Keys(narrow)) {
			narrow[n](func(sum emit.Accumulator, _ int, rows ir.Index) {
				t.Accumulate(sum, t.on(t.kernel.Reductions[n].Body, rows, p), ir.Index{})
			})
		}
	})
	for _, n := range slices.Sorted(maps.Keys(narrow)) {
		narrow[n](func(sum emit.Accumulator, _ int, rows ir.Index) { t.put(t.results[n], ir.Index{}, rows, t.Result(sum)) })
	}
}

// mix takes a block into the reductions that have columns, a tile of those at a time.
func (t *streamTask) mix(p emit.Point, first ir.Index) {
	for n, r := range t.kernel.Reductions {
		if !t.IsWide(r.Body) {
			continue
		}
		columns := func(start ir.Index, count int) {
			each := t.tileOf(r, count)
			each(func(sum emit.Accumulator, line int, rows ir.Index) { t.resume(n, sum, start.Plus(line), rows) })
			t.eachKey(p, first, termsUnrolled, func(p emit.Point) {
				each(func(sum emit.Accumulator, line int, rows ir.Index) {
					t.Accumulate(sum, t.on(r.Body, rows, emit.With(p, t.Column, start.Plus(line))), ir.Index{})
				})
			})
			each(func(sum emit.Accumulator, line int, rows ir.Index) {
				t.put(t.results[n], start.Plus(line), rows, t.Result(sum))
			})
		}
		whole, rest := ir.NewVar("column", t.Column.Extent()/t.tile), t.Column.Extent()%t.tile
		if whole.Extent() > 0 {
			t.Loops([]*ir.Var{whole}, func() { t.Statement(t.Sealed(func() { columns(whole.Index().Times(t.tile), t.tile) })) })
		}
		if rest > 0 {
			t.Branch(cast.Bool(true), func() { columns(ir.Fixed(whole.Extent()*t.tile), rest) }, nil)
		}
	}
}

// finish does the kernel's stores, a row at a time, with vectors along the columns.
func (t *streamTask) finish() {
	turned := map[int]*ir.Tensor{}
	for n, r := range t.kernel.Reductions {
		if t.IsWide(r.Body) && t.transposes() {
			turned[n] = t.Reserve("turned", r.Body.DType(), t.rows(), kernel.CeilDiv(t.Column.Extent(), t.lanes)*t.lanes)
			t.transpose(turned[n], t.Column.Extent(), t.rows(), func(column, rows ir.Index) *ir.Expr { return t.results[n].At(column, rows) })
		}
	}
	store := func(column ir.Index, wide bool) {
		var results []*ir.Expr
		for n, r := range t.stream.kernel.Reductions {
			if results = append(results, t.results[n].At(ir.Index{}, t.inPanel.Index())); turned[n] != nil {
				results[n] = turned[n].At(t.inPanel.Index(), column)
			} else if t.IsWide(r.Body) {
				results[n] = t.results[n].At(column, t.inPanel.Index())
			}
		}
		p := maps.Clone(t.at)
		if wide {
			p[t.Column] = column
		}
		part := t.stream.kernel.Clone()
		part.Stores = slices.DeleteFunc(part.Stores, func(s kernel.Store) bool { return t.IsWide(s.Access()) != wide || s.Access().Uses(t.Key) })
		t.Store(emit.Finish(part, p, results...)...)
	}
	t.Loop(t.inPanel, t.Index(t.own).Expr, t.height, 1, func() {
		if store(ir.Index{}, false); t.Column != nil {
			t.eachColumns(1, func(columns []ir.Index) { store(columns[0], true) })
		}
	})
}
