package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// OverlaySteps gives one place to all steps of a recurrent loop's tensor, if each is done with before the next is stored.
// It then stays in the cache. Subscripts, and so guards, do not change.
//
//	loop t<200:
//	  sums[t, i<1024] = sum(k) h[t-1, k] * w[i, k]    =>    sums has strides [0 1]
//	  h[t, i] = tanh(sums[t, i])
func (u *Unit) OverlaySteps() {
	writers, lasting := map[*ir.Tensor]int{}, map[*ir.Tensor]bool{}
	for n, k := range u.Kernels {
		for _, s := range k.Stores {
			_, again := writers[s.Tensor]
			writers[s.Tensor] = n
			lasting[s.Tensor] = again || k.Loop == nil || u.Parallel[k.Loop] || len(s.At) == 0 || !s.At[0].Equal(k.Loop.Step.Index())
		}
	}
	for n, k := range u.Kernels {
		for _, read := range k.Reads() {
			t := u.Memory(read.Tensor())
			if writer, ok := writers[t]; ok && !lasting[t] {
				lasting[t] = t != read.Tensor() || k.Loop != u.Kernels[writer].Loop || !readsLatest(k.Loop, read, n-writer)
			}
		}
	}
	for t := range writers {
		if l := u.Layout(t); !lasting[t] && u.IsFree(t) && l.Strides[0]*t.Dim(0) == l.Size && (l.Block <= 1 || l.Blocked != 0) {
			l.Size, l.Strides = l.Strides[0], slices.Concat([]int{0}, l.Strides[1:])
			u.layouts[t], u.overlaid[t] = l, true
		}
	}
}

// readsLatest reports whether a read, so many kernels after the one that stores its tensor, is of the step that was stored last.
func readsLatest(loop *ir.Loop, read *ir.Expr, after int) bool {
	least, most := loop.Lag(read.Indices()[0])
	return least == most && (least == 0 && after > 0 || least == 1 && after < 0)
}
