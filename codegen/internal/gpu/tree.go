package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// radix is the most values that a thread combines in one round through shared memory.
const radix = 16

// reduceTree is a tree reduction. It replaces each member's results by those of its whole team, for the first member at least.
//
//	a b c d    =>    a+b a+b c+d c+d    =>    (a+b)+(c+d) in each
//
// Members are combined by the bits of their numbers: within a warp by shuffles, and then through shared memory.
func (n *nest) reduceTree(w *writer, reductions []kernel.Reduction, results [][]*ir.Expr) {
	distance, end := n.count(), n.threads
	if n.adjacent {
		distance, end = 1, n.size
	}
	for ; distance < min(end, warp) && w.dialect.Shuffle != nil; distance *= 2 {
		for _, point := range results {
			for j, x := range point {
				point[j] = w.Fix(combined(reductions[j].Reducer, x, w.Foreign(x.DType(), w.dialect.Shuffle(w.Value(x).Expr, distance))))
			}
		}
	}
	for ; distance < end; distance *= radix {
		n.combineShared(w, reductions, results, distance, min(radix, end/distance))
	}
}

// combineShared is a round of the tree through shared memory. Of so many threads at a distance from one another, the first gets the totals.
func (n *nest) combineShared(w *writer, reductions []kernel.Reduction, results [][]*ir.Expr, distance, count int) {
	first, offset := w.thread.Div(distance*count).Times(distance*count).Add(w.thread.Mod(distance)), 0
	var totals []*ir.Expr
	var registers []emit.Accumulator
	for _, point := range results {
		for j, x := range point {
			var cell *ir.Tensor
			cell, offset = w.shared(offset, x.DType(), n.threads)
			w.Store(kernel.Store{Tensor: cell, At: []ir.Index{w.thread}, Value: x})
			total := cell.At(first)
			for other := 1; other < count; other++ {
				total = combined(reductions[j].Reducer, total, cell.At(first.Plus(other*distance)))
			}
			totals, registers = append(totals, total), append(registers, w.NewRegister("total", x))
		}
	}
	w.synchronise()
	w.within(w.thread.Div(distance).Mod(count), 1, func(ir.Index) {
		for i, total := range totals {
			w.Resume(registers[i], total)
		}
	})
	w.synchronise()
	for i, register := range registers {
		results[i/len(reductions)][i%len(reductions)] = w.Result(register)
	}
}

func combined(reducer ir.Reducer, a, b *ir.Expr) *ir.Expr {
	return ir.Binary(reducer.Op(), a, b).Cast(a.DType())
}

// transposeTree combines several values across a team within a warp, and deals the results to its members in turn.
// In each level a member keeps half of its values and passes on the others, so there are fewer shuffles than values:
//
//	a0 b0 | a1 b1    =>    a0+a1 | b1+b0
func (w *writer) transposeTree(reducer ir.Reducer, values []*ir.Expr, size int) []*ir.Expr {
	for distance := 1; distance < size; distance *= 2 {
		isFirst := ir.InRange(w.thread.Div(distance).Mod(2), 1)
		var halved []*ir.Expr
		for pair := range slices.Chunk(values, 2) {
			a, b := pair[0], pair[len(pair)-1]
			other := w.Foreign(a.DType(), w.dialect.Shuffle(w.Value(ir.Select(isFirst, b, a)).Expr, distance))
			halved = append(halved, combined(reducer, ir.Select(isFirst, a, b), other))
		}
		values = halved
	}
	return values
}
