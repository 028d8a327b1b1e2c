package c

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// This file has the tiles of a matrix unit, which multiplies a square of words by another in one instruction. A panel of the
// right operand is a column of such squares already. The left is packed into them, which also settles its windows and guards:
//
//	y[i, j] = sum(k<64) dot(x[i, k], w[j, k])    =>    for each panel of 32 rows
//	                                                     packed[k/16, r, k%16] = x[i+r, k]
//	                                                     for each panel of 32 columns
//	                                                       for k, by 16: sums += packed[k/16] * w[j ..., k ...]
//	                                                       y[i+r, j ...] = sums[r], for r<32
const (
	square = 16 // rows, columns and terms
	// A tile is two squares each way, so that each one loaded is used twice.
	matrixRows, matrixVectors = 2 * square, 2
	// squareCycles is for one multiplication, which takes 16, and its share of waiting for two squares from L2.
	squareCycles = 24
	// packedVectorCycles is for a vector of the left operand.
	packedVectorCycles = 2
)

// matrixTiling returns the tiling of a contraction on the matrix unit, if there is one that can take it.
func (g *generation) matrixTiling(k *kernel.Kernel, m *contractionModel) (t tiling, ok bool) {
	body := k.Reductions[0].Body
	suits := func(row microKernel) bool { return row.matrix != "" && row.op == body.Op() && g.cpu.Has(row.feature) }
	row := slices.IndexFunc(microKernels, suits)
	if row < 0 || !k.IsProduct() || body.Args()[0].Key() != m.Left[0].Key() || !g.unit.ReadsConstants(m.Right[0]) ||
		!slices.Contains(m.packings, whole) || m.rows < square || m.Column.IsLimited() || !ir.ShapeOf(k.Over).IsFixed() {
		return t, false
	}
	terms := kernel.ByStride(k.Over, g.unit.LeadingAddress(k, m.Left...))
	down, across, deep := float64(kernel.CeilDiv(m.rows, square)), float64(kernel.CeilDiv(m.columns, square)), float64(m.depth/square)
	cycles := down*across*(deep*squareCycles+square*(1+m.epilogue)) + float64(m.rows)*deep*packedVectorCycles
	return tiling{
		Contraction: m.Contraction, axis: slices.Index(k.Axes, m.Column), rows: matrixRows, vectors: matrixVectors, right: whole,
		matrix: microKernels[row].matrix, cycles: cycles*float64(m.groups)/m.enlarged + m.extra,
	}, terms[len(terms)-1].Extent()%square == 0
}

// eachSquare emits the loops over all terms, a square at a time. build gets the variable that is left, and its first value.
func (t *gemmTask) eachSquare(build func(v *ir.Var, first ir.Index)) {
	last := len(t.kernel.Over) - 1
	v := t.kernel.Over[last]
	squares := ir.NewVar("k", v.Extent()/square)
	t.Loops(append(slices.Clone(t.kernel.Over[:last]), squares), func() { build(v, squares.Index().Times(square)) })
}

// packSquares packs a panel of rows. What lies below a low one gives sums that nothing reads.
func (t *gemmTask) packSquares(firstRow ir.Index, rows int) {
	row := ir.NewVar("row", rows)
	t.Loops([]*ir.Var{row}, func() {
		t.eachSquare(func(v *ir.Var, first ir.Index) {
			t.Store(t.packedLeft[0].Substitute(emit.With(t.atRow(firstRow, row.Index()), v, first.Add(t.Lane(square)))))
		})
	})
}

func (t *tile) emitMatrix() {
	tall, wide := cast.Bool(t.height > square), cast.Bool(t.columns.Extent() > square)
	call := func(function string, args ...cast.Expr) { t.Statement(cast.Do(cast.Call(function, args...))) }
	call("matrices_clear")
	t.eachSquare(func(v *ir.Var, first ir.Index) {
		corner := func(a kernel.Access, column int) cast.Expr {
			return t.Address(a.Substitute(emit.With(t.at(ir.Index{}, ir.Fixed(column)), v, first)))
		}
		right, second := kernel.AccessOf(t.Right[0]), (t.columns.Extent()-1)/square*square
		call("matrices_load", tall, wide, corner(t.packedLeft[0].Access(), 0), corner(right, 0), corner(right, second))
		call(t.matrix, tall, wide)
	})
	call("matrices_store", tall, wide, t.Address(kernel.Access{Tensor: t.sums, At: make([]ir.Index, 2)}))
	// Reads of the sums must not be moved above that.
	t.Statement(t.Sealed(func() { t.finishRows(t.sums) }))
}
