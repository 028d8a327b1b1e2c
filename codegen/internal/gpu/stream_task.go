package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// streamTask emits what all schedules of a stream do alike: the work on one thread's scores, and its stores.
type streamTask struct {
	*writer
	*kernel.Stream
	kernel *kernel.Kernel // a copy, which may read shared memory
	team   int
	group  emit.Point
	first  ir.Index   // row of the panel
	own    []ir.Index // the thread's rows, within the panel
	// narrow has, for each reduction without columns and each of those rows, the thread's share. All members have the whole of a peak.
	narrow [][]emit.Accumulator
	// rescaling has each row's factor for the sums so far. It is nil unless the first reduction is a peak, which others read.
	rescaling  []emit.Accumulator
	isRescaled []bool
	// exchange is where in shared memory a team meets if there are no shuffles.
	exchange, threads int
	// evaluate and combine are open to a schedule that has quicker arithmetic.
	evaluate func(*ir.Expr) *ir.Expr
	combine  func(r ir.Reducer, a, b *ir.Expr) *ir.Expr
}

// cell is one of a thread's pairs of a row and a key.
type cell struct {
	row    int        // among its own
	at     emit.Point // all but the group and the row
	scores []*ir.Expr
}

func (s *streaming) newTask(w *writer, task ir.Index, own []ir.Index) *streamTask {
	t := &streamTask{writer: w, kernel: s.kernel.Clone(), team: s.team, own: own, threads: s.rows / len(own) * s.team}
	t.Stream = t.kernel.Stream
	t.group, t.first = s.panelOf(w, task)
	t.evaluate = func(x *ir.Expr) *ir.Expr { return x }
	t.combine = func(r ir.Reducer, a, b *ir.Expr) *ir.Expr { return ir.Binary(r.Op(), a, b) }
	t.narrow = make([][]emit.Accumulator, len(t.kernel.Reductions))
	for _, r := range t.kernel.Reductions {
		t.isRescaled = append(t.isRescaled, t.kernel.IsRescaled(r))
	}
	for row := range own {
		for n, r := range t.kernel.Reductions {
			if !t.IsWide(r.Body) {
				t.narrow[n] = append(t.narrow[n], w.NewAccumulator(r, ir.Index{}, n, row))
			}
		}
		if slices.Contains(t.isRescaled, true) {
			t.rescaling = append(t.rescaling, w.NewRegister("rescaling", ir.Const(t.kernel.Reductions[0].Body.DType(), 0)))
		}
	}
	t.holdRowValues()
	return t
}

func (t *streamTask) member() ir.Index { return t.thread.Mod(t.team) }

// atRow returns the point of a row of the panel.
func (t *streamTask) atRow(row ir.Index) emit.Point {
	return emit.With(t.group, t.Row, t.first.Add(row))
}

// blocksOf returns the range of blocks that a row of the panel needs. If it needs none, that widens no other range.
func (t *streamTask) blocksOf(row ir.Index, block int) (first, end *ir.Expr) {
	low, high := t.First.Substitute(t.atRow(row)), t.End.Substitute(t.atRow(row))
	needs := low.Less(high).And(ir.Below(t.first.Add(row), t.Row.Size()))
	inBlocks := func(key *ir.Expr, round, otherwise int) *ir.Expr {
		return ir.Select(needs, ir.Value(key.Index().Plus(round).Div(block)).Cast(ir.I32), ir.Const(ir.I32, float64(otherwise)))
	}
	return inBlocks(low, 0, kernel.CeilDiv(t.Key.Extent(), block)), inBlocks(high, block-1, 0)
}

// holdRowValues computes, once, the parts of the reductions' bodies that are the same for all keys.
func (t *streamTask) holdRowValues() {
	for _, r := range t.kernel.Reductions {
		for _, x := range kernel.Operands(r.Body, nil, slices.Concat(t.kernel.Over, t.kernel.Axes[len(t.Groups)+1:])) {
			for _, row := range t.own {
				if !x.Contains(t.kernel.IsResult) {
					t.Value(x.Substitute(t.atRow(row)))
				}
			}
		}
	}
}

// on returns x at a cell, given the peaks of the thread's rows.
func (t *streamTask) on(x *ir.Expr, c cell, peaks []*ir.Expr) *ir.Expr {
	return t.evaluate(x.Rewrite(func(e *ir.Expr) *ir.Expr {
		if n := slices.IndexFunc(t.Inner, func(inner kernel.Inner) bool { return inner.Result == e.Tensor() }); n >= 0 {
			return c.scores[n]
		}
		if e.Tensor() == t.kernel.Reductions[0].Result {
			return peaks[c.row]
		}
		return e
	}).Substitute(join(t.atRow(t.own[c.row]), c.at)))
}

// peaks returns each row's maximum so far, if any reduction reads that.
func (t *streamTask) peaks() (peaks []*ir.Expr) {
	for row := range t.rescaling {
		peaks = append(peaks, t.Result(t.narrow[0][row]))
	}
	return peaks
}

// weigh takes a block's cells into the reductions that have no columns, whose bodies are among the terms. It returns the
// function that gives a value at a cell, or else a substitute if the block is ragged and the cell lies beyond the keys.
func (t *streamTask) weigh(terms []*ir.Expr, cells []cell, ragged bool) (value func(x *ir.Expr, c cell, substitute *ir.Expr) *ir.Expr) {
	var peaks []*ir.Expr
	value = func(x *ir.Expr, c cell, substitute *ir.Expr) *ir.Expr {
		if x = t.on(x, c, peaks); ragged {
			return ir.Select(ir.Below(c.at[t.Key], t.Key.Size()), x, substitute)
		}
		return x
	}
	// Pairs keep the chains of dependent instructions short.
	var fold func(n int, cells []cell) *ir.Expr
	fold = func(n int, cells []cell) *ir.Expr {
		r := t.kernel.Reductions[n].Reducer
		if half := len(cells) / 2; half > 0 {
			return t.combine(r, fold(n, cells[:half]), fold(n, cells[half:]))
		}
		return value(terms[n], cells[0], r.Identity(terms[n].DType()))
	}
	ofRow := func(row int) []cell {
		return slices.DeleteFunc(slices.Clone(cells), func(c cell) bool { return c.row != row })
	}
	if t.rescaling != nil {
		before, after := t.peaks(), make([]*ir.Expr, len(t.own))
		for row := range after {
			after[row] = t.combine(ir.Max, before[row], fold(0, ofRow(row)))
		}
		peaks = t.acrossTeam(ir.Max, after)
		for row, peak := range peaks {
			t.Resume(t.rescaling[row], t.evaluate(kernel.Rescaling(before[row], peak)))
			t.Resume(t.narrow[0][row], peak)
		}
	}
	for n, r := range t.kernel.Reductions {
		for row, share := range t.narrow[n] {
			if n > 0 || t.rescaling == nil {
				t.Resume(share, t.combine(r.Reducer, t.rescaled(n, row, t.Result(share)), fold(n, ofRow(row))))
			}
		}
	}
	return value
}

// rescaled returns a partial result of the n'th reduction, for the peak as it is now.
func (t *streamTask) rescaled(n, row int, partial *ir.Expr) *ir.Expr {
	if t.isRescaled[n] {
		return partial.Mul(t.Result(t.rescaling[row]))
	}
	return partial
}

// acrossTeam combines each value with those of the other members. All get the same bits.
func (t *streamTask) acrossTeam(r ir.Reducer, values []*ir.Expr) []*ir.Expr {
	if t.dialect.Shuffle != nil || t.team == 1 {
		for n, x := range values {
			for distance := 1; distance < t.team; distance *= 2 {
				x = t.combine(r, x, t.Foreign(x.DType(), t.dialect.Shuffle(t.Value(x).Expr, distance)))
			}
			values[n] = t.Fix(x)
		}
		return values
	}
	shares, _ := t.shared(t.exchange, values[0].DType(), len(values), t.threads)
	for n, x := range values {
		t.Store(kernel.Store{Tensor: shares, At: []ir.Index{ir.Fixed(n), t.thread}, Value: x})
	}
	t.synchronise()
	for n := range values {
		first := t.thread.Div(t.team).Times(t.team)
		total := shares.At(ir.Fixed(n), first)
		for member := 1; member < t.team; member++ {
			total = t.combine(r, total, shares.At(ir.Fixed(n), first.Plus(member)))
		}
		t.LoadQuads(total)
		values[n] = t.Fix(total)
	}
	t.synchronise()
	return values
}

// finish does the stores. The thread has the quads that start at some columns, and wide returns a reduction's results for one.
func (t *streamTask) finish(columns []ir.Index, wide func(n, row, quad int) [emit.Quad]*ir.Expr) {
	totals := make([][]*ir.Expr, len(t.narrow))
	for n, shares := range t.narrow {
		for _, share := range shares {
			totals[n] = append(totals[n], t.Result(share))
		}
		if shares != nil && (n > 0 || t.rescaling == nil) {
			totals[n] = t.acrossTeam(t.kernel.Reductions[n].Reducer, totals[n])
		}
	}
	only := func(isWide bool) *kernel.Kernel {
		k := t.kernel.Clone()
		k.Stores = slices.DeleteFunc(k.Stores, func(s kernel.Store) bool { return t.IsWide(s.Access()) != isWide })
		return k
	}
	for row, own := range t.own {
		p, inside := t.atRow(own), ir.Below(t.first.Add(own), t.Row.Size())
		var results [emit.Quad][]*ir.Expr
		for element := range results {
			for n, r := range t.kernel.Reductions {
				if results[element] = append(results[element], r.Result.At()); totals[n] != nil {
					results[element][n] = totals[n][row]
				}
			}
		}
		t.Branch(t.Value(inside.And(ir.InRange(t.member(), 1))).Expr, func() {
			t.StoreQuads(emit.Guarded(always, emit.Finish(only(false), p, results[0]...)...))
		}, nil)
		for quad, start := range columns {
			for n := range totals {
				if totals[n] == nil {
					for element, result := range wide(n, row, quad) {
						results[element][n] = result
					}
				}
			}
			var stores []emit.GuardedStore
			for element := range results {
				column := start.Plus(element)
				stores = append(stores, emit.Guarded(inside.And(emit.Below(column, t.Column.Size())),
					emit.Finish(only(true), emit.With(p, t.Column, column), results[element]...)...)...)
			}
			t.StoreQuads(stores)
		}
	}
}
