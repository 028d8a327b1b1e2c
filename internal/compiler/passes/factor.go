package passes

import "github.com/latte/latte/internal/ir"

// Factor moves out of each reduction what does not belong in it.
//
//	y[i, j] = sum(k) x[i, k] * s[j] / 8    =>    core[i] = sum(k) x[i, k]
//	                                             y[i, j] = core[i] * s[j] / 8
//
// Afterwards a sum has no factor or guard that is the same in all its terms, and a reduction has no axis that its body ignores.
func Factor(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool { return s.Kind == ir.Reduce && factor(b, s, false) })
}

// factor adds the stages that stand for a reduction, unless it has nothing to move out. With
// eager, factors leave the guards that pick terms too, which is sound only if they are finite where all of those fail.
func factor(b *ir.Builder, s *ir.Stage, eager bool) bool {
	body, over, moved, outer := s.Body, s.Over, false, func(e *ir.Expr) *ir.Expr { return e }
	if s.Reducer == ir.Sum && body.DType().IsFloat() {
		f := factorsOf(body, s.Over, eager)
		body, over = f.inner, keep(s.Over, f.inner.Uses)
		repeats := ir.Value(ir.ShapeOf(keep(s.Over, func(v *ir.Var) bool { return !f.inner.Uses(v) })).Len()).Cast(body.DType())
		moved = !f.guard.Is(1) || !f.above.Mul(repeats).Is(1) || !f.below.Is(1)
		for _, v := range s.Over { // an empty sum is 0, whatever its factors
			f.guard = f.guard.And(ir.Below(ir.Index{}, v.Size()))
		}
		outer = func(sum *ir.Expr) *ir.Expr { return guarded(f.guard, sum.Mul(f.above.Mul(repeats)).Div(f.below)) }
	}
	axes := keep(s.Axes, func(v *ir.Var) bool { return body.Uses(v) || v.Extent() == 1 || s.Loop != nil && v == s.Loop.Step })
	if len(axes) == len(s.Axes) && !moved {
		return false
	}
	b.Add("", nil, asMap(s, outer(partial(b, s, "core", axes, over, body))))
	return true
}

// factors sorts a product into inner * above / below where guard holds. Only inner uses the variables over.
type factors struct {
	over                       []*ir.Var
	eager                      bool
	inner, above, below, guard *ir.Expr
}

func factorsOf(product *ir.Expr, over []*ir.Var, eager bool) *factors {
	one := ir.Const(product.DType(), 1)
	f := &factors{over: over, eager: eager, inner: one, above: one, below: one, guard: always}
	f.collect(product)
	return f
}

func (f *factors) collect(e *ir.Expr) {
	condition, value, isGuarded := splitGuard(e)
	switch args := e.Args(); {
	case !usesAny(e, f.over):
		f.above = f.above.Mul(e)
	case isGuarded && !usesAny(condition, f.over):
		f.guard = f.guard.And(condition)
		f.collect(value)
	case isGuarded && f.eager:
		others := f.inner
		f.inner = ir.Const(e.DType(), 1)
		f.collect(value)
		f.inner = others.Mul(guarded(condition, f.inner))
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
