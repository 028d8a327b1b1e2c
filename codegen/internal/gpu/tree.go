package gpu

import (
	"slices"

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
	each := func(change func(x *ir.Expr, combine func(a, b *ir.Expr) *ir.Expr) *ir.Expr) {
		for _, point := range results {
			for j, r := range reductions {
				point[j] = change(point[j], func(a, b *ir.Expr) *ir.Expr { return ir.Binary(r.Reducer.Op(), a, b).Cast(a.DType()) })
			}
		}
	}
	for ; distance < min(end, warp) && w.dialect.Shuffle != nil; distance *= 2 {
		each(func(x *ir.Expr, combine func(a, b *ir.Expr) *ir.Expr) *ir.Expr {
			return w.Fix(combine(x, w.Foreign(x.DType(), w.dialect.Shuffle(w.Value(x).Expr, distance))))
		})
	}
	for ; distance < end; distance *= radix {
		offset, count := 0, min(radix, end/distance)
		var cells []*ir.Tensor
		each(func(x *ir.Expr, _ func(a, b *ir.Expr) *ir.Expr) *ir.Expr {
			var cell *ir.Tensor
			cell, offset = w.shared(offset, x.DType(), n.threads)
			cells = append(cells, cell)
			w.Store(kernel.Store{Tensor: cell, At: []ir.Index{w.thread}, Value: x})
			return x
		})
		w.synchronise()
		first := w.thread.Div(distance * count).Times(distance * count).Add(w.thread.Mod(distance))
		each(func(_ *ir.Expr, combine func(a, b *ir.Expr) *ir.Expr) *ir.Expr {
			total := cells[0].At(first)
			for other := 1; other < count; other++ {
				total = combine(total, cells[0].At(first.Plus(other*distance)))
			}
			cells = cells[1:]
			return w.Fix(total)
		})
		w.synchronise()
	}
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
			halved = append(halved, ir.Binary(reducer.Op(), ir.Select(isFirst, a, b), other).Cast(a.DType()))
		}
		values = halved
	}
	return values
}
