package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// coreTask emits one group of a coreStream. templates/gpu/stream_products.c says where a thread's results lie.
type coreTask struct {
	*streamTask
	schedule           *coreStream
	firstBlock, blocks cast.Expr
}

// turn is one block of keys, for one value of the outer variables.
type turn struct {
	outer     emit.Point
	key, slot ir.Index // the first key, and the offset in shared memory
}

func (c *coreStream) emit(w *writer, task ir.Index) {
	w.await()
	w.templates, w.Scratch = []string{"gpu/wgmma.c", "gpu/stream_products.c"}, c.rowsBytes()+c.slots*c.slotBytes()
	upper := w.thread.Div(warp).Times(fragmentRows).Add(w.thread.Mod(warp).Div(fragmentTeam))
	t := &coreTask{streamTask: c.newTask(w, task, []ir.Index{upper, upper.Plus(fragmentRows / 2)}), schedule: c}
	t.findBlocks()
	for n := range c.scores {
		w.Statement(cast.DeclareArray("float", fmt.Sprint("scores", n), t.cells(), cast.List(emit.Number(0))))
	}
	for n := range c.mixes {
		w.Statement(cast.DeclareArray("float", fmt.Sprint("sums", n), c.sums(), cast.List(emit.Number(0))),
			cast.DeclareArray("uint32_t", fmt.Sprint("weights", n), t.words(), nil))
	}
	in := func(counter string, build func(turn)) cast.Stmt { return w.Sealed(func() { build(t.turnAt(counter)) }) }
	w.Fragment("gpu/stream.c", "stream", cast.Holes{
		"turns": cast.Binary("*", t.blocks, w.Index(volume(t.Outer...)).Expr), "warp_groups": cast.Bool(c.warpGroups),
		"slots": emit.Number(c.slots), "ahead": emit.Number(c.slots - 1), "slot_bytes": emit.Number(c.slotBytes()), "rows_bytes": emit.Number(c.rowsBytes()),
		"copy_rows":  w.Sealed(func() { t.copyTiles(ofRows, ir.Index{}, t.Row, t.first, t.group) }),
		"copy_early": in("early", t.copyBlock), "copy_next": in("next", t.copyBlock),
		"score": w.Sealed(t.score), "weigh": in("turn", t.weighBlock), "mix": w.Sealed(t.mix),
	})
	t.store()
}

// cells returns how many scores a thread has of each product, and words the registers that as many weights take.
func (t *coreTask) cells() int { return t.schedule.block * fragmentRows / warp }
func (t *coreTask) words() int { return t.cells() * t.schedule.elementBytes() / wordBytes }

func (t *coreTask) call(function string, args ...cast.Expr) {
	t.Statement(cast.Do(cast.Call(function, args...)))
}

func array(name string, n int) cast.Expr { return cast.Name(fmt.Sprint(name, n)) }

// findBlocks has each warp find the range of blocks that any row of the panel needs.
func (t *coreTask) findBlocks() {
	first, end := ir.Const(ir.I32, math.MaxInt32), ir.Const(ir.I32, 0)
	for row := 0; row < t.schedule.rows; row += warp {
		low, high := t.blocksOf(t.thread.Mod(warp).Plus(row), t.schedule.block)
		first, end = first.Min(low), end.Max(high)
	}
	acrossWarp := func(function string, x *ir.Expr) *ir.Expr {
		return t.Foreign(ir.I32, cast.Call(function, cast.Int(math.MaxUint32), t.Value(x).Expr))
	}
	first, end = acrossWarp("__reduce_min_sync", first), acrossWarp("__reduce_max_sync", end)
	t.firstBlock, t.blocks = t.Value(first).Expr, t.Value(end.Sub(first)).Expr
}

// turnAt returns the turn that a counter of the template stands for.
func (t *coreTask) turnAt(counter string) turn {
	c, blocks := t.schedule, kernel.CeilDiv(t.Key.Extent(), t.schedule.block)
	block, outer := ir.NewVar("block", blocks), ir.NewVar("outer", ir.Volume(t.Outer))
	t.BindTo(block, cast.Binary("+", t.firstBlock, cast.Name(counter)))
	if len(t.Outer) > 0 {
		t.BindTo(block, cast.Binary("+", t.firstBlock, cast.Call("modulo", cast.Name(counter), t.blocks)))
		t.BindTo(outer, cast.Call("quotient", cast.Name(counter), t.blocks))
	}
	slot := t.Counter(counter, blocks*outer.Extent()).Mod(c.slots).Times(c.slotBytes()).Plus(c.rowsBytes())
	return turn{at(outer.Index(), t.Outer), block.Index().Times(c.block), slot}
}

// copyTo starts a copy from an access to a byte of shared memory. It gives zeros outside the access's tensor, and unless a test holds.
func (t *coreTask) copyTo(function string, to cast.Expr, from kernel.Access, test *ir.Expr) {
	t.call(function, cast.Binary("+", cast.Call("shared_address", cast.Name("scratch")), to), t.Pointer(from), t.Value(test.And(from.Inside())).Expr)
}

// copyTiles starts a thread's copies of a side's factors, for some values of the row or the key.
func (t *coreTask) copyTiles(side int, base ir.Index, line *ir.Var, first ir.Index, p emit.Point) {
	const piecesPerLine = lineBytes / quadBytes
	c, piece := t.schedule, t.thread.Mod(piecesPerLine)
	lines, width := [2]int{c.rows, c.block}[side], quadBytes/c.elementBytes()
	within := cast.Call("swizzle", t.Index(t.thread.Div(piecesPerLine).Mod(8)).Expr, t.Index(piece.Times(quadBytes)).Expr)
	for n, o := range c.factors[side] {
		for chunk := range c.chunks(o.Along) {
			for done := 0; done < lines; done += t.threads / piecesPerLine {
				own, along := t.thread.Div(piecesPerLine).Plus(done), piece.Plus(chunk*piecesPerLine).Times(width)
				to := cast.Binary("+", within, t.Index(base.Add(own.Plus(chunk*lines).Times(lineBytes)).Plus(c.offset(side, n))).Expr)
				t.copyTo("copy_quad", to, kernel.AccessOf(o.Expr).Substitute(join(p, emit.Point{line: first.Add(own), o.Along: along})),
					ir.Below(first.Add(own), line.Size()).And(ir.InRange(along, o.Along.Extent())))
			}
		}
	}
}

// stagedValues returns those of the keys' values that can be copied as they are, and where each lies in a slot.
func (t *coreTask) stagedValues() (reads []*ir.Expr, offset func(n int) int) {
	c := t.schedule
	return slices.DeleteFunc(c.keyValues(), func(read *ir.Expr) bool { return t.unit.ElementBytes(read.Tensor()) != wordBytes }),
		func(n int) int { return c.offset(ofKeys, len(c.factors[ofKeys])) + n*c.block*wordBytes }
}

func (t *coreTask) copyBlock(now turn) {
	p := join(t.group, now.outer)
	t.copyTiles(ofKeys, now.slot, t.Key, now.key, p)
	if reads, offset := t.stagedValues(); len(reads) > 0 {
		t.within(t.thread, t.schedule.block, func(place ir.Index) {
			for n, read := range reads {
				to, key := now.slot.Add(place.Times(wordBytes)).Plus(offset(n)), now.key.Add(place)
				t.copyTo("copy_word", t.Index(to).Expr, kernel.AccessOf(read).Substitute(emit.With(p, t.Key, key)), ir.Below(key, t.Key.Size()))
			}
		})
	}
}

// tile returns the address of a factor's tile.
func (t *coreTask) tile(side, n int) cast.Expr {
	return cast.Binary("+", cast.Name([2]string{"scratch", "slot"}[side]), emit.Number(t.schedule.offset(side, n)))
}

// score starts the first products.
func (t *coreTask) score() {
	c, function := t.schedule, "score_by_warps"
	if c.warpGroups {
		function = "score_by_warp_groups"
		t.call("begin_products")
	}
	for n, s := range c.scores {
		t.call(function, cast.Bool(c.narrow), array("scores", n), t.tile(ofRows, s.factors[ofRows]), emit.Number(c.rows),
			t.tile(ofKeys, s.factors[ofKeys]), emit.Number(c.block), emit.Number(c.slices(t.Inner[n].Depth)), cast.Name("thread"))
	}
	if c.warpGroups {
		t.call("commit_products")
	}
}

// weighBlock turns the scores into weights. A warp whose cells are all on the live side of the masks need not test them.
func (t *coreTask) weighBlock(now turn) {
	c := t.schedule
	if c.warpGroups {
		t.call("await_products")
		for n := range c.scores {
			t.call("pin", array("scores", n), emit.Number(t.cells()))
		}
	}
	terms, inBlock := c.terms(), ir.NewVar("place", c.block)
	corner := join(t.atRow(t.thread.Div(warp).Times(fragmentRows)), now.outer, emit.Point{t.Key: now.key})
	isPlain, plainTerms := withoutMasks(t.Stream, terms, corner, fragmentRows, c.block)
	side := func(terms []*ir.Expr, ragged bool) func() {
		return func() {
			reads, offset := t.stagedValues()
			for n, read := range reads {
				start := cast.Cast("float *", cast.Binary("+", cast.Name("slot"), emit.Number(offset(n))))
				staged := t.Private(t.Declared(start), ir.F32, c.block).At(inBlock.Index())
				for i := range terms {
					terms[i] = kernel.Replace(terms[i], read, staged)
				}
			}
			t.weighCells(now, terms, inBlock, ragged)
		}
	}
	t.Branch(t.Value(isPlain.And(ir.Below(now.key.Plus(c.block-1), t.Key.Size()))).Expr, side(plainTerms, false), side(terms, true))
}

func (t *coreTask) weighCells(now turn, terms []*ir.Expr, inBlock *ir.Var, ragged bool) {
	c, quick := t.schedule, newQuickMath(t.writer)
	t.evaluate, t.combine = quick.evaluate, quick.combine
	cells := make([]cell, t.cells())
	for n := range cells {
		place := t.member().Times(2).Plus(n/4*8 + n%2)
		cells[n] = cell{row: n / 2 % 2, at: join(now.outer, emit.Point{t.Key: now.key.Add(place), inBlock: place})}
		for i, s := range c.scores {
			cells[n].scores = append(cells[n].scores, quick.score(cast.Index(array("scores", i), emit.Number(n))).Mul(s.scale))
		}
	}
	value := t.weigh(terms, cells, ragged)
	for word := range t.words() {
		for n, m := range c.mixes {
			var weights []cast.Expr
			for _, cell := range cells[word*len(cells)/t.words():][:len(cells)/t.words()] {
				weights = append(weights, t.Value(value(terms[m.reduction], cell, ir.Const(ir.F32, 0))).Expr)
			}
			encode := map[bool]string{true: "bf16_word", false: "tf32_word"}[c.narrow]
			t.Statement(cast.Assign(cast.Index(array("weights", n), emit.Number(word)), "=", cast.Call(encode, weights...)))
		}
	}
}

// mix does the second products.
func (t *coreTask) mix() {
	c := t.schedule
	for n, m := range c.mixes {
		if t.isRescaled[m.reduction] {
			t.call("rescale", array("sums", n), emit.Number(c.sums()), t.Value(t.Result(t.rescaling[0])).Expr, t.Value(t.Result(t.rescaling[1])).Expr)
		}
		if c.mixesByWarpGroups() {
			t.call("pin", array("sums", n), emit.Number(c.sums()))
			t.call("pin_words", array("weights", n), emit.Number(t.words()))
		} else {
			t.call("mix_by_warps", cast.Bool(c.narrow), array("sums", n), array("weights", n), t.tile(ofKeys, m.factor),
				emit.Number(c.block), emit.Number(c.slices(t.Column)), cast.Name("thread"))
		}
	}
	if !c.mixesByWarpGroups() || c.mixes == nil {
		return
	}
	t.call("begin_products")
	for n, m := range c.mixes {
		t.call("mix_by_warp_groups", array("sums", n), array("weights", n), t.tile(ofKeys, m.factor), emit.Number(c.block), emit.Number(c.chunks(t.Column)))
	}
	t.call("commit_products")
	t.call("await_products")
	for n := range c.mixes {
		t.call("pin", array("sums", n), emit.Number(c.sums()))
	}
}

// store does the kernel's stores. A division by a row's result is done once, and not for each column.
func (t *coreTask) store() {
	c := t.schedule
	var columns []ir.Index
	for n := range c.mixes {
		t.call("gather_quads", array("sums", n), emit.Number(c.sums()), cast.Name("thread"))
	}
	for first := 0; t.Column != nil && first < t.Column.Extent(); first += 16 {
		columns = append(columns, t.member().Mod(2).Times(8).Add(t.member().Div(2).Times(emit.Quad)).Plus(first))
	}
	isOfColumn := func(x *ir.Expr) bool {
		return t.IsWide(x) || slices.ContainsFunc(c.mixes, func(m mixProduct) bool { return x.Tensor() == t.kernel.Reductions[m.reduction].Result })
	}
	t.kernel.Rewrite(func(x *ir.Expr) *ir.Expr {
		if args := x.Args(); x.Op() == ir.OpDiv && x.DType() == ir.F32 && args[1].Contains(t.kernel.IsResult) && !args[1].Contains(isOfColumn) {
			return args[0].Mul(ir.Const(ir.F32, 1).Div(args[1]))
		}
		return x
	})
	t.finish(columns, func(reduction, row, quad int) (results [emit.Quad]*ir.Expr) {
		n := slices.IndexFunc(c.mixes, func(m mixProduct) bool { return m.reduction == reduction })
		for element := range results {
			results[element] = t.Foreign(ir.F32, cast.Index(array("sums", n), emit.Number(quad*8+row*2+element/2*4+element%2))).Mul(c.mixes[n].scale)
		}
		return results
	})
}
