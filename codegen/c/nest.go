package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// nest is the schedule of any kernel that is not a contraction: plain loops, one of which runs over tiles of vectors.
//
//	y[i<4, j<20] = exp(x[i, j])    =>    for i, a chunk for each task
//	                                       for v<2: y[i, 8*v ...] = exp(x[i, 8*v ...])
//	                                       y[i, 16 ...] = exp(x[i, 16 ...]), in 4 lanes
//
// What is left after the last whole tile is peeled: it gets code of its own, with narrower loads and stores.
type nest struct {
	kernel *kernel.Kernel
	// loops and unrolled are the kernel's axes. The loops are outermost first.
	loops, unrolled []*ir.Var
	vector          *ir.Var   // among loops, or the last of Over, or nil
	lanes, vectors  int       // a tile is vectors * lanes wide
	whole           bool      // the vector's range is not cut into spans
	terms           []*ir.Var // the last of Over, which are unrolled
	together        bool      // the unrolled points are reduced at once
	folded          bool      // the terms lie across lanes too; see reduceFolded
	// A task is one value of the first few loops, and one chunk of the next.
	spread, chunks int
	prefetched     []kernel.Access // in a sweep, or if folded
}

func (n *nest) form() string { return emit.Form(n.kernel) }

func (n *nest) tasks() ir.Index { return ir.ShapeOf(n.loops[:n.spread]).Len().Times(n.chunks) }

func (n *nest) String() string {
	k := n.kernel
	text := "loops [" + k.Describe(n.loops) + "]"
	if len(n.unrolled) > 0 {
		text += ", unrolled [" + k.Describe(n.unrolled) + "]"
	}
	if len(n.terms) > 0 {
		text += fmt.Sprintf(", %d terms at a time", ir.Volume(n.terms))
	}
	if n.vector != nil {
		text += fmt.Sprintf(", %dx%d lanes along %s", n.vectors, n.lanes, k.NameOf(n.vector))
	}
	if n.folded {
		text += ", folded"
	}
	return text + fmt.Sprintf(", %v tasks", n.tasks())
}

// trips returns how many iterations the loop of v has.
func (n *nest) trips(v *ir.Var) ir.Index {
	if v == n.vector {
		return v.Size().CeilDiv(n.vectors * n.lanes)
	}
	return v.Size()
}

func (n *nest) emit(e *emit.Emitter) {
	n.each(e, func(points []emit.Point) { n.emitPoints(e, emit.Unroll(points, n.unrolled...)) })
}

// each emits the loops of a task, around what build does with the vectors of one tile.
func (n *nest) each(e *emit.Emitter, build func([]emit.Point)) {
	task := e.CounterBelow("task", n.tasks())
	n.emitLoops(e, n.spread, task.Mod(n.chunks), []emit.Point{kernel.Digits(task.Div(n.chunks), n.loops[:n.spread])}, build)
}

func (n *nest) emitLoops(e *emit.Emitter, level int, chunk ir.Index, points []emit.Point, build func([]emit.Point)) {
	if level == len(n.loops) {
		build(points)
		return
	}
	v, chunks := n.loops[level], 1
	if level == n.spread {
		chunks = n.chunks
	}
	bound := func(chunk ir.Index) cast.Expr { return e.Index(chunk.Mul(n.trips(v)).Div(chunks)).Expr }
	first, end := bound(chunk), bound(chunk.Plus(1))
	if v != n.vector {
		e.Loop(v, first, end, 1, func() { n.emitLoops(e, level+1, ir.Index{}, points, build) })
		return
	}
	inside := func(vectors []ir.Index) {
		n.emitLoops(e, level+1, ir.Index{}, emit.SpreadOver(points, v, vectors), build)
	}
	if chunks > 1 || n.whole || v.IsLimited() {
		n.emitTiles(e, span{0, v.Size()}, first, end, inside)
		return
	}
	for _, s := range n.spans() {
		n.emitSpan(e, s, inside)
	}
}

// span is a part of the vector variable's range.
type span struct {
	start  int
	length ir.Index
}

// maxSpans bounds the copies of a kernel's body.
const maxSpans = 48

// spans cuts the vector variable's range wherever a test of it alone changes,
// as at the seams of a concatenation. Within a span, no such test is left.
func (n *nest) spans() (spans []span) {
	v := n.vector
	cuts := []int{0, v.Extent()}
	cut := func(x *ir.Expr) {
		if x.Op() != ir.OpInRange || len(x.Vars()) != 1 {
			return
		}
		i := x.Indices()[0]
		if i.Scale(v) < 0 { // the same test, from the other end
			i = i.Times(-1).Plus(int(x.Number()) - 1)
		}
		if offset := i.Offset(); kernel.Contiguous(i, v) && len(i.Sizes()) == 0 {
			cuts = append(cuts, max(0, min(-offset, v.Extent())), max(0, min(int(x.Number())-offset, v.Extent())))
		}
	}
	n.kernel.Walk(cut)
	for _, access := range n.kernel.Accesses() {
		access.Inside().Walk(cut)
	}
	slices.Sort(cuts)
	if cuts = slices.Compact(cuts); len(cuts)-1 > maxSpans || len(n.unrolled) > 0 {
		return []span{{0, v.Size()}}
	}
	for i, end := range cuts[1:] {
		spans = append(spans, span{cuts[i], ir.Fixed(end - cuts[i])})
	}
	return spans
}

func (n *nest) emitSpan(e *emit.Emitter, s span, build func(vectors []ir.Index)) {
	n.emitTiles(e, s, emit.Number(0), e.Index(s.length.CeilDiv(n.vectors*n.lanes)).Expr, build)
}

// emitTiles runs through the tiles of a span from first up to end.
func (n *nest) emitTiles(e *emit.Emitter, s span, first, end cast.Expr, build func(vectors []ir.Index)) {
	width := n.vectors * n.lanes
	whole := ir.NewVarBelow("v", s.length.Div(width))
	tiles, done := e.Index(whole.Size()).Expr, whole.Size().Times(width)
	rest := s.length.Sub(done)
	if wholeEnd := end; whole.Extent() > 0 {
		if _, known := cast.IntValue(end); known && !whole.IsLimited() {
			wholeEnd = tiles
		} else if !rest.Equal(ir.Index{}) {
			wholeEnd = cast.Call("smaller", end, tiles)
		}
		e.Loop(whole, first, wholeEnd, 1, func() { build(e.VectorsFrom(whole.Index().Times(width).Plus(s.start), width)) })
	}
	switch isLast := cast.Binary(">", end, tiles); {
	case rest.Equal(ir.Index{}):
	case rest.IsFixed():
		e.Branch(isLast, func() { build(e.VectorsFrom(done.Plus(s.start), rest.Offset())) }, nil)
	default: // a vector at a time, in the one chunk that has the end, though others may be empty
		e.Branch(cast.Binary("&&", isLast, cast.Binary("<=", first, tiles)), func() {
			vector := ir.NewVarBelow("v", s.length.Mod(width).CeilDiv(n.lanes))
			from := done.Add(vector.Index().Times(n.lanes))
			e.Loops([]*ir.Var{vector}, func() { build(e.VectorsUpTo(from.Plus(s.start), n.lanes, s.length.Sub(from))) })
		}, nil)
	}
}

// emitPoints emits the kernel's work at points that are done together.
func (n *nest) emitPoints(e *emit.Emitter, points []emit.Point) {
	k := n.kernel
	switch {
	case k.Kind == ir.Map:
		for _, p := range points {
			e.Store(emit.Finish(k, p)...)
		}
	case k.Kind == ir.Scatter:
		e.Scatter(k, points)
	case k.Kind == ir.Scan:
		e.Scan(k, points, n.vector)
	case k.Kind == ir.Sweep:
		n.sweep(e, points)
	case k.Kind == ir.Sort:
		sortLine(e, k, points[0])
	case n.folded:
		for _, p := range points {
			n.reduceFolded(e, p)
		}
	case slices.Contains(k.Over, n.vector):
		for _, p := range points {
			n.reduceAcrossLanes(e, p)
		}
	case len(n.terms) > 0 && !n.together:
		for _, p := range points { // one at a time, to keep few registers live
			n.reduceInLanes(e, []emit.Point{p})
		}
	default:
		n.reduceInLanes(e, points)
	}
}

// reduceInLanes gives each lane a reduction of its own.
func (n *nest) reduceInLanes(e *emit.Emitter, points []emit.Point) {
	k := n.kernel
	accumulators := make([][]emit.Accumulator, len(points))
	for i, p := range points {
		for j, r := range k.Reductions {
			accumulators[i] = append(accumulators[i], e.NewAccumulator(r, e.LaneOf(p[n.vector]), j, i))
		}
	}
	step := func(i int, p emit.Point) {
		for j, r := range k.Reductions {
			e.Accumulate(accumulators[i][j], r.Body.Substitute(p), r.Position.Substitute(p))
		}
	}
	// A row of the window at a time, for all points, keeps few loads live.
	last := max(len(n.terms)-1, 0)
	e.Loops(kernel.Without(k.Over, n.terms...), func() {
		for _, row := range emit.Unroll([]emit.Point{{}}, n.terms[:last]...) {
			for i, p := range points {
				for _, term := range emit.Unroll([]emit.Point{emit.Join(p, row)}, n.terms[last:]...) {
					step(i, term)
				}
			}
		}
	})
	for i, p := range points {
		var results []*ir.Expr
		for _, a := range accumulators[i] {
			results = append(results, e.Result(a))
		}
		e.Store(emit.Finish(k, p, results...)...)
	}
}

// reduceAcrossLanes spreads the terms of one reduction over the lanes, and combines them at the end.
func (n *nest) reduceAcrossLanes(e *emit.Emitter, p emit.Point) {
	var results []*ir.Expr
	for _, sums := range n.accumulateTerms(e, p) {
		results = append(results, e.Across(sums))
	}
	e.Store(emit.Finish(n.kernel, p, results...)...)
}

// accumulateTerms returns the accumulators of each reduction, once its terms at a point have gone into their lanes.
func (n *nest) accumulateTerms(e *emit.Emitter, p emit.Point) [][]emit.Accumulator {
	k := n.kernel
	accumulators := make([][]emit.Accumulator, len(k.Reductions))
	for j, r := range k.Reductions {
		for i := range n.vectors {
			accumulators[j] = append(accumulators[j], e.NewAccumulator(r, e.Lane(e.Lanes), j, i))
		}
	}
	e.Loops(k.Over[:len(k.Over)-1], func() {
		n.emitSpan(e, span{0, n.vector.Size()}, func(vectors []ir.Index) {
			for i, vector := range vectors {
				for j, r := range k.Reductions {
					e.Accumulate(accumulators[j][i], e.Widen(r, emit.With(p, n.vector, vector), vector), ir.Index{})
				}
			}
		})
	})
	return accumulators
}
