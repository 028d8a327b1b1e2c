package c

import (
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// register is a C variable that IR expressions can read.
type register struct {
	value
	dtype ir.DType
	lane  ir.Index // 0 for a scalar
}

func (r register) isVector() bool { return !r.lane.IsFixed() }

func (e *emitter) like(r register, x *ir.Expr) value {
	if r.isVector() {
		return e.vector(x)
	}
	return e.value(x)
}

func (e *emitter) newRegister(initial *ir.Expr, lane ir.Index) register {
	r := register{dtype: initial.DType(), lane: lane}
	r.value = e.variable("acc", e.typeOf(r.dtype, r.isVector()), e.like(r, initial).Expr)
	return r
}

// current returns an expression for what r holds now. It is a new one each
// time, so that nothing computed from an older value is reused.
func (e *emitter) current(r register) *ir.Expr {
	shape, at := []int{}, []ir.Index{}
	if r.isVector() {
		shape, at = []int{e.lanes}, []ir.Index{r.lane}
	}
	t := ir.NewTensor(ir.Computed, "register", r.dtype, shape...)
	e.registers[t] = value{r.Expr, e.depth()}
	return t.At(at...)
}

// accumulator is one reduction at one point, or at one vector of points.
type accumulator struct {
	reducer        ir.Reducer
	best, position register
}

func (e *emitter) newAccumulator(r kernel.Reduction, lane ir.Index) accumulator {
	a := accumulator{reducer: r.Reducer, best: e.newRegister(r.Reducer.Identity(r.Body.DType()), lane)}
	if r.Reducer.IsArg() {
		a.position = e.newRegister(ir.Const(r.Result.DType(), 0), lane)
	}
	return a
}

// accumulate emits the step that takes in one term.
func (e *emitter) accumulate(a accumulator, term *ir.Expr, position ir.Index) {
	if a.reducer == ir.Sum && term.DType() != ir.Bool {
		var added cast.Expr
		if term.Op() == ir.OpMul { // in one statement, to be a fused multiply-add
			added = cast.Binary("*", e.like(a.best, term.Args()[0]).Expr, e.like(a.best, term.Args()[1]).Expr)
		} else {
			added = e.like(a.best, term).Expr
		}
		if !term.Is(0) {
			e.emit(cast.Assign(a.best.Expr, "+=", added))
		}
		return
	}
	before := e.current(a.best)
	after := ir.Binary(a.reducer.Op(), before, term).Cast(term.DType())
	next := e.like(a.best, after)
	if a.reducer.IsArg() {
		moved := after.Equal(before).Not().And(before.Equal(before))
		winner := ir.Select(moved, ir.Value(position).Cast(a.position.dtype), e.current(a.position))
		e.emit(cast.Assign(a.position.Expr, "=", e.like(a.position, winner).Expr))
	}
	e.emit(cast.Assign(a.best.Expr, "=", next.Expr))
}

func (e *emitter) result(a accumulator) *ir.Expr {
	if a.reducer.IsArg() {
		return e.current(a.position)
	}
	return e.current(a.best)
}

// across combines all lanes of all the accumulators, pairwise.
func (e *emitter) across(accumulators []accumulator) *ir.Expr {
	var terms []*ir.Expr
	for _, a := range accumulators {
		terms = append(terms, e.result(a))
	}
	op := accumulators[0].reducer.Op()
	vector := pairwise(op, terms)
	total, lane := e.newRegister(vector, accumulators[0].best.lane), e.laneAmong(vector.Vars())
	terms = nil
	for l := range lane.Extent() {
		terms = append(terms, e.current(total).Substitute(atLane(lane, l)))
	}
	return pairwise(op, terms)
}

func pairwise(op ir.Op, terms []*ir.Expr) *ir.Expr {
	if half := len(terms) / 2; half > 0 {
		return ir.Binary(op, pairwise(op, terms[:half]), pairwise(op, terms[half:])).Cast(terms[0].DType())
	}
	return terms[0]
}

// finish returns the kernel's stores at one point, given the results of its reductions there.
func finish(k *kernel.Kernel, point map[*ir.Var]ir.Index, results ...*ir.Expr) []kernel.Store {
	stores := make([]kernel.Store, len(k.Stores))
	for n, s := range k.Stores {
		stores[n] = s.Substitute(point)
		for r, result := range results {
			stores[n].Value = kernel.Replace(stores[n].Value, k.Reductions[r].Result.At(), result)
		}
	}
	return stores
}
