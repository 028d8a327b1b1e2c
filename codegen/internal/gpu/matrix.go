package gpu

import (
	"fmt"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/kernel"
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
	var best kernel.Contraction
	for _, column := range k.Axes {
		c, ok := kernel.AsContraction(k, column)
		if ok && min(ir.Volume(c.Rows), column.Extent(), ir.Volume(k.Over)) >= minSide && (best.Column == nil || len(c.Groups) <= len(best.Groups)) {
			best = c
		}
	}
	if best.Column == nil {
		return nil
	}
	lines, operands := [2][]*ir.Var{kernel.ByStride(best.Rows, g.largestAddress(k, best.Left)), {best.Column}}, [2][]*ir.Expr{best.Left, best.Right}
	if g.prefersRows(k, best.Column) {
		slices.Reverse(lines[:])
		slices.Reverse(operands[:])
	}
	g.layOut(k, slices.Concat(best.Groups, lines[0], lines[1]))

	m := &matrix{kernel: k.Clone(), work: best.Work, traffic: float64(k.Traffic())}
	merged := emit.Point{}
	merge := func(vars []*ir.Var) *ir.Var {
		if len(vars) == 0 {
			return ir.NewVar("i", 1)
		}
		v := m.kernel.Merge(vars...)
		merged = join(merged, at(v.Index(), vars))
		return v
	}
	m.group, m.depth = merge(best.Groups), merge(kernel.ByStride(k.Over, g.largestAddress(k, slices.Concat(best.Left, best.Right))))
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

// largestAddress returns the address of the read among the operands that is made for the most points. Constants can follow any order.
func (g *generation) largestAddress(k *kernel.Kernel, operands []*ir.Expr) (address ir.Index) {
	most := -1
	for _, x := range readsOf(operands...) {
		points := ir.Volume(kernel.UsedBy(x, k.Vars()))
		if g.isConstantRead(k, x) {
			points = 0
		}
		if points > most {
			address, most = g.unit.Address(kernel.AccessOf(x)), points
		}
	}
	return address
}

// readsOf returns the reads in the expressions, those in subscripts too.
func readsOf(expressions ...*ir.Expr) (reads []*ir.Expr) {
	for _, x := range expressions {
		reads = append(reads, (&ir.Stage{Body: x}).Reads()...)
	}
	return reads
}

func (m *matrix) rows() int    { return m.sides[0].line.Extent() }
func (m *matrix) columns() int { return m.sides[1].line.Extent() }

// isProduct reports whether m sums the product of one operand from each side, so that zeros add nothing.
func (m *matrix) isProduct() bool {
	left, right := m.sides[0].operands, m.sides[1].operands
	return len(left) == 1 && len(right) == 1 && m.term.Reducer == ir.Sum &&
		(m.term.Body.Key() == left[0].Mul(right[0]).Key() || m.term.Body.Key() == right[0].Mul(left[0]).Key())
}

// liesAcross reports whether an operand's elements are closer in memory along its lines than along the depth.
func (g *generation) liesAcross(m *matrix, s side, operand *ir.Expr) bool {
	address := g.largestAddress(m.kernel, []*ir.Expr{operand})
	if operand.Op() == ir.OpRead && g.isRun(kernel.AccessOf(operand), s.line, emit.Quad) {
		return true
	}
	return kernel.Stride(address, s.line, 1) == 1 && kernel.Stride(address, m.depth, 1) > emit.Quad
}

// isCopyable reports whether a dense copy of an operand is no larger than what it reads, as that of a window would be.
func (m *matrix) isCopyable(s side, operand *ir.Expr) bool {
	read := 0
	for _, x := range readsOf(operand) {
		read += x.Tensor().Len()
	}
	return ir.Volume(kernel.UsedBy(operand, []*ir.Var{m.group, s.line, m.depth})) <= read
}

// tile is the part of a matrix that one group computes.
type tile struct {
	group, part ir.Index
	first       [2]ir.Index // row and column
}

// tiling is what all schedules of a matrix choose.
type tiling struct {
	*matrix
	size [2]int // rows and columns
	// slab is how many terms pass through shared memory at a time.
	slab int
	// The depth is cut into parts for a second launch to combine, and each part among the groups of a cluster.
	parts, cluster int
	part           *ir.Var
	cycles         float64
}

func (t *tiling) estimate() float64 { return t.cycles }

func (t *tiling) partsText() string {
	if t.parts > 1 {
		return fmt.Sprintf(", %d parts", t.parts)
	}
	return ""
}

func (t *tiling) tiled() *tiling { return t }

// counts returns the digits of a task's number, but for its rank in the cluster.
func (t *tiling) counts() []int {
	return []int{t.group.Extent(), t.parts, kernel.CeilDiv(t.rows(), t.size[0]), kernel.CeilDiv(t.columns(), t.size[1])}
}

func (t *tiling) tasks() int {
	c := t.counts()
	return c[0] * c[1] * c[2] * c[3] * t.cluster
}

// slabs returns how many slabs one group goes through.
func (t *tiling) slabs() int { return kernel.CeilDiv(t.depth.Extent(), t.slab*t.parts*t.cluster) }

func (t *tiling) tileOf(task ir.Index) tile {
	digits := ir.Unflatten(task.Div(t.cluster), t.counts())
	return tile{group: digits[0], part: digits[1], first: [2]ir.Index{digits[2].Times(t.size[0]), digits[3].Times(t.size[1])}}
}

// finish returns the stores for one element of a tile.
func (t *tiling) finish(of tile, row, column ir.Index, result *ir.Expr) []emit.GuardedStore {
	row, column = of.first[0].Add(row), of.first[1].Add(column)
	p := emit.Point{t.group: of.group, t.part: of.part, t.sides[0].line: row, t.sides[1].line: column}
	return emit.Guarded(ir.InRange(row, t.rows()).And(emit.InRange(column, t.columns())), emit.Finish(t.kernel, p, result)...)
}

// pieces shares out a slab of so many lines among threads, in runs of width elements that lie
// across the lines or along the depth. It returns the line and the term at which each of one thread's runs starts.
func (t *tiling) pieces(w *writer, threads, lines, width int, across bool) (starts [][2]ir.Index) {
	for round := range lines * t.slab / width / threads {
		element := w.thread.Plus(round * threads).Times(width)
		if across {
			starts = append(starts, [2]ir.Index{element.Mod(lines), element.Div(lines)})
		} else {
			starts = append(starts, [2]ir.Index{element.Div(t.slab), element.Mod(t.slab)})
		}
	}
	return starts
}
