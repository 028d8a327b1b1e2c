package emit

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/ir"
)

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
func (e *Emitter) divert(p place, address ir.Index, fill float64) (r reference, ok bool) {
	guard := e.Value(p.guard)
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
	length := high + pageSize + e.Lanes
	if inner.IsFixed() || low < 0 || length > maxZeroTable || math.Float64bits(fill) != 0 && length > maxFillTable || p.writable {
		return r, false
	}
	start := reference{e.advance(p, p.pointer, e.terms(outer)), page}
	choice := cast.Cond(guard.Expr, start.address(), cast.Name(e.fillTable(p.dtype, fill, length)))
	pointer := e.once(pointerKey(cast.String(choice)), func() Value { return e.define("p", p.pointerType(), choice, guard, start.pointer) })
	return reference{e.advance(p, pointer, e.terms(inner)), address.Offset() - page}, true
}

func (e *Emitter) fillTable(dtype ir.DType, fill float64, length int) string {
	n := slices.IndexFunc(e.fills, func(t *fillTable) bool { return t.dtype == dtype && math.Float64bits(t.fill) == math.Float64bits(fill) })
	if n < 0 {
		n, e.fills = len(e.fills), append(e.fills, &fillTable{name: e.Name("outside"), dtype: dtype, fill: fill})
	}
	e.fills[n].length = max(e.fills[n].length, length)
	return e.fills[n].name
}

// Tables returns the declarations that the emitted code needs at file scope.
func (e *Emitter) Tables() cast.Stmt {
	var tables []cast.Stmt
	for _, table := range e.fills {
		tables = append(tables, table.declare())
	}
	return cast.Seq(tables...)
}

func (t *fillTable) declare() cast.Stmt {
	if math.Float64bits(t.fill) == 0 {
		return cast.DeclareArray("static "+ScalarType(t.dtype), t.name, t.length, nil)
	}
	elements := slices.Repeat([]cast.Expr{literal(t.dtype, t.fill)}, t.length)
	return cast.DeclareArray("static const "+ScalarType(t.dtype), t.name, t.length, cast.List(elements...))
}
