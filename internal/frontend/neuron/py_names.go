package neuron

import (
	"maps"
	"slices"

	"github.com/go-python/gpython/ast"
)

// names is a set of variables. An attribute of the neuron is there as "self.NAME".
type names map[string]bool

func walk[Node ast.Ast](nodes []Node, visit func(ast.Ast)) {
	for _, node := range nodes {
		ast.Walk(node, func(n ast.Ast) bool {
			visit(n)
			return true
		})
	}
}

// elementsOf returns the elements of a tuple or list.
func elementsOf(node ast.Ast) ([]ast.Expr, bool) {
	switch n := node.(type) {
	case *ast.Tuple:
		return n.Elts, true
	case *ast.List:
		return n.Elts, true
	}
	return nil, false
}

func generatorsOf(node ast.Ast) []ast.Comprehension {
	switch n := node.(type) {
	case *ast.GeneratorExp:
		return n.Generators
	case *ast.ListComp:
		return n.Generators
	}
	return nil
}

// addTargets adds the variables that assigning to the targets sets.
func (set names) addTargets(targets ...ast.Expr) names {
	for _, target := range targets {
		if elements, ok := elementsOf(target); ok {
			set.addTargets(elements...)
		} else if name := nameOf(target); name != "" {
			set[name] = true
		}
	}
	return set
}

// addUses adds every name that occurs in a node.
func (set names) addUses(node ast.Ast) names {
	walk([]ast.Ast{node}, func(n ast.Ast) {
		if name, ok := n.(*ast.Name); ok {
			set[string(name.Id)] = true
		}
	})
	return set
}

func (set names) union(other names) names {
	set = maps.Clone(set)
	maps.Copy(set, other)
	return set
}

func (set names) without(other names) names {
	set = maps.Clone(set)
	maps.DeleteFunc(set, func(name string, _ bool) bool { return other[name] })
	return set
}

// assigned returns the variables that the statements may set, those of control flow too.
func assigned(body []ast.Stmt) names {
	set := names{broke: breaks(body)}
	walk(body, func(node ast.Ast) {
		switch n := node.(type) {
		case *ast.Assign:
			set.addTargets(n.Targets...)
		case *ast.AugAssign:
			set.addTargets(n.Target)
		case *ast.For:
			set.addTargets(n.Target)
		case *ast.Return:
			set[returned], set[result] = true, n.Value != nil
		}
	})
	return set
}

// breaks reports whether a loop's body has a break of its own.
func breaks(body []ast.Stmt) bool {
	return slices.ContainsFunc(body, func(statement ast.Stmt) bool {
		if s, ok := statement.(*ast.If); ok {
			return breaks(s.Body) || breaks(s.Orelse)
		}
		_, ok := statement.(*ast.Break)
		return ok
	})
}

// liveBefore returns the locals that may be read before they are set, given those
// for which that holds after the statements, and after a break or continue among them.
// With record, it notes them for each loop.
func (m *module) liveBefore(body []ast.Stmt, live, onJump names, record bool) names {
	for _, statement := range slices.Backward(body) {
		switch s := statement.(type) {
		case *ast.Assign:
			live = live.without(names{}.addTargets(s.Targets...)).addUses(s.Value)
			for _, target := range s.Targets {
				if _, ok := target.(*ast.Subscript); ok {
					live.addUses(target)
				}
			}
		case *ast.If:
			live = m.liveBefore(s.Body, live, onJump, record).union(m.liveBefore(s.Orelse, live, onJump, record)).addUses(s.Test)
		case *ast.For:
			head := live.union(m.liveBefore(s.Body, names{}, names{}, false).without(names{}.addTargets(s.Target)))
			if record {
				m.live[s] = head
				m.liveBefore(s.Body, head, head, true)
			}
			live = maps.Clone(head).addUses(s.Iter)
		case *ast.Break, *ast.Continue:
			live = onJump
		default:
			live = maps.Clone(live).addUses(s)
		}
	}
	return live
}
