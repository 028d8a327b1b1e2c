package c

import (
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// minUnguardedRun is the fewest terms between two tests of a guard for which a padded copy is not worth making.
const minUnguardedRun = 12

// minUses is how often an element is used, each half a cycle for all lanes, for its transposed copy to cost little.
const minUses = 64

// muchPadding is a coverage between those of a 3x3 window on images of 8x8 and 9x9.
const muchPadding = 0.65

// coverage estimates the share of a read's subscripts that fall inside its tensor.
func coverage(read *ir.Expr) float64 {
	share := 1.0
	for d, i := range read.Indices() {
		low, _ := i.Bounds()
		share *= min(1, float64(read.Tensor().Length(d).Usual())/float64(i.Greatest().Plus(1-low).Usual()))
	}
	return share
}

// padLeft gives a left operand a copy of its own where a tile could not read it in long runs; see kernel.Unit.Pad.
// That is so if its guard would be tested in the inner loops or on a matrix unit, or if it has a window innermost though it has many channels.
func (g *generation) padLeft(s *gemm) (kernels []*kernel.Kernel) {
	const minCoverage = 1.0 / 16 // below it the copy would be nearly all padding
	k := s.kernel
	for _, operand := range s.Left {
		reads := []*ir.Expr{operand}
		if k.HasWords() {
			reads = readsOfOneTensor(s.Left, operand)
		}
		if operand.Op() != ir.OpRead || coverage(operand) < minCoverage || reads[0] != operand {
			continue
		}
		guard := kernel.AccessOf(operand).Inside()
		last := len(k.Over) - 1
		for last >= 0 && !guard.Uses(k.Over[last]) {
			last--
		}
		pads := last >= 0 && (ir.Volume(k.Over[last+1:])*len(reads) < minUnguardedRun || s.matrix != "")
		if channel := g.channelToTurnIn(s, operand, pads); channel != nil && !k.HasWords() {
			kernels = append(kernels, g.reorder(k, channel, operand))
			k.Over = append(kernel.Without(k.Over, channel), channel)
		} else if pads {
			copier := g.unit.Pad(k, reads...)
			g.arrangeNest(copier)
			kernels = append(kernels, copier)
		}
	}
	s.review()
	return append(kernels, k)
}

// readsOfOneTensor returns the operands that read the tensor that x does, or else x alone.
func readsOfOneTensor(operands []*ir.Expr, x *ir.Expr) []*ir.Expr {
	return slices.DeleteFunc(slices.Clone(operands), func(other *ir.Expr) bool {
		return other != x && (x.Op() != ir.OpRead || other.Tensor() != x.Tensor())
	})
}

// channelToTurnIn returns the summed variable that should be innermost in a left operand and is not, or nil.
// pads says that the operand would otherwise get a padded copy.
func (g *generation) channelToTurnIn(s *gemm, operand *ir.Expr, pads bool) *ir.Var {
	k, access := s.kernel, kernel.AccessOf(operand)
	channel, innermost := slices.MaxFunc(k.Over, func(a, b *ir.Var) int { return a.Extent() - b.Extent() }), k.Over[len(k.Over)-1]
	_, region := k.Region(operand)
	slides := func(i ir.Index) bool { return i.Uses(innermost) && slices.ContainsFunc(k.Axes, i.Uses) }
	if innermost.Extent() >= minUnguardedRun || channel.Extent() < minUnguardedRun || axisOf(access, channel) < 0 ||
		!slices.ContainsFunc(access.At, slides) || ir.Volume(k.Vars()) < minUses*product(region) && (!pads || coverage(operand) >= muchPadding) {
		return nil
	}
	return channel
}

// shareChannels gives several products that all sum along one axis of an image, as the residues of a transposed convolution
// do, one copy with that axis innermost. By itself each would make its own, or find none worth making. k is the first of them.
func (g *generation) shareChannels(k *kernel.Kernel, readers map[*ir.Tensor][]*kernel.Kernel) (copies []*kernel.Kernel) {
	const minProducts = 4
	for _, read := range k.Reads() {
		t, axis, work := read.Tensor(), summedAxis(k, read), 0
		if axis < 0 || t.Rank() < 3 || g.weights[t] || g.unit.Layout(t).Strides[axis] == 1 || g.unit.Layout(t).Block > 1 {
			continue
		}
		var products []*kernel.Kernel
		for _, other := range readers[t] {
			if other.Schedule == nil && other.Loop == k.Loop && slices.ContainsFunc(other.Reads(), func(x *ir.Expr) bool { return x.Tensor() == t && summedAxis(other, x) == axis }) {
				products, work = append(products, other), work+ir.Volume(other.Vars())
			}
		}
		if len(products) < minProducts || work < minUses*t.Len() || k.Loop != nil && !g.unit.Local[t] {
			continue
		}
		vars := ir.NewVars("i", t.Lengths())
		copier, copied := g.unit.Copy(k, t.At(ir.Indices(vars)...), vars)
		g.unit.SetLayout(copied.Tensor(), kernel.Arrangement{Order: kernel.Innermost(copied.Tensor(), axis)})
		for _, product := range products {
			product.Rewrite(func(x *ir.Expr) *ir.Expr {
				if x.Tensor() == t {
					return copied.Tensor().AtOr(x.Number(), x.Indices()...)
				}
				return x
			})
		}
		copies = append(copies, copier)
	}
	return copies
}

// summedAxis returns the axis of a factor of a product along which its longest sum runs, or -1.
func summedAxis(k *kernel.Kernel, read *ir.Expr) int {
	if !k.IsProduct() || k.HasWords() || len(k.Over) == 0 {
		return -1
	}
	channel := slices.MaxFunc(k.Over, func(a, b *ir.Var) int { return a.Extent() - b.Extent() })
	if channel.Extent() < minUnguardedRun {
		return -1
	}
	return axisOf(kernel.AccessOf(read), channel)
}

// isPackedAtSource reports whether the loop nest that computes an operand can store it packed, for k alone.
func (g *generation) isPackedAtSource(k *kernel.Kernel, operand *ir.Expr) bool {
	t := operand.Tensor()
	writer := g.writers[t]
	if writer == nil || writer.Kind.IsOrdered() || writer.Schedule != nil || !g.unit.IsFree(t) || g.readers[t] != 1 {
		return false
	}
	vars := kernel.UsedBy(operand, k.Vars())
	isNoSubscript := func(v *ir.Var) bool { return !slices.ContainsFunc(operand.Indices(), v.Index().Equal) }
	return ir.Volume(vars) == t.Len() && !slices.ContainsFunc(vars, isNoSubscript)
}

// packWhole lays out each right operand as [groups][panel][terms][columns of the panel], so that a tile reads it as one run.
//
//	y[i, j] = sum(k) x[i, k] * w[j, k]    =>    copy[j/16, k, j%16] = w[j, k]
//	                                            y[i, j] = sum(k) x[i, k] * copy[j/16, k, j%16]
//
// The words of one term lie together, in panels one vector wide, so that tiles for any number of rows can share them.
// A lone tile of floats gets such panels too if it waits for memory, which delivers several runs faster than one.
// The copy of a constant is made once. None is needed where the kernel that computes the operand can store it so.
func (g *generation) packWhole(t *gemm) (copies []*kernel.Kernel) {
	k := t.kernel
	if t.right != whole {
		return []*kernel.Kernel{k}
	}
	isLone := t.rowPanels().Equal(ir.Fixed(1)) && k.Loop == nil && g.unit.ReadsConstants(t.Right[0])
	t.narrow = k.HasWords() || isLone && g.weightBytes > g.threads*g.cpu.L2
	for _, operand := range t.Right {
		vars, packed := kernel.UsedBy(operand, slices.Concat(t.Groups, []*ir.Var{t.Column}, k.Over)), operand
		together := []*ir.Expr{operand}
		if k.HasWords() {
			together = readsOfOneTensor(t.Right, operand)
		}
		if together[0] != operand {
			continue
		}
		if len(together) > 1 || !g.isPackedAtSource(k, operand) {
			which := ir.NewVar("word", len(together))
			if len(together) > 1 {
				vars = append(vars, which)
			}
			var copier *kernel.Kernel
			copier, packed = g.unit.Copy(k, ir.Choose(which.Index(), together...), vars)
			for n, x := range together {
				k.Replace(x, packed.Substitute(map[*ir.Var]ir.Index{which: ir.Fixed(n)}))
			}
			copies = append(copies, copier)
		}
		a := kernel.Arrangement{Block: t.width()}
		if t.narrow {
			a.Block = t.lanes
		}
		for axis, i := range packed.Indices() {
			if !slices.ContainsFunc(vars, i.Uses) {
				a.Order = append(a.Order, axis)
			}
		}
		for _, v := range vars {
			axis := slices.IndexFunc(packed.Indices(), v.Index().Equal)
			if a.Order = append(a.Order, axis); v == t.Column {
				a.Blocked = axis
			}
			if slices.Contains(t.Groups, v) || v == t.Column && t.narrow {
				a.Skewed = append(a.Skewed, axis)
			}
		}
		g.unit.SetLayout(packed.Tensor(), a)
	}
	t.review()
	return append(copies, k)
}
