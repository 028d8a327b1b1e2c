package gpu

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// maxRowTerms is the most work that a group takes on while multiprocessors are idle, and minRowTerms the least that keeps it busy.
	maxRowTerms, minRowTerms = 8192, 64
	// groupTerms is the work that a group gets where rows are plenty.
	groupTerms = 2048
	// maxScatteredTerms bounds a chain whose rows are interleaved in memory.
	maxScatteredTerms = 1 << 17
	maxChainStores    = 24
	maxChainArguments = 48
)

// chain is the schedule of a kernel.Chain of nests as one launch. A group takes a few rows through all of them:
//
//	top[i] = max(k) x[i, k]                     for each block of rows, a group:
//	y[i, j] = exp(x[i, j] - top[i])      =>       top[i] = ... for its rows; synchronise; y[i, j] = ... for its rows
type chain struct {
	kernel.Chain
	// What follows is set once the chain is scheduled.
	nests   []*nest
	block   *ir.Var // of rows, which one group takes
	threads int
}

// linkage is the choice of whether a kernel joins a chain.
type linkage string

func (l linkage) String() string { return string(l) }

// formChains moves each nest up to the last kernel that it must follow, if it can join that one's chain.
//
//	top = ...; other = ...; y = exp(x - top)    =>    {top = ...; y = exp(x - top)}; other = ...
func (g *generation) formChains() {
	var chains []*chain
	var footprints []footprint
	for _, k := range g.unit.Kernels {
		own := footprintOf(k)
		last := own.lastBefore(k, footprints, func(n int) *kernel.Kernel { return chains[n].Kernels[0] })
		if last >= 0 && g.extend(chains[last], k) {
			footprints[last].add(own)
		} else {
			chains, footprints = append(chains, &chain{Chain: kernel.NewChain(k, k.Axes)}), append(footprints, own)
		}
	}
	g.unit.Kernels = nil
	for _, c := range chains {
		k := c.Kernels[0]
		if len(c.Kernels) > 1 {
			k = g.scheduleChain(c)
		}
		g.unit.Kernels = append(g.unit.Kernels, k)
	}
}

func sameStretch(a, b *kernel.Kernel) bool { return a.Loop == b.Loop && a.Phase == b.Phase }

// footprint holds the tensors that kernels touch, with true for those that they write.
type footprint map[*ir.Tensor]bool

func footprintOf(kernels ...*kernel.Kernel) footprint {
	f := footprint{}
	for _, k := range kernels {
		tensors, writes := k.Arguments()
		for n, t := range tensors {
			f[t] = f[t] || n < writes
		}
	}
	return f
}

func (f footprint) meets(other footprint) bool {
	for t, written := range f {
		if writtenThere, touched := other[t]; writtenThere || touched && written {
			return true
		}
	}
	return false
}

// lastBefore returns the last of some launches that k, whose footprint is f, must follow, or -1. head gives a kernel of each.
func (f footprint) lastBefore(k *kernel.Kernel, launches []footprint, head func(int) *kernel.Kernel) int {
	last := len(launches) - 1
	for last >= 0 && !f.meets(launches[last]) && sameStretch(head(last), k) {
		last--
	}
	return last
}

func (f footprint) add(other footprint) {
	for t, written := range other {
		f[t] = f[t] || written
	}
}

// extend adds k to the chain, if that is sound and worthwhile. The rows may get longer and fewer.
func (g *generation) extend(c *chain, k *kernel.Kernel) bool {
	head := c.Kernels[0]
	isNest := func(k *kernel.Kernel) bool {
		return k.Kind <= ir.Reduce && k.Schedule == nil && limitOf(k) == nil && !g.unit.IsSetup(k) && !g.standsAlone(k)
	}
	if !isNest(head) || !isNest(k) || !sameStretch(head, k) {
		return false
	}
	longer := c.Extend(k, k.Axes)
	if longer.Length() < c.Length() && len(c.Kernels) > 1 && ir.Usual(k.Vars()...)/ir.Usual(longer.Axes[0]...) > maxRowTerms {
		return false // it would take the many short rows from a whole chain
	}
	union := kernel.Union(longer.Kernels)
	if arguments, _ := union.Arguments(); len(arguments) > maxChainArguments || len(union.Stores) > maxChainStores {
		return false
	}
	for n, link := range longer.Kernels {
		if !g.suitsOneGroup(link, longer.Axes[n]) {
			return false
		}
	}
	if kernel.Choose(kernel.Noting(g.decider.Choose, head, k), "chain", k.Layers, func() string { return g.decider.Describe(union) }, []linkage{"joined", "apart"}) == "apart" {
		return false
	}
	c.Chain = longer
	return true
}

// suitsOneGroup reports whether a group for each row runs k about as well as a launch of its own.
func (g *generation) suitsOneGroup(k *kernel.Kernel, axes []*ir.Var) bool {
	rows, terms, processors := ir.Usual(axes...), ir.Usual(k.Vars()...), g.device.Multiprocessors
	run := 1 // of one row's elements in memory
	for _, v := range slices.Backward(kernel.ByStride(k.Vars(), g.leading(k))) {
		if slices.Contains(axes, v) {
			break
		}
		run *= ir.Usual(v)
	}
	if terms > maxScatteredTerms && (run == 1 || run < terms/rows && run*wordBytes < cacheLineBytes) {
		return false
	}
	return (terms/rows <= maxRowTerms || rows >= processors) && (terms/rows >= minRowTerms || rows <= 4*processors)
}

// scheduleChain returns the kernel that stands for the chain.
func (g *generation) scheduleChain(c *chain) *kernel.Kernel {
	union := kernel.Union(c.Kernels)
	rows := volume(c.Axes[0]...)
	wanted := min(groupTerms/(ir.Usual(union.Vars()...)/rows.Usual()+1), rows.Usual()/(4*g.device.Multiprocessors))
	within := ir.NewVar("row", divisorNear(rows, wanted))
	c.block = ir.NewVarBelow("block", rows.Div(within.Extent()))
	for n, k := range c.Kernels {
		k = k.Clone()
		k.Substitute(kernel.Digits(c.block.Index().Times(within.Extent()).Add(within.Index()), c.Axes[n]))
		if k.Axes = kernel.Without(k.Axes, c.Axes[n]...); within.Extent() > 1 {
			k.Axes = slices.Insert(k.Axes, 0, within)
		}
		c.nests = append(c.nests, g.shapeNest(k, ir.Usual(c.block)))
	}
	var options []teams
	for _, threads := range powersOfTwo(min(warp, g.largestGroup()), g.largestGroup()) {
		options = append(options, teams{threads: threads, cycles: g.formTeams(c, threads)})
	}
	c.threads = pick(g, "chain teams", union, options).threads
	g.formTeams(c, c.threads)
	union.Schedule = c
	return union
}

// formTeams gives each nest its best teams in groups of one size, and estimates the chain's cycles.
func (g *generation) formTeams(c *chain, threads int) (cycles float64) {
	for _, n := range c.nests {
		n.cycles = 0
		for _, t := range g.teamOptions(n, []int{threads}, 1, false) {
			// Here a group does its tasks one after another.
			if t.cycles += float64(kernel.CeilDiv(ir.Usual(n.spread...), t.count())-1) * memoryLatency; n.cycles == 0 || t.cycles < n.cycles {
				n.teams = t
			}
		}
		cycles += n.cycles
	}
	return cycles * max(1, float64(ir.Usual(c.block))/float64(g.device.Multiprocessors*min(residentThreads/threads, residentGroups)))
}

func (c *chain) form() string { return "chain" }

func (c *chain) String() string {
	return fmt.Sprintf("%d nests on %v blocks of rows, %d threads", len(c.nests), c.block.Size(), c.threads)
}

func (c *chain) geometry() Geometry { return Geometry{Tasks: c.block.Size(), Threads: c.threads} }

func (c *chain) emit(w *writer, task ir.Index) {
	w.BindTo(c.block, w.Index(task).Expr)
	if w.ahead {
		written := footprintOf(c.Kernels...)
		for _, n := range c.nests {
			w.Statement(w.Sealed(func() {
				w.repeatUpTo(n.geometry().Tasks, 1, func(task ir.Index) { n.prefetch(w, task, written) })
			}))
		}
	}
	w.releaseAndAwait()
	for i, n := range c.nests {
		if i > 0 {
			w.synchronise()
		}
		w.Statement(w.Sealed(func() {
			w.repeatUpTo(n.geometry().Tasks, 1, func(task ir.Index) { n.emitTask(w, task) })
		}))
	}
}
