package neuron

import "github.com/latte/latte/internal/ir"

// isLength reports whether i is the same for all neurons and all data: a constant, or a limit.
func isLength(i ir.Index) bool {
	length := len(i.Vars()) == 0
	if length && !i.IsFixed() {
		ir.Value(i).Walk(func(e *ir.Expr) { length = length && e.Op() != ir.OpRead })
	}
	return length
}

// most returns a length that i never exceeds. With t below n, that of 2*t+1 is 2*n-1.
func most(i ir.Index) ir.Index {
	if _, high := i.Bounds(); high > largestIndex {
		return ir.Fixed(high)
	}
	sum := ir.Fixed(i.Offset())
	for _, term := range i.Terms() {
		part := term.Atom.Index().Times(term.Scale)
		_, high := part.Bounds()
		bound := ir.Fixed(high)
		switch dividend, divisor := term.Atom.Division(); {
		case isLength(part):
			bound = part
		case term.Scale > 0 && term.Atom.Kind() == ir.AtomVar:
			bound = term.Atom.Var().Size().Plus(-1).Times(term.Scale)
		case term.Scale > 0 && term.Atom.Kind() == ir.AtomDiv:
			bound = most(dividend).Div(divisor).Times(term.Scale)
		}
		sum = sum.Add(bound)
	}
	return sum
}

// largest returns the shape that holds a shape whose lengths may differ from neuron to neuron.
func largest(shape ir.Shape) ir.Shape {
	bounds := make(ir.Shape, len(shape))
	for d, n := range shape {
		if bounds[d] = n; !isLength(n) {
			bounds[d] = most(n).Max(ir.Fixed(0))
		}
	}
	return bounds
}
