package emit

import (
	"slices"
	"strconv"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// Emitter turns IR expressions into C statements. Each distinct value is
// computed once, in the outermost open scope that has all it depends on.
//
// An expression that uses a lane variable is a vector, and the variable's
// size says how many of its lanes count. A vector of bool is a mask.
type Emitter struct {
	// IndexType is the C type of quotients and remainders in subscripts.
	IndexType cast.Type
	// AvoidTables keeps guards at their loads, for devices on which a table of fill values is no gain.
	AvoidTables bool
	// AvoidBranches chooses between scalar floats without a branch. Choices counts those choices, however they are made.
	AvoidBranches bool
	Choices       int
	// Approximations names the C functions that stand in for some operations on float32 scalars.
	Approximations map[ir.Op]string
	// Multiplication says how a dot of vectors is computed.
	Multiplication func(dot *ir.Expr) Multiplication
	// GlobalSpace and PrivateSpace start the types of pointers to attached and to private memory.
	GlobalSpace, PrivateSpace cast.Type
	Unit                      *kernel.Unit
	Lanes                     int
	mask                      ir.DType // the integer type of a mask's lanes
	scopes                    []*scope
	counts                    map[string]int // of the numbered names, by prefix
	visible                   []string       // the other names in the open blocks

	laneVars     map[int]*ir.Var // by extent
	limitedLanes []*ir.Var
	vars         map[*ir.Var]Value
	memories     map[*ir.Tensor]memory
	registers    map[*ir.Tensor]Value // tensors that stand for accumulators
	fills        []*fillTable
	Scratch      int // bytes
	Err          error
}

// New returns an emitter whose vectors have so many lanes, and whose masks suit the given type.
func New(u *kernel.Unit, lanes int, widest ir.DType) *Emitter {
	return &Emitter{
		counts: map[string]int{}, Unit: u, Lanes: lanes, mask: BitsType(widest), IndexType: "long",
		laneVars: map[int]*ir.Var{}, vars: map[*ir.Var]Value{}, memories: map[*ir.Tensor]memory{}, registers: map[*ir.Tensor]Value{},
	}
}

// Value is a C expression that is cheap to repeat, and the scope that it is valid from.
type Value struct {
	cast.Expr
	depth int
}

type scope struct {
	statements []cast.Stmt
	values     map[any]Value
	// floor is the outermost scope that values may move to. Nothing leaves a
	// branch, or code whose memory is written nearby.
	floor int
}

func (e *Emitter) depth() int { return len(e.scopes) - 1 }

// Statement appends statements to the current scope.
func (e *Emitter) Statement(statements ...cast.Stmt) {
	s := e.scopes[e.depth()]
	s.statements = append(s.statements, statements...)
}

func (e *Emitter) nested(floor int, build func()) cast.Stmt {
	s := &scope{values: map[any]Value{}, floor: floor}
	e.scopes = append(e.scopes, s)
	build()
	e.scopes = e.scopes[:e.depth()]
	return cast.Seq(s.statements...)
}

// Sealed returns the statements that build emits, none of which moves out.
func (e *Emitter) Sealed(build func()) cast.Stmt { return e.nested(len(e.scopes), build) }

// Loop emits a loop that gives v the values from first up to end.
func (e *Emitter) Loop(v *ir.Var, first, end cast.Expr, unroll int, build func()) {
	counter := e.Name(initial(v))
	body := e.nested(e.scopes[e.depth()].floor, e.braced(func() {
		e.Bind(v, counter)
		build()
	}))
	if unroll > 1 {
		e.Statement(cast.Pragma("GCC unroll " + strconv.Itoa(unroll)))
	}
	e.Statement(cast.For(counter, first, end, 1, body))
}

// initial returns the letter that starts the name of v's counter.
func initial(v *ir.Var) string {
	if name := v.Name(); name != "" && 'a' <= name[0] && name[0] <= 'z' {
		return name[:1]
	}
	return "i"
}

// Loops emits a nest over all values of the variables.
func (e *Emitter) Loops(vars []*ir.Var, build func()) {
	if len(vars) == 0 {
		build()
		return
	}
	e.Loop(vars[0], Number(0), e.Index(vars[0].Size()).Expr, 1, func() { e.Loops(vars[1:], build) })
}

// Branch emits an if statement, or only the side that a constant condition picks.
func (e *Emitter) Branch(condition cast.Expr, then, otherwise func()) {
	sides := [2]cast.Stmt{}
	known, isKnown := cast.IntValue(condition)
	for n, build := range []func(){then, otherwise} {
		if build != nil && (!isKnown || (known != 0) == (n == 0)) {
			sides[n] = e.Sealed(e.braced(build))
		}
	}
	if sides[0] == nil {
		sides[0] = cast.Seq()
	}
	e.Statement(cast.If(condition, sides[0], sides[1]))
}

// Bind says that a C variable of the current scope holds v.
func (e *Emitter) Bind(v *ir.Var, name string) { e.BindTo(v, cast.Name(name)) }

// BindTo says that an expression, valid in the current scope, gives v.
func (e *Emitter) BindTo(v *ir.Var, x cast.Expr) { e.vars[v] = e.Declared(x) }

// Declared returns a C expression that is valid from the current scope on.
func (e *Emitter) Declared(x cast.Expr) Value { return Value{x, e.depth()} }

// Counter returns a new variable for a C variable that a template declares.
func (e *Emitter) Counter(name string, extent int) ir.Index {
	return e.CounterBelow(name, ir.Fixed(extent))
}

// CounterBelow is Counter for a length that may be a limit.
func (e *Emitter) CounterBelow(name string, size ir.Index) ir.Index {
	v := ir.NewVarBelow(name, size)
	e.Bind(v, name)
	return v.Index()
}

// Name returns a C name that is new in the kernel.
func (e *Emitter) Name(prefix string) string {
	e.counts[prefix]++
	return prefix + strconv.Itoa(e.counts[prefix])
}

// known returns the value that key has in an open scope.
func (e *Emitter) known(key any) (Value, bool) {
	for d := e.depth(); d >= 0; d-- {
		if v, ok := e.scopes[d].values[key]; ok {
			return v, true
		}
	}
	return Value{}, false
}

// once returns the value that key has in an open scope, or else computes and remembers it.
func (e *Emitter) once(key any, compute func() Value) Value {
	if v, ok := e.known(key); ok {
		return v
	}
	v := compute()
	e.scopes[v.depth].values[key] = v
	return v
}

// define declares a variable for an expression of the operands, as far out as they allow.
func (e *Emitter) define(prefix string, of cast.Type, expr cast.Expr, operands ...Value) Value {
	depth, name := max(deepest(operands...), e.scopes[e.depth()].floor), e.Name(prefix)
	e.scopes[depth].statements = append(e.scopes[depth].statements, cast.Declare(of, name, expr))
	return Value{cast.Name(name), depth}
}

// variable declares a variable in the current scope, for assignments to change. It gets the name, unless that is in use.
func (e *Emitter) variable(name string, of cast.Type, initial cast.Expr) Value {
	if slices.Contains(e.visible, name) {
		name = e.Name(name + "_v")
	}
	e.visible = append(e.visible, name)
	e.Statement(cast.Declare(of, name, initial))
	return e.Declared(cast.Name(name))
}

// braced runs build for statements that will stand in braces, where the names that they declare end.
func (e *Emitter) braced(build func()) func() {
	return func() {
		outside := len(e.visible)
		build()
		e.visible = e.visible[:outside]
	}
}

func deepest(values ...Value) (depth int) {
	for _, v := range values {
		depth = max(depth, v.depth)
	}
	return depth
}

// Lane returns the subscript that runs through the first lanes of a vector.
func (e *Emitter) Lane(active int) ir.Index {
	if e.laneVars[active] == nil {
		e.laneVars[active] = ir.NewVar("lane", active)
	}
	return e.laneVars[active].Index()
}

// LaneBelow is Lane for a number of lanes that is known only at run time. None counts if that is negative.
func (e *Emitter) LaneBelow(active ir.Index) ir.Index {
	if active = active.Min(ir.Fixed(e.Lanes)); active.IsFixed() {
		return e.Lane(active.Offset())
	} else if active.Extent() > e.Lanes { // Min has proved what the bounds do not show, and those give the lanes.
		active = ir.Value(active).Min(ir.Value(ir.Fixed(e.Lanes))).Index()
	}
	n := slices.IndexFunc(e.limitedLanes, func(v *ir.Var) bool { return v.Size().Equal(active) })
	if n < 0 {
		n, e.limitedLanes = len(e.limitedLanes), append(e.limitedLanes, ir.NewVarBelow("lane", active))
	}
	return e.limitedLanes[n].Index()
}

// active returns how many of a vector's lanes count.
func (e *Emitter) active(lane *ir.Var) Value { return e.Index(lane.Size().Max(ir.Index{})) }

// isFull reports whether all of a vector's lanes count.
func (e *Emitter) isFull(lane *ir.Var) bool { return lane.Size().Equal(ir.Fixed(e.Lanes)) }

// LaneAmong returns the lane variable among vars, or nil.
func (e *Emitter) LaneAmong(vars []*ir.Var) *ir.Var {
	for _, v := range vars {
		if e.laneVars[v.Extent()] == v || slices.Contains(e.limitedLanes, v) {
			return v
		}
	}
	return nil
}

// Fragment emits the body of a template's function.
func (e *Emitter) Fragment(path, function string, holes cast.Holes) {
	template, err := cast.Load(path)
	var body cast.Stmt
	if err == nil {
		body, err = template.Body(function, holes)
	}
	if err != nil {
		e.fail(err)
		return
	}
	e.Statement(body)
}

// fail keeps the first error, so that emitting code need check none.
func (e *Emitter) fail(err error) {
	if e.Err == nil {
		e.Err = err
	}
}

// Number returns an integer literal.
func Number(n int) cast.Expr { return cast.Int(int64(n)) }
