package neuron

import (
	"slices"

	"github.com/go-python/gpython/ast"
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

// checkSetsValue refuses a class whose forward computes something, but in which nothing sets self.value.
func (c *Class) checkSetsValue() {
	for _, method := range c.methods {
		if assigned(method.Body)["self.value"] {
			return
		}
	}
	var last ast.Ast
	walk(c.methods["forward"].Body, func(node ast.Ast) {
		switch node.(type) {
		case *ast.Assign, *ast.AugAssign:
			last = node
		}
	})
	if last != nil {
		c.module.fail(last, "nothing sets self.value, so the neuron's output stays 0: write self.value for the result")
	}
}

// refusal says why a node is outside the language, or returns "".
func refusal(node ast.Ast) string {
	switch n := node.(type) {
	case *ast.While:
		return "a while loop cannot be compiled: write for _ in range(LIMIT), and leave it with break"
	case *ast.Import, *ast.ImportFrom:
		if !importsMath(n) {
			return "a neuron imports nothing but math: delete this line, and call exp, sqrt and the rest by their own names"
		}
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

// importsMath reports whether a node imports math or its names, which the language has anyway.
func importsMath(node ast.Ast) bool {
	switch n := node.(type) {
	case *ast.Import:
		return len(n.Names) == 1 && n.Names[0].Name == mathModule && n.Names[0].AsName == ""
	case *ast.ImportFrom:
		return n.Module == mathModule && !slices.ContainsFunc(n.Names, func(a *ast.Alias) bool { return a.AsName != "" })
	}
	return false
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
