package neuron

import (
	"errors"
	"maps"
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

const carryAdvice = "set it to a number, or to a tuple of a fixed length, before the loop"

// fold runs a loop through the trace, which carries the variables as a flat list of numbers.
func (in *interpreter) fold(l forLoop) {
	before, unset := in.variables, names{}
	forms, initial := make(tuple, len(l.carried)), []*ir.Expr{}
	for n, name := range l.carried {
		forms[n] = before[name]
		numbers, ok := in.flatten(l.at, forms[n], forms[n])
		if !ok {
			forms[n], numbers, unset[name] = integer(0), []*ir.Expr{integer(0)}, name != result
		}
		initial = append(initial, numbers...)
	}
	restore := func(numbers []*ir.Expr) {
		in.variables = maps.Clone(before)
		for n, v := range unflatten(forms, &numbers).(tuple) {
			in.variables[l.carried[n]] = v
		}
	}
	final, err := in.trace.Fold(l.items.shape, initial, func(k []ir.Index, carried []*ir.Expr) (next []*ir.Expr, err error) {
		restore(carried)
		err = catch(func() { next = in.step(l, k, forms, unset) })
		return next, err
	})
	if located := (*sourceError)(nil); errors.As(err, &located) {
		panic(located)
	} else if err != nil {
		in.fail(l.at, "%v", err)
	}
	if slices.ContainsFunc(final, in.trace.isSerial) {
		in.noteReplay(l)
	}
	restore(final)
}

// noteReplay warns of an ordered loop whose length is the neuron's own position, since each neuron repeats its neighbour's work.
func (in *interpreter) noteReplay(l forLoop) {
	length := l.items.size()
	for d, i := range in.trace.Position() {
		if in.replays != nil && len(length.Vars()) == 1 && i.Uses(length.Vars()[0]) {
			in.replays[d] = l.at
		}
	}
}

// step runs one iteration, and returns the numbers carried out of it.
func (in *interpreter) step(l forLoop, k []ir.Index, forms tuple, unset names) (next []*ir.Expr) {
	for _, name := range l.carried {
		if unset[name] {
			in.variables[name] = unusable("is carried from one iteration to the next: " + carryAdvice)
		}
	}
	in.iteration(l, k)
	for n, name := range l.carried {
		numbers, ok := in.flatten(l.at, forms[n], in.variables[name])
		if !ok {
			if name == result {
				in.fail(l.at, "a long loop can return only a number: assign the tuple, and leave with break")
			}
			in.fail(l.at, "%s changes its form in a long loop: %s", name, carryAdvice)
		}
		next = append(next, numbers...)
	}
	return next
}

// flatten returns the numbers in v, if it holds nothing else, and its tuples nest as those of form do.
func (in *interpreter) flatten(at ast.Ast, form, v value) (numbers []*ir.Expr, ok bool) {
	if pair, ok := allOf[*ir.Expr]([]value{form, v}); ok {
		return pair[1:], true
	}
	pair, ok := allOf[tuple]([]value{form, v})
	if !ok || len(pair[0]) != len(pair[1]) {
		return nil, false
	}
	in.spend(at, len(pair[0]))
	for n := range pair[0] {
		inner, ok := in.flatten(at, pair[0][n], pair[1][n])
		if !ok {
			return nil, false
		}
		numbers = append(numbers, inner...)
	}
	return numbers, true
}

// unflatten makes a value of the given form, and takes its numbers off the list.
func unflatten(form value, numbers *[]*ir.Expr) value {
	forms, ok := form.(tuple)
	if !ok {
		first := (*numbers)[0]
		*numbers = (*numbers)[1:]
		return first
	}
	t := make(tuple, len(forms))
	for n := range t {
		t[n] = unflatten(forms[n], numbers)
	}
	return t
}
