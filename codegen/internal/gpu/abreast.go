package gpu

import (
	"slices"
	"strings"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// abreast is the schedule of independent nests as one launch, in which each has groups of its own.
type abreast []*nest

// putAbreast joins the small nests that wait for the same launch. A step that reads ahead is then
// one line of launches, which start in order, and none of them waits for several branches.
//
//	p = ...; q = f(p); s = g(q); v = h(p)    =>    p = ...; {q = f(p) in groups 0 to 15, v = h(p) in 16 to 23}; s = g(q)
func (g *generation) putAbreast() {
	if !g.readsAhead {
		return
	}
	var launches [][]*kernel.Kernel
	var footprints []footprint
	for _, k := range g.unit.Kernels {
		own := footprintOf(k)
		last := own.lastBefore(k, footprints, func(n int) *kernel.Kernel { return launches[n][0] })
		next := last + 1
		for next < len(launches) && (last < 0 || !footprints[next].meets(footprints[last]) || !g.fitsAbreast(launches[next], k)) {
			next++
		}
		if next < len(launches) {
			launches[next] = append(launches[next], k)
			footprints[next].add(own)
		} else {
			launches, footprints = append(launches, []*kernel.Kernel{k}), append(footprints, own)
		}
	}
	g.unit.Kernels = nil
	for _, parts := range launches {
		k := parts[0]
		if len(parts) > 1 {
			var a abreast
			for _, part := range parts {
				a = append(a, part.Schedule.(*nest))
			}
			k = kernel.Union(parts)
			k.Schedule = a
		}
		g.unit.Kernels = append(g.unit.Kernels, k)
	}
}

// fitsAbreast reports whether k and the kernels of a launch are all small nests, with groups of one size.
func (g *generation) fitsAbreast(launch []*kernel.Kernel, k *kernel.Kernel) bool {
	parts, threads := append(slices.Clip(launch), k), k.Schedule.(schedule).geometry().Threads
	for _, part := range parts {
		n, ok := part.Schedule.(*nest)
		if !ok || part.Kind > ir.Reduce || g.unit.IsSetup(part) || n.weights != nil || n.threads != threads {
			return false
		}
		if tasks := n.geometry().Tasks; !tasks.IsFixed() || tasks.Offset() > g.device.Multiprocessors {
			return false
		}
	}
	return len(footprintOf(parts...)) <= maxChainArguments
}

func (a abreast) form() string { return "abreast" }

func (a abreast) String() string {
	var texts []string
	for _, n := range a {
		texts = append(texts, n.String())
	}
	return strings.Join(texts, ", beside ")
}

func (a abreast) geometry() Geometry {
	geometry := Geometry{Threads: a[0].threads}
	for _, n := range a {
		geometry.Tasks = geometry.Tasks.Add(n.geometry().Tasks)
	}
	return geometry
}

func (a abreast) emit(w *writer, task ir.Index) {
	for _, n := range a {
		w.below(task, n.geometry().Tasks, func(task ir.Index) { n.emit(w, task) })
		task = task.Sub(n.geometry().Tasks)
	}
}
