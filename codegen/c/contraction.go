package c

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// splitDepth shares a long reduction with few results among the threads, as in the
// gradient of a filter; see kernel.Unit.SplitReduction. Each part is a group of the contraction.
func (g *generation) splitDepth(s *gemm) []*kernel.Kernel {
	k, parts := s.kernel, g.depthParts(s.kernel, s.tiling)
	if parts == 1 {
		return []*kernel.Kernel{k}
	}
	order := slices.Concat(s.Groups, kernel.ByStride(s.Rows, g.unit.LeadingAddress(k, s.Left...)), []*ir.Var{s.Column})
	first, second := g.unit.SplitReduction(k, k.Over[0], parts, order)
	s.kernel = first
	s.review()
	return []*kernel.Kernel{first, second}
}

// block gives a contraction one variable for its rows, and then its blocks for the caches and the threads.
//
//	for n<2, f, h<8, w<8, c, r, s    =>    for row<128, f, r, s, c: blocks 2x1, depth 576
func (g *generation) block(s *gemm) []*kernel.Kernel {
	k := s.kernel
	k.Over = g.unit.Coalesce(k, k.Over)
	if s.review(); len(s.Rows) > 1 {
		k.Merge(g.rowOrder(s)...)
		s.review()
	}
	s.axis, s.prefetched = slices.Index(k.Axes, s.Column), g.prefetched(k, s.tiling)
	if s.matrix != "" {
		g.blockMatrices(s)
		return []*kernel.Kernel{k}
	}
	s.blocking = kernel.Decide(g.decider, k, "blocking", g.blockings(s), s.tiling)
	unrollings := []unrolling{termsUnrolled, 2, 8, 1}
	if k.HasWords() { // gcc's unroller gives the sums of assembly statements places in memory
		unrollings = []unrolling{1, 2}
	}
	s.unroll, s.distant = kernel.Decide(g.decider, k, "unrolling", unrollings, s.tiling), g.distant(s)
	s.farRows = g.farRows(s)
	return []*kernel.Kernel{k}
}

// farRows returns the left operand, if it is packed from a large tensor whose terms lie too far apart to fetch a whole block of them.
func (g *generation) farRows(s *gemm) *ir.Expr {
	left := s.Left[0]
	if !s.packLeft || len(s.kernel.Over) != 1 || left.Op() != ir.OpRead || reachOf(left)*floatBytes < g.cpu.L2 ||
		!kernel.Contiguous(g.unit.Address(kernel.AccessOf(left)), s.Rows[0]) || slices.ContainsFunc(s.prefetched, func(p prefetched) bool { return p.read == left }) {
		return nil
	}
	return left
}

// unrolling is how many terms one turn of a tile's innermost loop takes.
type unrolling int

func (u unrolling) String() string { return fmt.Sprint("unrolled by ", int(u)) }

// distant returns the epilogue's accesses to tensors that are too large for L2, and in which a tile's rows lie far apart.
func (g *generation) distant(s *gemm) []kernel.Access {
	return slices.DeleteFunc(s.kernel.Accesses(), func(a kernel.Access) bool {
		address, size := g.unit.Address(a), a.Tensor.DType().Size()
		return len(s.Rows) == 0 || slices.ContainsFunc(s.kernel.Over, a.Uses) || a.Tensor.Lengths().Usual()*size < 2*g.cpu.L2 ||
			!kernel.Contiguous(address, s.Column) || kernel.Stride(address, s.Rows[0], 1)*size <= maxInPlaceStride
	})
}

// prefetched returns the operands that are too large for L2, and that the tiles prefetch.
func (g *generation) prefetched(k *kernel.Kernel, t tiling) (operands []prefetched) {
	candidates := t.Left
	if t.right != whole {
		candidates = slices.Concat(t.Left, t.Right)
	}
	for _, x := range candidates {
		if x.Op() != ir.OpRead || len(k.Over) != 1 || !g.isFar(x.Tensor()) {
			continue
		}
		if stride := g.unit.Address(kernel.AccessOf(x)).Scale(k.Over[0]); stride > 1 && stride*x.DType().Size() <= 2*maxInPlaceStride {
			operands = append(operands, prefetched{x, stride})
		}
	}
	return operands
}

// isFar reports whether a tensor is not in L2 when it is read: it is too large, or a stream's last step was the last to use it.
func (g *generation) isFar(t *ir.Tensor) bool {
	return t.Lengths().Usual()*t.DType().Size() >= 2*g.cpu.L2 || g.unit.Bases[t] != nil
}

// rowOrder orders the rows as the left operand lies in memory. Where much of it
// is padding, the rows of a tile differ only in a variable that the guards
// ignore, such as the batch, so that the tile can skip the padding.
func (g *generation) rowOrder(t *gemm) []*ir.Var {
	rows := kernel.ByStride(t.Rows, g.unit.LeadingAddress(t.kernel, t.Left...))
	left := t.Left[0]
	padded := left.Op() == ir.OpRead && coverage(left) < muchPadding
	if padded && t.matrix == "" && ir.Usual(rows[0]) >= 2*t.rows && !kernel.AccessOf(left).Inside().Uses(rows[0]) {
		return append(rows[1:], rows[0])
	}
	return rows
}

// depthParts returns how many threads share the reduction of a small result, which is cheaper than sharing its operands.
func (g *generation) depthParts(k *kernel.Kernel, t tiling) int {
	const minPartDepth = 512 // terms, beside which storing and adding a partial result costs little
	results, depth := ir.Volume(k.Axes), ir.Volume(k.Over)
	wanted := min(g.tasksFor(k, t.cycles)/2/ir.Volume(t.Groups), depth/minPartDepth)
	if results*floatBytes > g.cpu.L2/2 || depth < 2*max(ir.Volume(t.Rows), t.Column.Extent()) || t.right == whole && g.unit.ReadsConstants(t.Right[0]) {
		return 1
	}
	parts := partsNear(k, wanted)
	varies := func(x *ir.Expr) bool { return slices.ContainsFunc(k.Over[1:], x.Uses) }
	if parts == k.Over[0].Extent() && (!slices.ContainsFunc(t.Left, varies) || !slices.ContainsFunc(t.Right, varies)) {
		return 1 // a part would be no contraction
	}
	return parts
}
