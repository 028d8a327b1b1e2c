package ir

import "slices"

// Nodes returns the distinct nodes under the roots, operands first, those inside subscripts too.
// The caller must not change them.
func Nodes(roots ...*Expr) []*Expr {
	if len(roots) == 1 {
		return roots[0].allNodes()
	}
	var w walker
	for _, root := range roots {
		w.expr(root)
	}
	return w.nodes
}

// allNodes remembers its result, since passes and schedulers walk the same expressions again and again.
func (e *Expr) allNodes() []*Expr {
	if known := e.nodes.Load(); known != nil {
		return *known
	}
	var w walker
	w.expr(e)
	nodes := w.nodes
	e.nodes.Store(&nodes)
	return nodes
}

// Walk visits each of the Nodes of e.
func (e *Expr) Walk(visit func(*Expr)) {
	for _, node := range e.allNodes() {
		visit(node)
	}
}

// Contains reports whether one of the Nodes of e passes the test.
func (e *Expr) Contains(test func(*Expr) bool) bool { return slices.ContainsFunc(e.allNodes(), test) }

type walker struct {
	seen  exprTable
	nodes []*Expr
}

func (w *walker) expr(e *Expr) {
	if w.seen.get(e.key) != nil {
		return
	}
	w.seen.set(e.key, e)
	for _, i := range e.at {
		w.index(i)
	}
	for _, arg := range e.args {
		w.expr(arg)
	}
	w.nodes = append(w.nodes, e)
}

func (w *walker) index(i Index) {
	for _, term := range i.terms {
		if term.Atom.data != nil {
			w.expr(term.Atom.data)
		}
		w.index(term.Atom.inner)
	}
}
