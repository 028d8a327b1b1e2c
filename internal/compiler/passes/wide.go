package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// maxOperands is how many tensors one part of a wide sum reads. C compilers take more
// than linear time over one huge function, and a GPU's launch has room for few arguments.
const maxOperands = 32

// SplitWide stores partial results of element-wise stages that read very many tensors, as the gradient of
// a value with very many readers does.
//
//	y[i] = x0[i] + ... + x59[i]    =>    part[i] = x0[i] + ... + x32[i]
//	                                     y[i] = part[i] + x33[i] + ... + x59[i]
//
// The order of the operations stays the same. A choice among operands is left whole, since each point needs only one.
func SplitWide(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Map || len(tensorsRead(s)) <= maxOperands {
			return false
		}
		operands := map[ir.Key][]*ir.Tensor{}
		b.Add("", nil, *s.Rewrite(func(e *ir.Expr) *ir.Expr {
			tensors := operandsOf(e, operands)
			if len(tensors) > maxOperands && e.Op().IsArithmetic() && e.DType() == s.Out.DType() {
				axes := keep(s.Axes, func(v *ir.Var) bool { return e.Uses(v) || s.Loop != nil && v == s.Loop.Step })
				part := b.Add(s.Out.Name()+".part", ir.ShapeOf(axes), ir.Stage{Axes: axes, Body: e.Cast(e.DType()), Loop: s.Loop})
				e, tensors = part.At(ir.Indices(axes)...), []*ir.Tensor{part}
			}
			operands[e.Key()] = tensors
			return e
		}))
		return true
	})
}

func tensorsRead(s *ir.Stage) map[*ir.Tensor]bool {
	tensors := map[*ir.Tensor]bool{}
	for _, read := range s.Reads() {
		tensors[read.Tensor()] = true
	}
	return tensors
}

// operandsOf returns the tensors that e reads, given those of its arguments. It stops counting past maxOperands.
func operandsOf(e *ir.Expr, known map[ir.Key][]*ir.Tensor) (tensors []*ir.Tensor) {
	if e.Op() == ir.OpRead {
		return []*ir.Tensor{e.Tensor()}
	}
	for _, arg := range e.Args() {
		for _, t := range known[arg.Key()] {
			if len(tensors) <= maxOperands && !slices.Contains(tensors, t) {
				tensors = append(tensors, t)
			}
		}
	}
	return tensors
}
