package neuron

import (
	"maps"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

// accumulate combines the items of a sequence or generator, as sum, min and max do.
func (in *interpreter) accumulate(at ast.Expr, initial *ir.Expr, op func(total, item *ir.Expr) *ir.Expr) *ir.Expr {
	const total = "$total"
	outer, nested := in.variables[total]
	in.variables[total] = initial
	in.each(at, append(slices.Collect(maps.Keys(in.changedByCalls(at))), total), func(item value) {
		in.variables[total] = op(in.variables[total].(*ir.Expr), in.asNumber(at, item))
	})
	final := in.variables[total].(*ir.Expr)
	if in.variables[total] = outer; !nested {
		delete(in.variables, total)
	}
	return final
}

// each runs body for each item of a sequence or generator.
func (in *interpreter) each(at ast.Expr, carried []string, body func(item value)) {
	switch n := at.(type) {
	case *ast.GeneratorExp:
		in.generate(n.Generators, carried, func() { body(in.eval(n.Elt)) })
	case *ast.ListComp:
		in.generate(n.Generators, carried, func() { body(in.eval(n.Elt)) })
	default:
		in.eachOfWhole(at, carried, body)
	}
}

// eachOfWhole is each for a sequence that is evaluated before body first runs.
func (in *interpreter) eachOfWhole(at ast.Expr, carried []string, body func(item value)) {
	in.iterate(forLoop{at, in.asSequence(at, in.eval(at)), carried, body})
}

// generate runs body within the for and if clauses of a generator, whose variables are its own.
func (in *interpreter) generate(clauses []ast.Comprehension, carried []string, body func()) {
	if len(clauses) == 0 {
		body()
		return
	}
	clause, outer, each := clauses[0], maps.Clone(in.variables), in.each
	if _, isList := clause.Iter.(*ast.ListComp); isList && slices.ContainsFunc(carried, isAttribute) {
		each = in.eachOfWhole // Methods change attributes meanwhile, so it matters that Python makes the list first.
	}
	each(clause.Iter, carried, func(item value) {
		in.assign(clause.Target, item)
		in.branch(clause.Iter, in.conjunction(clause.Ifs), func() { in.generate(clauses[1:], carried, body) }, func() {})
	})
	in.restore(clause.Target, outer)
}

// comprehend unrolls a list comprehension from the given clauses on.
func (in *interpreter) comprehend(e *ast.ListComp, clauses []ast.Comprehension) (items tuple) {
	if len(clauses) == 0 {
		return tuple{in.eval(e.Elt)}
	}
	clause, outer := clauses[0], maps.Clone(in.variables)
	for _, item := range in.asTuple(clause.Iter, in.eval(clause.Iter)) {
		in.assign(clause.Target, item)
		switch kept := in.conjunction(clause.Ifs); {
		case kept.Is(1):
			items = append(items, in.comprehend(e, clauses[1:])...)
		case !kept.Is(0):
			in.fail(clause.Ifs[0], "a list has a constant length: choose its elements with a if c else b, or put it straight into sum, min or max")
		}
	}
	in.restore(clause.Target, outer)
	return items
}

// restore gives a clause's variables the values that they had outside it.
func (in *interpreter) restore(target ast.Expr, outer variables) {
	for name := range (names{}).addTargets(target) {
		if v, ok := outer[name]; ok {
			in.variables[name] = v
		} else {
			delete(in.variables, name)
		}
	}
}

func (in *interpreter) conjunction(tests []ast.Expr) *ir.Expr {
	all := boolean(true)
	for _, test := range tests {
		in.branch(test, all, func() { all = all.And(in.condition(test)) }, func() {})
	}
	return all
}
