package emit

import (
	"math"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Quad is how many neighbouring elements one thread of a GPU moves in one access.
const Quad = 4

var (
	quadTypes   = map[ir.DType]cast.Type{ir.F32: "float4", ir.I32: "int4"}
	quadMembers = [Quad]string{"x", "y", "z", "w"}
)

// Format is a way to keep float32 values with less precision.
type Format struct {
	Element, Quad cast.Type
	// Encode and Decode name the C functions from a float to an Element, and back. With _quad after
	// their names they take and give a float4 and a Quad. An empty name stands for no change.
	Encode, Decode string
}

// convert calls one of a format's functions.
func convert(function, suffix string, x cast.Expr) cast.Expr {
	if function == "" {
		return x
	}
	return cast.Call(function+suffix, x)
}

// SetFormat says that t, which is attached, is kept in a format.
func (e *Emitter) SetFormat(t *ir.Tensor, f Format) {
	m := e.memories[t]
	m.format = f
	e.memories[t] = m
}

// Open returns the statements that build emits, less those that can move to the scopes round it.
func (e *Emitter) Open(build func()) cast.Stmt { return e.nested(e.scopes[e.depth()].floor, build) }

// Pointer returns the address of an element, whether or not it is inside its tensor.
func (e *Emitter) Pointer(a kernel.Access) cast.Expr {
	p := e.locate(a, nil)
	return e.refer(p, p.address).address()
}

// Below is ir.Below, in a form that is the same for all elements of a quad where it can be.
func Below(i, n ir.Index) *ir.Expr {
	if n.Mod(Quad).Equal(ir.Index{}) && i.Mod(Quad).IsFixed() {
		return ir.Below(i.Div(Quad), n.Div(Quad))
	}
	return ir.Below(i, n)
}

// quad is up to four accesses that are neighbours in aligned memory, under one guard.
type quad struct {
	place           // of the first
	items [Quad]int // which accesses they are, counting from 1
}

func (q *quad) isWhole() bool {
	return min(q.items[0], q.items[1], q.items[2], q.items[3]) > 0 && quadTypes[q.dtype] != ""
}

func (q *quad) valueType() cast.Type {
	if q.format.Quad != "" {
		return q.format.Quad
	}
	return quadTypes[q.dtype]
}

type quadKey struct {
	tensor         *ir.Tensor
	address, guard ir.Key
	fill           uint64
}

// quads sorts accesses into quads.
type quads struct {
	byKey map[quadKey]*quad
	of    []*quad // for each access
}

func (e *Emitter) addToQuad(all *quads, a kernel.Access, guard *ir.Expr, fill float64) {
	p, position := e.locate(a, nil), 0
	for d, i := range a.At {
		if !p.private {
			guard = guard.And(Below(i, a.Tensor.Length(d)))
		}
	}
	p.guard = guard
	q := &quad{place: p}
	if within := p.address.Mod(Quad); within.IsFixed() {
		position = within.Offset()
		q.address = p.address.Plus(-position)
		key := quadKey{a.Tensor, q.address.Key(), guard.Key(), math.Float64bits(fill)}
		if known := all.byKey[key]; known != nil && known.items[position] == 0 {
			q = known
		}
		all.byKey[key] = q
	}
	all.of = append(all.of, q)
	q.items[position] = len(all.of)
}

// whole returns a pointer to a whole quad.
func (e *Emitter) whole(q *quad) Value {
	r, of := e.refer(q.place, q.address), q.valueType()
	if !q.writable {
		of = constant(of)
	}
	return Value{cast.Cast(q.space+of+" *", r.address()), r.pointer.depth}
}

func dereference(pointer cast.Expr) cast.Expr { return cast.Unary("*", pointer) }

// readsInQuads returns the distinct reads of memory in the expressions, sorted into quads.
func (e *Emitter) readsInQuads(expressions []*ir.Expr) (reads []*ir.Expr, _ quads) {
	all, seen := quads{byKey: map[quadKey]*quad{}}, map[ir.Key]bool{}
	for _, root := range expressions {
		root.Walk(func(x *ir.Expr) {
			if _, inMemory := e.memories[x.Tensor()]; inMemory && !seen[x.Key()] {
				seen[x.Key()], reads = true, append(reads, x)
				e.addToQuad(&all, kernel.AccessOf(x), ir.Const(ir.Bool, 1), x.Number())
			}
		})
	}
	return reads, all
}

// encodedKey is that of a whole quad in the format of its memory, by its first read.
type encodedKey ir.Key

// encoded returns such a quad: what Hold has loaded, or else the load.
func (e *Emitter) encoded(q *quad, first *ir.Expr, load func(pointer cast.Expr) cast.Expr) Value {
	if held, ok := e.known(encodedKey(first.Key())); ok {
		return held
	}
	pointer := e.whole(q)
	guard, fill := e.Value(q.guard), literal(q.dtype, first.Number())
	outside := cast.Literal(quadTypes[q.dtype], fill, fill, fill, fill)
	if q.format.Decode != "" {
		outside = convert(q.format.Encode, "_quad", outside)
	}
	return Value{cast.Cond(guard.Expr, load(pointer.Expr), outside), deepest(guard, pointer)}
}

// Hold makes reads here for later use, those of whole quads through a C function.
// It leaves them for LoadQuads to decode, so that they take fewer registers meanwhile.
func (e *Emitter) Hold(function string, reads ...*ir.Expr) {
	reads, all := e.readsInQuads(reads)
	for n, q := range all.of {
		if !q.isWhole() {
			e.Value(reads[n])
		} else if q.items[0] == n+1 {
			loaded := e.encoded(q, reads[n], func(pointer cast.Expr) cast.Expr { return cast.Call(function, pointer) })
			e.once(encodedKey(reads[n].Key()), func() Value { return e.define("h", constant(q.valueType()), loaded.Expr, loaded) })
		}
	}
}

// LoadQuads loads the reads in the expressions that make up whole quads, with one access for each quad.
func (e *Emitter) LoadQuads(expressions ...*ir.Expr) {
	reads, all := e.readsInQuads(expressions)
	for n, q := range all.of {
		if !q.isWhole() || q.items[0] != n+1 {
			continue
		}
		e.once(reads[n].Key(), func() Value {
			loaded := e.encoded(q, reads[n], dereference)
			v := e.define("q", constant(quadTypes[q.dtype]), convert(q.format.Decode, "_quad", loaded.Expr), loaded)
			for position, item := range q.items {
				e.scopes[v.depth].values[reads[item-1].Key()] = Value{cast.Member(v.Expr, quadMembers[position]), v.depth}
			}
			return e.Value(reads[n])
		})
	}
}

// GuardedStore is a store that happens only where Guard holds.
type GuardedStore struct {
	kernel.Store
	Guard *ir.Expr
}

// Guarded gives each store the guard.
func Guarded(guard *ir.Expr, stores ...kernel.Store) []GuardedStore {
	guarded := make([]GuardedStore, len(stores))
	for n, s := range stores {
		guarded[n] = GuardedStore{s, guard}
	}
	return guarded
}

// StoreQuads is Store with one access for each whole quad that the stores read or write.
func (e *Emitter) StoreQuads(stores []GuardedStore) {
	all, expressions := quads{byKey: map[quadKey]*quad{}}, make([]*ir.Expr, len(stores))
	for n, s := range stores {
		expressions[n] = s.Value
		e.addToQuad(&all, s.Access(), s.Guard, 0)
	}
	e.LoadQuads(expressions...)
	values := make([]cast.Expr, len(stores))
	for n, x := range expressions {
		values[n] = e.Value(x).Expr
	}
	for n, q := range all.of {
		var target, value cast.Expr
		switch {
		case !q.isWhole():
			target, value = e.refer(q.place, q.layout.Address(stores[n].At)).element(), convert(q.format.Encode, "", values[n])
		case q.items[0] == n+1:
			target = dereference(e.whole(q).Expr)
			value = cast.Literal(quadTypes[q.dtype], values[n], values[q.items[1]-1], values[q.items[2]-1], values[q.items[3]-1])
			value = convert(q.format.Encode, "_quad", value)
		default:
			continue
		}
		e.Statement(cast.If(e.Value(q.guard).Expr, cast.Assign(target, "=", value), nil))
	}
}

// Fix computes x here, and returns an expression for that value, whatever is stored later.
func (e *Emitter) Fix(x *ir.Expr) *ir.Expr { return e.current(e.newRegister("held", x, ir.Index{})) }

// Foreign computes a C expression here, and returns an IR expression for its value.
func (e *Emitter) Foreign(dtype ir.DType, x cast.Expr) *ir.Expr {
	return e.current(register{Value: e.variable("other", constant(ScalarType(dtype)), x), dtype: dtype})
}

// Best returns the value that an accumulator holds now, even if its result is a position.
func (e *Emitter) Best(a Accumulator) *ir.Expr { return e.current(a.best) }

// NewRegister declares a variable, which Resume assigns to and Result reads.
func (e *Emitter) NewRegister(name string, initial *ir.Expr) Accumulator {
	return Accumulator{best: e.newRegister(name, initial, ir.Index{})}
}
