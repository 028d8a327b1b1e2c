package c

import (
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

const (
	maxUnrolledPoints = 64
	maxUnrolledTerms  = 16
	// minTaskCycles is the least work that is worth handing to another thread.
	minTaskCycles  = 3000
	tasksPerThread = 4
	// copyReuse is how often a kernel must read each element for a copy in a better layout to pay.
	copyReuse = 4
	// partTerms is the length that long reductions are cut to: short enough to
	// stay in cache from one tile to the next, and to keep rounding small.
	partTerms = 512
)

// nestModel estimates the cycles of a loop nest.
type nestModel struct {
	unit     *kernel.Unit
	kernel   *kernel.Kernel
	lanes    int
	accesses []kernel.Access
	address  []ir.Index
	unrolled []*ir.Var
	// inner and outer are the cycles of scalar arithmetic inside the reduction and outside it.
	inner, outer float64
	// undecided says that the stores' layouts will follow the choice of the vector variable.
	undecided bool
}

func (b *backend) modelNest(u *kernel.Unit, k *kernel.Kernel, undecided bool) *nestModel {
	m := &nestModel{unit: u, kernel: k, lanes: b.lanes(k), accesses: k.Accesses(), unrolled: axesToUnroll(k), undecided: undecided}
	for _, access := range m.accesses {
		m.address = append(m.address, u.Address(access))
	}
	m.inner = float64(len(k.Reductions)) * float64(ir.Volume(k.Vars()))
	k.Walk(func(x *ir.Expr) {
		if cycles := arithmeticCycles(x) * float64(k.Evaluations(x.Uses, m.unrolled)); slices.ContainsFunc(k.Over, x.Uses) {
			m.inner += cycles
		} else {
			m.outer += cycles
		}
	})
	return m
}

func arithmeticCycles(x *ir.Expr) float64 {
	switch op := x.Op(); {
	case op <= ir.OpRead:
		return 0
	case op == ir.OpDiv || op == ir.OpSqrt:
		return 4
	case op == ir.OpRandom || op == ir.OpPow || op > ir.OpSqrt && op < ir.OpAdd:
		return 10
	}
	return 0.5
}

// visits returns how often the kernel makes an access.
func (m *nestModel) visits(a kernel.Access) float64 {
	return float64(m.kernel.Evaluations(a.Uses, m.unrolled))
}

// cycles estimates the kernel with vectors along v, or with none if v is nil.
func (m *nestModel) cycles(v *ir.Var) float64 {
	points := float64(ir.Volume(m.kernel.Axes))
	width, outerWidth, total := 1.0, 1.0, 0.0
	if v != nil {
		width = float64(v.Extent()) / float64(kernel.CeilDiv(v.Extent(), m.lanes))
		if outerWidth = width; slices.Contains(m.kernel.Over, v) {
			outerWidth, total = 1, points*float64(m.lanes)
		}
	}
	total += m.inner/width + m.outer/outerWidth
	for n, access := range m.accesses {
		switch {
		case v == nil:
			total += m.visits(access)
		case dependsOnData(access, v):
			return math.Inf(1)
		case !access.Uses(v) || m.isContiguous(n, v):
			total += m.visits(access) / width
			if access.Inside().Uses(v) {
				total += 2 * m.visits(access) / width
			}
		case m.isWorthCopying(n):
			total += m.visits(access)/width + float64(ir.Volume(usedBy(access, m.kernel.Vars())))
		case n < len(m.kernel.Stores): // threads may end up sharing its cache lines
			total += 1.5 * stridedElement * m.visits(access)
		default:
			total += stridedElement * m.visits(access)
		}
	}
	return total
}

func (m *nestModel) isContiguous(n int, v *ir.Var) bool {
	if access := m.accesses[n]; n < len(m.kernel.Stores) && m.undecided && m.unit.IsFree(access.Tensor) {
		return axisOf(access, v) >= 0
	}
	return isContiguous(m.address[n], v, m.lanes)
}

// isContiguous reports whether each vector along v is adjacent in memory, in a blocked layout too.
func isContiguous(address ir.Index, v *ir.Var, lanes int) bool {
	if kernel.Contiguous(address, v) {
		return true
	}
	vector, lane := ir.NewVar("v", kernel.CeilDiv(v.Extent(), lanes)), ir.NewVar("lane", lanes)
	return kernel.Contiguous(address.Substitute(emit.Point{v: vector.Index().Times(lanes).Add(lane.Index())}), lane)
}

func (m *nestModel) isWorthCopying(n int) bool {
	access := m.accesses[n]
	written := slices.ContainsFunc(m.kernel.Stores, func(s kernel.Store) bool { return s.Tensor == access.Tensor })
	return !written && m.kernel.Kind <= ir.Reduce && m.visits(access) >= copyReuse*float64(ir.Volume(usedBy(access, m.kernel.Vars())))
}

// bestVector returns the candidate that gives the fewest cycles, or nil if scalars do. Later ones win ties.
func (m *nestModel) bestVector(candidates []*ir.Var) (best *ir.Var, cycles float64) {
	cycles = m.cycles(nil)
	for _, v := range candidates {
		if estimate := m.cycles(v); estimate <= cycles && m.kernel.Kind != ir.Sort && !m.hasDataLanes(v) {
			best, cycles = v, estimate
		}
	}
	return best, cycles
}

// hasDataLanes reports whether an index that is no subscript depends on data that varies along v.
func (m *nestModel) hasDataLanes(v *ir.Var) bool {
	found := false
	m.kernel.Walk(func(x *ir.Expr) { found = found || dependsOnData(kernel.Access{At: x.Indices()}, v) })
	return found
}

// dependsOnData reports whether a subscript comes from data that varies along v.
func dependsOnData(a kernel.Access, v *ir.Var) bool {
	return slices.ContainsFunc(a.At, func(i ir.Index) bool {
		return slices.ContainsFunc(i.Terms(), func(t ir.Term) bool {
			dividend, _ := t.Atom.Division()
			return t.Atom.Data() != nil && t.Atom.Data().Uses(v) || dependsOnData(kernel.Access{At: []ir.Index{dividend}}, v)
		})
	})
}

// axisOf returns the one axis of an access that moves with v, by one, or else -1.
func axisOf(a kernel.Access, v *ir.Var) int {
	axis := slices.IndexFunc(a.At, func(i ir.Index) bool { return i.Uses(v) })
	if axis < 0 || !kernel.Contiguous(a.At[axis], v) || (kernel.Access{At: a.At[axis+1:]}).Uses(v) {
		return -1
	}
	return axis
}

func usedBy(a kernel.Access, vars []*ir.Var) []*ir.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *ir.Var) bool { return !a.Uses(v) })
}

func without(vars []*ir.Var, drop ...*ir.Var) []*ir.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *ir.Var) bool { return slices.Contains(drop, v) })
}

// dominant returns the address of the access that reaches the most elements. Stores win
// ties, except packed ones: a packed panel takes whole cache lines in any order.
func (m *nestModel) dominant() ir.Index {
	best, most := 0, 0
	for n, access := range m.accesses {
		if reach := min(access.Tensor.Len(), ir.Volume(usedBy(access, m.kernel.Vars()))); reach > most && (n >= len(m.kernel.Stores) || m.unit.Layout(access.Tensor).Block <= 1) {
			best, most = n, reach
		}
	}
	return m.address[best]
}

// byStride orders variables so that the address moves least with the last. Those that it ignores come first.
func byStride(vars []*ir.Var, address ir.Index) []*ir.Var {
	strides := map[*ir.Var]int{}
	for _, v := range vars {
		// The mean over the whole range puts the axis of a blocked layout with its runs.
		if strides[v] = kernel.Stride(address, v, v.Extent()-1) / max(v.Extent()-1, 1); strides[v] == 0 {
			strides[v] = math.MaxInt32
		}
	}
	vars = slices.Clone(vars)
	slices.SortStableFunc(vars, func(a, b *ir.Var) int { return strides[b] - strides[a] })
	return vars
}

// axesToUnroll returns the short axes that decide what the kernel computes, and not only where.
func axesToUnroll(k *kernel.Kernel) []*ir.Var {
	var unrolled []*ir.Var
	k.Walk(func(x *ir.Expr) {
		limit := map[ir.Op]int{ir.OpChoose: 8, ir.OpValue: 3, ir.OpInRange: 3}[x.Op()]
		for _, v := range k.Axes {
			if v.Extent() <= limit && k.Kind <= ir.Reduce && x.Indices()[0].Uses(v) && !slices.Contains(unrolled, v) && ir.Volume(unrolled)*v.Extent() <= maxUnrolledPoints {
				unrolled = append(unrolled, v)
			}
		}
	})
	return without(k.Axes, without(k.Axes, unrolled...)...)
}

// scheduleNest returns the kernels that do the work of k, each with its schedule recorded.
func (g *generation) scheduleNest(k *kernel.Kernel, mayCut bool) []*kernel.Kernel {
	u := g.unit
	u.RemoveDivisions(k)
	n := &nest{kernel: k, unrolled: axesToUnroll(k), lanes: g.lanes(k), vectors: 1, chunks: 1}
	dominant := g.modelNest(u, k, false).dominant()
	n.loops = u.Coalesce(k, byStride(without(k.Axes, n.unrolled...), dominant))
	candidates := n.loops
	if !k.IsOrdered() {
		k.Over = byStride(k.Over, dominant)
		k.Over = u.Coalesce(k, k.Over)
		candidates = slices.Concat(k.Over, n.loops)
	}
	model := g.modelNest(u, k, false)
	var cycles float64
	n.vector, cycles = model.bestVector(candidates)
	n.chooseTile()
	if parts := g.partsOf(n, cycles); mayCut && parts > 1 {
		first, second := u.SplitReduction(k, k.Over[0], parts, slices.Concat(n.unrolled, n.loops))
		return append(g.scheduleNest(first, false), g.scheduleNest(second, false)...)
	}
	copies := g.copyStrided(model, n)
	n.distribute(g.tasksFor(k, cycles))
	g.schedules[k] = n
	return append(copies, k)
}

// chooseTile decides how many vectors are in flight, and whether a short reduction is unrolled.
func (n *nest) chooseTile() {
	k := n.kernel
	across := slices.Contains(k.Over, n.vector)
	if across {
		k.Over = append(without(k.Over, n.vector), n.vector)
	}
	n.unrollOver = k.Kind == ir.Reduce && !across && ir.Volume(k.Over) <= maxUnrolledTerms
	switch {
	case n.vector == nil:
	case k.Kind == ir.Reduce && !n.unrollOver: // enough sums to hide the latency of adding
		n.vectors = max(1, min(4, 8/len(k.Reductions)/ir.Volume(n.unrolled), n.vector.Extent()/n.lanes))
	case n.vector != n.loops[len(n.loops)-1]: // a whole cache line at a time
		n.vectors = max(1, 16/n.lanes)
	}
}

// tasksFor returns how many tasks a kernel's work is worth.
func (g *generation) tasksFor(k *kernel.Kernel, cycles float64) int {
	if g.threads == 1 || g.unit.Parallel[k.Loop] {
		return 1
	}
	return max(1, int(min(float64(g.threads*tasksPerThread), cycles/minTaskCycles)))
}

// partsOf returns how many parts a long reduction is cut into.
func (g *generation) partsOf(n *nest, cycles float64) int {
	k := n.kernel
	terms, tiles := ir.Volume(k.Over), 1
	if k.Kind != ir.Reduce || k.IsOrdered() || terms < 2*partTerms {
		return 1
	}
	for _, v := range n.loops {
		tiles *= n.trips(v)
	}
	if slices.Contains(k.Over, n.vector) {
		terms /= n.lanes * n.vectors
	}
	wanted := max(terms/partTerms, min(g.tasksFor(k, cycles)/tiles, terms/64))
	return divisorNear(k.Over[0].Extent(), wanted)
}

// divisorNear returns the divisor of n whose ratio to wanted is closest to 1.
func divisorNear(n, wanted int) int {
	best := 1
	distance := func(d int) float64 { return math.Abs(math.Log(float64(d) / float64(max(wanted, 1)))) }
	for d := 1; d*d <= n; d++ {
		for _, divisor := range []int{d, n / d} {
			if n%d == 0 && distance(divisor) < distance(best) {
				best = divisor
			}
		}
	}
	return best
}

// copyStrided gives each small operand that is strided along the vector a copy that is not.
func (g *generation) copyStrided(m *nestModel, n *nest) (copies []*kernel.Kernel) {
	k := n.kernel
	for i, read := range k.Reads() {
		i += len(k.Stores)
		if n.vector == nil || !read.Uses(n.vector) || m.isContiguous(i, n.vector) || !m.isWorthCopying(i) || slices.ContainsFunc(k.Reductions, func(r kernel.Reduction) bool { return holds(read, r.Result) }) {
			continue
		}
		vars := append(without(usedBy(m.accesses[i], slices.Concat(n.loops, n.unrolled, k.Over)), n.vector), n.vector)
		copier, copied := g.unit.Copy(k, read, vars)
		k.Replace(read, copied)
		copies = append(copies, g.scheduleNest(copier, false)...)
		return append(copies, g.copyStrided(g.modelNest(g.unit, k, false), n)...)
	}
	return nil
}

// holds reports whether x reads t.
func holds(x *ir.Expr, t *ir.Tensor) bool {
	found := false
	x.Walk(func(node *ir.Expr) { found = found || node.Tensor() == t })
	return found
}

// distribute cuts the outer loops into about as many tasks as wanted.
func (n *nest) distribute(wanted int) {
	for have := 1; n.spread < len(n.loops); n.spread++ {
		v := n.loops[n.spread]
		if need := kernel.CeilDiv(wanted, have); n.trips(v) >= need || v == n.vector || n.spread == len(n.loops)-1 {
			n.chunks = min(need, n.trips(v))
			return
		}
		have *= v.Extent()
	}
}
