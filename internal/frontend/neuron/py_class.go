package neuron

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

const gradientPrefix = "grad_"

// Ensemble is what a layer tells its neuron.
type Ensemble struct {
	Trace    *Trace
	Axes     []string
	Fields   map[string]*Window
	Training bool
	// Arg returns the number that overrides a class constant, if there is one.
	Arg func(name string) (float64, bool)
	// Declare makes a parameter.
	Declare func(Param) *Window
	// MarkSurrogate hears of a class that says surrogate = True, and Warn of code that could be much faster. Either may be nil.
	MarkSurrogate func()
	Warn          func(format string, args ...any)
}

// Reserved reports whether self.NAME has a meaning of its own, so that no axis, field or member can have the name.
func Reserved(name string) bool {
	return slices.Contains([]string{"value", "grad", "training", "forward", "backward"}, name) || strings.HasPrefix(name, gradientPrefix)
}

// Position returns the file and line of the class's forward method.
func (c *Class) Position() string { return fmt.Sprint(c.module.path, ":", c.methods["forward"].Lineno) }

// Build interprets the class for one ensemble. It returns the neuron's value, and its backward method or nil.
func (c *Class) Build(e Ensemble) (value *ir.Expr, backward Backward, err error) {
	in := newInterpreter(c.module, e.Trace)
	in.class, in.replays = c, make([]ast.Ast, len(e.Axes))
	err = catch(func() {
		in.declareGlobals()
		in.declareMembers(e)
		in.running, in.variables = true, variables{"self.value": ir.Const(e.Trace.Float(), 0)}
		forward := c.methods["forward"]
		in.invoke(forward, function{forward, true}, newVariables())
		value = in.asNumber(forward, in.variables["self.value"])
		c.checkSetsValue()
		in.report(e)
	})
	if c.methods["backward"] != nil {
		backward = in.backward
	}
	return value, backward, err
}

// report tells the layer what forward has shown about the neuron.
func (in *interpreter) report(e Ensemble) {
	if marked, ok := in.members["surrogate"].(*ir.Expr); ok && marked.Key() == boolean(true).Key() && e.MarkSurrogate != nil {
		e.MarkSurrogate()
	}
	for d, loop := range in.replays {
		if loop == nil || e.Warn == nil {
			continue
		}
		before := slices.Clone(e.Axes)
		before[d] += "-1"
		e.Warn(`the loop at %s:%d replays the sequence for each %s, which takes quadratic time and memory: `+
			`keep the state in the ensemble, and read the step before, as in connect: {last: "%s[%s]"}`,
			in.path, leftmost(loop).GetLineno(), e.Axes[d], e.Trace.builder.Layer(), strings.Join(before, ", "))
	}
}

// backward interprets the backward method, which sees the attributes that forward set.
func (in *interpreter) backward(trace *Trace, value, grad *ir.Expr) error {
	run := *in
	run.trace, run.work, run.members, run.variables = trace, 0, maps.Clone(in.members), maps.Clone(in.variables)
	delete(run.variables, "self.value")
	run.members["value"], run.members["grad"] = value, grad
	for name, member := range in.members {
		if v, ok := member.(*view); ok {
			run.members[gradientPrefix+name] = &view{name: "self." + gradientPrefix + name, window: v.window, gradient: true}
		}
	}
	method := in.class.methods["backward"]
	return catch(func() { run.invoke(method, function{method, true}, newVariables()) })
}

func (in *interpreter) declareGlobals() {
	for name, f := range in.functions {
		in.globals[name] = function{FunctionDef: f}
	}
	for _, constant := range in.constants {
		in.statement(constant)
		maps.Copy(in.globals, in.variables)
		in.variables = newVariables()
	}
}

// declareMembers evaluates the class's body, in which the fields and earlier members go by their bare names.
func (in *interpreter) declareMembers(e Ensemble) {
	for name, window := range e.Fields {
		in.members[name] = &view{name: "self." + name, window: window}
	}
	maps.Copy(in.variables, in.members)
	for d, i := range e.Trace.Position() {
		in.members[e.Axes[d]] = ir.Value(i)
	}
	for _, member := range in.class.members {
		name := nameOf(member.Targets[0])
		in.claim(member, name)
		if declaration, ok := member.Value.(*ast.Call); ok && nameOf(declaration.Func) == "Param" {
			in.members[name] = &view{name: "self." + name, window: e.Declare(in.param(name, declaration))}
		} else {
			in.members[name] = in.constant(member, name, e)
		}
		in.variables[name] = in.members[name]
	}
	for _, name := range slices.Sorted(maps.Keys(in.class.methods)) {
		if method := in.class.methods[name]; name != "forward" && name != "backward" {
			in.claim(method, name)
			in.members[name] = function{method, true}
		}
	}
	in.members["training"] = boolean(e.Training)
}

func (in *interpreter) claim(at ast.Ast, name string) {
	if _, taken := in.members[name]; taken {
		in.fail(at, "%s is also an axis, a field or another member of the neuron: rename one of them", name)
	}
	if Reserved(name) {
		in.fail(at, "self.%s has a meaning of its own: choose another name", name)
	}
}

// constant returns a class constant. An argument that overrides it is an integer if both of them are whole.
func (in *interpreter) constant(member *ast.Assign, name string, e Ensemble) value {
	v := in.eval(member.Value)
	x, overridden := e.Arg(name)
	if !overridden {
		return v
	}
	number, ok := v.(*ir.Expr)
	switch {
	case !ok && v != nil:
		in.fail(member, "args gives %s a number, but it is %s", name, describe(v))
	case ok && number.DType().IsFloat(), x != math.Trunc(x):
		return ir.Const(in.trace.Float(), x)
	}
	return in.whole(x)
}
