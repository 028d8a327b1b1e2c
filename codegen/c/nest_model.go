package c

import (
	"math"
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// copyReuse is how often a kernel must read each element for a copy in a better layout to pay.
const copyReuse = 4

// nestModel estimates the cycles of a loop nest.
type nestModel struct {
	*Costs
	unit      *kernel.Unit
	kernel    *kernel.Kernel
	lanes, l2 int
	accesses  []kernel.Access
	address   []ir.Index
	reads     []*ir.Expr
	groups    [][]int // the accesses that read one tensor with one fill
	unrolled  []*ir.Var
	// inner and outer are the cycles of scalar arithmetic inside the reduction and outside it.
	inner, outer float64
	// undecided says that the layouts of the stores will follow the choice of the vector variable, and so may copies of the reads.
	undecided bool
}

func (b *backend) modelNest(u *kernel.Unit, k *kernel.Kernel, undecided bool) *nestModel {
	m := &nestModel{Costs: &b.Costs, unit: u, kernel: k, lanes: b.lanes(k), l2: b.cpu.L2, accesses: k.Accesses(), unrolled: k.AxesToUnroll(), undecided: undecided}
	for _, access := range m.accesses {
		m.address = append(m.address, u.Address(access))
	}
	m.reads = k.Reads()
	for n, read := range m.reads {
		group := slices.IndexFunc(m.groups, func(group []int) bool {
			first := m.reads[group[0]-len(k.Stores)]
			return first.Tensor() == read.Tensor() && first.Number() == read.Number()
		})
		if group < 0 {
			group, m.groups = len(m.groups), append(m.groups, nil)
		}
		m.groups[group] = append(m.groups[group], len(k.Stores)+n)
	}
	m.inner = float64(len(k.Reductions)) * float64(ir.Volume(k.Vars()))
	k.Walk(func(x *ir.Expr) {
		if cycles := b.arithmeticCycles(x) * float64(k.Evaluations(x.Uses, m.unrolled)); slices.ContainsFunc(k.Over, x.Uses) {
			m.inner += cycles
		} else {
			m.outer += cycles
		}
	})
	return m
}

func (b *backend) arithmeticCycles(x *ir.Expr) float64 {
	switch op := x.Op(); {
	case op == ir.OpConst || op == ir.OpRead:
		return 0
	case op == ir.OpDiv || op == ir.OpSqrt:
		return b.DivisionCycles
	case op == ir.OpRandom || op == ir.OpPow || op.IsTranscendental():
		return b.FunctionCycles
	}
	return 1 / vectorPipes
}

// visits returns how often the kernel makes an access.
func (m *nestModel) visits(a kernel.Access) float64 {
	return float64(m.kernel.Evaluations(a.Uses, m.unrolled))
}

// cycles estimates the kernel with vectors along v, or with none if v is nil.
func (m *nestModel) cycles(v *ir.Var) float64 { return min(m.plainCycles(v), m.foldedCycles(v)) }

func (m *nestModel) plainCycles(v *ir.Var) float64 {
	total := m.inner/m.width(v) + m.outer/m.width(v)
	if slices.Contains(m.kernel.Over, v) { // the lanes are combined for each point
		total = m.inner/m.width(v) + m.outer + float64(ir.Volume(m.kernel.Axes)*m.lanes)
	}
	for n := range m.kernel.Stores {
		total += m.accessCycles(n, v)
	}
	for _, group := range m.groups {
		direct, reordered := m.readCycles(group, v)
		if m.undecided {
			direct = min(direct, reordered)
		}
		total += direct
	}
	return total
}

// width returns how many lanes of a vector along v count, on average.
func (m *nestModel) width(v *ir.Var) float64 {
	if v == nil {
		return 1
	}
	return float64(ir.Usual(v)) / float64(kernel.CeilDiv(ir.Usual(v), m.lanes))
}

// accessCycles estimates the n'th access with vectors along v.
func (m *nestModel) accessCycles(n int, v *ir.Var) float64 {
	access := m.accesses[n]
	visits, vectors := m.visits(access), m.visits(access)/m.width(v)
	switch share, isCut := shareInside(access, v); {
	case isCut && m.isContiguous(n, v):
		return share * vectors
	case isCut && n >= len(m.kernel.Stores) && !m.isWorthCopying(access):
		return share * m.StridedElement * visits
	case v == nil:
		return visits
	case dependsOnData(access, v):
		return math.Inf(1)
	case access.Inside().Uses(v) && m.isContiguous(n, v):
		return (1 + m.ClippingCycles) * vectors
	case !access.Uses(v) || m.isContiguous(n, v):
		return vectors
	case m.isWorthCopying(access):
		return vectors + float64(ir.Volume(kernel.UsedBy(access, m.kernel.Vars())))
	case n < len(m.kernel.Stores):
		return m.StridedStore * visits
	case access.Inside().Uses(v): // each lane has a guard of its own
		return 2 * m.StridedElement * visits
	}
	return m.StridedElement * visits
}

// shareInside returns the share of v's range in which an access is inside its tensor,
// if that depends on v alone, so that the nest cuts the range there and needs no guard.
func shareInside(a kernel.Access, v *ir.Var) (share float64, isCut bool) {
	for d, i := range a.At {
		if v != nil && !v.IsLimited() && len(i.Terms()) == 1 && i.Scale(v)*i.Scale(v) == 1 && !i.Within(a.Tensor.Dim(d)) {
			low, high := i.Bounds()
			return float64(min(high+1, a.Tensor.Dim(d))-max(low, 0)) / float64(v.Extent()), true
		}
	}
	return 1, false
}

// readCycles estimates a group of reads as they are, and from a copy that reorderOperands makes.
func (m *nestModel) readCycles(group []int, v *ir.Var) (direct, reordered float64) {
	k, first := m.kernel, m.accesses[group[0]]
	possible := v != nil && first.Tensor.DType() == ir.F32 && !slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return s.Tensor == first.Tensor })
	var reads []*ir.Expr
	for _, n := range group {
		access := m.accesses[n]
		direct, reordered = direct+m.accessCycles(n, v), reordered+m.visits(access)/m.width(v)
		reads, possible = append(reads, m.reads[n-len(k.Stores)]), possible && axisOf(access, v) >= 0 && axisOf(access, v) == axisOf(first, v)
		possible = possible && !dependsOnData(access, v) && !m.isWorthCopying(access)
	}
	if !possible || direct <= reordered {
		return direct, math.Inf(1)
	}
	_, region := k.Region(reads...)
	perElement := transposedElement
	if m.isContiguous(group[0], v) {
		perElement = m.StreamedVector / float64(m.lanes)
	}
	if product(region)*floatBytes > m.l2 { // it is written out and read back
		perElement += 2 * floatBytes / m.FarBytesPerCycle
	}
	return direct, reordered + perElement*float64(product(region)) + minTaskCycles/4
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

func (m *nestModel) isWorthCopying(access kernel.Access) bool {
	written := slices.ContainsFunc(m.kernel.Stores, func(s kernel.Store) bool { return s.Tensor == access.Tensor })
	return !written && m.kernel.Kind != ir.Sort && m.visits(access) >= copyReuse*float64(ir.Volume(kernel.UsedBy(access, m.kernel.Vars())))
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

// dominant returns the address that the order of the loops follows. Stores win
// ties, except packed ones: a packed panel takes whole cache lines in any order.
func (m *nestModel) dominant() ir.Index {
	stores := len(m.kernel.Stores)
	unpacked := slices.DeleteFunc(slices.Clone(m.accesses[:stores]), func(a kernel.Access) bool { return m.unit.Layout(a.Tensor).Block > 1 })
	if accesses := append(unpacked, m.accesses[stores:]...); len(accesses) > 0 {
		return m.unit.Address(m.kernel.Dominant(accesses))
	}
	return m.address[0]
}

// agreedVector returns the axis along which all of the kernel's large reads are contiguous, if there is one.
func (m *nestModel) agreedVector(axes []*ir.Var) (agreed *ir.Var) {
	for n, access := range m.accesses {
		if n < len(m.kernel.Stores) || len(kernel.UsedBy(access, axes)) < len(axes) || len(m.kernel.Over) > 0 {
			continue
		}
		found := slices.IndexFunc(axes, func(v *ir.Var) bool { return m.isContiguous(n, v) })
		if found < 0 || agreed != nil && agreed != axes[found] {
			return nil
		}
		agreed = axes[found]
	}
	return agreed
}
