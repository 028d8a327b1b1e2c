package neuron

import (
	"slices"

	"github.com/go-python/gpython/ast"
)

// maxCallDepth limits how helpers call helpers.
const maxCallDepth = 32

func (in *interpreter) call(e *ast.Call) value {
	switch callee := in.eval(e.Func).(type) {
	case builtin:
		return in.callBuiltin(e, string(callee))
	case function:
		return in.invoke(e, callee, in.bind(e, callee))
	default:
		in.fail(e, "%s cannot be called: a subscript goes in square brackets", describe(callee))
		return nil
	}
}

// bind returns a call's arguments under their names.
func (in *interpreter) bind(e *ast.Call, f function) variables {
	var formal []string
	for _, arg := range f.Args.Args {
		formal = append(formal, string(arg.Arg))
	}
	if f.method {
		formal = formal[1:]
	}
	bound := newVariables()
	for name, arg := range in.arguments(e, string(f.Name), formal) {
		bound[name] = in.eval(arg)
	}
	for n, name := range formal {
		if _, given := bound[name]; given {
			continue
		}
		optional := n - len(formal) + len(f.Args.Defaults)
		if optional < 0 {
			in.fail(e, "%s needs the argument %s", f.Name, name)
		}
		in.within(e, f.FunctionDef, newVariables(), func() { bound[name] = in.eval(f.Args.Defaults[optional]) })
	}
	return bound
}

// arguments yields each argument of a call with its name, in the order written.
func (in *interpreter) arguments(e *ast.Call, callee string, formal []string) func(yield func(string, ast.Expr) bool) {
	if len(e.Args) > len(formal) {
		in.fail(e, "%s takes %d arguments, not %d", callee, len(formal), len(e.Args))
	}
	given, args := slices.Clone(formal[:len(e.Args)]), slices.Clone(e.Args)
	for _, keyword := range e.Keywords {
		switch name := string(keyword.Arg); {
		case slices.Contains(given, name):
			in.fail(keyword, "the argument %s is given twice", name)
		case !slices.Contains(formal, name):
			in.fail(keyword, "%s has no argument %s; it has: %s", callee, name, list(formal))
		}
		given, args = append(given, string(keyword.Arg)), append(args, keyword.Value)
	}
	return func(yield func(string, ast.Expr) bool) {
		for n, arg := range args {
			if !yield(given[n], arg) {
				return
			}
		}
	}
}

// invoke runs a function's body in place of its call.
func (in *interpreter) invoke(at ast.Ast, f function, bound variables) value {
	if f.method {
		bound.adoptAttributes(in.variables)
	}
	after := in.within(at, f.FunctionDef, bound, func() { in.block(f.Body) })
	in.variables.adoptAttributes(after)
	v, ok := after[result]
	if ok && !after.flag(returned).Is(1) {
		in.fail(f.FunctionDef, "%s does not return a value on every path: end it with a return", f.Name)
	}
	return in.usable(at, "the result", v)
}

// within runs code with the variables of a call of f, and returns them as it leaves them.
func (in *interpreter) within(at ast.Ast, f *ast.FunctionDef, inner variables, code func()) variables {
	switch {
	case slices.Contains(in.calls, f):
		in.fail(at, "%s is recursive, which cannot be compiled: write a for loop over a range", f.Name)
	case len(in.calls) == maxCallDepth:
		in.fail(at, "calls nest more than %d deep: use fewer functions", maxCallDepth)
	}
	defer func(outer variables, calls []*ast.FunctionDef) { in.variables, in.calls = outer, calls }(in.variables, in.calls)
	in.variables, in.calls = inner, append(slices.Clip(in.calls), f)
	code()
	return in.variables
}
