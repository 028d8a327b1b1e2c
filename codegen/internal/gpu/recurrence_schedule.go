package gpu

import (
	"math"
	"math/bits"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// A step's code has no loops, so a thread takes at most so many terms and so many points of a kernel.
	maxStepTerms, maxStepPoints = 1200, 16
	// maxCarriedPoints is the most points of a kernel whose reads a thread keeps in registers from step to step.
	maxCarriedPoints = 4
	// stepRegisters is about what a thread needs beside its weights and sums.
	stepRegisters = 56
	// maxStepThreads leaves each thread 128 registers.
	maxStepThreads = 512
)

// The recurrences' cost model, in cycles of an H100.
const (
	// exchangeCycles is a store, a barrier and a load by another thread of the group. A cluster's goes through the L2 cache.
	exchangeCycles, clusterExchangeCycles = 350, 1800
	// dependentCycles is the time from an instruction to one that needs its result.
	dependentCycles = 4
	// functionInstructions is the length of a transcendental function or a division.
	functionInstructions = 20
	// Terms that a multiprocessor sums in a cycle in a launch of few tiles, on tensor cores and without.
	coreTermsPerCycle, plainTermsPerCycle = 256, 32
)

// launches is the option to launch each kernel of a loop in each step.
type launches float64

func (l launches) String() string    { return "launches" }
func (l launches) estimate() float64 { return float64(l) }

// persist replaces loops by recurrences, where that is faster.
func (g *generation) persist() {
	stretches := stretchesOf(g.unit.Kernels)
	g.unit.Kernels = nil
	for n, kernels := range stretches {
		if isLoop(kernels) {
			kernels = g.scheduleLoop(kernels, max(1, g.device.Multiprocessors/loopsAtOnce(stretches, n)))
		}
		g.unit.Kernels = append(g.unit.Kernels, kernels...)
	}
}

// scheduleLoop returns the kernels that do the work of a loop on so many multiprocessors.
func (g *generation) scheduleLoop(kernels []*kernel.Kernel, processors int) []*kernel.Kernel {
	union, loop := kernel.Union(kernels), kernels[0].Loop
	union.Loop, union.Axes = nil, append([]*ir.Var{loop.Step}, union.Axes...)
	arguments, _ := union.Arguments()
	if loop.Step.Extent() < 2 || len(arguments) > maxChainArguments || slices.ContainsFunc(kernels, (*kernel.Kernel).IsOrdered) {
		return kernels
	}
	options, rows := []option{g.launchesOf(kernels, processors)}, independentRows(kernels)
	whole := recurrence{loop: loop, rows: volume(rows[kernels[0]]...), cluster: 1, narrow: g.precision == BF16}
	for _, k := range kernels {
		if isLimited(kernel.Without(k.Vars(), rows[k]...)) {
			return kernels // a thread has code for each of its columns and terms
		}
		whole.links = append(whole.links, newLink(k, rows[k]))
	}
	clusters := []int{1}
	if g.device.Capability >= hopper {
		clusters = powersOfTwo(1, maxCluster)
	}
	var blocks []int
	for _, wanted := range powersOfTwo(1, maxStepThreads) {
		if whole.rows.IsFixed() {
			blocks = append(blocks, divisorNear(whole.rows, wanted))
		} else if wanted < 2*whole.rows.Usual() {
			blocks = append(blocks, wanted)
		}
	}
	for _, whole.block = range slices.Compact(blocks) {
		for _, whole.cluster = range clusters {
			if r := g.bestThreads(whole, processors); r != nil {
				options = append(options, r)
			}
		}
	}
	r, isRecurrence := pick(g, "loop", union, options).(*recurrence)
	if !isRecurrence {
		for _, k := range kernels {
			k.Decisions = append(slices.Clip(k.Decisions), union.Decisions...)
		}
		return kernels
	}
	union.Schedule = r
	return []*kernel.Kernel{union}
}

// independentRows returns, for each kernel of a loop, the axes at whose different values no step needs anything of another's.
func independentRows(kernels []*kernel.Kernel) map[*kernel.Kernel][]*ir.Var {
	c, touched := kernel.NewChain(kernels[0], kernels[0].Axes), footprintOf(kernels[0])
	for rest := slices.Clone(kernels[1:]); len(rest) > 0; {
		// A chain finds a kernel's rows through what it shares with those before it.
		n := max(0, slices.IndexFunc(rest, func(k *kernel.Kernel) bool { return footprintOf(k).meets(touched) }))
		touched.add(footprintOf(rest[n]))
		c = c.Extend(rest[n], rest[n].Axes)
		rest = slices.Delete(rest, n, n+1)
	}
	for _, k := range kernels { // the next step, in which a kernel may read its own results
		c = c.Extend(k, k.Axes)
	}
	rows := map[*kernel.Kernel][]*ir.Var{}
	for n, k := range c.Kernels {
		rows[k] = c.Axes[n]
	}
	return rows
}

// launchesOf estimates a step in which each kernel is a launch.
func (g *generation) launchesOf(kernels []*kernel.Kernel, processors int) (cycles launches) {
	for _, k := range kernels {
		wait, rate := memoryLatency, plainTermsPerCycle
		if k.IsProduct() && g.precision != Exact {
			rate = coreTermsPerCycle
		}
		if k.Kind == ir.Reduce {
			wait = groupLatency
		}
		cycles += launches(launchCycles + wait + (float64(ir.Usual(k.Vars()...))/float64(rate)+g.unit.UsualTraffic(k)/cachedBytes)/float64(processors))
	}
	return cycles
}

// bestThreads completes a recurrence with its best size of group, or returns nil if none has the registers for it.
func (g *generation) bestThreads(r recurrence, processors int) (best *recurrence) {
	if r.cluster > 2 {
		processors = max(1, int(float64(processors)*clusteredShare)/r.cluster) * r.cluster
	}
	for r.threads = min(warp, g.largestGroup()); r.threads <= min(maxStepThreads, g.largestGroup()); r.threads += warp {
		candidate := r
		if candidate.links = slices.Clone(r.links); g.formStepTeams(&candidate, processors) && (best == nil || candidate.cycles < best.cycles) {
			best = &candidate
		}
	}
	return best
}

// formStepTeams gives each link its best teams and estimates a step. It reports whether the step fits.
func (g *generation) formStepTeams(r *recurrence, processors int) bool {
	step, exchange := stepCost{}, float64(exchangeCycles)
	if r.cluster > 1 {
		exchange = clusterExchangeCycles
	}
	threads := roundUp(r.threads, lanes)
	room := min(maxRegisters, registerFile/threads) - stepRegisters
	for n, l := range r.links {
		best := stepCost{alone: math.Inf(1)}
		for _, candidate := range g.teamsOfLink(l, r.threads) {
			if cost, fits := r.costOf(candidate); fits && cost.alone < best.alone && cost.registers <= room {
				best, r.links[n] = cost, candidate
			}
		}
		step = stepCost{step.busy + best.busy, step.alone + best.alone, step.registers + best.registers}
		if before := r.links[(n+len(r.links)-1)%len(r.links)]; l.terms > 0 || before.terms > 0 || before.columns != l.columns {
			step.alone += exchange
		}
	}
	if math.IsInf(step.alone, 1) || step.registers > room {
		return false
	}
	each := kernel.CeilDiv(r.geometry().Tasks.Usual(), processors)
	r.resident = min(each, registerFile/threads/(step.registers+stepRegisters), residentThreads/threads)
	r.cycles = float64(kernel.CeilDiv(each, r.resident)) * (step.alone + float64(r.resident-1)*step.busy)
	return true
}

// teamsOfLink returns l with each kind of team that groups of a size can form.
func (g *generation) teamsOfLink(l link, threads int) (links []link) {
	for _, l.size = range powersOfTwo(1, min(warp, threads, max(1, l.terms))) {
		if l.onCores = false; l.size == 1 || g.dialect.Shuffle != nil {
			links = append(links, l)
		}
		if l.onCores = true; l.weight != nil && g.precision != Exact && threads%(l.size*warp) == 0 {
			links = append(links, l)
		}
	}
	return links
}

// stepCost describes a group's part in a step; see groupCost.
type stepCost struct {
	busy, alone float64
	registers   int
}

// linkWork is what a thread does for the terms of a link.
type linkWork struct {
	// In cycles: of the L1 cache, of its scheduler, and of its longest chain of instructions.
	loads, instructions, latency int
	registers                    int
	length                       int // of its code, in terms
}

// laneWork measures a link that does without tensor cores.
func (r *recurrence) laneWork(l link) linkWork {
	sums, terms := r.sums(l)*len(l.kernel.Reductions), l.termsEach()
	// The L1 cache serves a word for each thread of a warp in a cycle, and a shuffle in two.
	w := linkWork{
		loads: terms * r.sharedRows(l) * l.streams, instructions: r.sums(l) * terms * l.termWork, length: sums * terms,
		latency: dependentCycles*terms + levelCycles*(bits.Len(uint(l.size))-1), registers: (r.rounds(l)*terms*l.weights + sums) * l.words,
	}
	if l.size > 1 {
		w.loads, w.instructions = w.loads+2*sums, w.instructions+levelInstructions/2*sums
	}
	return w
}

// costOf estimates a link, and reports whether its code is short enough.
func (r *recurrence) costOf(l link) (cost stepCost, fits bool) {
	w, points := r.laneWork(l), r.points(l)
	if l.onCores {
		w = r.coreWork(l)
	}
	instructions, loads := w.instructions+points*l.pointWork, w.loads+points*len(l.kernel.Stores)
	cost.busy = overlap(nestExposed, float64(instructions*kernel.CeilDiv(r.threads, lanes)), float64(loads*kernel.CeilDiv(r.threads, warp)))
	cost.alone = overlap(nestExposed, cost.busy, float64(w.latency+dependentCycles*l.pointWork))
	if cost.registers = w.registers; points <= maxCarriedPoints {
		cost.registers += 2 * (points - 1) * len(l.kernel.Reads()) * l.words
	}
	return cost, w.length <= maxStepTerms && points <= maxStepPoints
}

// newLink measures a kernel of a loop.
func newLink(k *kernel.Kernel, rows []*ir.Var) link {
	l := link{kernel: k, rows: rows, columns: ir.Volume(kernel.Without(k.Axes, rows...)), words: 1}
	if k.Kind == ir.Reduce {
		l.terms = ir.Volume(k.Over)
		l.weight, l.state = factorsOf(k, rows)
	}
	k.Walk(func(e *ir.Expr) {
		work, inTerm := 0, slices.ContainsFunc(k.Over, e.Uses)
		switch op := e.Op(); {
		case op == ir.OpRead && inTerm && e.Uses(k.Loop.Step):
			l.streams++
		case op == ir.OpRead && inTerm:
			l.weights++
		case op.IsTranscendental() || op == ir.OpDiv || op == ir.OpPow || op == ir.OpSqrt || op == ir.OpRandom:
			work = functionInstructions
		case op != ir.OpConst:
			work = 1
		}
		if e.DType() == ir.F64 {
			l.words = 2
		}
		if inTerm {
			l.termWork += work
		} else {
			l.pointWork += work
		}
	})
	l.termWork, l.pointWork = max(1, l.termWork), l.pointWork+len(k.Stores)
	if l.width = 1; l.terms%emit.Quad == 0 {
		l.width = emit.Quad
	}
	return l
}
