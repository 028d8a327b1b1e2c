package gpu

import (
	"maps"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

// writer emits one kernel.
type writer struct {
	*emit.Emitter
	*generation
	thread ir.Index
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
	if i.Within(extent) {
		build(i)
		return
	}
	w.Branch(w.Value(ir.InRange(i, extent)).Expr, func() { build(w.named(i, extent)) }, nil)
}

// named returns a new variable with the value of i, which must be below the extent.
func (w *writer) named(i ir.Index, extent int) ir.Index {
	name := w.Name("i")
	w.Statement(cast.Declare("const long", name, w.Index(i).Expr))
	return w.Counter(name, extent)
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

// at returns the point at which the variables have a row-major position.
func at(position ir.Index, vars []*ir.Var) emit.Point {
	return ir.Bind(vars, ir.Unflatten(position, ir.Extents(vars)))
}

// join returns one point with the values of all.
func join(points ...emit.Point) emit.Point {
	joined := emit.Point{}
	for _, p := range points {
		maps.Copy(joined, p)
	}
	return joined
}

var always = ir.Const(ir.Bool, 1)
