package passes

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// maxStreamedDepth is the longest sum in a score, and the widest row of results, that a core's L1 or a warp's registers hold.
const maxStreamedDepth = 256

// scores is the large tensors round one softmax, which have an element for each query and key.
type scores struct {
	size    int
	inner   map[*ir.Tensor]*ir.Stage // the contractions
	derived map[*ir.Tensor]*ir.Stage // the element-wise stages that depend on them
	readers []*ir.Stage              // of either, that are neither
}

// index tells where each tensor of a program is defined and read.
type index struct {
	definitions map[*ir.Tensor]*ir.Stage
	uses        map[*ir.Tensor][]use
	position    map[*ir.Stage]int
}

func indexOf(p *ir.Program) index {
	x := index{p.Definitions(), usesOf(p), map[*ir.Stage]int{}}
	for n, s := range p.Stages {
		x.position[s] = n
	}
	return x
}

// isPeak reports whether s may be the maximum of a softmax.
func isPeak(s *ir.Stage) bool {
	return s.Kind == ir.Reduce && s.Reducer == ir.Max && s.Loop == nil && s.Stream == nil && s.Body.DType().IsFloat() && len(loops(s.Over)) == 1
}

func loops(vars []*ir.Var) []*ir.Var {
	return keep(vars, func(v *ir.Var) bool { return v.Extent() != 1 })
}

// allScores returns the scores under each maximum that has a contraction among them.
func (x index) allScores(p *ir.Program) (all []*scores) {
	claimed := map[*ir.Stage]bool{}
	for _, s := range p.Stages {
		if !isPeak(s) || claimed[s] {
			continue
		}
		found := &scores{size: ir.Volume(s.Vars()), inner: map[*ir.Tensor]*ir.Stage{}, derived: map[*ir.Tensor]*ir.Stage{}}
		x.searchBack(found, s, loops(s.Vars()), map[*ir.Stage]bool{})
		found.readers = keep(found.readers, func(s *ir.Stage) bool { return found.inner[s.Out] == nil })
		slices.SortFunc(found.readers, func(a, b *ir.Stage) int { return x.position[a] - x.position[b] })
		if len(found.inner) > 0 && !slices.ContainsFunc(found.readers, func(s *ir.Stage) bool { return claimed[s] }) {
			all = append(all, found)
		}
		for _, reader := range found.readers {
			claimed[reader] = true
		}
	}
	return all
}

// searchBack finds the contractions behind the reads of s that use all of vars.
func (x index) searchBack(found *scores, s *ir.Stage, vars []*ir.Var, seen map[*ir.Stage]bool) {
	for _, read := range s.Reads() {
		source := x.definitions[read.Tensor()]
		if source == nil || seen[source] || source.Loop != nil || source.Out.Len() != found.size || len(keep(vars, read.Uses)) < len(vars) {
			continue
		}
		switch seen[source] = true; {
		case source.Kind == ir.Map:
			x.searchBack(found, source, loops(source.Axes), seen)
		case isScore(source) && !slices.Contains(found.readers, source):
			found.inner[source.Out] = source
			x.searchOn(found, source.Out, seen)
		}
	}
}

// isScore reports whether s is a short reduction in which each read ignores an axis, and so is much smaller than the result.
func isScore(s *ir.Stage) bool {
	if s.Body.HasDots() || s.Body.Unpacks() {
		return false
	}
	spansAll := func(read *ir.Expr) bool { return len(keep(loops(s.Axes), read.Uses)) == len(loops(s.Axes)) }
	return s.Kind == ir.Reduce && !s.Reducer.IsArg() && s.Body.DType().IsFloat() && ir.Volume(s.Over) > 1 && ir.Volume(s.Over) <= maxStreamedDepth &&
		ir.ShapeOf(s.Over).IsFixed() && !slices.ContainsFunc(s.Reads(), spansAll) || s.Kind == ir.Reduce && skewOf(s) != nil
}

// searchOn finds what is made of one of the scores' tensors.
func (x index) searchOn(found *scores, t *ir.Tensor, seen map[*ir.Stage]bool) {
	for _, u := range x.uses[t] {
		switch s := u.stage; {
		case found.derived[s.Out] != nil || slices.Contains(found.readers, s):
		case s.Kind == ir.Map && s.Loop == nil && s.Out.Len() == found.size:
			found.derived[s.Out] = s
			x.searchBack(found, s, loops(s.Axes), seen)
			x.searchOn(found, s.Out, seen)
		default:
			found.readers = append(found.readers, s)
			x.searchBack(found, s, u.read.Vars(), seen)
		}
	}
}

// holdsAny reports whether one of the tensors is among the scores.
func (c *scores) holdsAny(tensors []*ir.Tensor) bool {
	return slices.ContainsFunc(tensors, func(t *ir.Tensor) bool { return c.inner[t] != nil || c.derived[t] != nil })
}

// innerReads returns the reads of the contractions in e.
func (c *scores) innerReads(e *ir.Expr) []*ir.Expr {
	return keep(ir.Nodes(e), func(node *ir.Expr) bool { return c.inner[node.Tensor()] != nil })
}

// inlining returns the rule that replaces reads by the bodies of the stages that pick returns for them, again and again.
func inlining(pick func(read *ir.Expr) *ir.Stage) func(*ir.Expr) *ir.Expr {
	done := map[ir.Key]*ir.Expr{}
	var rule func(*ir.Expr) *ir.Expr
	rule = func(e *ir.Expr) *ir.Expr {
		if !isRead(e) || pick(e) == nil {
			return e
		}
		if done[e.Key()] == nil {
			s := pick(e)
			body := s.Body.Substitute(ir.Bind(s.Axes, e.Indices())).Rewrite(rule)
			done[e.Key()] = within(e, body)
		}
		return done[e.Key()]
	}
	return rule
}

// expand returns e with the derived tensors replaced by their bodies.
func (c *scores) expand(e *ir.Expr) *ir.Expr {
	return e.Rewrite(inlining(func(read *ir.Expr) *ir.Stage { return c.derived[read.Tensor()] }))
}

// shifted takes apart a term exp(score - shift) * rest, which may be guarded. It returns the exponential, or nil.
func shifted(term *ir.Expr, over []*ir.Var) (power *ir.Expr) {
	if _, value, ok := splitGuard(term); ok {
		return shifted(value, over)
	}
	switch args := term.Args(); term.Op() {
	case ir.OpMul:
		return cmp.Or(shifted(args[0], over), shifted(args[1], over))
	case ir.OpDiv:
		return shifted(args[0], over)
	case ir.OpExp:
		if args[0].Op() == ir.OpSub && !usesAny(args[0].Args()[1], over) && usesAny(args[0], over) {
			return term
		}
	}
	return nil
}

// isLinearIn reports whether a term has a power, which shifted found, as a factor and nowhere else.
func isLinearIn(term, power *ir.Expr) bool {
	isPower := func(e *ir.Expr) bool { return e.Key() == power.Key() }
	holders := keep(term.Args(), func(arg *ir.Expr) bool { return arg.Contains(isPower) })
	return isPower(term) || len(holders) == 1 && scalesWith(term, holders[0]) && isLinearIn(holders[0], power)
}

// scalesWith reports whether e is proportional to one of its operands.
func scalesWith(e, operand *ir.Expr) bool {
	_, value, isGuarded := splitGuard(e)
	return e.Op() == ir.OpMul || e.Op() == ir.OpDiv && e.Args()[0] == operand || isGuarded && value == operand
}
