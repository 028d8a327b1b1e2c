package neuron

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-python/gpython/ast"
	"github.com/go-python/gpython/py"

	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/message"
)

// module is a file of neurons. It does not change once it is parsed.
type module struct {
	*source
	constants []*ast.Assign
	functions map[string]*ast.FunctionDef
	classes   map[string]*Class
	live      map[*ast.For]names // the locals whose values matter from one iteration on
}

// Class is a neuron's definition. It may be built by many goroutines at once.
type Class struct {
	module     *module
	definition *ast.ClassDef
	members    []*ast.Assign // constants and parameters, with those of its base first
	methods    map[string]*ast.FunctionDef
}

// ParseClasses reads a file of neurons, and returns the class of the given name. The path is for errors.
func ParseClasses(path string, data []byte, name string) (*Class, error) {
	m, err := parseModule(path, data)
	if err != nil {
		return nil, err
	}
	c := m.classes[name]
	if c == nil {
		known := slices.Sorted(maps.Keys(m.classes))
		return nil, fmt.Errorf("%s has no neuron %q%s; it has: %s", path, name, message.DidYouMean(name, known), list(known))
	}
	if c.methods["forward"] == nil {
		return nil, catch(func() { m.fail(c.definition, "%s has no forward method: add def forward(self)", name) })
	}
	return c, nil
}

func list(words []string) string {
	if len(words) == 0 {
		return "none"
	}
	return strings.Join(words, ", ")
}

func parseModule(path string, data []byte) (*module, error) {
	data, err := format.DecodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s, tree, err := parse(path, string(data)+"\n", py.ExecMode)
	if err != nil {
		return nil, err
	}
	m := &module{source: s, functions: map[string]*ast.FunctionDef{}, classes: map[string]*Class{}, live: map[*ast.For]names{}}
	return m, catch(func() {
		body := tree.(*ast.Module).Body
		m.checkSyntax(tree)
		for _, statement := range body {
			m.declare(statement)
		}
		m.checkFunctions(body)
	})
}

func (m *module) declare(statement ast.Stmt) {
	switch s := statement.(type) {
	case *ast.FunctionDef:
		m.functions[string(s.Name)] = s
	case *ast.ClassDef:
		m.classes[string(s.Name)] = m.class(s)
	case *ast.Assign:
		m.constants = append(m.constants, s)
	default:
		if !doesNothing(s) && !importsMath(s) {
			m.fail(s, "this file is never run: it may hold only neurons, functions and constants")
		}
	}
}

func (m *module) class(definition *ast.ClassDef) *Class {
	c := &Class{module: m, definition: definition, methods: map[string]*ast.FunctionDef{}}
	base := ""
	if len(definition.Bases) == 1 && len(definition.Keywords) == 0 {
		base = nameOf(definition.Bases[0])
	}
	if parent := m.classes[base]; parent != nil {
		c.members, c.methods = slices.Clone(parent.members), maps.Clone(parent.methods)
	} else if base != "Neuron" {
		m.fail(definition, "a class derives from Neuron, or from a neuron above it: write class %s(Neuron)", definition.Name)
	}
	for _, statement := range definition.Body {
		switch s := statement.(type) {
		case *ast.FunctionDef:
			m.checkMethod(s)
			c.methods[string(s.Name)] = s
		case *ast.Assign:
			c.addMember(s)
		default:
			if !doesNothing(s) {
				m.fail(s, "a neuron holds only parameters, constants and methods: move this into forward")
			}
		}
	}
	return c
}

func (c *Class) addMember(member *ast.Assign) {
	name := nameOf(member.Targets[0])
	if name == "" || len(member.Targets) > 1 {
		c.module.fail(member, "give each parameter or constant a line of its own: name = value")
	}
	if at := slices.IndexFunc(c.members, func(old *ast.Assign) bool { return nameOf(old.Targets[0]) == name }); at >= 0 {
		c.members[at] = member
		return
	}
	c.members = append(c.members, member)
}

// doesNothing reports whether a statement is pass, ... or a docstring.
func doesNothing(statement ast.Stmt) bool {
	if s, ok := statement.(*ast.ExprStmt); ok {
		switch s.Value.(type) {
		case *ast.Str, *ast.Ellipsis:
			return true
		}
	}
	_, ok := statement.(*ast.Pass)
	return ok
}

// nameOf returns "a" for a name and "a.b" for an attribute of one, and "" for any other node.
func nameOf(node ast.Ast) string {
	switch n := node.(type) {
	case *ast.Name:
		return string(n.Id)
	case *ast.Attribute:
		if owner := nameOf(n.Value); owner != "" {
			return owner + "." + string(n.Attr)
		}
	}
	return ""
}
