package gpu

import "github.com/latte/latte/internal/ir"

// largeBytes is the size from which a tensor does not stay in the L2 cache from one launch to the next.
const largeBytes = 12 << 20

// backwards is a schedule whose groups take their tasks from the last to the first.
type backwards struct{ schedule }

// alternate has a launch start at the end of a large tensor at which the last
// launch to go through it stopped, since that end is still in the cache.
//
//	y[i] = ..., tasks 0 to 999         y[i] = ..., tasks 0 to 999
//	z[i] = f(y[i]), 0 to 999     =>    z[i] = f(y[i]), 999 to 0
func (g *generation) alternate() {
	wentForwards, when := map[*ir.Tensor]bool{}, map[*ir.Tensor]int{}
	for n, k := range g.unit.Kernels {
		var latest *ir.Tensor
		tensors, _ := k.Arguments()
		for _, t := range tensors {
			if t.Lengths().Usual()*t.DType().Size() >= largeBytes && when[t] > when[latest] {
				latest = t
			}
		}
		reversed := wentForwards[latest] && k.Stream == nil && k.Schedule.(schedule).geometry().Tasks.Usual() > g.device.Multiprocessors
		if reversed {
			k.Schedule = backwards{k.Schedule.(schedule)}
		}
		for _, t := range tensors {
			wentForwards[t], when[t] = !reversed, n+1
		}
	}
}

func (b backwards) String() string { return b.schedule.String() + ", backwards" }

func (b backwards) emit(w *writer, task ir.Index) {
	tasks, cluster := b.geometry().Tasks, max(b.geometry().Cluster, 1)
	mirrored := task.Div(cluster).Times(-cluster).Add(tasks).Plus(-cluster).Add(task.Mod(cluster)) // a group keeps its rank
	b.schedule.emit(w, w.namedBelow(mirrored, tasks))
}
