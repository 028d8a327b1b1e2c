package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/kernel"
	"github.com/latte/latte/ir"
)

// The formats of the copies that tensor cores read.
var (
	tf32Format = emit.Format{Encode: "to_tf32"}
	bf16Format = emit.Format{Element: "uint16_t", Quad: "ushort4", Encode: "to_bf16"}
)

const (
	// copyReuse is how often an operand must be used for a copy in each step to pay.
	copyReuse = 512
	// depthAlignment makes each line of a copy start on 16 bytes, in any format.
	depthAlignment = 8
)

// needsCopy reports whether an operand is scattered in memory, and a dense copy would cost little.
func (g *generation) needsCopy(m *matrix, s side, operand *ir.Expr) bool {
	address := g.largestAddress(m.kernel, []*ir.Expr{operand})
	scattered := kernel.Stride(address, s.line, 1) > 1 && kernel.Stride(address, m.depth, 1) > 1
	return scattered && m.isCopyable(s, operand) && (g.isConstantRead(m.kernel, operand) || m.reuse(s) >= copyReuse)
}

// reuse returns how many results each element of a side's operands goes into.
func (m *matrix) reuse(s side) int { return m.rows() * m.columns() / s.line.Extent() }

// copyOperand gives an operand a copy that lies along the depth, padded with zeros, and returns the kernel that makes it.
func (g *generation) copyOperand(m *matrix, side, n int) *kernel.Kernel {
	operand, padded := m.sides[side].operands[n], ir.NewVar("k", roundUp(m.depth.Extent(), depthAlignment))
	value := ir.Select(ir.InRange(padded.Index(), m.depth.Extent()), operand.Substitute(emit.Point{m.depth: padded.Index()}), ir.Const(operand.DType(), 0))
	copier, copied := g.unit.Copy(m.kernel, value, append(kernel.UsedBy(operand, []*ir.Var{m.group, m.sides[side].line}), padded))
	m.replace(side, n, copied.Substitute(emit.Point{padded: m.depth.Index()}))
	return copier
}

// copyTensor gives a read a copy of its whole tensor in the same layout, and returns the kernel that makes it.
func (g *generation) copyTensor(m *matrix, side int) *kernel.Kernel {
	read := m.sides[side].operands[0]
	var vars []*ir.Var
	for _, size := range read.Tensor().Shape() {
		vars = append(vars, ir.NewVar("i", size))
	}
	copier, copied := g.unit.Copy(m.kernel, read.Tensor().At(ir.Indices(vars)...), vars)
	g.layOut(copier, g.orderOfReads(copier))
	m.replace(side, 0, copied.Tensor().At(read.Indices()...))
	return copier
}

func (m *matrix) replace(side, n int, by *ir.Expr) {
	operand := m.sides[side].operands[n]
	m.kernel.Replace(operand, by)
	m.term = m.kernel.Reductions[0]
	m.sides[side].operands = slices.Clone(m.sides[side].operands)
	m.sides[side].operands[n] = by
}

// feed is how a factor gets to shared memory for the tensor cores.
type feed struct {
	copy   copyKind
	across bool // it lies across the lines, in memory and in its stage
	quads  bool // it is fetched 16 bytes at a time
}

type copyKind uint8

const (
	inPlace copyKind = iota
	ofOperand
	ofTensor
)

var denseCopy = feed{copy: ofOperand, quads: true}

// feedOf returns the cheapest feed of a factor in TF32, if it has one. With alongDepth it must lie that way.
func (g *generation) feedOf(m *matrix, s side, alongDepth bool) (f feed, ok bool) {
	operand := s.operands[0]
	isRead, copyable := operand.Op() == ir.OpRead && operand.Number() == 0, m.isCopyable(s, operand)
	if !isRead || copyable && g.isConstantRead(m.kernel, operand) || g.needsCopy(m, s, operand) {
		return denseCopy, copyable
	}
	switch access := kernel.AccessOf(operand); {
	case g.isRun(access, m.depth, emit.Quad):
		return feed{quads: true}, true
	case !g.liesAcross(m, s, operand):
		return feed{}, true
	case alongDepth:
		return denseCopy, copyable
	default:
		return feed{across: true, quads: g.isRun(access, s.line, emit.Quad)}, true
	}
}

// narrowFeedOf returns the feed of a factor in bf16, which is always from a copy that lies along the depth.
func (g *generation) narrowFeedOf(m *matrix, s side) (f feed, ok bool) {
	operand := s.operands[0]
	if m.isCopyable(s, operand) {
		return denseCopy, true
	}
	ok = operand.Op() == ir.OpRead && operand.Number() == 0 && m.kernel.Loop == nil && g.isRun(kernel.AccessOf(operand), m.depth, depthAlignment)
	return feed{copy: ofTensor, quads: true}, ok
}
