package emit

import (
	"strconv"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// register is a C variable that IR expressions can read.
type register struct {
	Value
	dtype ir.DType
	lane  ir.Index // 0 for a scalar
}

func (r register) isVector() bool { return !r.lane.IsFixed() }

func (e *Emitter) like(r register, x *ir.Expr) Value {
	if r.isVector() {
		return e.vector(x)
	}
	return e.Value(x)
}

func (e *Emitter) newRegister(name string, initial *ir.Expr, lane ir.Index) register {
	r := register{dtype: initial.DType(), lane: lane}
	r.Value = e.variable(name, e.typeOf(r.dtype, r.isVector()), e.like(r, initial).Expr)
	return r
}

// current returns an expression for what r holds now. It is a new one each
// time, so that nothing computed from an older value is reused.
func (e *Emitter) current(r register) *ir.Expr {
	shape, at := []int{}, []ir.Index{}
	if r.isVector() {
		shape, at = []int{e.Lanes}, []ir.Index{r.lane}
	}
	t := ir.NewTensor(ir.Computed, "register", r.dtype, shape...)
	e.registers[t] = Value{r.Expr, e.depth()}
	return t.At(at...)
}

// Accumulator is one reduction at one point, or at one vector of points.
type Accumulator struct {
	reducer        ir.Reducer
	best, position register
}

// NewAccumulator declares an accumulator at the identity, named for its place in a tile. It is a vector unless lane is 0.
func (e *Emitter) NewAccumulator(r kernel.Reduction, lane ir.Index, place ...int) Accumulator {
	name := map[ir.Op]string{ir.OpAdd: "sum", ir.OpMul: "product", ir.OpMax: "largest", ir.OpMin: "least"}[r.Reducer.Op()]
	for _, n := range place {
		name += "_" + strconv.Itoa(n)
	}
	a := Accumulator{reducer: r.Reducer, best: e.newRegister(name, r.Reducer.Identity(r.Body.DType()), lane)}
	if r.Reducer.IsArg() {
		a.position = e.newRegister(name+"_at", ir.Const(r.Result.DType(), 0), lane)
	}
	return a
}

// Accumulate emits the step that takes in one term.
func (e *Emitter) Accumulate(a Accumulator, term *ir.Expr, position ir.Index) {
	if a.reducer == ir.Sum && term.DType() != ir.Bool {
		var added cast.Expr
		if term.Op() == ir.OpMul { // in one statement, to be a fused multiply-add
			added = cast.Binary("*", e.like(a.best, term.Args()[0]).Expr, e.like(a.best, term.Args()[1]).Expr)
		} else {
			added = e.like(a.best, term).Expr
		}
		if !term.Is(0) {
			e.Statement(cast.Assign(a.best.Expr, "+=", added))
		}
		return
	}
	before := e.current(a.best)
	after := ir.Binary(a.reducer.Op(), before, term).Cast(term.DType())
	next := e.like(a.best, after)
	if a.reducer.IsArg() {
		moved := after.Equal(before).Not().And(before.Equal(before))
		winner := ir.Select(moved, ir.Value(position).Cast(a.position.dtype), e.current(a.position))
		e.Statement(cast.Assign(a.position.Expr, "=", e.like(a.position, winner).Expr))
	}
	e.Statement(cast.Assign(a.best.Expr, "=", next.Expr))
}

// Resume makes an accumulator go on from a partial result.
func (e *Emitter) Resume(a Accumulator, partial *ir.Expr) {
	e.Statement(cast.Assign(a.best.Expr, "=", e.like(a.best, partial).Expr))
}

// Result returns what an accumulator holds now.
func (e *Emitter) Result(a Accumulator) *ir.Expr {
	if a.reducer.IsArg() {
		return e.current(a.position)
	}
	return e.current(a.best)
}

// Joined combines accumulators lane by lane, pairwise.
func (e *Emitter) Joined(accumulators []Accumulator) *ir.Expr {
	var terms []*ir.Expr
	for _, a := range accumulators {
		terms = append(terms, e.Result(a))
	}
	return pairwise(accumulators[0].reducer.Op(), terms)
}

// Across combines all lanes of all the accumulators, pairwise.
func (e *Emitter) Across(accumulators []Accumulator) *ir.Expr {
	op, lanes, total := accumulators[0].reducer.Op(), accumulators[0].best, e.Joined(accumulators)
	for distance := 1; distance < e.Lanes; distance *= 2 {
		own := e.vector(total).Expr
		lanes.Value = e.Declared(e.shuffle(e.laneType(lanes.dtype), own, own, func(l int) int { return l ^ distance }))
		total = pairwise(op, []*ir.Expr{total, e.current(lanes)})
	}
	lanes.Value = e.vector(total)
	return e.current(lanes).Substitute(atLane(e.LaneAmong(total.Vars()), 0))
}

func pairwise(op ir.Op, terms []*ir.Expr) *ir.Expr {
	if half := len(terms) / 2; half > 0 {
		return ir.Binary(op, pairwise(op, terms[:half]), pairwise(op, terms[half:])).Cast(terms[0].DType())
	}
	return terms[0]
}

// Finish returns the kernel's stores at one point, given the results of its reductions there.
func Finish(k *kernel.Kernel, point map[*ir.Var]ir.Index, results ...*ir.Expr) []kernel.Store {
	stores := make([]kernel.Store, len(k.Stores))
	for n, s := range k.Stores {
		stores[n] = s.Substitute(point)
		for r, result := range results {
			stores[n].Value = kernel.Replace(stores[n].Value, k.Reductions[r].Result.At(), result)
		}
	}
	return stores
}

// Widen returns a reduction's terms for a vector, with the identity in its idle lanes.
func (e *Emitter) Widen(r kernel.Reduction, p Point, vector ir.Index) *ir.Expr {
	term, active := r.Body.Substitute(p), ir.Fixed(1)
	if lane := e.LaneAmong(vector.Vars()); lane != nil {
		active = lane.Size()
	}
	if active.Equal(ir.Fixed(e.Lanes)) {
		return term
	}
	all := e.current(e.newRegister("widened", term, e.Lane(e.Lanes)))
	return ir.Select(ir.Below(e.Lane(e.Lanes), active), all, r.Reducer.Identity(term.DType()))
}
