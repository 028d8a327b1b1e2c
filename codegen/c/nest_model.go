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
	m := &nestModel{Costs: &b.Costs, unit: u, kernel: k, lanes: b.lanes(k), accesses: k.Accesses(), unrolled: k.AxesToUnroll(), undecided: undecided}
	for _, access := range m.accesses {
		m.address = append(m.address, u.Address(access))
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
				total += m.ClippingCycles * m.visits(access) / width
			}
		case m.isWorthCopying(access):
			total += m.visits(access)/width + float64(ir.Volume(kernel.UsedBy(access, m.kernel.Vars())))
		case n < len(m.kernel.Stores):
			total += m.StridedStore * m.visits(access)
		default:
			total += m.StridedElement * m.visits(access)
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

func (m *nestModel) isWorthCopying(access kernel.Access) bool {
	written := slices.ContainsFunc(m.kernel.Stores, func(s kernel.Store) bool { return s.Tensor == access.Tensor })
	return !written && !m.kernel.Kind.IsOrdered() && m.visits(access) >= copyReuse*float64(ir.Volume(kernel.UsedBy(access, m.kernel.Vars())))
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
