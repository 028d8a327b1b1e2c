package kernel

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	maxUnrolledPoints  = 64
	maxUnrolledOptions = 8
	// maxUnrolledNodes bounds the code that unrolling makes of a large body, since C compilers take more than linear time.
	maxUnrolledNodes = 2500
)

// Without returns a copy of vars that lacks some.
func Without(vars []*ir.Var, drop ...*ir.Var) []*ir.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *ir.Var) bool { return slices.Contains(drop, v) })
}

// UsedBy returns those of vars that an access or an expression depends on.
func UsedBy(user interface{ Uses(*ir.Var) bool }, vars []*ir.Var) []*ir.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *ir.Var) bool { return !user.Uses(v) })
}

// ByStride orders variables so that the address moves least with the last. Those that it ignores come first.
func ByStride(vars []*ir.Var, address ir.Index) []*ir.Var {
	strides := map[*ir.Var]int{}
	for _, v := range vars {
		// The mean over the whole range puts the axis of a blocked layout with its runs.
		if strides[v] = Stride(address, v, v.Extent()-1) / max(v.Extent()-1, 1); strides[v] == 0 {
			strides[v] = math.MaxInt32
		}
	}
	vars = slices.Clone(vars)
	slices.SortStableFunc(vars, func(a, b *ir.Var) int { return strides[b] - strides[a] })
	return vars
}

// MostCopies returns how often k's body may be written out by unrolling.
func (k *Kernel) MostCopies() int { return max(1, maxUnrolledNodes/len(k.walk().nodes)) }

// AxesToUnroll returns the short axes that decide what the kernel computes, and not only where.
func (k *Kernel) AxesToUnroll() []*ir.Var {
	if k.Kind.IsOrdered() {
		return nil
	}
	var unrolled []*ir.Var
	unroll := func(i ir.Index, longest, points int) {
		for _, v := range k.Axes {
			if v.Extent() <= longest && !v.IsLimited() && i.Uses(v) && !slices.Contains(unrolled, v) && ir.Volume(unrolled)*v.Extent() <= points {
				unrolled = append(unrolled, v)
			}
		}
	}
	copies := min(maxUnrolledPoints, k.MostCopies())
	k.Walk(func(x *ir.Expr) {
		switch x.Op() {
		case ir.OpChoose: // each copy keeps only its own option
			unroll(x.Indices()[0], maxUnrolledOptions, maxUnrolledPoints)
		case ir.OpValue, ir.OpInRange:
			unroll(x.Indices()[0], 3, copies)
		}
	})
	return Without(k.Axes, Without(k.Axes, unrolled...)...)
}

// DivisorNear returns the divisor of n whose ratio to wanted is closest to 1.
func DivisorNear(n, wanted int) int {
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
