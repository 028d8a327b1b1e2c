package neuron

import (
	"slices"

	"github.com/go-python/gpython/ast"

	"github.com/latte/latte/internal/ir"
)

func (in *interpreter) subscript(e *ast.Subscript) value {
	in.refuseOtherValue(e)
	index, ok := e.Slice.(*ast.Index)
	if !ok {
		in.fail(e, "a neuron reads one element at a time: loop over a range, or put the slice in the layer's connect")
	}
	owner, position := in.eval(e.Value), in.eval(index.Value)
	at := in.subscripts(index.Value, position)
	switch v := owner.(type) {
	case *view:
		return in.narrow(e, v, at)
	case tuple:
		if len(at) != 1 {
			in.fail(e, "a tuple takes one subscript at a time: write t[i][j]")
		}
		return in.element(e, v, at[0])
	case *ir.Expr:
		if len(at) == 0 {
			return v
		}
		in.fail(e, "this is one number and takes no subscript: connect it with a slice, or declare it with like= or shape=, to make it an array")
	}
	in.fail(e, "%s takes no subscript", describe(owner))
	return nil
}

// subscripts returns a number, or the numbers of nested tuples, as indices.
func (in *interpreter) subscripts(at ast.Ast, v value) []ir.Index {
	t, ok := v.(tuple)
	if !ok {
		return []ir.Index{in.asInteger(at, v).Index()}
	}
	in.spend(at, len(t))
	var indices []ir.Index
	for _, element := range t {
		indices = append(indices, in.subscripts(at, element)...)
	}
	return indices
}

// narrow gives a view more subscripts.
func (in *interpreter) narrow(at ast.Ast, v *view, subscripts []ir.Index) value {
	if len(subscripts) > len(v.shape()) {
		in.fail(at, "%d subscripts for %s, whose shape is %v", len(subscripts), v.name, v.shape())
	}
	return in.settle(&view{v.name, v.window, slices.Concat(v.at, subscripts), v.gradient})
}

// settle reads a view that has all its subscripts, and returns any other value as it is.
func (in *interpreter) settle(v value) value {
	if v, ok := v.(*view); ok && !v.gradient && len(v.shape()) == 0 {
		return in.trace.Read(v.window, v.at)
	}
	return v
}

// element is t[i], where a negative i counts from the end. A varying i outside the tuple gives zeros.
func (in *interpreter) element(at ast.Ast, t tuple, i ir.Index) value {
	inside := ir.InRange(i.Plus(len(t)), 2*len(t))
	if inside.Is(0) {
		in.fail(at, "the subscript is outside the tuple, whose length is %d", len(t))
	}
	if i = i.Mod(len(t)); i.IsFixed() && inside.Is(1) {
		return in.usable(at, "this", t[i.Offset()])
	}
	in.spend(at, len(t))
	return in.usable(at, "this", in.combine(at, t, func(options []*ir.Expr) *ir.Expr {
		return ir.Select(inside, ir.Choose(i, options...), boolean(false))
	}))
}
