package c

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// memory is how a kernel reaches a tensor.
type memory struct {
	pointer  value
	layout   kernel.Layout
	writable bool
	// private memory is the kernel's own: it needs no guards, and has room for whole vectors.
	private bool
}

// reserve returns a row-major tensor in the thread's scratch memory.
func (e *emitter) reserve(name string, dtype ir.DType, shape ...int) *ir.Tensor {
	pointer := scalarType(dtype) + " *"
	start := cast.Cast(pointer, cast.Binary("+", cast.Name("scratch"), number(e.scratch)))
	t := e.private(e.variable(name, pointer+"restrict", start), dtype, shape...)
	e.scratch += kernel.CeilDiv(t.Len()*dtype.Size(), plan.Align) * plan.Align
	return t
}

// private returns a row-major tensor for memory that the kernel has declared.
func (e *emitter) private(pointer value, dtype ir.DType, shape ...int) *ir.Tensor {
	t := ir.NewTensor(ir.Computed, "private", dtype, shape...)
	e.memories[t] = memory{pointer: pointer, layout: e.unit.Layout(t), writable: true, private: true}
	return t
}

// place is an access, taken apart.
type place struct {
	memory
	dtype   ir.DType
	address ir.Index
	guard   *ir.Expr // the tests that are the same in all lanes
	clipped []int    // the axes whose test differs between lanes
}

func (e *emitter) locate(a kernel.Access, lane *ir.Var) place {
	m := e.memories[a.Tensor]
	p := place{memory: m, dtype: a.Tensor.DType(), address: m.layout.Address(a.At), guard: ir.Const(ir.Bool, 1)}
	for d, i := range a.At {
		switch test := ir.InRange(i, a.Tensor.Dim(d)); {
		case m.private:
		case lane != nil && test.Uses(lane):
			p.clipped = append(p.clipped, d)
		default:
			p.guard = p.guard.And(test)
		}
	}
	return p
}

// isWhole reports whether a whole vector may be loaded when only some lanes count.
func (e *emitter) isWhole(p place, lane *ir.Var) bool {
	return lane.Extent() == e.lanes || p.private || p.layout.Block%e.lanes == 0 && p.layout.Block > 0 && p.isAligned(lane, e.lanes)
}

func (p place) isAligned(lane *ir.Var, lanes int) bool {
	return p.address.Sub(lane.Index()).Mod(lanes).Equal(ir.Index{})
}

type pointerKey string

// advance returns the pointer plus the terms, with a variable for each scope that they come from.
func (e *emitter) advance(p place, pointer value, terms []scaledValue) value {
	for len(terms) > 0 {
		depth, sum := max(terms[0].depth, e.scopes[e.depth()].floor), pointer.Expr
		for ; len(terms) > 0 && terms[0].depth <= depth; terms = terms[1:] {
			sum = addScaled(sum, terms[0].Expr, terms[0].scale)
		}
		pointer = e.once(pointerKey(cast.String(sum)), func() value { return e.define("p", p.pointerType(), sum, pointer, value{depth: depth}) })
	}
	return pointer
}

func (p place) pointerType() cast.Type {
	if p.writable {
		return scalarType(p.dtype) + " *"
	}
	return constant(scalarType(p.dtype)) + " *"
}

// reference is a pointer and a constant offset from it.
type reference struct {
	pointer value
	offset  int
}

func (r reference) address() cast.Expr { return addScaled(r.pointer.Expr, number(1), r.offset) }

func (r reference) element() cast.Expr { return cast.Index(r.pointer.Expr, number(r.offset)) }

func (e *emitter) refer(p place, address ir.Index) reference {
	return reference{e.advance(p, p.pointer, e.terms(address)), address.Offset()}
}

// read returns the C expression of a read.
func (e *emitter) read(x *ir.Expr, lane *ir.Var) value {
	p, fill := e.locate(kernel.AccessOf(x), lane), ir.Const(x.DType(), x.Number())
	if lane == nil {
		return e.guardedLoad(p, p.address, e.value(fill), x.Number(), reference.element)
	}
	first := p.address.Substitute(atLane(lane, 0))
	var loaded value
	switch whole := e.isWhole(p, lane); {
	case x.DType() == ir.Bool || !kernel.Contiguous(p.address, lane) || len(p.clipped) > 1 || len(p.clipped) == 1 && !kernel.Contiguous(x.Indices()[p.clipped[0]], lane):
		loaded = e.vectorOf(e.laneType(x.DType()), lane.Extent(), func(l int) value { return e.value(x.Substitute(atLane(lane, l))) })
		if x.DType() == ir.Bool {
			loaded.Expr = cast.Unary("-", loaded.Expr)
		}
	case len(p.clipped) == 1:
		axis := p.clipped[0]
		start, guard, r := e.index(x.Indices()[axis].Substitute(atLane(lane, 0))), e.value(p.guard), e.refer(p, first)
		limit := cast.Cond(guard.Expr, number(x.Tensor().Dim(axis)), number(0))
		call := helper("load_clipped", p.dtype, r.address(), number(lane.Extent()), start.Expr, limit, e.value(fill).Expr)
		loaded = value{call, deepest(start, guard, r.pointer)}
	case whole:
		loaded = e.guardedLoad(p, first, e.vector(fill), x.Number(), func(r reference) cast.Expr { return helper("load", p.dtype, r.address()) })
	default:
		loaded = e.guardedLoad(p, first, e.vector(fill), x.Number(), func(r reference) cast.Expr {
			return helper("load_part", p.dtype, r.address(), number(lane.Extent()))
		})
	}
	return loaded
}

// guardedLoad loads from the address where the guard holds, and else gives the fill.
func (e *emitter) guardedLoad(p place, address ir.Index, fill value, filled float64, load func(reference) cast.Expr) value {
	if !p.guard.Is(1) {
		if r, ok := e.divert(p, address, filled); ok {
			return value{load(r), r.pointer.depth}
		}
	}
	guard, r := e.value(p.guard), e.refer(p, address)
	return value{cast.Cond(guard.Expr, load(r), fill.Expr), deepest(guard, r.pointer)}
}

// fillTable is a constant array that stands in for memory outside a tensor.
type fillTable struct {
	name   string
	dtype  ir.DType
	fill   float64
	length int
}

// The longest tables. Zeros take no room in the library.
const (
	maxZeroTable = 1 << 16
	maxFillTable = 1 << 10
)

// divert moves a guard out of the loops that it does not depend on: where it
// fails, the pointer is turned to a table of the fill value.
func (e *emitter) divert(p place, address ir.Index, fill float64) (r reference, ok bool) {
	guard := e.value(p.guard)
	outer, inner := ir.Index{}, ir.Index{}
	for _, term := range address.Terms() {
		if part := term.Atom.Index().Times(term.Scale); e.atom(term.Atom).depth <= guard.depth {
			outer = outer.Add(part)
		} else {
			inner = inner.Add(part)
		}
	}
	const pageSize = 128 // neighbouring vectors share a pointer
	page := ir.Fixed(address.Offset()).Div(pageSize).Offset() * pageSize
	low, high := inner.Bounds()
	length := high + pageSize + e.lanes
	if inner.IsFixed() || low < 0 || length > maxZeroTable || math.Float64bits(fill) != 0 && length > maxFillTable || p.writable {
		return r, false
	}
	start := reference{e.advance(p, p.pointer, e.terms(outer)), page}
	choice := cast.Cond(guard.Expr, start.address(), cast.Name(e.fillTable(p.dtype, fill, length)))
	pointer := e.once(pointerKey(cast.String(choice)), func() value { return e.define("p", p.pointerType(), choice, guard, start.pointer) })
	return reference{e.advance(p, pointer, e.terms(inner)), address.Offset() - page}, true
}

func (e *emitter) fillTable(dtype ir.DType, fill float64, length int) string {
	n := slices.IndexFunc(e.fills, func(t *fillTable) bool { return t.dtype == dtype && math.Float64bits(t.fill) == math.Float64bits(fill) })
	if n < 0 {
		n, e.fills = len(e.fills), append(e.fills, &fillTable{name: e.name("outside"), dtype: dtype, fill: fill})
	}
	e.fills[n].length = max(e.fills[n].length, length)
	return e.fills[n].name
}

func (t *fillTable) declare() cast.Stmt {
	if math.Float64bits(t.fill) == 0 {
		return cast.DeclareArray("static "+scalarType(t.dtype), t.name, t.length, nil)
	}
	elements := slices.Repeat([]cast.Expr{literal(t.dtype, t.fill)}, t.length)
	return cast.DeclareArray("static const "+scalarType(t.dtype), t.name, t.length, cast.List(elements...))
}

// store emits the stores, after computing all their values.
func (e *emitter) store(stores ...kernel.Store) {
	values, lanes := make([]value, len(stores)), make([]*ir.Var, len(stores))
	stores = slices.DeleteFunc(slices.Clone(stores), func(s kernel.Store) bool { return s.Access().Inside().Is(0) })
	for n, s := range stores {
		if lanes[n] = e.laneAmong(ir.Flatten(s.At, s.Tensor.Shape()).Vars()); lanes[n] != nil {
			values[n] = e.vector(s.Value)
		} else {
			values[n] = e.value(s.Value)
		}
	}
	for n, s := range stores {
		e.write(s.Access(), values[n].Expr, lanes[n])
	}
}

func (e *emitter) write(a kernel.Access, x cast.Expr, lane *ir.Var) {
	p := e.locate(a, lane)
	var statement cast.Stmt
	switch {
	case lane == nil:
		statement = cast.Assign(e.refer(p, p.address).element(), "=", x)
	case p.dtype == ir.Bool || len(p.clipped) > 0 || !kernel.Contiguous(p.address, lane):
		for l := range lane.Extent() {
			element := cast.Index(x, number(l))
			if p.dtype == ir.Bool {
				element = cast.Unary("-", element)
			}
			e.write(kernel.Store{Tensor: a.Tensor, At: a.At, Value: p.guard}.Substitute(atLane(lane, l)).Access(), element, nil)
		}
		return
	case p.private || lane.Extent() == e.lanes:
		statement = cast.Do(helper("store", p.dtype, e.refer(p, p.address.Sub(lane.Index())).address(), x))
	default:
		statement = cast.Do(helper("store_part", p.dtype, e.refer(p, p.address.Sub(lane.Index())).address(), x, number(lane.Extent())))
	}
	e.emit(cast.If(e.value(p.guard).Expr, statement, nil))
}
