package neuron

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// maxWork limits how many steps one method may take to interpret, and so the size of its kernels.
const maxWork = 200_000

// The variables that follow control flow. Each flag is a bool that says where the jump has been taken.
const (
	returned  = "$returned"
	broke     = "$broke"
	continued = "$continued"
	result    = "$result"
)

var flags = []string{returned, broke, continued}

// variables holds a function's locals and flags, and the attributes that the neuron has set.
type variables map[string]value

func newVariables() variables {
	return variables{returned: boolean(false), broke: boolean(false), continued: boolean(false)}
}

func (v variables) flag(name string) *ir.Expr { return v[name].(*ir.Expr) }

// adoptAttributes copies the neuron's attributes from another call's variables.
func (v variables) adoptAttributes(from variables) {
	for name, value := range from {
		if isAttribute(name) {
			v[name] = value
		}
	}
}

func isAttribute(name string) bool { return strings.HasPrefix(name, "self.") }

// interpreter runs code over symbolic values. Where a condition is not constant, it runs both sides and merges them.
type interpreter struct {
	*module
	class     *Class
	trace     *Trace
	globals   map[string]value
	members   map[string]value // what self.NAME reads and cannot assign
	variables variables
	calls     []*ast.FunctionDef
	work      int
	running   bool      // the declarations are done
	replays   []ast.Ast // for each of the ensemble's axes, a loop that replays it, or nil
}

func newInterpreter(m *module, trace *Trace) *interpreter {
	return &interpreter{module: m, trace: trace, globals: map[string]value{}, members: map[string]value{}, variables: newVariables()}
}

// spend counts steps against maxWork.
func (in *interpreter) spend(at ast.Ast, steps int) {
	if in.work += steps; in.work > maxWork {
		in.fail(at, "the neuron is too large once its calls and loops are unrolled: "+
			"write long loops as sums, products, minima or maxima, or split the neuron into several ensembles")
	}
}

func (in *interpreter) block(body []ast.Stmt) {
	for n, statement := range body {
		if !in.jumped().Is(0) {
			in.unlessJumped(statement, func() { in.block(body[n:]) })
			return
		}
		in.statement(statement)
	}
}

func (in *interpreter) statement(statement ast.Stmt) {
	in.spend(statement, 1)
	switch s := statement.(type) {
	case *ast.Assign:
		v := in.eval(s.Value)
		for _, target := range s.Targets {
			in.assign(target, v)
		}
	case *ast.AugAssign:
		in.augment(s)
	case *ast.If:
		in.branch(s, in.condition(s.Test), func() { in.block(s.Body) }, func() { in.block(s.Orelse) })
	case *ast.For:
		in.forLoop(s)
	case *ast.Return:
		if s.Value != nil {
			v := in.eval(s.Value)
			in.variables[result] = v
		}
		in.variables[returned] = boolean(true)
	case *ast.Break:
		in.variables[broke] = boolean(true)
	case *ast.Continue:
		in.variables[continued] = boolean(true)
	case *ast.ExprStmt:
		if !doesNothing(s) && in.eval(s.Value) != nil {
			in.fail(s, "this value is not used: assign it to a variable, or to self.value")
		}
	}
}

func (in *interpreter) assign(target ast.Expr, v value) {
	if targets, ok := elementsOf(target); ok {
		values := in.asTuple(target, v)
		if len(values) != len(targets) {
			in.fail(target, "%d values cannot be unpacked into %d names", len(values), len(targets))
		}
		for n, target := range targets {
			in.assign(target, values[n])
		}
		return
	}
	in.refuseOtherValue(target)
	name := nameOf(target)
	member, ofSelf := strings.CutPrefix(name, "self.")
	switch _, fixed := in.members[member]; {
	case name == "" || name == "self" || strings.Contains(member, "."), ofSelf && fixed:
		in.refuseAssignment(target)
	case ofSelf && !in.inMethod():
		in.fail(target, "only a method has self")
	case ofSelf && strings.HasPrefix(member, gradientPrefix):
		in.unknownMember(target, member)
	case name == "self.value":
		v = in.asNumber(target, v)
	}
	in.variables[name] = v
}

// refuseOtherValue refuses self.value[t], by which a neuron would reach another's output.
func (in *interpreter) refuseOtherValue(e ast.Expr) {
	if element, ok := e.(*ast.Subscript); ok && nameOf(element.Value) == "self.value" {
		in.fail(e, `a neuron has one output, self.value: make the position an axis of the layer's shape, as in shape: {t: 100}, `+
			`and read the step before through a connection to the layer itself, as in connect: {last: "h[t-1]"}`)
	}
}

func (in *interpreter) refuseAssignment(target ast.Expr) {
	if v, ok := in.eval(target).(*view); ok && v.gradient {
		in.fail(target, "many neurons may add to one gradient: write += in place of =")
	}
	in.fail(target, "this cannot be changed: assign to a local variable, to self.value in forward, or add to self.grad_NAME in backward")
}

func (in *interpreter) augment(s *ast.AugAssign) {
	in.refuseOtherValue(s.Target)
	old := in.eval(s.Target)
	operand := in.number(s.Value)
	gradient, ok := old.(*view)
	switch {
	case !ok || !gradient.gradient:
		in.assign(s.Target, in.arithmetic(s, s.Op, in.asNumber(s.Target, old), operand))
	case len(gradient.shape()) > 0:
		in.fail(s, "%s is an array of shape %v: add to one element at a time", gradient.name, gradient.shape())
	case s.Op == ast.Add:
		in.trace.AddGradient(gradient.window, gradient.at, operand)
	case s.Op == ast.Sub:
		in.trace.AddGradient(gradient.window, gradient.at, operand.Cast(in.trace.Float()).Neg())
	default:
		in.fail(s, "many neurons may add to one gradient: only += and -= can change it")
	}
}

// jumped returns where a return, break or continue skips the code at hand.
func (in *interpreter) jumped() *ir.Expr {
	return in.variables.flag(returned).Or(in.variables.flag(broke)).Or(in.variables.flag(continued))
}

// unlessJumped runs code where no jump skips it.
func (in *interpreter) unlessJumped(at ast.Ast, code func()) {
	raised := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return in.variables.flag(flag).Is(0) })
	in.branch(at, in.jumped().Not(), func() {
		maps.Copy(in.variables, newVariables())
		code()
	}, func() {
		if len(raised) == 1 {
			in.variables[raised[0]] = boolean(true)
		}
	})
}
