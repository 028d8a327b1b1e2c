package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Simplify rewrites each stage by itself. A read outside its tensor gives 0 anyway, so
//
//	y[i] = sum(k<1) select(0 <= i-1 < 8, stop_gradient(x[i-1]), 0)    =>    y[i] = x[i-1]
//
// Afterwards there is no StopGradient, no guard that a read repeats, and no reduction over fewer than two values.
func Simplify(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		s = s.Rewrite(simplifyNode)
		if s.Kind == ir.Reduce && s.Reducer == ir.Sum {
			s.Body = dropGuards(s.Body, factorsIfReads)
		}
		switch count := ir.Volume(s.Over); {
		case s.Kind == ir.Scatter && count == 0:
			s.Axes = ir.NewAxes(s.Out.Lengths(), s.Loop)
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
	}
	return e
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
			for _, test := range conjuncts(read.Tensor().Inside(read.Indices())) {
				implied[test.Key()] = true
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
