package gpu

import (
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
func (n *nest) reduceTree(w *writer, results [][]*ir.Expr) {
	distance, end := n.count(), n.threads
	if n.adjacent {
		distance, end = 1, n.size
	}
	each := func(change func(x *ir.Expr, combine func(a, b *ir.Expr) *ir.Expr) *ir.Expr) {
		for _, point := range results {
			for j, r := range n.kernel.Reductions {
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
