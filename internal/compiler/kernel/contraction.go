package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Contraction views a reduction as a matrix product, whatever its expression:
//
//	out[groups, rows, column] = reduce over k of f(left[groups, rows, k], right[groups, column, k])
//
// A tile of rows by columns then reuses every operand that it loads.
type Contraction struct {
	Groups, Rows []*ir.Var
	Column       *ir.Var
	// Left and Right are the largest parts of the body that vary along the
	// reduction, and that ignore the column and the rows respectively.
	Left, Right []*ir.Expr
	// Work counts the operations that each term of the reduction needs for itself. A product and its sum are one.
	Work int
	// Unpacking counts those that take words of the right operands apart, which all rows share.
	Unpacking int
}

// AsContraction views k as a contraction with the given column, if it is one.
func AsContraction(k *Kernel, column *ir.Var) (c Contraction, ok bool) {
	if k.Kind != ir.Reduce || len(k.Reductions) != 1 || k.IsOrdered() {
		return c, false
	}
	r := k.Reductions[0]
	varies := func(e *ir.Expr) bool { return slices.ContainsFunc(k.Over, e.Uses) }
	tied := map[*ir.Var]bool{} // used together with the column by something that varies
	r.Body.Walk(func(e *ir.Expr) {
		if len(e.Indices()) > 0 && e.Uses(column) && varies(e) {
			for _, v := range e.Vars() {
				tied[v] = true
			}
		}
	})
	c.Column = column
	for _, v := range k.Axes {
		switch {
		case v == column:
		case tied[v]:
			c.Groups = append(c.Groups, v)
		default:
			c.Rows = append(c.Rows, v)
		}
	}
	seen := map[ir.Key]bool{}
	var divide func(*ir.Expr)
	divide = func(e *ir.Expr) {
		switch {
		case seen[e.Key()] || !varies(e):
		case !e.Uses(column):
			c.Left = append(c.Left, e)
		case e.Unpacks() && e.Op() != ir.OpRead && !slices.ContainsFunc(e.Args(), func(arg *ir.Expr) bool { return streams(arg, column, varies) }):
			c.Unpacking++
			for _, arg := range e.Args() {
				divide(arg)
			}
		case !slices.ContainsFunc(c.Rows, e.Uses) && !slices.ContainsFunc(e.Args(), func(arg *ir.Expr) bool { return streams(arg, column, varies) }):
			c.Right = append(c.Right, e)
		default:
			c.Work++
			for _, arg := range e.Args() {
				divide(arg)
			}
		}
		seen[e.Key()] = true
	}
	divide(r.Body)
	if r.Reducer != ir.Sum || r.Body.Op() != ir.OpMul {
		c.Work++
	}
	return c, len(c.Left) > 0 && len(c.Right) > 0 && (r.Body.DType().IsFloat() || r.Body.HasDots())
}

// streams reports whether e holds a read that varies along the reduction but ignores the column.
func streams(e *ir.Expr, column *ir.Var, varies func(*ir.Expr) bool) bool {
	return e.Contains(func(node *ir.Expr) bool { return node.Op() == ir.OpRead && varies(node) && !node.Uses(column) })
}

// IsProduct reports whether k sums products of two reads, so that a zero read adds nothing.
func (k *Kernel) IsProduct() bool {
	if k.Kind != ir.Reduce || len(k.Reductions) != 1 || k.Reductions[0].Reducer != ir.Sum {
		return false
	}
	body := k.Reductions[0].Body
	return (body.Op() == ir.OpMul || body.Op().IsDot()) && body.Args()[0].Op() == ir.OpRead && body.Args()[1].Op() == ir.OpRead
}

// LeadingAddress returns the address of the read among k's operands that is made for the most points.
// Constants count last, since they can be packed in any order.
func (u *Unit) LeadingAddress(k *Kernel, operands ...*ir.Expr) (address ir.Index) {
	most := -1
	for _, x := range ReadsOf(operands...) {
		points := ir.Volume(UsedBy(x, k.Vars()))
		if u.IsConstantRead(k, x) {
			points = 0
		}
		if points > most {
			address, most = u.Address(AccessOf(x)), points
		}
	}
	return address
}

// ReadsOf returns the distinct reads in the expressions, those in subscripts too.
func ReadsOf(expressions ...*ir.Expr) (reads []*ir.Expr) {
	for _, x := range ir.Nodes(expressions...) {
		if x.Op() == ir.OpRead {
			reads = append(reads, x)
		}
	}
	return reads
}
