package kernel

import (
	"math"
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
	axes, shape := slices.Clone(vars), ir.ShapeOf(vars)
	for d, v := range vars {
		if v.IsLimited() && (constant || len(v.Size().Vars()) > 0) {
			shape[d] = ir.Fixed(v.Extent())
		}
		if v.IsLimited() && constant { // one copy serves every size
			axes[d] = ir.NewVar(v.Name(), v.Extent())
		}
	}
	t := ir.NewShaped(ir.Computed, "copy", operand.DType(), shape)
	copier := &Kernel{Axes: loopVars(axes, nil), Stores: []Store{{t, ir.Indices(axes), operand.Substitute(ir.Bind(vars, ir.Indices(axes)))}}, Phase: k.Phase, Layers: k.Layers}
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

// Pad has some reads of one tensor, which have one fill, read a copy of the region that they reach, with the fill
// around the tensor's own elements. Then they need no guards. It returns the kernel that makes the copy.
//
//	y[i<8] = sum(k<3) x[i+k-1] * w[k]    =>    copy[j<10] = x[j-1]
//	                                           y[i<8] = sum(k<3) copy[i+k] * w[k]
func (u *Unit) Pad(k *Kernel, reads ...*ir.Expr) *Kernel {
	origin, shape := k.Region(reads...)
	return u.CopyRegion(k, origin, shape, reads...)
}

// CopyRegion is Pad for a given box, outside which the reads must be outside their tensor. They keep the guards that they need.
func (u *Unit) CopyRegion(k *Kernel, origin []ir.Index, shape ir.Shape, reads ...*ir.Expr) *Kernel {
	vars, from := ir.NewVars("i", shape), slices.Clone(origin)
	for d, v := range vars {
		from[d] = from[d].Add(v.Index())
	}
	copier, padded := u.Copy(k, reads[0].Tensor().AtOr(reads[0].Number(), from...), vars)
	step := padded.Indices()[:padded.Tensor().Rank()-len(vars)]
	k.Rewrite(func(e *ir.Expr) *ir.Expr {
		if !slices.ContainsFunc(reads, func(read *ir.Expr) bool { return read.Key() == e.Key() }) {
			return e
		}
		at := slices.Clone(step)
		for d, i := range e.Indices() {
			at = append(at, i.Sub(origin[d]))
		}
		return padded.Tensor().AtOr(e.Number(), at...)
	})
	return copier
}

// Region returns the corner and the shape of a box that holds all that some reads of one
// tensor reach in one step of k's loop. It stops at the tensor's edge where they may go far beyond.
func (k *Kernel) Region(reads ...*ir.Expr) (origin []ir.Index, shape ir.Shape) {
	const maxPadding = 16 // times the axis
	for d, size := range reads[0].Tensor().Shape() {
		var held ir.Index
		if k.Loop != nil {
			held = k.Loop.Step.Index().Times(reads[0].Indices()[d].Scale(k.Loop.Step))
		}
		first, last := math.MaxInt, reads[0].Indices()[d].Sub(held).Greatest()
		for _, read := range reads {
			low, _ := read.Indices()[d].Sub(held).Bounds()
			first, last = min(first, low), last.Max(read.Indices()[d].Sub(held).Greatest())
		}
		if _, high := last.Bounds(); high-first >= maxPadding*size {
			held, first, last = ir.Index{}, 0, reads[0].Tensor().Length(d).Plus(-1)
		}
		origin, shape = append(origin, held.Plus(first)), append(shape, last.Plus(1-first))
	}
	return origin, shape
}

// FuseCopies has a copy compute what it copies, if the element-wise kernel before it computes that for the copy alone.
//
//	r[i<8] = max(0, x[i])
//	copy[j<10] = r[j-1]        =>    copy[j<10] = select(0 <= j-1 < 8, max(0, x[j-1]), 0)
func (u *Unit) FuseCopies() {
	readers, kernels := u.Readers(), u.Kernels[:0]
	for _, k := range u.Kernels {
		if last := len(kernels) - 1; last >= 0 && u.absorb(k, kernels[last], readers) {
			kernels = kernels[:last]
		}
		kernels = append(kernels, k)
	}
	u.Kernels = kernels
}

func (u *Unit) absorb(copier, writer *Kernel, readers map[*ir.Tensor]int) bool {
	read, s := copier.Stores[0].Value, writer.Stores[0]
	isSingleMap := func(k *Kernel) bool { return k.Kind == ir.Map && len(k.Stores) == 1 && !u.IsSetup(k) }
	if !isSingleMap(copier) || !isSingleMap(writer) || read.Tensor() != s.Tensor || readers[s.Tensor] > 1 || !u.IsFree(s.Tensor) ||
		writer.Loop != copier.Loop || writer.Phase != copier.Phase || writer.Loop != nil && !u.Local[s.Tensor] ||
		!u.IsFree(copier.Stores[0].Tensor) || len(writer.Selectors()) > 0 || ir.Volume(writer.Axes) != s.Tensor.Len() {
		return false
	}
	values := map[*ir.Var]ir.Index{}
	for _, v := range writer.Axes {
		d := slices.IndexFunc(s.At, v.Index().Equal)
		if d < 0 {
			return false
		}
		values[v] = read.Indices()[d]
	}
	copier.Stores[0].Value = ir.Select(AccessOf(read).Inside(), s.Value.Substitute(values), ir.Const(read.DType(), read.Number()))
	copier.Layers = slices.Concat(writer.Layers, slices.DeleteFunc(slices.Clone(copier.Layers), func(l string) bool { return slices.Contains(writer.Layers, l) }))
	copier.Decisions = slices.Concat(writer.Decisions, copier.Decisions)
	return true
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
	isStrided := func(read *ir.Expr) bool {
		vars := UsedBy(read, order)
		return len(vars) > 0 && !Contiguous(u.Address(AccessOf(read)), vars[len(vars)-1]) && !read.Contains(k.IsResult) && pays(AccessOf(read))
	}
	for {
		strided := slices.DeleteFunc(slices.Clone(k.Reads()), func(read *ir.Expr) bool { return !isStrided(read) })
		if len(strided) == 0 {
			return copies
		}
		read, vars := strided[0], UsedBy(strided[0], order)
		copier := u.copyTogether(k, strided, vars[len(vars)-1])
		if copier == nil {
			var copied *ir.Expr
			copier, copied = u.Copy(k, read, vars)
			k.Replace(read, copied)
		}
		copies = append(copies, copier)
	}
}

// copyTogether makes one copy, which lies along v, for the first of the reads and all a constant distance from it.
// It returns nil unless they are many, as those of an unrolled loop are.
func (u *Unit) copyTogether(k *Kernel, reads []*ir.Expr, v *ir.Var) *Kernel {
	const maxSeparateCopies = 4
	first := reads[0]
	reads = slices.DeleteFunc(slices.Clone(reads), func(read *ir.Expr) bool {
		return read.Tensor() != first.Tensor() || read.Number() != first.Number() ||
			!slices.EqualFunc(read.Indices(), first.Indices(), func(i, j ir.Index) bool { return i.Sub(j).IsFixed() })
	})
	uses := func(i ir.Index) bool { return i.Uses(v) }
	axis := slices.IndexFunc(first.Indices(), uses)
	if len(reads) <= maxSeparateCopies || !Contiguous(first.Indices()[axis], v) || slices.ContainsFunc(first.Indices()[axis+1:], uses) || len(ReadsOf(first)) > 1 {
		return nil
	}
	if _, region := k.Region(reads...); ir.Volume(ir.NewVars("i", region)) > 2*len(reads)*k.Reach(AccessOf(first)) {
		return nil
	}
	copier := u.Pad(k, reads...)
	copied := copier.Stores[0].Tensor
	u.SetLayout(copied, Arrangement{Order: Innermost(copied, copied.Rank()-first.Tensor().Rank()+axis)})
	return copier
}
