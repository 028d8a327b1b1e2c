package ir

import "slices"

// Walk visits each distinct node of e once, operands first, those inside subscripts too.
func (e *Expr) Walk(visit func(*Expr)) {
	seen := map[Key]bool{}
	var walk func(*Expr)
	walk = func(e *Expr) {
		if seen[e.key] {
			return
		}
		seen[e.key] = true
		for _, i := range e.at {
			i.eachData(walk)
		}
		for _, arg := range e.args {
			walk(arg)
		}
		visit(e)
	}
	walk(e)
}

// Contains reports whether a node that Walk visits passes the test.
func (e *Expr) Contains(test func(*Expr) bool) bool {
	found := false
	e.Walk(func(node *Expr) { found = found || test(node) })
	return found
}

func (i Index) eachData(visit func(*Expr)) {
	for _, term := range i.terms {
		if term.Atom.data != nil {
			visit(term.Atom.data)
		}
		term.Atom.inner.eachData(visit)
	}
}

// Rewrite rebuilds e from the leaves up. Each node, with its operands already
// rewritten, is replaced by what the rule returns: the node itself to keep it.
func (e *Expr) Rewrite(rule func(*Expr) *Expr) *Expr {
	return (&rewriter{rule: rule, done: map[Key]*Expr{}}).expr(e)
}

// Substitute replaces variables by indices, all at once.
func (e *Expr) Substitute(values map[*Var]Index) *Expr {
	return (&rewriter{values: values, done: map[Key]*Expr{}}).expr(e)
}

// Substitute replaces variables by indices, all at once.
func (i Index) Substitute(values map[*Var]Index) Index {
	return (&rewriter{values: values, done: map[Key]*Expr{}}).index(i)
}

type rewriter struct {
	values map[*Var]Index
	rule   func(*Expr) *Expr
	done   map[Key]*Expr
}

func (r *rewriter) replaces(v *Var) bool {
	_, ok := r.values[v]
	return ok
}

func (r *rewriter) expr(e *Expr) *Expr {
	if e.op == OpConst || r.rule == nil && !slices.ContainsFunc(e.vars, r.replaces) {
		return e
	}
	if result := r.done[e.key]; result != nil && result.weak == e.weak {
		return result
	}
	changed := false
	at, args := make([]Index, len(e.at)), make([]*Expr, len(e.args))
	for d, i := range e.at {
		at[d] = r.index(i)
		changed = changed || !at[d].Equal(i)
	}
	if e.op == OpChoose && at[0].IsFixed() { // the other options may be large, and are not needed
		return r.expr(e.args[chosen(at[0].offset, len(e.args))])
	}
	for k, arg := range e.args {
		args[k] = r.expr(arg)
		changed = changed || args[k].key != arg.key
	}
	result := e
	if changed {
		result = e.rebuild(at, args)
	}
	if r.rule != nil {
		result = r.rule(result)
	}
	r.done[e.key] = result
	return result
}

func (r *rewriter) index(i Index) Index {
	sum := Fixed(i.offset)
	for _, term := range i.terms {
		sum = sum.merge(r.atom(term.Atom).Times(term.Scale))
	}
	return sum.recombine()
}

func (r *rewriter) atom(a *Atom) Index {
	switch a.kind {
	case AtomVar:
		if value, ok := r.values[a.variable]; ok {
			return value
		}
	case AtomData:
		if data := r.expr(a.data); data.key != a.data.key {
			return data.Index()
		}
	default:
		if inner := r.index(a.inner); !inner.Equal(a.inner) {
			if a.kind == AtomDiv {
				return inner.Div(a.divisor)
			}
			return inner.Mod(a.divisor)
		}
	}
	return a.Index()
}

// rebuild returns e's operation on other subscripts and operands.
func (e *Expr) rebuild(at []Index, args []*Expr) *Expr {
	switch e.op {
	case OpRead:
		return e.tensor.AtOr(e.number, at...)
	case OpValue:
		return Value(at[0])
	case OpInRange:
		return InRange(at[0], int(e.number))
	case OpChoose:
		return Choose(at[0], args...)
	case OpSelect:
		return Select(args[0], args[1], args[2])
	case OpRandom:
		return operation(OpRandom, e.dtype, false, args...)
	case OpCast:
		if e.weak {
			return args[0].weakFloat()
		}
		return args[0].Cast(e.dtype)
	}
	if len(args) == 1 {
		return Unary(e.op, args[0])
	}
	return Binary(e.op, args[0], args[1])
}

// Inside returns whether every subscript is within its axis.
func Inside(at []Index, shape []int) *Expr {
	inside := Const(Bool, 1)
	for d, i := range at {
		inside = inside.And(InRange(i, shape[d]))
	}
	return inside
}

// Bind pairs variables with values, for Substitute.
func Bind(vars []*Var, values []Index) map[*Var]Index {
	bound := make(map[*Var]Index, len(vars))
	for d, v := range vars {
		bound[v] = values[d]
	}
	return bound
}
