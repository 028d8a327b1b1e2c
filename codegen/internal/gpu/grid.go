package gpu

import (
	"slices"

	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// A launch has the same grid in every call, so that one graph serves every size. Its groups read the sizes from
// the device's memory, work out how many tasks there are, and take them in turn. With 264 groups:
//
//	y[i<n] = ..., 256 points in a task    =>    for task = group; task < (n+255)/256; task += 264: ...

// groupsFor returns the size of the grid. A group with no task costs little, but not nothing,
// so there are only enough for the typical sizes, and to fill the device twice.
func (g *generation) groupsFor(geometry Geometry) int {
	resident := geometry.Resident
	if resident == 0 {
		resident = min(residentThreads/geometry.Threads, residentGroups)
	}
	each := 2 * resident
	if g.readsAhead { // the next launch starts only when the last group has
		each = min(resident, aheadThreads/geometry.Threads)
	}
	enough := max(geometry.Tasks.Usual(), each*g.device.Multiprocessors)
	return min(geometry.Tasks.Extent(), roundUp(enough, max(geometry.Cluster, 1)))
}

// eachTask emits the work of one of so many groups.
func (w *writer) eachTask(k *kernel.Kernel, s schedule, groups int) {
	tasks := s.geometry().Tasks
	if slices.ContainsFunc(k.Sizes(), func(size *ir.Size) bool { return size.Tensor().Role() == ir.Computed }) {
		w.await()
	} else if w.ahead = w.readsAhead && w.startsEarly() && k.Kind <= ir.Reduce && !w.unit.IsSetup(k); w.ahead {
		for _, size := range k.Sizes() {
			w.Index(size.Index()) // loads it
		}
	}
	group := w.Counter("task", groups)
	runs := ir.Below(group, tasks)
	if k.Loop != nil && k.Loop.Step.IsLimited() { // a device launches a few steps at a time
		runs = runs.And(ir.Below(w.Counter("step", k.Loop.Step.Extent()), k.Loop.Step.Size()))
	}
	if runs.Is(1) && tasks.IsFixed() {
		s.emit(w, group)
		return
	}
	w.Branch(w.Value(runs).Expr, func() {
		if groups == tasks.Extent() {
			s.emit(w, w.CounterBelow("task", tasks))
			return
		}
		w.repeatUpTo(tasks.Sub(group).CeilDiv(groups), 1, func(round ir.Index) {
			w.Statement(w.Sealed(func() { s.emit(w, w.namedBelow(round.Times(groups).Add(group), tasks)) }))
			w.Statement(cast.If(cast.Bool(w.Scratch > 0), cast.Do(cast.Call("synchronise")), nil))
		})
	}, func() {
		// Idle groups make room at once. One stays, since a launch must not end before those that it depends on.
		w.Branch(w.Value(ir.InRange(group, 1)).Expr, w.await, nil)
	})
}
