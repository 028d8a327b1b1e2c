// Package neuron turns the scalar code of one neuron into the stages of a whole
// ensemble. It serves neurons written in Python and in Go alike.
//
// The code runs once, symbolically: its values are expressions in the batch's
// variable, the ensemble's axes and the variables of the loops that are open.
// A loop adds a draft stage, which has only the axes that it depends on. Drafts
// reach the program only if the neuron's result needs them.
//
// The files py_*.go read the subset of Python in which neurons, and the sizes and
// subscripts of ensembles, are written. They parse with gpython and execute nothing:
// the code is interpreted over symbolic values, which leaves stages on a [Trace].
package neuron

import (
	"maps"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Trace records what the code of one ensemble's neuron computes.
type Trace struct {
	builder   *ir.Builder
	vars      []*ir.Var // the batch, then the ensemble's axes
	loops     []*ir.Var // of the open loops, outermost first
	path      *ir.Expr  // whether the code at hand runs
	drafts    map[*ir.Tensor]draft
	unknown   map[*ir.Tensor][]*ir.Tensor // the carried values of open loops that a tensor depends on
	serials   map[*ir.Tensor]*serial      // for the states of open serial loops
	adds      []gradientAdd
	recurrent []*ir.Tensor // see MarkRecurrent
}

// NewTrace starts an ensemble of the given shape, which leaves out the batch.
func NewTrace(b *ir.Builder, batch ir.Index, shape ir.Shape) *Trace {
	return &Trace{
		builder: b,
		vars:    ir.NewVars("i", append(ir.Shape{batch}, shape...)),
		path:    ir.Const(ir.Bool, 1),
		drafts:  map[*ir.Tensor]draft{},
		unknown: map[*ir.Tensor][]*ir.Tensor{},
		serials: map[*ir.Tensor]*serial{},
	}
}

// fork returns a trace that knows t's values, and whose further work leaves t as it is.
func (t *Trace) fork() *Trace {
	forked := *t
	forked.drafts, forked.unknown, forked.serials = maps.Clone(t.drafts), maps.Clone(t.unknown), maps.Clone(t.serials)
	return &forked
}

// Float returns the type that the neuron computes in.
func (t *Trace) Float() ir.DType { return t.builder.Float() }

// Position returns the neuron's own index on each of the ensemble's axes.
func (t *Trace) Position() []ir.Index { return ir.Indices(t.vars[1:]) }

// Own reads this neuron's element of a tensor that has the batch and the ensemble's shape.
func (t *Trace) Own(tensor *ir.Tensor) *ir.Expr { return tensor.At(ir.Indices(t.vars)...) }

// Under runs code that takes effect only where the condition holds.
func (t *Trace) Under(condition *ir.Expr, code func()) {
	defer func(outer *ir.Expr) { t.path = outer }(t.path)
	t.path = t.path.And(condition)
	code()
}

// Holds reports whether the code at hand is known to run only under the condition.
func (t *Trace) Holds(condition *ir.Expr) bool {
	path := t.path
	for path.Key() != condition.Key() && path.Op() == ir.OpAnd {
		if path.Args()[1].Key() == condition.Key() {
			return true
		}
		path = path.Args()[0]
	}
	return path.Key() == condition.Key()
}

// Uniform draws from [0, 1), anew for each item, neuron and iteration.
func (t *Trace) Uniform() *ir.Expr { return t.builder.Random(t.counter()) }

// Normal draws likewise from the standard normal distribution.
func (t *Trace) Normal() *ir.Expr { return ops.Normal(t.builder, t.counter()) }

func (t *Trace) counter() ir.Index {
	vars := slices.Concat(t.vars, t.loops)
	return ir.ShapeOf(vars).Flatten(ir.Indices(vars))
}

// Finish adds the stages that give every neuron the value, and returns the ensemble's tensor.
func (t *Trace) Finish(name string, value *ir.Expr) *ir.Tensor {
	value = value.Cast(t.Float())
	if d, ok := t.drafts[value.Tensor()]; ok && d.serial == nil && value.Key() == t.Own(value.Tensor()).Key() &&
		d.stage.Out.Lengths().Equal(ir.ShapeOf(t.vars)) {
		t.emit(t.builder, d.stage.Out)
		return d.stage.Out
	}
	out := t.NewResult(name)
	t.Store(out, value)
	return out
}

// NewResult returns a tensor with an element for each neuron of each item.
func (t *Trace) NewResult(name string) *ir.Tensor {
	return ir.NewShaped(ir.Computed, name, t.Float(), ir.ShapeOf(t.vars))
}

// Store is Finish with a stage of its own for a given tensor, as a hand-written gradient or a cycle needs.
func (t *Trace) Store(out *ir.Tensor, value *ir.Expr) {
	t.drafts[out] = draft{stage: &ir.Stage{Kind: ir.Map, Out: out, Axes: t.vars, Body: value.Cast(t.Float())}}
	t.emit(t.builder, out)
}

// MarkRecurrent says that a source is on a cycle with the ensemble. The cycle is a loop already, so one that depends on it unrolls.
func (t *Trace) MarkRecurrent(source *ir.Tensor) {
	t.unknown[source], t.recurrent = []*ir.Tensor{source}, append(t.recurrent, source)
}

// Typed returns a float, or an untyped number, in the neuron's type, and any other value as it is.
func (t *Trace) Typed(value *ir.Expr) *ir.Expr {
	if value.DType().IsFloat() {
		return value.Cast(t.Float())
	}
	return value
}
