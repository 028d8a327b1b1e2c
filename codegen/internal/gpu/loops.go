package gpu

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
)

// maxLoopsAtOnce leaves one of the four launches that a device runs at once for other work.
const maxLoopsAtOnce = 3

// stretch is all the kernels of a loop, or one kernel that is in none.
type stretch = []*kernel.Kernel

func stretchesOf(kernels []*kernel.Kernel) (all []stretch) {
	for n, k := range kernels {
		if n == 0 || k.Loop == nil || k.Loop != kernels[n-1].Loop {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], k)
	}
	return all
}

func isLoop(s stretch) bool { return s[0].Loop != nil }

// pairLoops puts a loop next to the one before it, if it needs nothing of that. A step is too little work to fill
// a device, and neighbours run at once, whereas a later loop would get the earlier one's memory and so wait for it.
//
//	a = f(x); loop(a); g(a); b = f(x); loop(b)    =>    a = f(x); b = f(x); loop(a); loop(b); g(a)
func (g *generation) pairLoops() {
	var done, loops, held []stretch // held must follow the latest loops
	waiting := footprint{}
	flush := func() { done, loops, held, waiting = slices.Concat(done, loops, held), nil, nil, footprint{} }
	for _, s := range stretchesOf(g.unit.Kernels) {
		own := footprintOf(s...)
		if len(loops) > 0 && (s[0].Phase != loops[0][0].Phase || isLoop(s) && (own.meets(waiting) || len(loops) == maxLoopsAtOnce)) {
			flush()
		}
		switch {
		case isLoop(s):
			loops = append(loops, s)
		case own.meets(waiting):
			held = append(held, s)
		default:
			done = append(done, s)
			continue
		}
		waiting.add(own)
	}
	flush()
	g.unit.Kernels = slices.Concat(done...)
}

// loopsAtOnce returns how many loops run beside one another where the n'th stretch, which is one, does.
func loopsAtOnce(stretches []stretch, n int) int {
	count, own := 1, footprintOf(stretches[n]...)
	for _, direction := range []int{-1, 1} {
		for i := n + direction; i >= 0 && i < len(stretches) && isLoop(stretches[i]) && !own.meets(footprintOf(stretches[i]...)); i += direction {
			count++
		}
	}
	return min(count, maxLoopsAtOnce)
}
