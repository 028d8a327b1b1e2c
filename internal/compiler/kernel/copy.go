package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Copy returns a kernel that stores an operand of k for all values of vars,
// which are the variables of k that it uses, and the read that can replace the
// operand. It leaves k's loop if the operand is the same at every step, or is
// constant; in that case the step is the first axis of the copy.
func (u *Unit) Copy(k *Kernel, operand *ir.Expr, vars []*ir.Var) (*Kernel, *ir.Expr) {
	constant, varies := u.ReadsConstants(operand), u.VariesByStep(k, operand)
	if constant && varies {
		vars = append([]*ir.Var{k.Loop.Step}, vars...)
	}
	t := ir.NewTensor(ir.Computed, "copy", operand.DType(), ir.Extents(vars)...)
	copier := &Kernel{Axes: loopVars(vars, nil), Stores: []Store{{t, ir.Indices(vars), operand}}, Phase: k.Phase, Layers: k.Layers}
	if u.derived[t] = constant; varies && !constant {
		copier.Loop, u.Local[t] = k.Loop, u.Parallel[k.Loop]
	}
	return copier, t.At(ir.Indices(vars)...)
}

// VariesByStep reports whether an operand of k differs between the steps of k's loop.
func (u *Unit) VariesByStep(k *Kernel, operand *ir.Expr) bool {
	if k.Loop == nil {
		return false
	}
	madeInStep := func(e *ir.Expr) bool { return u.Local[e.Tensor()] || u.pipelined[e.Tensor()] == k.Loop }
	return operand.Uses(k.Loop.Step) || k.Loop.Step.Extent() == 1 || operand.Contains(madeInStep)
}

// Pad returns a kernel that copies the tensor of a guarded read into a larger
// one, with the fill around it, and the unguarded read that can replace it.
//
//	y[i<8] = sum(k<3) x[i+k-1] * w[k]    =>    copy[j<10] = x[j-1]
//	                                           y[i<8] = sum(k<3) copy[i+k] * w[k]
func (u *Unit) Pad(k *Kernel, read *ir.Expr) (*Kernel, *ir.Expr) {
	var vars []*ir.Var
	var from, at []ir.Index
	for _, i := range read.Indices() {
		var held ir.Index // the copy is of one step's part
		if k.Loop != nil {
			held = k.Loop.Step.Index().Times(i.Scale(k.Loop.Step))
		}
		low, high := i.Sub(held).Bounds()
		v := ir.NewVar("i", high-low+1)
		vars, from, at = append(vars, v), append(from, held.Add(v.Index()).Plus(low)), append(at, i.Sub(held).Plus(-low))
	}
	copier, padded := u.Copy(k, read.Tensor().AtOr(read.Number(), from...), vars)
	step := padded.Indices()[:padded.Tensor().Rank()-len(at)]
	return copier, padded.Tensor().At(slices.Concat(step, at)...)
}

// IsConstantRead reports whether an operand of k is the same in every run and at every step.
func (u *Unit) IsConstantRead(k *Kernel, operand *ir.Expr) bool {
	return u.ReadsConstants(operand) && !u.VariesByStep(k, operand)
}

// CopyStrided gives k copies of the reads that do not lie in the order of its variables, where that pays.
// It returns the kernels that make them. With c innermost:
//
//	y[i, c] = sum(k) x[i+k, c] * w[c, k]    =>    copy[k, c] = w[c, k]
//	                                              y[i, c] = sum(k) x[i+k, c] * copy[k, c]
func (u *Unit) CopyStrided(k *Kernel, order []*ir.Var, pays func(Access) bool) (copies []*Kernel) {
	for {
		n := slices.IndexFunc(k.Reads(), func(read *ir.Expr) bool {
			vars := UsedBy(read, order)
			return len(vars) > 0 && !Contiguous(u.Address(AccessOf(read)), vars[len(vars)-1]) && !read.Contains(k.IsResult) && pays(AccessOf(read))
		})
		if n < 0 {
			return copies
		}
		read := k.Reads()[n]
		copier, copied := u.Copy(k, read, UsedBy(read, order))
		k.Replace(read, copied)
		copies = append(copies, copier)
	}
}
