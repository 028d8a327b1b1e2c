package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// minUnguardedRun is the fewest terms between two tests of a guard for which a padded copy is not worth making.
const minUnguardedRun = 12

// scheduleContraction picks one of the tilings, and returns k among the kernels that then serve it.
func (g *generation) scheduleContraction(k *kernel.Kernel, tilings []tiling) []*kernel.Kernel {
	t := decide(g, k, "tiling", tilings)
	g.layOut(k, t.Column, t.Groups)
	g.offerChannelBlocks(k, t.Column)
	k.Over = kernel.ByStride(k.Over, g.leadingAddress(t.Left))
	kernels := g.padLeft(k, t.Left)
	var after []*kernel.Kernel
	if t.Contraction, _ = kernel.AsContraction(k, t.Column); t.right == whole {
		kernels = append(kernels, g.packWhole(k, t)...)
	}
	if parts := g.depthParts(k, t); parts > 1 {
		order := slices.Concat(t.Groups, kernel.ByStride(t.Rows, g.leadingAddress(t.Left)), []*ir.Var{t.Column})
		first, second := g.unit.SplitReduction(k, k.Over[0], parts, order)
		k, after = first, []*kernel.Kernel{second}
	}
	k.Over = g.unit.Coalesce(k, k.Over)
	t.Contraction, _ = kernel.AsContraction(k, t.Column)
	if len(t.Rows) > 1 {
		k.Merge(g.rowOrder(t)...)
		t.Contraction, _ = kernel.AsContraction(k, t.Column)
	}
	t.axis = slices.Index(k.Axes, t.Column)
	s := &gemm{kernel: k, tiling: t, lanes: g.lanes(k), streams: g.streams(k, t)}
	describe := func() string { return g.describe(k) + t.String() }
	s.blocking = kernel.Choose(kernel.Noting(g.choose, k), "blocking", k.Layers, describe, g.blockings(s))
	g.schedules[k] = s
	return slices.Concat(kernels, []*kernel.Kernel{k}, after)
}

// channelBlock is how many channels of an image lie together: NCHW[v]c. 0 stands for all of them, NHWC.
type channelBlock int

func (v channelBlock) String() string {
	if v == 0 {
		return "channels last"
	}
	return fmt.Sprint("channels in blocks of ", int(v))
}

// offerChannelBlocks lets the tuner cut the channels of an image into blocks.
// The model never does: unblocked, a tap of the next layer is one long run.
func (g *generation) offerChannelBlocks(k *kernel.Kernel, column *ir.Var) {
	s, block := k.Stores[len(k.Stores)-1], 2*g.lanes(k)
	isImage := s.Tensor.Rank() == 4 && axisOf(s.Access(), column) == 1
	if !isImage || !g.unit.IsFree(s.Tensor) || column.Extent()%block != 0 || column.Extent() == block {
		return
	}
	if v := decide(g, k, "layout", []channelBlock{0, channelBlock(block)}); v > 0 {
		g.unit.SetLayout(s.Tensor, kernel.Arrangement{Order: kernel.Innermost(s.Tensor, -1), Blocked: 1, Block: int(v)})
	}
}

func (g *generation) streams(k *kernel.Kernel, t tiling) (streams []stream) {
	operands := t.Left
	if t.right != whole {
		operands = slices.Concat(t.Left, t.Right)
	}
	for _, x := range operands {
		if x.Op() != ir.OpRead || len(k.Over) != 1 || x.Tensor().Len()*x.DType().Size() < 2*g.cpu.L2 {
			continue
		}
		if stride := g.unit.Address(kernel.AccessOf(x)).Scale(k.Over[0]); stride > 1 && stride*x.DType().Size() <= 2*maxInPlaceStride {
			streams = append(streams, stream{x, stride})
		}
	}
	return streams
}

// decide picks one of the ways to run k, which are in the cost model's order.
func decide[T fmt.Stringer](g *generation, k *kernel.Kernel, kind string, options []T) T {
	return kernel.Choose(kernel.Noting(g.choose, k), kind, k.Layers, func() string { return g.describe(k) }, options)
}

// describe returns all that the best schedule of k depends on.
func (g *generation) describe(k *kernel.Kernel) string {
	text := fmt.Sprint(g.cpu.Name, g.threads, k)
	for _, read := range k.Reads() {
		text += fmt.Sprint(g.unit.Layout(read.Tensor()), g.unit.IsConstant(read.Tensor()))
	}
	return text
}

// leadingAddress returns the address of the largest read in the operands.
func (g *generation) leadingAddress(operands []*ir.Expr) (address ir.Index) {
	most := 0
	for _, operand := range operands {
		operand.Walk(func(x *ir.Expr) {
			if x.Op() == ir.OpRead && x.Tensor().Len() > most {
				address, most = g.unit.Address(kernel.AccessOf(x)), x.Tensor().Len()
			}
		})
	}
	return address
}

// coverage estimates the share of a read's subscripts that fall inside its tensor.
func coverage(read *ir.Expr) float64 {
	share := 1.0
	for d, i := range read.Indices() {
		low, high := i.Bounds()
		share *= min(1, float64(read.Tensor().Dim(d))/float64(high-low+1))
	}
	return share
}

// padLeft gives a padded copy to each left operand whose guard would be tested in the inner loops.
func (g *generation) padLeft(k *kernel.Kernel, left []*ir.Expr) (copies []*kernel.Kernel) {
	for _, operand := range left {
		if operand.Op() != ir.OpRead || coverage(operand) < 1.0/16 {
			continue
		}
		guard := kernel.AccessOf(operand).Inside()
		last := len(k.Over) - 1
		for last >= 0 && !guard.Uses(k.Over[last]) {
			last--
		}
		if last >= 0 && ir.Volume(k.Over[last+1:]) < minUnguardedRun {
			copier, padded := g.unit.Pad(k, operand)
			k.Replace(operand, padded)
			g.arrangeNest(copier)
			copies = append(copies, copier)
		}
	}
	return copies
}

// rowOrder orders the rows as the left operand lies in memory. Where much of it
// is padding, the rows of a tile differ only in a variable that the guards
// ignore, such as the batch, so that the tile can skip the padding.
func (g *generation) rowOrder(t tiling) []*ir.Var {
	rows := kernel.ByStride(t.Rows, g.leadingAddress(t.Left))
	left := t.Left[0]
	padded := left.Op() == ir.OpRead && coverage(left) < 0.65
	if padded && rows[0].Extent() >= 2*t.rows && !kernel.AccessOf(left).Inside().Uses(rows[0]) {
		return append(rows[1:], rows[0])
	}
	return rows
}

// isPackedAtSource reports whether the loop nest that computes an operand can store it packed, for k alone.
func (g *generation) isPackedAtSource(k *kernel.Kernel, operand *ir.Expr) bool {
	t := operand.Tensor()
	writer := g.writers[t]
	if writer == nil || writer.Kind.IsOrdered() || g.schedules[writer] != nil || !g.unit.IsFree(t) || g.readers[t] != 1 {
		return false
	}
	vars := kernel.UsedBy(operand, k.Vars())
	isNoSubscript := func(v *ir.Var) bool { return !slices.ContainsFunc(operand.Indices(), v.Index().Equal) }
	return ir.Volume(vars) == t.Len() && !slices.ContainsFunc(vars, isNoSubscript)
}

// packWhole lays out each right operand as [groups][panel][terms][columns of the panel], in a copy if need be.
func (g *generation) packWhole(k *kernel.Kernel, t tiling) (copies []*kernel.Kernel) {
	for _, operand := range t.Right {
		vars, packed := kernel.UsedBy(operand, slices.Concat(t.Groups, []*ir.Var{t.Column}, k.Over)), operand
		if !g.isPackedAtSource(k, operand) {
			var copier *kernel.Kernel
			copier, packed = g.unit.Copy(k, operand, vars)
			k.Replace(operand, packed)
			copies = append(copies, copier)
		}
		a := kernel.Arrangement{Block: t.vectors * g.lanes(k)}
		for axis, i := range packed.Indices() {
			if !slices.ContainsFunc(vars, i.Uses) {
				a.Order = append(a.Order, axis)
			}
		}
		for _, v := range vars {
			axis := slices.IndexFunc(packed.Indices(), v.Index().Equal)
			if a.Order = append(a.Order, axis); v == t.Column {
				a.Blocked = axis
			} else if slices.Contains(t.Groups, v) {
				a.Skewed = append(a.Skewed, axis)
			}
		}
		g.unit.SetLayout(packed.Tensor(), a)
	}
	return copies
}

// depthParts returns how many threads share the reduction of a small result, which is cheaper than sharing its operands.
func (g *generation) depthParts(k *kernel.Kernel, t tiling) int {
	const minPartDepth = 512
	results, depth := ir.Volume(k.Axes), ir.Volume(k.Over)
	wanted := min(g.tasksFor(k, t.cycles)/2/ir.Volume(t.Groups), depth/minPartDepth)
	if results*4 > g.cpu.L2/2 || depth < 2*max(ir.Volume(t.Rows), t.Column.Extent()) || t.right == whole && g.unit.ReadsConstants(t.Right[0]) {
		return 1
	}
	parts := partsNear(k, wanted)
	varies := func(x *ir.Expr) bool { return slices.ContainsFunc(k.Over[1:], x.Uses) }
	if parts == k.Over[0].Extent() && (!slices.ContainsFunc(t.Left, varies) || !slices.ContainsFunc(t.Right, varies)) {
		return 1 // a part would be no contraction
	}
	return parts
}
