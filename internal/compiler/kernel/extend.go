package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Extend replaces the variable v of Over by a longer one, whose further terms change nothing.
func (k *Kernel) Extend(v *ir.Var, extent int) *ir.Var {
	longer := ir.NewVar(v.Name(), extent)
	k.Substitute(map[*ir.Var]ir.Index{v: longer.Index()})
	k.replaceVar(v, longer)
	for n, r := range k.Reductions {
		k.Reductions[n].Body = ir.Select(ir.Below(longer.Index(), v.Size()), r.Body, r.Reducer.Identity(r.Body.DType()))
	}
	return longer
}

// Union returns a kernel that stands for several in one launch. It touches what
// they touch, and has the loops of the largest, so its costs are estimates.
func Union(parts []*Kernel) *Kernel {
	union := slices.MaxFunc(parts, func(a, b *Kernel) int { return ir.Volume(a.Vars()) - ir.Volume(b.Vars()) }).Clone()
	union.Reductions, union.Stores, union.Layers, union.Decisions, union.Parts = nil, nil, nil, nil, parts
	for _, k := range parts {
		union.Reductions, union.Stores = append(union.Reductions, k.Reductions...), append(union.Stores, k.Stores...)
		union.Decisions = append(union.Decisions, k.Decisions...)
		for _, layer := range k.Layers {
			if !slices.Contains(union.Layers, layer) {
				union.Layers = append(union.Layers, layer)
			}
		}
	}
	return union
}

// LargestIndex returns a bound on the size of every index that k computes.
func (u *Unit) LargestIndex(k *Kernel) int {
	largest := max(ir.Volume(k.Axes), ir.Volume(k.Over))
	addresses, others := u.indices(k)
	for pending := slices.Concat(addresses, others); len(pending) > 0; pending = pending[1:] {
		low, high := pending[0].Bounds()
		largest = max(largest, -low, high)
		for _, term := range pending[0].Terms() {
			if dividend, divisor := term.Atom.Division(); divisor != 0 {
				pending = append(pending, dividend)
			}
		}
	}
	return largest
}

// parts returns the kernels that k stands for: its Parts, or else itself.
func (k *Kernel) parts() []*Kernel {
	if k.Parts != nil {
		return k.Parts
	}
	return []*Kernel{k}
}
