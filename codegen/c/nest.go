package c

import (
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// nest is the schedule of any kernel that is not a contraction: plain loops,
// one of which runs over tiles of vectors. What is left of that loop after the
// last whole tile gets code of its own, with narrower loads and stores.
type nest struct {
	kernel *kernel.Kernel
	// loops and unrolled are the kernel's axes. The loops are outermost first.
	loops, unrolled []*ir.Var
	vector          *ir.Var // among loops, or the last of Over, or nil
	lanes, vectors  int     // a tile is vectors * lanes wide
	unrollOver      bool
	// A task is one value of the first few loops, and one chunk of the next.
	spread, chunks int
}

func (n *nest) form() string {
	return map[ir.Kind]string{ir.Map: "map", ir.Reduce: "reduce", ir.Scatter: "scatter", ir.Scan: "scan", ir.Sort: "sort"}[n.kernel.Kind]
}

func (n *nest) tasks() int { return ir.Volume(n.loops[:n.spread]) * n.chunks }

func (n *nest) String() string {
	text := fmt.Sprintf("loops %v", ir.Extents(n.loops))
	if len(n.unrolled) > 0 {
		text += fmt.Sprintf(", unrolled %v", ir.Extents(n.unrolled))
	}
	if n.vector != nil {
		text += fmt.Sprintf(", %dx%d lanes along %d", n.vectors, n.lanes, n.vector.Extent())
	}
	return text + fmt.Sprintf(", %d tasks", n.tasks())
}

// trips returns how many iterations the loop of v has.
func (n *nest) trips(v *ir.Var) int {
	if v == n.vector {
		return kernel.CeilDiv(v.Extent(), n.vectors*n.lanes)
	}
	return v.Extent()
}

// point gives variables their values.
type point = map[*ir.Var]ir.Index

func with(p point, v *ir.Var, value ir.Index) point {
	p = maps.Clone(p)
	p[v] = value
	return p
}

// spreadOver returns each point with each of the values for v.
func spreadOver(points []point, v *ir.Var, values []ir.Index) []point {
	var all []point
	for _, p := range points {
		for _, value := range values {
			all = append(all, with(p, v, value))
		}
	}
	return all
}

// unroll returns each point with all values of the variables.
func unroll(points []point, vars ...*ir.Var) []point {
	for _, v := range vars {
		points = spreadOver(points, v, fixedIndices(v.Extent()))
	}
	return points
}

// fixedIndices returns the constants from 0 up to count.
func fixedIndices(count int) []ir.Index {
	values := make([]ir.Index, count)
	for n := range values {
		values[n] = ir.Fixed(n)
	}
	return values
}

// vectorsFrom covers width elements from start with vectors.
func (e *emitter) vectorsFrom(start ir.Index, width int) []ir.Index {
	var vectors []ir.Index
	for done := 0; done < width; done += e.lanes {
		vectors = append(vectors, start.Plus(done).Add(e.lane(min(e.lanes, width-done))))
	}
	return vectors
}

// laneOf returns the lanes in an index, or 0.
func (e *emitter) laneOf(i ir.Index) ir.Index {
	if lane := e.laneAmong(i.Vars()); lane != nil {
		return lane.Index()
	}
	return ir.Index{}
}

func (n *nest) emit(e *emitter) {
	task := e.counter("task", n.tasks())
	digits := ir.Unflatten(task, append(ir.Extents(n.loops[:n.spread]), n.chunks))
	n.emitLoops(e, n.spread, digits[n.spread], []point{ir.Bind(n.loops[:n.spread], digits)})
}

func (n *nest) emitLoops(e *emitter, level int, chunk ir.Index, points []point) {
	if level == len(n.loops) {
		n.emitPoints(e, unroll(points, n.unrolled...))
		return
	}
	v, chunks := n.loops[level], 1
	if level == n.spread {
		chunks = n.chunks
	}
	bound := func(chunk ir.Index) cast.Expr { return e.index(chunk.Times(n.trips(v)).Div(chunks)).Expr }
	first, end := bound(chunk), bound(chunk.Plus(1))
	if v != n.vector {
		e.loop(v, first, end, 1, func() { n.emitLoops(e, level+1, ir.Index{}, points) })
		return
	}
	n.emitTiles(e, first, end, func(vectors []ir.Index) { n.emitLoops(e, level+1, ir.Index{}, spreadOver(points, v, vectors)) })
}

// emitTiles runs through the tiles of the vector variable from first up to end.
func (n *nest) emitTiles(e *emitter, first, end cast.Expr, build func(vectors []ir.Index)) {
	width := n.vectors * n.lanes
	whole, rest := ir.NewVar("v", n.vector.Extent()/width), n.vector.Extent()%width
	if wholeEnd := end; whole.Extent() > 0 {
		if _, known := cast.IntValue(end); known {
			wholeEnd = number(whole.Extent())
		} else if rest > 0 {
			wholeEnd = cast.Call("smaller", end, number(whole.Extent()))
		}
		e.loop(whole, first, wholeEnd, 1, func() { build(e.vectorsFrom(whole.Index().Times(width), width)) })
	}
	if rest > 0 {
		e.branch(cast.Binary(">", end, number(whole.Extent())), func() { build(e.vectorsFrom(ir.Fixed(whole.Extent()*width), rest)) }, nil)
	}
}

// emitPoints emits the kernel's work at points that are done together.
func (n *nest) emitPoints(e *emitter, points []point) {
	k := n.kernel
	switch {
	case k.Kind == ir.Map:
		for _, p := range points {
			e.store(finish(k, p)...)
		}
	case k.Kind == ir.Scatter:
		e.scatter(k, points)
	case k.Kind == ir.Scan:
		e.scan(k, points, n.vector)
	case k.Kind == ir.Sort:
		e.sort(k, points[0])
	case slices.Contains(k.Over, n.vector):
		for _, p := range points {
			n.reduceAcrossLanes(e, p)
		}
	case n.unrollOver:
		for _, p := range points { // one at a time, to keep few registers live
			n.reduceInLanes(e, []point{p})
		}
	default:
		n.reduceInLanes(e, points)
	}
}

// reduceInLanes gives each lane a reduction of its own.
func (n *nest) reduceInLanes(e *emitter, points []point) {
	k := n.kernel
	accumulators := make([][]accumulator, len(points))
	for i, p := range points {
		for _, r := range k.Reductions {
			accumulators[i] = append(accumulators[i], e.newAccumulator(r, e.laneOf(p[n.vector])))
		}
	}
	step := func(i int, p point) {
		for j, r := range k.Reductions {
			e.accumulate(accumulators[i][j], r.Body.Substitute(p), r.Position.Substitute(p))
		}
	}
	if n.unrollOver {
		for _, p := range unroll(points, k.Over...) {
			step(0, p)
		}
	} else {
		e.loops(k.Over, func() {
			for i, p := range points {
				step(i, p)
			}
		})
	}
	for i, p := range points {
		var results []*ir.Expr
		for _, a := range accumulators[i] {
			results = append(results, e.result(a))
		}
		e.store(finish(k, p, results...)...)
	}
}

// reduceAcrossLanes spreads the terms of one reduction over the lanes, and combines them at the end.
func (n *nest) reduceAcrossLanes(e *emitter, p point) {
	k := n.kernel
	accumulators := make([][]accumulator, len(k.Reductions))
	for j, r := range k.Reductions {
		for range n.vectors {
			accumulators[j] = append(accumulators[j], e.newAccumulator(r, e.lane(e.lanes)))
		}
	}
	e.loops(k.Over[:len(k.Over)-1], func() {
		n.emitTiles(e, number(0), number(n.trips(n.vector)), func(vectors []ir.Index) {
			for i, vector := range vectors {
				for j, r := range k.Reductions {
					e.accumulate(accumulators[j][i], e.widen(r, with(p, n.vector, vector), vector), ir.Index{})
				}
			}
		})
	})
	var results []*ir.Expr
	for j := range k.Reductions {
		results = append(results, e.across(accumulators[j]))
	}
	e.store(finish(k, p, results...)...)
}

// widen returns a reduction's terms for a vector, with the identity in its idle lanes.
func (e *emitter) widen(r kernel.Reduction, p point, vector ir.Index) *ir.Expr {
	term, active := r.Body.Substitute(p), 1
	if lane := e.laneAmong(vector.Vars()); lane != nil {
		active = lane.Extent()
	}
	if active == e.lanes {
		return term
	}
	all := e.current(e.newRegister(term, e.lane(e.lanes)))
	return ir.Select(ir.InRange(e.lane(e.lanes), active), all, r.Reducer.Identity(term.DType()))
}
