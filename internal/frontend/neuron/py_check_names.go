package neuron

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/message"
)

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
	defined := func(name string) bool { return locals[name] || globals[name] || isBuiltin(name) || name == mathModule }
	walk(f.Body, func(node ast.Ast) {
		switch n := node.(type) {
		case *ast.FunctionDef, *ast.ClassDef:
			m.fail(n, "definitions do not nest: move this to the top of the file")
		case *ast.Call:
			if callee, ok := n.Func.(*ast.Name); ok && !defined(string(callee.Id)) {
				m.unknownFunction(callee)
			}
		case *ast.Name:
			if !defined(string(n.Id)) {
				m.unknownName(n, slices.Concat(slices.Collect(maps.Keys(locals)), slices.Collect(maps.Keys(globals))))
			}
		}
	})
}

func (s *source) unknownName(n *ast.Name, known []string) {
	switch name := string(n.Id); name {
	case mathModule, "np", "numpy", "torch":
		s.fail(n, "unknown name %q: call the function by its own name, as in exp(x)", name)
	default:
		known = slices.DeleteFunc(known, func(k string) bool { return strings.ContainsAny(k, ".$") })
		if slices.Sort(known); s.path == "" {
			s.fail(n, "unknown name %q%s; the axes and args are: %s", name, message.DidYouMean(name, known), list(known))
		}
		if near := message.DidYouMean(name, slices.Concat(known, allBuiltins)); near != "" {
			s.fail(n, "unknown name %q%s", name, near)
		}
		s.fail(n, "unknown name %q: assign it first, or write self.%s for a field, parameter, axis or constant", name, name)
	}
}

func (m *module) unknownFunction(n *ast.Name) {
	name := string(n.Id)
	if name == "print" {
		m.fail(n, "a kernel cannot print: make the value an output of the net")
	}
	if near := message.DidYouMean(name, slices.AppendSeq(slices.Clone(allBuiltins), maps.Keys(m.functions))); near != "" {
		m.fail(n, "unknown name %q%s", name, near)
	}
	m.fail(n, "unknown function %q: define it with def at the top of the file, or write self.%s for a method", name, name)
}
