package ensemble

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// Neuron is the scalar code for one output of an [Ensemble]. It is called once for each
// compilation, and returns its value as an expression that stands for every neuron's.
//
//	func distance(c *ensemble.Cell) *ir.Expr {
//		x := c.Field("inputs")
//		w := c.Param("weight", ensemble.Normal(0, 0.1), x.Shape()...)
//		return c.Sum(x.Shape(), func(k []ir.Index) *ir.Expr { return x.At(k...).Sub(w.At(k...)).Abs() })
//	}
type Neuron func(c *Cell) *ir.Expr

// position returns the file and line of the Go function.
func (n Neuron) position() string {
	function := runtime.FuncForPC(reflect.ValueOf(n).Pointer())
	file, line := function.FileLine(function.Entry())
	return fmt.Sprint(file, ":", line)
}

// Cell is what one neuron sees of its ensemble. A mistake in a call, such as an
// unknown name, ends the neuron's code and becomes an error of the layer.
type Cell struct {
	ensemble   Ensemble
	scope      *Scope
	trace      *neuron.Trace
	axes       []string
	shape      ir.Shape
	written    ir.Shape // the shape at the net's own lengths, which its parameters keep
	fields     map[string]*neuron.Window
	params     map[string]*Window
	args       []string // the names that the neuron has asked for
	backward   neuron.Backward
	inBackward bool
}

// Window is a neuron's array of values: a field, or its share of a parameter.
type Window struct {
	cell   *Cell
	name   string
	window *neuron.Window
	param  *ir.Tensor // nil for a field
}

// cellFailure carries a mistake out of a neuron's code.
type cellFailure struct{ err error }

func (c *Cell) check(err error) {
	if err != nil {
		panic(cellFailure{err})
	}
}

// try runs a neuron's code, and returns the mistake that ended it.
func (c *Cell) try(code func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case cellFailure:
			err = failure.err
		default:
			panic(failure)
		}
	}()
	code()
	return nil
}

func unknownName(kind, name string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("there is no %s %q, nor any other", kind, name)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	return fmt.Errorf("there is no %s %q%s; there are: %s", kind, name, message.DidYouMean(name, known), strings.Join(known, ", "))
}

// Index returns the neuron's own position on one of the ensemble's axes.
func (c *Cell) Index(axis string) ir.Index { return c.trace.Position()[c.axis(axis)] }

func (c *Cell) axis(name string) int {
	if !slices.Contains(c.axes, name) {
		c.check(unknownName("axis", name, c.axes))
	}
	return slices.Index(c.axes, name)
}

// Field returns the window that the connection of that name gives the neuron.
func (c *Cell) Field(name string) *Window {
	if c.fields[name] == nil {
		c.check(unknownName("field", name, slices.Collect(maps.Keys(c.fields))))
	}
	return &Window{cell: c, name: name, window: c.fields[name]}
}

// Param declares a weight of which each neuron sees an array of the given shape. It is
// stored as LAYER.name, with the axes that it is not shared along before that shape.
func (c *Cell) Param(name string, init Init, shape ...int) *Window {
	if c.params[name] != nil || c.inBackward {
		c.check(fmt.Errorf("declare the parameter %q once, and outside loops and Backward", name))
	}
	shared := make([]bool, len(c.shape))
	for _, axis := range c.ensemble.Share[name] {
		if err := c.try(func() { shared[c.axis(axis)] = true }); err != nil {
			c.check(fmt.Errorf("share: %s: %w", name, err))
		}
	}
	var stored []int
	for d, n := range c.written {
		if !shared[d] {
			units := c.scope.lowering.units
			stored, units[c.scope.node] = append(stored, n.Int()), append(units[c.scope.node], d)
			if !c.scope.builder.Require(n.Sub(c.shape[d]), "its parameters have a row for each position") {
				c.check(fmt.Errorf("%s is %v, but the parameter %q has only %v positions along it", c.axes[d], c.shape[d], name, n))
			}
		}
	}
	stored = append(stored, shape...)
	if err := checkShape(stored); err != nil {
		c.check(fmt.Errorf("parameter %q: %w", name, err))
	}
	param := c.scope.Param(name, init, stored...)
	c.params[name] = &Window{c, name, c.trace.Share(param, shared), param}
	return c.params[name]
}

// SetFactors multiplies the solver's learning rate and weight decay for a parameter.
func (c *Cell) SetFactors(param *Window, rate, decay float64) {
	if param.param == nil {
		c.check(fmt.Errorf("SetFactors: %q is a field, not a parameter", param.name))
	}
	c.scope.SetFactors(param.param, rate, decay)
}

// Arg returns the ensemble's argument of that name, if it has one.
func (c *Cell) Arg(name string) (value float64, ok bool) {
	c.args = append(c.args, name)
	value, ok = c.ensemble.Args[name]
	return value, ok
}

// Training reports whether the neuron is built for training.
func (c *Cell) Training() bool { return c.scope.Training() }

// Random draws from [0, 1), anew for each call, step, item, neuron and iteration. The run's seed decides the numbers.
func (c *Cell) Random() *ir.Expr { return c.trace.Uniform() }

// Sum adds up the term for each position k of an array of the given shape.
// Neurons for which that is the same sum share one computation of it.
func (c *Cell) Sum(shape []int, term func(k []ir.Index) *ir.Expr) *ir.Expr {
	return c.Reduce(ir.Sum, shape, term)
}

// Reduce is Sum with any of ir.Sum, ir.Product, ir.Max and ir.Min.
func (c *Cell) Reduce(reducer ir.Reducer, shape []int, term func(k []ir.Index) *ir.Expr) *ir.Expr {
	if reducer.IsArg() {
		c.check(fmt.Errorf("a neuron cannot reduce with %s: carry the position through Fold", reducer))
	}
	return c.trace.Reduce(reducer, ir.Dims(shape...), term)
}

// Fold is a loop over an array of the given shape, in row-major order. Step turns the values
// carried into an iteration into those carried out, and Fold returns the last of them.
// It calls step several times to learn what the loop does, so step must keep nothing between calls.
func (c *Cell) Fold(shape []int, initial []*ir.Expr, step func(k []ir.Index, carried []*ir.Expr) []*ir.Expr) []*ir.Expr {
	typed := make([]*ir.Expr, len(initial))
	for n, value := range initial {
		typed[n] = c.trace.Typed(value)
	}
	final, err := c.trace.Fold(ir.Dims(shape...), typed, func(k []ir.Index, carried []*ir.Expr) ([]*ir.Expr, error) {
		next := step(k, carried)
		if len(next) != len(carried) {
			return nil, fmt.Errorf("the step of a Fold is given %d values, but returns %d", len(carried), len(next))
		}
		for n, value := range next {
			carried[n] = c.trace.Typed(value)
		}
		return carried, nil
	})
	c.check(err)
	return final
}

// Backward replaces all of the neuron's derived gradients. From the neuron's
// value and its gradient, the rule calls [Window.AddGrad] on fields and parameters.
func (c *Cell) Backward(rule func(value, grad *ir.Expr)) {
	c.backward = func(trace *neuron.Trace, value, grad *ir.Expr) error {
		c.trace, c.inBackward = trace, true
		return c.try(func() { rule(value, grad) })
	}
}

// MarkSurrogate says that the neuron's gradient differs from its derivative on purpose, as that of a spike does.
// A check then does not hold the gradients that pass through it against finite differences.
func (c *Cell) MarkSurrogate() { c.scope.surrogate = true }

// Shape returns the window's shape, which is empty for a single number. Where neurons' windows differ in size, it is the largest.
func (w *Window) Shape() []int { return w.window.Largest().Ints() }

// At reads one element. Outside a field it gives the ensemble's Fill, and outside a parameter 0.
func (w *Window) At(at ...ir.Index) *ir.Expr {
	w.checkRank(at)
	return w.cell.trace.Read(w.window, at)
}

// AddGrad adds to the gradient of one element, in the rule given to [Cell.Backward]. An add outside the window is dropped.
func (w *Window) AddGrad(value *ir.Expr, at ...ir.Index) {
	w.checkRank(at)
	if !w.cell.inBackward {
		w.cell.check(errors.New("AddGrad belongs in the rule given to Backward"))
	}
	w.cell.trace.AddGradient(w.window, at, value)
}

func (w *Window) checkRank(at []ir.Index) {
	if len(at) != len(w.window.Shape()) {
		w.cell.check(fmt.Errorf("%d subscripts for %q, whose shape is %v", len(at), w.name, w.window.Largest()))
	}
}
