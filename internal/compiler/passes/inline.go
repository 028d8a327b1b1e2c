package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// expansion is how many times larger than its inputs a tensor must be to be recomputed rather than stored.
	expansion = 4
	// vastExpansion is that of a tensor, such as all the terms of a product, that may not fit in memory at all.
	vastExpansion = 64
	// In simple operations: a transcendental function, and a trip to memory and back.
	functionCost, memoryCost = 20, 24
	// maxInlinedNodes bounds the growth of expressions, and so the time that compilers take.
	maxInlinedNodes = 200
)

// Inline replaces reads of element-wise stages by their bodies.
//
//	d[i, j, k] = x[i, k] - w[j, k]
//	y[i, j] = sum(k) abs(d[i, j, k])    =>    y[i, j] = sum(k) abs(x[i, k] - w[j, k])
//
// Afterwards no view is copied, nothing much larger than its inputs is stored unless a contraction
// reuses it, and what has one reader is part of that reader or can be the epilogue of a reduction.
func Inline(p *ir.Program, fixed Fixed) {
	in := inliner{
		uses: usesOf(p), kept: setOf(results(p)), constant: Constants(p, fixed),
		bodies: map[*ir.Tensor]*ir.Stage{}, epilogues: map[*ir.Tensor]bool{},
	}
	for k, s := range p.Stages {
		s = s.Rewrite(in.expand)
		p.Stages[k] = s
		in.epilogues[s.Out] = s.Kind == ir.Reduce || in.isEpilogue(s)
		if s.Kind == ir.Map && !in.kept[s.Out] && in.pays(s) {
			in.bodies[s.Out] = s
		}
	}
}

type inliner struct {
	uses      map[*ir.Tensor][]use
	kept      map[*ir.Tensor]bool
	constant  func(*ir.Tensor) bool
	bodies    map[*ir.Tensor]*ir.Stage
	epilogues map[*ir.Tensor]bool // computed by the kernel of a reduction
}

func (in *inliner) expand(e *ir.Expr) *ir.Expr {
	s := in.bodies[e.Tensor()]
	if s == nil {
		return simplifyNode(e)
	}
	inside, body := s.Out.Inside(e.Indices()), s.Body.Substitute(ir.Bind(s.Axes, e.Indices()))
	if body.Op() == ir.OpRead && s.Body.Op() == ir.OpRead && s.Body.Tensor().Inside(s.Body.Indices()).Is(1) {
		body = body.Tensor().AtOr(e.Number(), body.Indices()...) // the view's own read may do the guarding
	}
	return simplifyNode(ir.Select(inside, body, ir.Const(e.DType(), e.Number())))
}

func (in *inliner) isEpilogue(s *ir.Stage) bool {
	return s.Kind == ir.Map && slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool {
		return in.epilogues[read.Tensor()] && readsAt(read, s.Axes) && read.Tensor().Len() == s.Out.Len()
	})
}

func (in *inliner) pays(s *ir.Stage) bool {
	uses := in.uses[s.Out]
	if slices.ContainsFunc(uses, func(u use) bool {
		return s.Loop != nil && u.stage.Loop == s.Loop && !u.read.Indices()[0].Equal(s.Loop.Step.Index())
	}) {
		return false // its readers may come before it
	}
	nodes, inputs := measure(s)
	if nodes == 1 {
		return true // a view or a constant
	}
	evaluations, most := 0, 0
	for _, u := range uses {
		count := min(ir.Volume(u.stage.Vars()), 1<<50)
		evaluations, most = evaluations+count, max(most, count)
	}
	switch size := s.Out.Len(); {
	case nodes > maxInlinedNodes || most > 2*size || choosesByIndex(s.Body):
		return false
	case size >= expansion*inputs && recomputes(s.Body, float64(evaluations)/float64(size), size >= vastExpansion*inputs):
		return true
	case len(uses) != 1 || evaluations > size || in.constant(s.Out) && !in.constant(uses[0].stage.Out):
		return false
	}
	reader := uses[0].stage
	if reader.Kind == ir.Reduce && s.Body.Contains(joinsPieces) {
		return false
	}
	// A reader may wait for another kernel, and the parts of words are less to store until then than the sums that they come from.
	return !in.epilogues[s.Out] || ir.PerWord(s.Out.DType()) == 0 && reader.Kind == ir.Map && readsAt(uses[0].read, reader.Axes)
}

// recomputes reports whether evaluating a body so many times costs less than storing it and loading it as often.
// That bounds the cost of any body that is repeated, so a stack of layers that each read the last twice does not double it each time.
func recomputes(body *ir.Expr, times float64, vast bool) bool {
	cost := costOf(body)
	if vast {
		cost /= 2
	}
	return cost*(times-1) <= memoryCost*(times+1)
}

// costOf returns the work of a body, in simple operations.
func costOf(body *ir.Expr) (cost float64) {
	body.Walk(func(e *ir.Expr) {
		if op := e.Op(); op.IsTranscendental() || op == ir.OpPow || op == ir.OpRandom {
			cost += functionCost
		} else if op != ir.OpConst {
			cost++
		}
	})
	return cost
}

// joinsPieces reports whether e takes one read or another by position. A kernel cuts its own axes at the seams, but not its terms.
func joinsPieces(e *ir.Expr) bool {
	args := e.Args()
	return e.Op() == ir.OpSelect && args[0].Op() == ir.OpInRange && args[1].Contains(isRead) && args[2].Contains(isRead)
}

// choosesByIndex reports whether e is cheap only when its own axes are unrolled.
func choosesByIndex(e *ir.Expr) bool {
	return e.Contains(func(node *ir.Expr) bool { return node.Op() == ir.OpChoose })
}

// measure returns the size of a stage's body and the elements of the tensors that it reads.
func measure(s *ir.Stage) (nodes, inputs int) {
	for t := range tensorsRead(s) {
		inputs += t.Len()
	}
	return len(ir.Nodes(s.Body)), inputs
}
