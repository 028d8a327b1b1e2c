package passes_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestEveryProductOfCodesBecomesOneOfWords(t *testing.T) {
	isPlainProduct := func(s *ir.Stage) bool {
		return s.Kind == ir.Reduce && s.Body.Op() == ir.OpMul && !s.Body.HasDots() && !s.Body.Unpacks()
	}
	for _, op := range []ir.Op{ir.OpDot, ir.OpDotSigned} {
		for _, c := range append(judge.IntegerProducts(), judge.ScaledProducts()...) {
			before, values := c.Build(t, ir.F32)
			after := &ir.Program{Stages: before.Stages, Outputs: before.Outputs}
			passes.Words(after, func(*ir.Tensor) bool { return true }, passes.Multiplier{Op: op})
			if judge.Equivalent(t, before, after, values); slices.ContainsFunc(after.Stages, isPlainProduct) {
				t.Errorf("%s, with %s:\n%s", c.Name, op, after)
			}
		}
	}
}
