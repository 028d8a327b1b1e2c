package gpu

import (
	"fmt"
	"maps"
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

// chain is nests that run in one launch, as those of a softmax or a normalisation do. A group
// takes a few rows through all of them, since none needs what another row has stored.
type chain struct {
	links []link
	// What follows is set once the chain is scheduled.
	nests   []*nest
	block   *ir.Var // of rows, which one group takes
	threads int
}

// link is a kernel of a chain, with those of its axes that pick the row.
type link struct {
	*kernel.Kernel
	rows []*ir.Var
}

// linkage is the choice of whether a kernel joins a chain.
type linkage string

func (l linkage) String() string { return string(l) }

// formChains moves each nest up to the last kernel that it must follow, if it can join that one's chain.
func (g *generation) formChains() {
	var chains []*chain
	var footprints []footprint
	for _, k := range g.unit.Kernels {
		own, last := footprintOf(k), len(chains)-1
		for last >= 0 && !own.meets(footprints[last]) && sameStretch(chains[last].links[0].Kernel, k) {
			last--
		}
		if last >= 0 && g.extend(chains[last], k) {
			footprints[last].add(own)
		} else {
			chains, footprints = append(chains, &chain{links: []link{{k, k.Axes}}}), append(footprints, own)
		}
	}
	g.unit.Kernels = nil
	for _, c := range chains {
		k := c.links[0].Kernel
		if len(c.links) > 1 {
			k = g.scheduleChain(c)
		}
		g.unit.Kernels = append(g.unit.Kernels, k)
	}
}

func sameStretch(a, b *kernel.Kernel) bool { return a.Loop == b.Loop && a.Phase == b.Phase }

// footprint holds the tensors that kernels touch, with true for those that they write.
type footprint map[*ir.Tensor]bool

func footprintOf(k *kernel.Kernel) footprint {
	f := footprint{}
	tensors, writes := k.Arguments()
	for n, t := range tensors {
		f[t] = n < writes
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

func (f footprint) add(other footprint) {
	for t, written := range other {
		f[t] = f[t] || written
	}
}

func (c *chain) kernels() (kernels []*kernel.Kernel) {
	for _, l := range c.links {
		kernels = append(kernels, l.Kernel)
	}
	return kernels
}

// extend adds k to the chain, if that is sound and worthwhile. The rows may get longer and fewer.
func (g *generation) extend(c *chain, k *kernel.Kernel) bool {
	head := c.links[0].Kernel
	isNest := func(k *kernel.Kernel) bool { return k.Kind <= ir.Reduce && g.schedules[k] == nil && !g.unit.IsSetup(k) }
	if !isNest(head) || !isNest(k) || !sameStretch(head, k) {
		return false
	}
	longer := &chain{links: append(slices.Clone(c.links), link{k, c.rowsOf(k)})}
	longer.dropUnmatched()
	union := kernel.Union(longer.kernels())
	if arguments, _ := union.Arguments(); len(arguments) > maxChainArguments || len(union.Stores) > maxChainStores ||
		slices.ContainsFunc(longer.links, func(l link) bool { return !g.suitsOneGroup(l) }) {
		return false
	}
	if kernel.Choose(kernel.Noting(g.choose, head, k), "chain", k.Layers, func() string { return g.describe(union) }, []linkage{"joined", "apart"}) == "apart" {
		return false
	}
	*c = *longer
	return true
}

// rowsOf returns, for each of the chain's row variables, the axis of k that keeps
// in step with it wherever either writes what the other touches. That is nil if there is none.
func (c *chain) rowsOf(k *kernel.Kernel) []*ir.Var {
	rows := make([]*ir.Var, len(c.links[0].rows))
	for position := range rows {
		matches := map[*ir.Var]bool{}
		for _, l := range c.links {
			eachConflict(l.Kernel, k, func(theirs, own kernel.Access) {
				matches[matchAxis(l.rows[position], theirs, own, k.Axes)] = true
			})
		}
		if found := slices.Collect(maps.Keys(matches)); len(found) == 1 && !slices.Contains(rows, found[0]) {
			rows[position] = found[0]
		}
	}
	return rows
}

// eachConflict visits each pair of accesses to one tensor of which one is a store.
func eachConflict(a, b *kernel.Kernel, visit func(ofA, ofB kernel.Access)) {
	accessesOfB := b.Accesses()
	for i, ofA := range a.Accesses() {
		for j, ofB := range accessesOfB {
			if ofA.Tensor == ofB.Tensor && (i < len(a.Stores) || j < len(b.Stores)) {
				visit(ofA, ofB)
			}
		}
	}
}

// matchAxis returns the one of axes that is own's subscript where row is that of theirs, or nil.
func matchAxis(row *ir.Var, theirs, own kernel.Access, axes []*ir.Var) *ir.Var {
	if d := slices.IndexFunc(theirs.At, row.Index().Equal); d >= 0 {
		for _, v := range axes {
			if v.Extent() == row.Extent() && v.Index().Equal(own.At[d]) {
				return v
			}
		}
	}
	return nil
}

// dropUnmatched makes the row variables that the last link has no axis for part of each row's work.
func (c *chain) dropUnmatched() {
	last := c.links[len(c.links)-1].rows
	for n, l := range c.links {
		c.links[n].rows = nil
		for position, v := range l.rows {
			if last[position] != nil {
				c.links[n].rows = append(c.links[n].rows, v)
			}
		}
	}
}

// suitsOneGroup reports whether a group for each row runs the link about as well as a launch of its own.
func (g *generation) suitsOneGroup(l link) bool {
	rows, terms, processors := ir.Volume(l.rows), ir.Volume(l.Vars()), g.device.Multiprocessors
	if order := kernel.ByStride(l.Vars(), g.leading(l.Kernel)); terms > maxScatteredTerms && slices.Contains(l.rows, order[len(order)-1]) {
		return false
	}
	return (terms/rows <= maxRowTerms || rows >= processors) && (terms/rows >= minRowTerms || rows <= 4*processors)
}

// scheduleChain returns the kernel that stands for the chain.
func (g *generation) scheduleChain(c *chain) *kernel.Kernel {
	union := kernel.Union(c.kernels())
	rows := ir.Volume(c.links[0].rows)
	wanted := min(groupTerms/(ir.Volume(union.Vars())/rows+1), rows/(4*g.device.Multiprocessors))
	within := ir.NewVar("row", kernel.DivisorNear(rows, wanted))
	c.block = ir.NewVar("block", rows/within.Extent())
	for _, l := range c.links {
		k := l.Clone()
		k.Substitute(at(c.block.Index().Times(within.Extent()).Add(within.Index()), l.rows))
		if k.Axes = kernel.Without(k.Axes, l.rows...); within.Extent() > 1 {
			k.Axes = slices.Insert(k.Axes, 0, within)
		}
		c.nests = append(c.nests, g.shapeNest(k, c.block.Extent()))
	}
	var options []teams
	for _, threads := range powersOfTwo(min(warp, g.largestGroup()), g.largestGroup()) {
		options = append(options, teams{threads: threads, cycles: g.formTeams(c, threads)})
	}
	c.threads = pick(g, "chain teams", union, options).threads
	g.formTeams(c, c.threads)
	g.schedules[union] = c
	return union
}

// formTeams gives each nest its best teams in groups of one size, and estimates the chain's cycles.
func (g *generation) formTeams(c *chain, threads int) (cycles float64) {
	for _, n := range c.nests {
		n.cycles = 0
		for _, t := range g.teamOptions(n, []int{threads}, 1, false) {
			// Here a group does its tasks one after another.
			if t.cycles += float64(kernel.CeilDiv(ir.Volume(n.spread), t.count())-1) * memoryLatency; n.cycles == 0 || t.cycles < n.cycles {
				n.teams = t
			}
		}
		cycles += n.cycles
	}
	return cycles * max(1, float64(c.block.Extent())/float64(g.device.Multiprocessors*min(residentThreads/threads, 32)))
}

func (c *chain) form() string { return "chain" }

func (c *chain) String() string {
	return fmt.Sprintf("%d nests on %d blocks of rows, %d threads", len(c.nests), c.block.Extent(), c.threads)
}

func (c *chain) geometry() Geometry { return Geometry{Tasks: c.block.Extent(), Threads: c.threads} }

func (c *chain) emit(w *writer, task ir.Index) {
	w.await()
	w.BindTo(c.block, w.Index(task).Expr)
	for i, n := range c.nests {
		if i > 0 {
			w.synchronise()
		}
		w.Statement(w.Sealed(func() {
			w.repeat(n.geometry().Tasks, 1, func(task ir.Index) { n.emitTask(w, task) })
		}))
	}
}
