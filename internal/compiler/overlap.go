package compiler

import (
	"slices"

	"github.com/latte/latte/internal/plan"
)

// overlapWindow is how many later launches a GPU is given the room to run beside one.
const overlapWindow = 12

// allowOverlap lengthens lives on a GPU. It runs independent launches at once, such as
// the gradient of a layer's weights and the rest of the backward pass, unless they share memory.
func allowOverlap(p *plan.Plan, lives []plan.Range) {
	for n, launch := range p.Launches {
		if n < p.Setup || p.Kernels[launch.Kernel].Threads == 0 {
			continue
		}
		end := lastIndependent(p, n) + 1
		for _, arg := range launch.Args {
			lives[arg].End = max(lives[arg].End, end)
		}
	}
}

// lastIndependent returns the last launch in the window after n that needs nothing from it, or else n.
func lastIndependent(p *plan.Plan, n int) int {
	last, results := n, slices.Clone(p.Launches[n].Args[:p.Launches[n].Writes])
	for later := n + 1; later < min(n+1+overlapWindow, len(p.Launches)); later++ {
		launch := p.Launches[later]
		if slices.ContainsFunc(launch.Args, func(arg int) bool { return slices.Contains(results, arg) }) {
			results = append(results, launch.Args[:launch.Writes]...)
		} else {
			last = later
		}
	}
	return last
}
