package passes_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestACoarseProductRoundsCodesThatEachHaveAScale(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	codes, gains, w := ir.NewTensor(ir.Input, "codes", ir.U8, 3, 64), ir.NewTensor(ir.Param, "gains", ir.F32, 64), ir.NewTensor(ir.Param, "w", ir.F32, 8, 64)
	x := b.Map("x", codes.Lengths(), func(i []ir.Index) *ir.Expr { return codes.At(i...).Cast(ir.F32).Mul(gains.At(i[1])) })
	b.Reduce("y", ir.Sum, ir.Dims(3, 8), ir.Dims(64), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]).Mul(w.At(i[1], k[0])) })
	p := b.Program()
	passes.Quantise(p, 8, func(string) bool { return true })
	passes.Words(p, func(*ir.Tensor) bool { return true }, passes.Multiplier{Op: ir.OpDot, Levels: 127})
	if !slices.ContainsFunc(p.Stages, func(s *ir.Stage) bool { return s.Body.HasDots() }) {
		t.Errorf("it multiplies floats:\n%s", p)
	}
}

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
