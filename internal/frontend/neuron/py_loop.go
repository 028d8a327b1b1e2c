package neuron

import (
	"maps"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// forLoop is a for statement, or the loop inside a call such as sum(...).
type forLoop struct {
	at      ast.Ast
	items   *sequence
	carried []string // the variables that it changes, and that matter beyond one iteration
	body    func(item value)
}

func (in *interpreter) forLoop(s *ast.For) {
	l := forLoop{at: s, items: in.asSequence(s.Iter, in.eval(s.Iter)), body: func(item value) {
		in.assign(s.Target, item)
		in.block(s.Body)
		in.variables[continued] = boolean(false)
	}}
	for name, changes := range assigned(s.Body).addTargets(s.Target).union(in.changedByCalls(s)) {
		if _, fixed := in.members[attributeOf(name)]; changes && !fixed && (in.live[s][name] || isAttribute(name) || name[0] == '$') {
			l.carried = append(l.carried, name)
		}
	}
	in.iterate(l)
	in.variables[broke] = boolean(false)
}

// attributeOf returns NAME for self.NAME, and else "".
func attributeOf(name string) string {
	if !isAttribute(name) {
		return ""
	}
	return name[len("self."):]
}

// changedByCalls returns the attributes that the methods called within a node may set.
func (in *interpreter) changedByCalls(node ast.Ast) names {
	changed, seen := names{}, map[*ast.FunctionDef]bool{}
	var visit func(ast.Ast)
	visit = func(n ast.Ast) {
		in.spend(node, 1)
		attribute, ok := n.(*ast.Attribute)
		if !ok {
			return
		}
		if f, ok := in.members[string(attribute.Attr)].(function); ok && !seen[f.FunctionDef] {
			seen[f.FunctionDef] = true
			maps.Copy(changed, assigned(f.Body))
			walk(f.Body, visit)
		}
	}
	walk([]ast.Ast{node}, visit)
	maps.DeleteFunc(changed, func(name string, _ bool) bool {
		_, fixed := in.members[attributeOf(name)]
		return !isAttribute(name) || fixed
	})
	return changed
}

// iterate runs a loop. It unrolls one whose body needs to know which iteration it is in.
func (in *interpreter) iterate(l forLoop) {
	slices.Sort(l.carried)
	before, count := in.variables, l.items.count()
	if count == 0 {
		return
	}
	err := catch(func() { in.fold(l) })
	if err == nil {
		return
	}
	if count > LongestUnrolling || in.work > maxWork {
		panic(err)
	}
	in.variables = before
	for n, shape := 0, l.items.shape.Ints(); n < count && !in.jumped().Is(1); n++ {
		in.iteration(l, ir.Unflatten(ir.Fixed(n), shape))
	}
}

func (in *interpreter) iteration(l forLoop, k []ir.Index) {
	in.spend(l.at, 1+len(in.variables)/4)
	in.unlessJumped(l.at, func() {
		in.branch(l.at, l.items.has(k), func() { l.body(l.items.item(k)) }, func() {})
	})
}
