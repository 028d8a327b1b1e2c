package emit

import (
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// memory is how a kernel reaches a tensor.
type memory struct {
	pointer  Value
	layout   kernel.Layout
	writable bool
	// private memory is the kernel's own: it needs no guards, and has room for whole vectors.
	private bool
	space   cast.Type
	format  Format
}

// Attach says that the C pointer of that name leads to t, which has the unit's layout.
func (e *Emitter) Attach(t *ir.Tensor, name string, writable bool) {
	e.memories[t] = memory{pointer: Value{Expr: cast.Name(name)}, layout: e.Unit.Layout(t), writable: writable, space: e.GlobalSpace}
}

// PointerTo returns the C type of a pointer to the elements of t, which is attached.
func (e *Emitter) PointerTo(t *ir.Tensor) cast.Type {
	return place{memory: e.memories[t], dtype: t.DType()}.pointerType()
}

// Reserve returns a row-major tensor in the thread's scratch memory.
func (e *Emitter) Reserve(name string, dtype ir.DType, shape ...int) *ir.Tensor {
	pointer := ScalarType(dtype) + " *"
	start := cast.Cast(pointer, cast.Binary("+", cast.Name("scratch"), Number(e.Scratch)))
	t := e.Private(e.variable(name, pointer+"restrict", start), dtype, shape...)
	e.Scratch += kernel.CeilDiv(t.Len()*dtype.Size(), plan.Align) * plan.Align
	return t
}

// Private returns a row-major tensor for memory that the kernel has declared.
func (e *Emitter) Private(pointer Value, dtype ir.DType, shape ...int) *ir.Tensor {
	t := ir.NewTensor(ir.Computed, "private", dtype, shape...)
	e.memories[t] = memory{pointer: pointer, layout: e.Unit.Layout(t), writable: true, private: true, space: e.PrivateSpace}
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

func (e *Emitter) locate(a kernel.Access, lane *ir.Var) place {
	m := e.memories[a.Tensor]
	p := place{memory: m, dtype: a.Tensor.DType(), address: m.layout.Address(a.At), guard: ir.Const(ir.Bool, 1)}
	for d, i := range a.At {
		switch test := ir.Below(i, a.Tensor.Length(d)); {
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
func (e *Emitter) isWhole(p place, lane *ir.Var) bool {
	return e.isFull(lane) || p.private || !lane.IsLimited() && p.layout.Block%e.Lanes == 0 && p.layout.Block > 0 && p.isAligned(lane, e.Lanes)
}

// isRun reports whether the lanes are neighbours in memory, and can leave the tensor only at their ends.
func (p place) isRun(at []ir.Index, lane *ir.Var) bool {
	clippedAtEnds := len(p.clipped) == 0 || len(p.clipped) == 1 && kernel.Contiguous(at[p.clipped[0]], lane)
	return clippedAtEnds && kernel.Contiguous(p.address, lane)
}

func (p place) isAligned(lane *ir.Var, lanes int) bool {
	return p.address.Sub(lane.Index()).Mod(lanes).Equal(ir.Index{})
}

type pointerKey string

// advance returns the pointer plus the terms, with a variable for each scope that they come from.
func (e *Emitter) advance(p place, pointer Value, terms []scaledValue) Value {
	for len(terms) > 0 {
		depth, sum := max(terms[0].depth, e.scopes[e.depth()].floor), pointer.Expr
		for ; len(terms) > 0 && terms[0].depth <= depth; terms = terms[1:] {
			sum = addScaled(sum, terms[0].Expr, terms[0].scale)
		}
		pointer = e.once(pointerKey(cast.String(sum)), func() Value { return e.define("p", p.pointerType(), sum, pointer, Value{depth: depth}) })
	}
	return pointer
}

func (p place) pointerType() cast.Type {
	switch {
	case p.format.Element == "":
		return p.space + PointerType(p.dtype, p.writable)
	case p.writable:
		return p.space + p.format.Element + " *"
	}
	return p.space + constant(p.format.Element) + " *"
}

// reference is a pointer and a constant offset from it.
type reference struct {
	pointer Value
	offset  int
}

func (r reference) address() cast.Expr { return addScaled(r.pointer.Expr, Number(1), r.offset) }

func (r reference) element() cast.Expr { return cast.Index(r.pointer.Expr, Number(r.offset)) }

func (e *Emitter) refer(p place, address ir.Index) reference {
	return reference{e.advance(p, p.pointer, e.terms(address)), address.Offset()}
}

// Address returns a pointer to an element.
func (e *Emitter) Address(a kernel.Access) cast.Expr {
	p := e.locate(a, nil)
	return e.refer(p, p.address).address()
}

// Prefetch asks for the cache line at a position in a tensor's memory, which may lie beyond it.
func (e *Emitter) Prefetch(t *ir.Tensor, position ir.Index) {
	r := e.refer(place{memory: e.memories[t], dtype: t.DType()}, position)
	e.Statement(cast.Do(cast.Call("__builtin_prefetch", r.address(), Number(0), Number(2))))
}

// read returns the C expression of a read.
func (e *Emitter) read(x *ir.Expr, lane *ir.Var) Value {
	p, fill := e.locate(kernel.AccessOf(x), lane), ir.Const(x.DType(), x.Number())
	if lane == nil {
		return e.guardedLoad(p, p.address, e.Value(fill), x.Number(), func(r reference) cast.Expr { return convert(p.format.Decode, "", r.element()) })
	}
	first := p.address.Substitute(atLane(lane, 0))
	var loaded Value
	switch whole := e.isWhole(p, lane); {
	case x.DType() == ir.Bool || !p.isRun(x.Indices(), lane):
		loaded = e.vectorOf(e.laneType(x.DType()), lane.Extent(), func(l int) Value { return e.Value(x.Substitute(atLane(lane, l))) })
		if x.DType() == ir.Bool {
			loaded.Expr = cast.Unary("-", loaded.Expr)
		}
	case len(p.clipped) == 1:
		axis := p.clipped[0]
		start, guard, r := e.Index(x.Indices()[axis].Substitute(atLane(lane, 0))), e.Value(p.guard), e.refer(p, first)
		length, active := e.Index(x.Tensor().Length(axis)), e.active(lane)
		call := helper("load_clipped", p.dtype, r.address(), active.Expr, start.Expr, cast.Cond(guard.Expr, length.Expr, Number(0)), e.Value(fill).Expr)
		loaded = Value{call, deepest(start, guard, r.pointer, length, active)}
	case whole:
		loaded = e.guardedLoad(p, first, e.vector(fill), x.Number(), func(r reference) cast.Expr { return helper("load", p.dtype, r.address()) })
	default:
		active := e.active(lane)
		loaded = e.guardedLoad(p, first, e.vector(fill), x.Number(), func(r reference) cast.Expr {
			return helper("load_part", p.dtype, r.address(), active.Expr)
		})
		loaded.depth = deepest(loaded, active)
	}
	return loaded
}

// guardedLoad loads from the address where the guard holds, and else gives the fill.
func (e *Emitter) guardedLoad(p place, address ir.Index, fill Value, filled float64, load func(reference) cast.Expr) Value {
	if !p.guard.Is(1) && !e.AvoidTables {
		if r, ok := e.divert(p, address, filled); ok {
			return Value{load(r), r.pointer.depth}
		}
	}
	guard, r := e.Value(p.guard), e.refer(p, address)
	return Value{cast.Cond(guard.Expr, load(r), fill.Expr), deepest(guard, r.pointer)}
}

// Store emits the stores, after computing all their values.
func (e *Emitter) Store(stores ...kernel.Store) {
	values, lanes := make([]Value, len(stores)), make([]*ir.Var, len(stores))
	stores = slices.DeleteFunc(slices.Clone(stores), func(s kernel.Store) bool { return s.Access().Inside().Is(0) })
	for n, s := range stores {
		if lanes[n] = e.LaneAmong(ir.Flatten(s.At, s.Tensor.Shape()).Vars()); lanes[n] != nil {
			values[n] = e.vector(s.Value)
		} else {
			values[n] = e.Value(s.Value)
		}
	}
	for n, s := range stores {
		e.write(s.Access(), values[n].Expr, lanes[n])
	}
}

func (e *Emitter) write(a kernel.Access, x cast.Expr, lane *ir.Var) {
	p := e.locate(a, lane)
	var statement cast.Stmt
	switch {
	case lane == nil:
		statement = cast.Assign(e.refer(p, p.address).element(), "=", x)
	case p.dtype != ir.Bool && a.Tensor.IsLimited() && len(p.clipped) == 1 && p.isRun(a.At, lane) && a.At[p.clipped[0]].IsNonNegative():
		room := a.Tensor.Length(p.clipped[0]).Sub(a.At[p.clipped[0]].Sub(lane.Index()))
		count := e.Index(room.Min(lane.Size()).Max(ir.Index{}))
		statement = cast.Do(helper("store_part", p.dtype, e.refer(p, p.address.Sub(lane.Index())).address(), x, count.Expr))
	case p.dtype == ir.Bool || len(p.clipped) > 0 || !kernel.Contiguous(p.address, lane):
		for l := range lane.Extent() {
			store := func() { e.write(a.Substitute(atLane(lane, l)), laneValue(x, p.dtype, l), nil) }
			if lane.IsLimited() {
				e.Branch(cast.Binary("<", Number(l), e.active(lane).Expr), store, nil)
			} else {
				store()
			}
		}
		return
	case p.private || e.isFull(lane):
		statement = cast.Do(helper("store", p.dtype, e.refer(p, p.address.Sub(lane.Index())).address(), x))
	default:
		statement = cast.Do(helper("store_part", p.dtype, e.refer(p, p.address.Sub(lane.Index())).address(), x, e.active(lane).Expr))
	}
	e.Statement(cast.If(e.Value(p.guard).Expr, statement, nil))
}
