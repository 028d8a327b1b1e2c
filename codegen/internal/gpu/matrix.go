package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// minSide is the fewest rows, columns and terms that are worth a tile.
const minSide = 8

// matrix is a contraction with one variable for each of its four roles. Convolution is then
// an implicit matrix product: its window is in the divisions of the depth and the rows.
type matrix struct {
	kernel       *kernel.Kernel
	group, depth *ir.Var
	// sides are the rows and the columns.
	sides [2]side
	// term is the reduction as it was before any cut into parts.
	term kernel.Reduction
	// work is that of kernel.Contraction, and epilogueAccesses counts the reads and stores that each result has to itself.
	work, epilogueAccesses int
	traffic                float64 // in bytes
}

// side is the lines of a matrix in one direction, with the operands that vary only along them and the depth.
type side struct {
	line     *ir.Var
	operands []*ir.Expr
}

// asMatrix views a copy of k as a matrix whose results lie along the columns, and lays out k's stores so. It returns nil if k is none.
func (g *generation) asMatrix(k *kernel.Kernel) *matrix {
	if limitOf(k) != nil && usualTerms(k) < k.Over[0].Extent()/2 {
		return nil // tiles would go through all the terms
	}
	var best kernel.Contraction
	for _, column := range k.Axes {
		c, ok := kernel.AsContraction(k, column)
		if ok && min(ir.Usual(c.Rows...), ir.Usual(column), ir.Usual(k.Over...)) >= minSide && (best.Column == nil || len(c.Groups) <= len(best.Groups)) {
			best = c
		}
	}
	if best.Column == nil {
		return nil
	}
	lines, operands := [2][]*ir.Var{kernel.ByStride(best.Rows, g.unit.LeadingAddress(k, best.Left...)), {best.Column}}, [2][]*ir.Expr{best.Left, best.Right}
	if g.prefersRows(k, best.Column) {
		slices.Reverse(lines[:])
		slices.Reverse(operands[:])
	}
	g.layOut(k, slices.Concat(best.Groups, lines[0], lines[1]))

	m := &matrix{kernel: k.Clone(), work: best.Work, traffic: g.unit.UsualTraffic(k)}
	merged := emit.Point{}
	merge := func(vars []*ir.Var) *ir.Var {
		if len(vars) == 0 {
			return ir.NewVar("i", 1)
		}
		v := m.kernel.Merge(vars...)
		merged = join(merged, kernel.Digits(v.Index(), vars))
		return v
	}
	m.group, m.depth = merge(best.Groups), merge(kernel.ByStride(k.Over, g.unit.LeadingAddress(k, slices.Concat(best.Left, best.Right)...)))
	for s := range m.sides {
		m.sides[s].line = merge(lines[s])
		for _, operand := range operands[s] {
			m.sides[s].operands = append(m.sides[s].operands, operand.Substitute(merged))
		}
	}
	m.term = m.kernel.Reductions[0]
	for _, a := range m.kernel.Accesses() {
		if a.Uses(m.sides[0].line) && a.Uses(m.sides[1].line) {
			m.epilogueAccesses++
		}
	}
	return m
}

// prefersRows reports whether the results should lie along the rows. They do if the column is their
// first axis, as in the gradient of weights, or if their layout is fixed and has the rows innermost.
func (g *generation) prefersRows(k *kernel.Kernel, column *ir.Var) bool {
	for _, s := range k.Stores {
		if !g.unit.IsFree(s.Tensor) {
			order := kernel.ByStride(k.Axes, g.unit.Address(s.Access()))
			return order[len(order)-1] != column
		}
	}
	return k.Stores[0].At[0].Uses(column)
}

// rows and columns count those at the typical sizes.
func (m *matrix) rows() int    { return ir.Usual(m.sides[0].line) }
func (m *matrix) columns() int { return ir.Usual(m.sides[1].line) }

// isProduct reports whether m sums the product of one operand from each side, so that zeros add nothing.
func (m *matrix) isProduct() bool {
	left, right := m.sides[0].operands, m.sides[1].operands
	return len(left) == 1 && len(right) == 1 && m.term.Reducer == ir.Sum &&
		(m.term.Body.Key() == left[0].Mul(right[0]).Key() || m.term.Body.Key() == right[0].Mul(left[0]).Key())
}

// liesAcross reports whether an operand's elements are closer in memory along its lines than along the depth.
func (g *generation) liesAcross(m *matrix, s side, operand *ir.Expr) bool {
	address := g.unit.LeadingAddress(m.kernel, operand)
	if operand.Op() == ir.OpRead && g.isRun(kernel.AccessOf(operand), s.line, emit.Quad) {
		return true
	}
	return kernel.Stride(address, s.line, 1) == 1 && kernel.Stride(address, m.depth, 1) > emit.Quad
}

// isCopyable reports whether a dense copy of an operand is no larger than what it reads, as that of a window would be.
func (m *matrix) isCopyable(s side, operand *ir.Expr) bool {
	read := 0
	for _, x := range kernel.ReadsOf(operand) {
		read += x.Tensor().Len()
	}
	return ir.Volume(kernel.UsedBy(operand, []*ir.Var{m.group, s.line, m.depth})) <= read
}
