package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// simplify rewrites each stage by itself. Afterwards there is no StopGradient,
// no guard that a read repeats, and no reduction over fewer than two values.
func simplify(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		s = s.Rewrite(simplifyNode)
		if s.Kind == ir.Reduce && s.Reducer == ir.Sum {
			s.Body = dropGuards(s.Body, factorsIfReads)
		}
		switch count := ir.Volume(s.Over); {
		case s.Kind == ir.Scatter && count == 0:
			s.Axes = ir.NewAxes(s.Out.Shape(), s.Loop)
			*s = asMap(s, s.Reducer.Identity(s.Out.DType()))
		case s.Kind != ir.Reduce:
		case count <= 1 && s.Reducer.IsArg():
			*s = asMap(s, ir.Num(0))
		case count == 0:
			*s = asMap(s, s.Reducer.Identity(s.Out.DType()))
		case count == 1:
			*s = asMap(s, s.Body)
		}
		b.Add("", nil, *s)
		return true
	})
}

func simplifyNode(e *ir.Expr) *ir.Expr {
	switch args := e.Args(); e.Op() {
	case ir.OpStopGradient:
		return args[0]
	case ir.OpSelect:
		return dropGuards(e, func(then *ir.Expr) []*ir.Expr { return []*ir.Expr{then} })
	case ir.OpDiv:
		if args[1].Op() == ir.OpConst && e.DType().IsFloat() && mayInvert(args[0], args[1].Number()) {
			return args[0].Mul(ir.Num(1 / args[1].Number()))
		}
	}
	return e
}

// mayInvert reports whether a product, ten times cheaper, may stand for a division. It costs half a unit in
// the last place unless the divisor is a power of two. Quotients of integers must stay exact, since rounding may follow.
func mayInvert(dividend *ir.Expr, divisor float64) bool {
	if inRange := math.Abs(math.Log2(math.Abs(divisor))) < 100; !inRange {
		return false
	}
	if fraction, _ := math.Frexp(1 / divisor); math.Abs(fraction) == 0.5 {
		return true
	}
	return divisor != math.Trunc(divisor) && !dividend.Contains(func(e *ir.Expr) bool { return !e.DType().IsFloat() })
}

// dropGuards removes from select(guard, then, constant) the range tests that
// one of the deciding reads of then makes anyway, with that constant as its fill.
func dropGuards(e *ir.Expr, deciding func(then *ir.Expr) []*ir.Expr) *ir.Expr {
	if e.Op() != ir.OpSelect || e.Args()[2].Op() != ir.OpConst {
		return e
	}
	then, otherwise := e.Args()[1], e.Args()[2]
	implied := map[ir.Key]bool{}
	for _, read := range deciding(then) {
		if read.Op() == ir.OpRead && read.Number() == otherwise.Number() && (read == then || otherwise.Is(0)) {
			for d, i := range read.Indices() {
				implied[ir.InRange(i, read.Tensor().Dim(d)).Key()] = true
			}
		}
	}
	guard := always
	for _, test := range conjuncts(e.Args()[0]) {
		if !implied[test.Key()] {
			guard = guard.And(test)
		}
	}
	return ir.Select(guard, then, otherwise)
}

// factorsIfReads returns the factors of a product of reads. In a sum, a zero
// factor stands for a missing term, as it does in a padded convolution.
func factorsIfReads(e *ir.Expr) []*ir.Expr {
	if e.Op() != ir.OpMul || slices.ContainsFunc(e.Args(), func(factor *ir.Expr) bool { return factor.Op() != ir.OpRead }) {
		return nil
	}
	return e.Args()
}

// removeDead drops the stages that no result needs.
func removeDead(p *ir.Program) {
	needed := Needed(p)
	p.Stages = keep(p.Stages, func(s *ir.Stage) bool { return needed[s.Out] })
}
