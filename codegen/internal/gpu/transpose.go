package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

const (
	// tableReuse is how often the elements of a table must be read for a transposed copy to pay.
	tableReuse = 8
	// windowReuse is that for an image, whose reads tiles share: about three taps of sixteen filters.
	windowReuse = 48
	// minWindowTerms is the work from which a convolution saves more than the launch of a copy takes.
	minWindowTerms = 1 << 27
)

// transposition names the copy of a tensor that has some axis innermost.
type transposition struct {
	of   *ir.Tensor
	axis int
}

// transposeOperands gives k copies of whole tensors with another axis innermost, where neighbouring threads then read neighbours.
// They are tables that data picks from along their innermost axis, and images that a convolution gets with their channels apart:
//
//	y[n, o] = sum(i) table[o, i, bin[n, i]]          =>    table lies as [i, bin, o]
//	y[f, p] = sum(c, r) image[c, p+r] * w[f, c, r]   =>    image lies as [p, c]
func (g *generation) transposeOperands(k *kernel.Kernel) (copies []*kernel.Kernel) {
	if k.Kind != ir.Reduce || k.Loop != nil || g.unit.IsSetup(k) || limitOf(k) != nil {
		return nil
	}
	for _, read := range k.Reads() {
		a := kernel.AccessOf(read)
		innermost := slices.Index(g.unit.Layout(a.Tensor).Strides, 1)
		if innermost < 0 {
			continue
		}
		key := transposition{a.Tensor, max(axisBesideLookUp(k, a, innermost), g.channelsOfWindow(k, a, innermost))}
		if key.axis < 0 {
			continue
		}
		if g.transposed[key] == nil {
			vars := ir.NewVars("i", a.Tensor.Lengths())
			copier, copied := g.unit.Copy(k, a.Tensor.At(ir.Indices(vars)...), vars)
			g.unit.SetLayout(copied.Tensor(), kernel.Arrangement{Order: kernel.Innermost(a.Tensor, key.axis)})
			copies, g.transposed[key] = append(copies, copier), copied.Tensor()
		}
		k.Replace(read, g.transposed[key].AtOr(read.Number(), a.At...))
	}
	return copies
}

// axisAlong returns an axis of an access that runs along one of the variables which pass a test, and which no other axis uses, or -1.
func axisAlong(a kernel.Access, vars []*ir.Var, suits func(*ir.Var) bool) int {
	for d, i := range a.At {
		others := kernel.Access{At: slices.Delete(slices.Clone(a.At), d, d+1)}
		if slices.ContainsFunc(vars, func(v *ir.Var) bool { return kernel.Contiguous(i, v) && suits(v) && !others.Uses(v) }) {
			return d
		}
	}
	return -1
}

// axisBesideLookUp returns an axis along a long variable, if data picks the innermost subscript of a much used table, or else -1.
func axisBesideLookUp(k *kernel.Kernel, a kernel.Access, innermost int) int {
	if kernel.ReadsOf(ir.Value(a.At[innermost])) == nil || ir.Usual(k.Vars()...) < max(manyTerms, tableReuse*a.Tensor.Lengths().Usual()) {
		return -1
	}
	return axisAlong(a, k.Vars(), func(v *ir.Var) bool { return v.Extent() >= warp && !a.At[innermost].Uses(v) })
}

// channelsOfWindow returns an axis whose terms come in whole quads, if a window slides along the innermost one of a factor for tensor cores, or else -1.
func (g *generation) channelsOfWindow(k *kernel.Kernel, a kernel.Access, innermost int) int {
	// In the gradient of filters the window is the few points, and the image the terms.
	terms, filters := ir.Usual(k.Vars()...), ir.Volume(k.Axes)/ir.Volume(kernel.UsedBy(a, k.Axes))
	if g.precision == Exact || !k.IsProduct() || !slides(k, a.At[innermost]) || filters < minSide || ir.Volume(k.Over) > ir.Volume(k.Axes) || terms < max(minWindowTerms, windowReuse*a.Tensor.Lengths().Usual()) {
		return -1
	}
	return axisAlong(a, k.Over, func(v *ir.Var) bool {
		isWindow := func(i ir.Index) bool {
			return i.Uses(v) && slices.ContainsFunc(k.Axes, func(axis *ir.Var) bool { return i.Uses(axis) && i.Scale(axis) < v.Extent() })
		}
		return v.Extent()%emit.Quad == 0 && v.Extent() >= minSide && !slices.ContainsFunc(a.At, isWindow)
	})
}

// slides reports whether a subscript is that of a window: it moves with both a point and a term.
func slides(k *kernel.Kernel, i ir.Index) bool {
	return slices.ContainsFunc(k.Axes, i.Uses) && slices.ContainsFunc(k.Over, i.Uses)
}
