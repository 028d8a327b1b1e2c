package ir

import "slices"

// Rewrite rebuilds e from the leaves up. Each node, with its operands already
// rewritten, is replaced by what the rule returns: the node itself to keep it.
func (e *Expr) Rewrite(rule func(*Expr) *Expr) *Expr {
	return (&rewriter{rule: rule}).expr(e)
}

// Substitute replaces variables by indices, all at once.
func (e *Expr) Substitute(values map[*Var]Index) *Expr {
	return (&rewriter{values: values}).expr(e)
}

// Substitute replaces variables by indices, all at once.
func (i Index) Substitute(values map[*Var]Index) Index {
	return (&rewriter{values: values}).index(i)
}

type rewriter struct {
	values map[*Var]Index
	rule   func(*Expr) *Expr
	sizes  func(*Size) int
	done   exprTable
}

func (r *rewriter) replaces(v *Var) bool {
	_, ok := r.values[v]
	return ok
}

func (r *rewriter) expr(e *Expr) *Expr {
	if e.op == OpConst || r.rule == nil && r.sizes == nil && !slices.ContainsFunc(e.vars, r.replaces) {
		return e
	}
	if result := r.done.get(e.key); result != nil && result.weak == e.weak {
		return result
	}
	at, moved := mapped(e.at, r.index, Index.Equal)
	if e.op == OpChoose && at[0].IsFixed() { // the other options may be large, and are not needed
		return r.expr(e.args[chosen(at[0].offset, len(e.args))])
	}
	args, changed := mapped(e.args, r.expr, func(a, b *Expr) bool { return a.key == b.key })
	result := e
	if moved || changed {
		result = e.rebuild(at, args)
	}
	if r.rule != nil {
		result = r.rule(result)
	}
	r.done.set(e.key, result)
	return result
}

// mapped applies f to each item. It returns items itself, and false, if none changes.
func mapped[T any](items []T, f func(T) T, equal func(a, b T) bool) (results []T, changed bool) {
	results = items
	for n, item := range items {
		result := f(item)
		if !changed && !equal(result, item) {
			results, changed = slices.Clone(items), true
		}
		if changed {
			results[n] = result
		}
	}
	return results, changed
}

func (r *rewriter) index(i Index) Index {
	if len(i.terms) == 1 {
		return r.atom(i.terms[0].Atom).Times(i.terms[0].Scale).Plus(i.offset).recombine()
	}
	var room [8]Term
	terms, offset := room[:0], i.offset
	for _, term := range i.terms {
		value := r.atom(term.Atom)
		terms, offset = addTerms(terms, value.terms, term.Scale), offset+term.Scale*value.offset
	}
	if slices.Equal(terms, i.terms) {
		return Index{i.terms, offset}.recombine()
	}
	return Index{normalised(terms), offset}.recombine()
}

func (r *rewriter) atom(a *Atom) Index {
	switch a.kind {
	case AtomVar:
		if value, ok := r.values[a.variable]; ok {
			return value
		}
	case AtomSize:
		if r.sizes != nil {
			return Fixed(r.sizes(a.size))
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
		return e.tensor.read(e.number, at)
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
	case OpBits, OpFromBits, OpHalf:
		return operation(e.op, e.dtype, false, args...)
	case OpDot, OpDotSigned, OpDotHalves:
		return Dot(e.op, args[0], args[1], int(e.number))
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
func Inside(at []Index, shape []int) *Expr { return Dims(shape...).Inside(at) }

// Bind pairs variables with values, for Substitute.
func Bind(vars []*Var, values []Index) map[*Var]Index {
	bound := make(map[*Var]Index, len(vars))
	for d, v := range vars {
		bound[v] = values[d]
	}
	return bound
}
