package c

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// transposition is the schedule of an element-wise kernel that reads along one axis and stores along another.
// It computes a square of vectors along the first, and transposes that in registers.
//
//	y[j, i] = exp(x[i, j])    =>    for each square: row_r = exp(x[i+r, j ...]), for r<8
//	                                                 y[j+c, i ...] = column c of the rows, for c<8
type transposition struct {
	*nest         // whose vector is the axis along which it reads
	down  *ir.Var // along which it stores: one of the nest's loops
}

// asTransposition returns that schedule for k, whose axes it may merge, or nil if it does not apply.
func (g *generation) asTransposition(k *kernel.Kernel) *transposition {
	lanes, isOther := g.lanes(k), func(s kernel.Store) bool { return s.Tensor.DType() != ir.F32 || s.Tensor.Role() == ir.Param }
	if k.Kind != ir.Map || len(k.Reads()) == 0 || widest(k) != ir.F32 || len(k.AxesToUnroll()) > 0 || slices.ContainsFunc(k.Stores, isOther) {
		return nil
	}
	along := func(k *kernel.Kernel, a kernel.Access) *ir.Var {
		for _, v := range k.Axes {
			if isContiguous(g.unit.Address(a), v, lanes) {
				return v
			}
		}
		return nil
	}
	source := k.Dominant(k.Accesses()[len(k.Stores):])
	if across := along(k, source); across == nil || across == along(k, k.Stores[0].Access()) {
		return nil
	}
	merged := k.Clone()
	loops := g.unit.Coalesce(merged, kernel.ByStride(merged.Axes, g.unit.Address(source)))
	m := g.modelNest(g.unit, merged, false)
	across, down := along(merged, merged.Dominant(m.accesses[len(k.Stores):])), along(merged, merged.Stores[0].Access())
	overhangs := func(v *ir.Var) bool { return v.IsLimited() && !merged.StoresDirectly(v) } // the last square, onto other elements
	if across == nil || down == nil || across == down || overhangs(across) || overhangs(down) ||
		2*min(across.Extent(), down.Extent()) < lanes || m.hasDataLanes(across) {
		return nil
	}
	for n, a := range m.accesses {
		if n < len(k.Stores) && (!m.isContiguous(n, down) || a.Inside().Uses(down)) || n >= len(k.Stores) && a.Uses(across) && !m.isContiguous(n, across) {
			return nil
		}
	}
	*k = *merged
	// The square moves down first, unless the lines that it leaves half read would be out of L1 when it is back.
	inner := []*ir.Var{across, down}
	if down.Extent() > across.Extent() && down.Extent() > maxOpenLines {
		slices.Reverse(inner)
	}
	loops = append(kernel.Without(loops, across, down), inner...)
	return &transposition{&nest{kernel: k, loops: loops, vector: across, lanes: lanes, vectors: 1, chunks: 1}, down}
}

// maxOpenLines is how many lines of the cache a transposition may have begun to read.
const maxOpenLines = 256

func (t *transposition) form() string { return "transpose" }

func (t *transposition) String() string {
	return t.nest.String() + ", stored along " + t.kernel.NameOf(t.down)
}

// outer returns the nest of all loops but the last, with vectors along the outer side of the squares.
func (t *transposition) outer() *nest {
	outer := *t.nest
	outer.loops = t.loops[:len(t.loops)-1]
	outer.vector, outer.whole = outer.loops[len(outer.loops)-1], true
	return &outer
}

// distribute cuts the outer loops, and then the outer side of the squares, into about as many tasks as wanted.
func (t *transposition) distribute(wanted int) {
	outer := t.outer()
	outer.distribute(wanted)
	t.spread, t.chunks = outer.spread, outer.chunks
}

func (t *transposition) emit(e *emit.Emitter) {
	last := t.loops[len(t.loops)-1]
	t.outer().each(e, func(points []emit.Point) {
		t.emitSpan(e, span{0, last.Size()}, func(vectors []ir.Index) { t.emitSquare(e, emit.With(points[0], last, vectors[0])) })
	})
}

// emitSquare does the square at a point that has a vector for each of the two axes.
func (t *transposition) emitSquare(e *emit.Emitter, p emit.Point) {
	for _, s := range t.kernel.Stores {
		var rows []*ir.Expr
		for _, row := range e.EachLane(p[t.down]) {
			rows = append(rows, s.Value.Substitute(emit.With(p, t.down, row)))
		}
		columns := e.Transpose(rows, e.LaneOf(p[t.down]))
		for c, column := range e.EachLane(p[t.vector]) {
			e.Store(kernel.Store{Tensor: s.Tensor, At: s.Access().Substitute(emit.With(p, t.vector, column)).At, Value: columns[c]})
		}
	}
}
