package python

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/suggest"
)

// maxLoopDepth limits how loops nest, since a loop's body is interpreted more than once.
const maxLoopDepth = 10

// checkSyntax refuses what is outside the language, even where it would not run.
func (s *source) checkSyntax(tree ast.Ast) {
	ast.Walk(tree, func(node ast.Ast) bool {
		if advice := refusal(node); advice != "" {
			s.fail(node, "%s", advice)
		}
		return true
	})
}

// checkForgottenSelf refuses a forward that left self.value alone, if it set a local of that name.
func (s *source) checkForgottenSelf(forward *ast.FunctionDef) {
	ast.Walk(forward, func(node ast.Ast) bool {
		if name, ok := node.(*ast.Name); ok && name.Id == "value" && name.Ctx == ast.Store {
			s.fail(node, "this sets a local, and the neuron's output stays 0: write self.value")
		}
		return true
	})
}

// refusal says why a node is outside the language, or returns "".
func refusal(node ast.Ast) string {
	switch n := node.(type) {
	case *ast.While:
		return "a while loop cannot be compiled: write for _ in range(LIMIT), and leave it with break"
	case *ast.Import, *ast.ImportFrom:
		return "a neuron imports nothing: delete this line, and call exp, sqrt and the rest by their own names"
	case *ast.Try, *ast.Raise, *ast.Assert, *ast.With:
		return "a kernel has no exceptions: test with if, and give the neuron a value for that case"
	case *ast.Global, *ast.Nonlocal:
		return "neurons share no variables: pass the value as an argument, and return the result"
	case *ast.Delete:
		return "del cannot be compiled: leave it out"
	case *ast.Lambda:
		return "a lambda cannot be compiled: write a function with def at the top of the file"
	case *ast.Yield, *ast.YieldFrom:
		return "a generator function cannot be compiled: write the for loop where its values are used"
	case *ast.Dict, *ast.Set, *ast.DictComp, *ast.SetComp, *ast.Bytes:
		return "a neuron has only numbers and tuples of them: use a tuple, or a Param"
	case *ast.Starred:
		return "* cannot unpack here: name each element"
	case *ast.Call:
		if n.Starargs != nil || n.Kwargs != nil {
			return "* cannot unpack here: write out each argument"
		}
	case *ast.For:
		if len(n.Orelse) > 0 {
			return "a for loop cannot have an else: set a flag before break, and test it after the loop"
		}
	case *ast.FunctionDef:
		return functionRefusal(n)
	}
	return ""
}

func functionRefusal(f *ast.FunctionDef) string {
	switch {
	case len(f.DecoratorList) > 0:
		return "a decorator cannot be compiled: leave it out"
	case f.Args.Vararg != nil || f.Args.Kwarg != nil || len(f.Args.Kwonlyargs) > 0:
		return "a function takes a fixed list of arguments: name each one, without *"
	}
	return ""
}

func (m *module) checkMethod(f *ast.FunctionDef) {
	switch args := f.Args.Args; {
	case f.Name == "__init__":
		m.fail(f, "a neuron has no __init__: declare parameters and constants in the class, as weight = Param()")
	case len(args) == 0 || args[0].Arg != "self", (f.Name == "forward" || f.Name == "backward") && len(args) > 1:
		m.fail(f, "write def %s(self), and read the connections as self.NAME", f.Name)
	}
}

// checkFunctions checks the names and jumps in each function and method, and finds its live variables.
func (m *module) checkFunctions(body []ast.Stmt) {
	globals := assigned(slices.DeleteFunc(slices.Clone(body), func(s ast.Stmt) bool { _, ok := s.(*ast.Assign); return !ok }))
	for name := range m.functions {
		globals[name] = true
	}
	for _, statement := range body {
		definitions, method := []ast.Stmt{statement}, false
		if class, ok := statement.(*ast.ClassDef); ok {
			definitions, method = class.Body, true
		}
		for _, definition := range definitions {
			if f, ok := definition.(*ast.FunctionDef); ok {
				m.checkNames(f, globals)
				m.checkJumps(f.Body, 0)
				m.checkReturns(f, method && (f.Name == "forward" || f.Name == "backward"))
				m.liveBefore(f.Body, names{}, names{}, true)
			}
		}
	}
}

func (m *module) checkNames(f *ast.FunctionDef, globals names) {
	locals := assigned(f.Body)
	for _, arg := range f.Args.Args {
		locals[string(arg.Arg)] = true
	}
	walk(f.Body, func(node ast.Ast) {
		for _, generator := range generatorsOf(node) {
			locals.addTargets(generator.Target)
		}
	})
	walk(f.Body, func(node ast.Ast) {
		switch n := node.(type) {
		case *ast.FunctionDef, *ast.ClassDef:
			m.fail(n, "definitions do not nest: move this to the top of the file")
		case *ast.Name:
			if name := string(n.Id); !locals[name] && !globals[name] && !isBuiltin(name) {
				m.unknownName(n, slices.Concat(slices.Collect(maps.Keys(locals)), slices.Collect(maps.Keys(globals))))
			}
		}
	})
}

func (s *source) unknownName(n *ast.Name, known []string) {
	switch name := string(n.Id); name {
	case "math", "np", "numpy", "torch":
		s.fail(n, "unknown name %q: call the function by its own name, as in exp(x)", name)
	case "print":
		s.fail(n, "a kernel cannot print: make the value an output of the net")
	default:
		known = slices.DeleteFunc(slices.Concat(known, builtinNames()), func(k string) bool { return strings.ContainsAny(k, ".$") })
		if near := suggest.DidYouMean(name, known); near != "" || s.path == "" {
			s.fail(n, "unknown name %q%s", name, near)
		}
		s.fail(n, "unknown name %q: assign it first, or write self.%s for a field, parameter, axis or constant", name, name)
	}
}

func (m *module) checkJumps(body []ast.Stmt, loops int) {
	for _, statement := range body {
		switch s := statement.(type) {
		case *ast.Break, *ast.Continue:
			if loops == 0 {
				m.fail(s, "break and continue belong in a for loop: use return here")
			}
		case *ast.If:
			m.checkJumps(slices.Concat(s.Body, s.Orelse), loops)
		case *ast.For:
			if loops == maxLoopDepth {
				m.fail(s, "loops nest at most %d deep: one loop over indices(field) covers all of a field's axes", maxLoopDepth)
			}
			m.checkJumps(s.Body, loops+1)
		}
	}
}

func (m *module) checkReturns(f *ast.FunctionDef, entry bool) {
	var first *ast.Return
	walk(f.Body, func(node ast.Ast) {
		switch r, ok := node.(*ast.Return); {
		case !ok:
		case entry && r.Value != nil:
			m.fail(r, "%s returns nothing: assign to self.value in forward, and add to self.grad_NAME in backward", f.Name)
		case first == nil:
			first = r
		case (first.Value == nil) != (r.Value == nil):
			m.fail(r, "%s returns a value in one place and none in another: return one everywhere", f.Name)
		}
	})
}
