package passes

import "github.com/latte/latte/internal/ir"

// Factor moves out of each reduction what does not belong in it.
//
//	y[i, j] = sum(k) x[i, k] * s[j] / 8    =>    core[i] = sum(k) x[i, k]
//	                                             y[i, j] = core[i] * s[j] / 8
//
// Afterwards a sum has no factor that is the same in all its terms, and a reduction has no axis that its body ignores.
func Factor(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Reduce {
			return false
		}
		body, over, outer := s.Body, s.Over, func(e *ir.Expr) *ir.Expr { return e }
		if s.Reducer == ir.Sum && body.DType().IsFloat() {
			f := factors{over: s.Over, inner: ir.Const(body.DType(), 1), above: ir.Const(body.DType(), 1), below: ir.Const(body.DType(), 1)}
			f.collect(body)
			body, over = f.inner, keep(s.Over, f.inner.Uses)
			repeats := ir.Num(float64(ir.Volume(s.Over) / ir.Volume(over)))
			outer = func(sum *ir.Expr) *ir.Expr { return sum.Mul(f.above.Mul(repeats)).Div(f.below) }
		}
		axes := keep(s.Axes, func(v *ir.Var) bool { return body.Uses(v) || v.Extent() == 1 || s.Loop != nil && v == s.Loop.Step })
		if probe := s.Out.At(ir.Indices(s.Axes)...); len(axes) == len(s.Axes) && outer(probe).Key() == probe.Key() {
			return false
		}
		b.Add("", nil, asMap(s, outer(partial(b, s, "core", axes, over, body))))
		return true
	})
}

// factors sorts a product into inner * above / below, where only inner uses the variables over.
type factors struct {
	over                []*ir.Var
	inner, above, below *ir.Expr
}

func (f *factors) collect(e *ir.Expr) {
	switch args := e.Args(); {
	case !usesAny(e, f.over):
		f.above = f.above.Mul(e)
	case e.Op() == ir.OpNeg:
		f.above = f.above.Neg()
		f.collect(args[0])
	case e.Op() == ir.OpMul && args[0].Key() != args[1].Key():
		f.collect(args[0])
		f.collect(args[1])
	case e.Op() == ir.OpDiv && !usesAny(args[1], f.over):
		f.below = f.below.Mul(args[1])
		f.collect(args[0])
	default:
		f.inner = f.inner.Mul(e)
	}
}
