package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// formats says how the emitter stores and loads each encoding.
var formats = map[kernel.Encoding]emit.Format{
	kernel.TF32: {Encode: "to_tf32"},
	kernel.BF16: {Element: "uint16_t", Quad: "uint2", Encode: "to_bf16", Decode: "from_bf16"},
}

const (
	// copyReuse is how often an operand must be used for a copy in each step to pay.
	copyReuse = 512
	// depthAlignment makes each line of a copy start on 16 bytes, in any format.
	depthAlignment = 8
)

// pack puts in front of a tiled kernel those that copy its operands into the form that it reads. In bf16:
//
//	y[i, j] = sum(k) x[i, k] * w[k, j]    =>    copy[i, k] = x[i, k], in bf16, unless x is stored so
//	                                            copy#2[j, k] = w[k, j], in bf16, once if w is constant
//	                                            y[i, j] = sum(k) copy[i, k] * copy#2[j, k]
func (g *generation) pack(s tiledSchedule) []*kernel.Kernel {
	return append(s.prepare(g), s.tiled().kernel)
}

// needsCopy reports whether an operand is scattered in memory, and a dense copy would cost little.
func (g *generation) needsCopy(m *matrix, s side, operand *ir.Expr) bool {
	address := g.unit.LeadingAddress(m.kernel, operand)
	scattered := kernel.Stride(address, s.line, 1) > 1 && kernel.Stride(address, m.depth, 1) > 1
	return scattered && m.isCopyable(s, operand) && (g.unit.IsConstantRead(m.kernel, operand) || m.reuse(s) >= copyReuse)
}

// reuse returns how many results each element of a side's operands goes into.
func (m *matrix) reuse(s side) int { return m.rows() * m.columns() / ir.Usual(s.line) }

func (m *matrix) paddedDepth() ir.Index {
	return m.depth.Size().CeilDiv(depthAlignment).Times(depthAlignment)
}

// copyOperand gives an operand a copy that lies along the depth, padded with zeros, and returns the kernel that makes it.
func (g *generation) copyOperand(m *matrix, side, n int) *kernel.Kernel {
	operand, padded := m.sides[side].operands[n], ir.NewVarBelow("k", m.paddedDepth())
	value := ir.Select(ir.Below(padded.Index(), m.depth.Size()), operand.Substitute(emit.Point{m.depth: padded.Index()}), ir.Const(operand.DType(), 0))
	copier, copied := g.unit.Copy(m.kernel, value, append(kernel.UsedBy(operand, []*ir.Var{m.group, m.sides[side].line}), padded))
	m.replace(side, n, copied.Substitute(emit.Point{padded: m.depth.Index()}))
	return copier
}

// copyTensor makes a factor read a bf16 copy of its whole tensor, in the same layout, and returns the kernel that makes it unless there is one already.
func (g *generation) copyTensor(m *matrix, side int) []*kernel.Kernel {
	copied, copies := g.inBF16(m.kernel, m.sides[side].operands[0])
	m.replace(side, 0, copied)
	return copies
}

// inBF16 returns one of k's reads from such a copy.
func (g *generation) inBF16(k *kernel.Kernel, read *ir.Expr) (_ *ir.Expr, copies []*kernel.Kernel) {
	t := read.Tensor()
	if g.copies[t] == nil {
		vars := ir.NewVars("i", t.Lengths())
		copier, copied := g.unit.Copy(k, t.At(ir.Indices(vars)...), vars)
		copies, g.copies[t] = []*kernel.Kernel{copier}, copied.Tensor()
		g.unit.Encode(g.copies[t], t, kernel.BF16)
	}
	return g.copies[t].At(read.Indices()...), copies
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
	across bool // it lies across the lines, in memory and in its slot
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
	if !isRead || copyable && g.unit.IsConstantRead(m.kernel, operand) || g.needsCopy(m, s, operand) {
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

// narrowFeedOf is feedOf for bf16, which needs a tensor in that encoding, and may lie either way.
func (g *generation) narrowFeedOf(m *matrix, s side) (f feed, ok bool) {
	operand, copyable := s.operands[0], m.isCopyable(s, s.operands[0])
	if operand.Op() != ir.OpRead || operand.Number() != 0 || m.kernel.Loop != nil && (!copyable || !g.unit.IsFree(operand.Tensor())) || copyable && g.unit.IsConstantRead(m.kernel, operand) {
		return denseCopy, copyable
	}
	switch access := kernel.AccessOf(operand); {
	case g.isRun(access, m.depth, depthAlignment):
		return feed{copy: ofTensor, quads: true}, true
	case g.isRun(access, s.line, depthAlignment):
		return feed{copy: ofTensor, quads: true, across: true}, true
	}
	return denseCopy, copyable
}
