package gpu

import (
	"maps"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// writer emits one kernel.
type writer struct {
	*emit.Emitter
	*generation
	thread ir.Index
	// ahead says that nests prefetch, and let the next launch start, before they wait; see decideReadAhead.
	ahead bool
	// templates lists the files that the kernel needs besides the helpers.
	templates []string
}

func newWriter(g *generation) *writer {
	e := emit.New(g.unit, 1, ir.F32)
	e.AvoidTables, e.GlobalSpace, e.PrivateSpace = true, "GLOBAL ", "LOCAL "
	return &writer{Emitter: e, generation: g}
}

// shared returns a row-major tensor at an offset in the group's shared memory, and the offset after it.
func (w *writer) shared(offset int, dtype ir.DType, shape ...int) (t *ir.Tensor, end int) {
	start := cast.Cast(w.PrivateSpace+emit.PointerType(dtype, true), cast.Binary("+", cast.Name("scratch"), emit.Number(offset)))
	t = w.Private(w.Declared(start), dtype, shape...)
	end = offset + roundUp(t.Len()*dtype.Size(), quadBytes)
	w.Scratch = max(w.Scratch, end)
	return t, end
}

const wordBytes, quadBytes = 4, 16

// startsEarly reports whether a launch may start while those that it depends on still run.
func (b *backend) startsEarly() bool { return b.device.Capability >= hopper }

// await waits for those launches. Only constants may be read before it.
func (w *writer) await() {
	w.Statement(cast.If(cast.Bool(w.startsEarly()), cast.Do(cast.Call("await_launches")), nil))
}

// synchronise waits for the whole group, and for what it has stored.
func (w *writer) synchronise() { w.Statement(cast.Do(cast.Call("synchronise"))) }

// within emits what build does only if i is below the extent. build gets an index that is known to be.
func (w *writer) within(i ir.Index, extent int, build func(i ir.Index)) {
	w.below(i, ir.Fixed(extent), build)
}

// below is within for a length that may be a limit.
func (w *writer) below(i, length ir.Index, build func(i ir.Index)) {
	if inside := ir.Below(i, length); inside.Is(1) {
		build(i)
	} else {
		w.Branch(w.Value(inside).Expr, func() { build(w.namedBelow(i, length)) }, nil)
	}
}

// namedBelow returns a new variable with the value of i, which must be below the length.
func (w *writer) namedBelow(i, length ir.Index) ir.Index {
	name := w.Name("i")
	w.Statement(cast.Declare("const long", name, w.Index(i).Expr))
	return w.CounterBelow(name, length)
}

// repeat emits a loop of count rounds, unless there is only one.
func (w *writer) repeat(count, unroll int, build func(round ir.Index)) {
	if count == 1 {
		build(ir.Index{})
	} else if count > 1 {
		v := ir.NewVar("round", count)
		w.Loop(v, emit.Number(0), emit.Number(count), unroll, func() { build(v.Index()) })
	}
}

// repeatUpTo is repeat for a count that may be known only at run time.
func (w *writer) repeatUpTo(count ir.Index, unroll int, build func(round ir.Index)) {
	if count.IsFixed() {
		w.repeat(count.Offset(), unroll, build)
		return
	}
	v := ir.NewVar("round", count.Extent())
	w.Loop(v, emit.Number(0), w.Index(count).Expr, unroll, func() { build(v.Index()) })
}

// at returns the point at which the variables have a row-major position.
func at(position ir.Index, vars []*ir.Var) emit.Point {
	return ir.Bind(vars, ir.ShapeOf(vars).Unflatten(position))
}

// digits returns the subscripts of a position inside an array. It names quotients by limits, so that their bounds are known.
func (w *writer) digits(position ir.Index, shape ...ir.Index) []ir.Index {
	digits := ir.Shape(shape).Unflatten(position)
	for d, length := range shape {
		if !ir.Shape(shape).IsFixed() && (len(digits[d].Sizes()) > 0 || !ir.Below(digits[d], length).Is(1)) {
			digits[d] = w.namedBelow(digits[d], length)
		}
	}
	return digits
}

// inside is at for a position that the variables do have.
func (w *writer) inside(position ir.Index, vars []*ir.Var) emit.Point {
	return ir.Bind(vars, w.digits(position, ir.ShapeOf(vars)...))
}

func isLimited(vars []*ir.Var) bool { return slices.ContainsFunc(vars, (*ir.Var).IsLimited) }

// volume returns how many combinations of values the variables have.
func volume(vars ...*ir.Var) ir.Index { return ir.ShapeOf(vars).Len() }

// join returns one point with the values of all.
func join(points ...emit.Point) emit.Point {
	joined := emit.Point{}
	for _, p := range points {
		maps.Copy(joined, p)
	}
	return joined
}

var always = ir.Const(ir.Bool, 1)
