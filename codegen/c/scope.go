package c

import (
	"strconv"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// emitter turns IR expressions into C statements. Each distinct value is
// computed once, in the outermost open scope that has all it depends on.
//
// An expression that uses a lane variable is a vector, and the variable's
// extent says how many of its lanes count. A vector of bool is a mask.
type emitter struct {
	unit   *kernel.Unit
	lanes  int
	mask   ir.DType // the integer type of a mask's lanes
	scopes []*scope
	names  int

	laneVars  map[int]*ir.Var // by extent
	vars      map[*ir.Var]value
	memories  map[*ir.Tensor]memory
	registers map[*ir.Tensor]value // tensors that stand for accumulators
	fills     []*fillTable
	scratch   int // bytes
	err       error
}

// value is a C expression that is cheap to repeat, and the scope that it is valid from.
type value struct {
	cast.Expr
	depth int
}

type scope struct {
	statements []cast.Stmt
	values     map[any]value
	// floor is the outermost scope that values may move to. Nothing leaves a
	// branch, or code whose memory is written nearby.
	floor int
}

func (e *emitter) depth() int { return len(e.scopes) - 1 }

func (e *emitter) emit(statements ...cast.Stmt) {
	s := e.scopes[e.depth()]
	s.statements = append(s.statements, statements...)
}

func (e *emitter) nested(floor int, build func()) cast.Stmt {
	s := &scope{values: map[any]value{}, floor: floor}
	e.scopes = append(e.scopes, s)
	build()
	e.scopes = e.scopes[:e.depth()]
	return cast.Seq(s.statements...)
}

// sealed returns the statements that build emits, none of which moves out.
func (e *emitter) sealed(build func()) cast.Stmt { return e.nested(len(e.scopes), build) }

// loop emits a loop that gives v the values from first up to end.
func (e *emitter) loop(v *ir.Var, first, end cast.Expr, unroll int, build func()) {
	counter := e.name(v.Name()[:1])
	body := e.nested(e.scopes[e.depth()].floor, func() {
		e.bind(v, counter)
		build()
	})
	if unroll > 1 {
		e.emit(cast.Pragma("GCC unroll " + strconv.Itoa(unroll)))
	}
	e.emit(cast.For(counter, first, end, 1, body))
}

// loops emits a nest over all values of the variables.
func (e *emitter) loops(vars []*ir.Var, build func()) {
	if len(vars) == 0 {
		build()
		return
	}
	e.loop(vars[0], number(0), number(vars[0].Extent()), 1, func() { e.loops(vars[1:], build) })
}

// branch emits an if statement, or only the side that a constant condition picks.
func (e *emitter) branch(condition cast.Expr, then, otherwise func()) {
	sides := [2]cast.Stmt{}
	known, isKnown := cast.IntValue(condition)
	for n, build := range []func(){then, otherwise} {
		if build != nil && (!isKnown || (known != 0) == (n == 0)) {
			sides[n] = e.sealed(build)
		}
	}
	if sides[0] == nil {
		sides[0] = cast.Seq()
	}
	e.emit(cast.If(condition, sides[0], sides[1]))
}

// bind says that a C variable of the current scope holds v.
func (e *emitter) bind(v *ir.Var, name string) { e.vars[v] = value{cast.Name(name), e.depth()} }

// counter returns a new variable for a C variable that a template declares.
func (e *emitter) counter(name string, extent int) ir.Index {
	v := ir.NewVar(name, extent)
	e.bind(v, name)
	return v.Index()
}

func (e *emitter) name(prefix string) string {
	e.names++
	return prefix + strconv.Itoa(e.names)
}

// once returns the value that key has in an open scope, or else computes and remembers it.
func (e *emitter) once(key any, compute func() value) value {
	for d := e.depth(); d >= 0; d-- {
		if v, ok := e.scopes[d].values[key]; ok {
			return v
		}
	}
	v := compute()
	e.scopes[v.depth].values[key] = v
	return v
}

// define declares a variable for an expression of the operands, as far out as they allow.
func (e *emitter) define(prefix string, of cast.Type, expr cast.Expr, operands ...value) value {
	depth, name := max(deepest(operands...), e.scopes[e.depth()].floor), e.name(prefix)
	e.scopes[depth].statements = append(e.scopes[depth].statements, cast.Declare(of, name, expr))
	return value{cast.Name(name), depth}
}

// variable declares a variable in the current scope, for assignments to change.
func (e *emitter) variable(prefix string, of cast.Type, initial cast.Expr) value {
	return e.define(prefix, of, initial, value{depth: e.depth()})
}

func deepest(values ...value) (depth int) {
	for _, v := range values {
		depth = max(depth, v.depth)
	}
	return depth
}

// lane returns the subscript that runs through the first lanes of a vector.
func (e *emitter) lane(active int) ir.Index {
	if e.laneVars[active] == nil {
		e.laneVars[active] = ir.NewVar("lane", active)
	}
	return e.laneVars[active].Index()
}

// laneAmong returns the lane variable among vars, or nil.
func (e *emitter) laneAmong(vars []*ir.Var) *ir.Var {
	for _, v := range vars {
		if e.laneVars[v.Extent()] == v {
			return v
		}
	}
	return nil
}

// fragment emits the body of a template's function.
func (e *emitter) fragment(path, function string, holes cast.Holes) {
	template, err := cast.Load(path)
	var body cast.Stmt
	if err == nil {
		body, err = template.Body(function, holes)
	}
	if err != nil {
		e.fail(err)
		return
	}
	e.emit(body)
}

// fail keeps the first error, so that emitting code need check none.
func (e *emitter) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func number(n int) cast.Expr { return cast.Int(int64(n)) }
