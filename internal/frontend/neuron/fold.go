package neuron

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// shortLoop is the most iterations for which unrolling is preferred to a serial loop.
	shortLoop = 16
	// LongestUnrolling is the most iterations that unroll where nothing else works.
	// C compilers take more than linear time over such code.
	LongestUnrolling = 64
	// longestLoop keeps counters exact.
	longestLoop = 1 << 40
)

// Step is the body of a loop: from the subscripts of an iteration and the
// values carried into it, it computes those carried out. It is called several
// times, with variable or fixed subscripts, and must not keep anything between calls.
type Step func(k []ir.Index, carried []*ir.Expr) ([]*ir.Expr, error)

// loop is a loop that is being lowered.
type loop struct {
	shape   ir.Shape
	initial []*ir.Expr
	step    Step
}

var errNoReduction = errors.New("the loop is no reduction")

// Fold runs step for each position of an array of the given shape, in row-major
// order, and returns the values carried out of the last. A loop that only accumulates
// becomes reductions. Any other unrolls if it is short, and else becomes an ir.Loop.
func (t *Trace) Fold(shape ir.Shape, initial []*ir.Expr, step Step) ([]*ir.Expr, error) {
	l, most := &loop{shape, slices.Clone(initial), step}, ir.Volume(ir.NewVars("k", shape))
	if most <= 0 {
		return initial, nil
	}
	if most > longestLoop {
		return nil, errors.New("the loop has more than 2^40 iterations")
	}
	adds := len(t.adds)
	final, err := t.reduceLoop(l)
	if errors.Is(err, errNoReduction) && (most > shortLoop || !shape.IsFixed()) {
		t.adds = t.adds[:adds]
		final, err = t.serialLoop(l)
	}
	if errors.Is(err, errNoReduction) || errors.Is(err, errNestedSerials) && most <= LongestUnrolling {
		t.adds, l.initial = t.adds[:adds], initial
		final, err = t.unroll(l)
	}
	if err != nil {
		t.adds = t.adds[:adds]
		return nil, err
	}
	if runs := shape.Inside(make([]ir.Index, len(shape))); !runs.Is(1) { // a limit may leave no iteration
		for v := range final {
			final[v] = ir.Select(runs, final[v], initial[v])
		}
	}
	return final, nil
}

// run calls the loop's body with vars open.
func (t *Trace) run(l *loop, vars []*ir.Var, k []ir.Index, carried []*ir.Expr) ([]*ir.Expr, error) {
	defer func(outer []*ir.Var) { t.loops = outer }(t.loops)
	t.loops = slices.Concat(t.loops, vars)
	return l.step(k, slices.Clone(carried))
}

func (t *Trace) unroll(l *loop) ([]*ir.Expr, error) {
	carried := l.initial
	for n := range l.shape.Len().Int() {
		var err error
		if carried, err = t.run(l, nil, l.shape.Unflatten(ir.Fixed(n)), carried); err != nil {
			return nil, err
		}
	}
	for v, value := range carried {
		carried[v] = t.share(value)
	}
	return carried, nil
}

// share gives a value a stage of its own if several neurons have it in common.
func (t *Trace) share(value *ir.Expr) *ir.Expr {
	if len(t.loops) > 0 || len(value.Args()) == 0 || !value.DType().IsFloat() || len(t.axesOf(value)) == len(t.vars) {
		return value
	}
	return t.define("shared", ir.Stage{Kind: ir.Map, Body: t.guarded(value, ir.Const(value.DType(), 0))})
}

// widen promotes each initial value to the type that the loop gives it, and reports whether one changed.
func (l *loop) widen(next []*ir.Expr) bool {
	changed := false
	for v, value := range l.initial {
		dtype := commonType(value, next[v])
		changed = changed || dtype != value.DType()
		l.initial[v] = value.Cast(dtype)
	}
	return changed
}

func commonType(a, b *ir.Expr) ir.DType {
	return ir.Select(ir.Const(ir.Bool, 1), a, b).DType()
}

// Reduce combines the term for each position of an array of the given shape.
// The reducer must not be one that gives a position.
func (t *Trace) Reduce(reducer ir.Reducer, shape ir.Shape, term func(k []ir.Index) *ir.Expr) *ir.Expr {
	defer func(outer []*ir.Var) { t.loops = outer }(t.loops)
	over := ir.NewVars("k", shape)
	t.loops = slices.Concat(t.loops, over)
	return t.reduce(reducer, over, term(ir.Indices(over)).Cast(t.Float()))
}
