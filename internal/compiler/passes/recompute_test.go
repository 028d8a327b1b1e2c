package passes_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestRecompute(t *testing.T) {
	const size = 1 << 18
	e := newExample()
	x, z := e.input("x", size), e.input("z", size)
	gate := e.apply("gate", x, (*ir.Expr).Sigmoid)
	both := e.Map("both", x.Lengths(), func(i []ir.Index) *ir.Expr { return gate.At(i...).Mul(z.At(i...)) })
	windowed := e.apply("windowed", gate, (*ir.Expr).Neg)
	y := e.Reduce("y", ir.Sum, x.Lengths(), ir.Dims(2), func(i, k []ir.Index) *ir.Expr { return windowed.At(i[0].Add(k[0])) })
	p := e.Program()
	p.Outputs = []ir.Output{{Name: "y", Tensor: y}, {Name: "twice", Tensor: e.apply("twice", both, (*ir.Expr).Neg)}}
	alone := e.apply("alone", y, (*ir.Expr).Tanh)
	p.Outputs = append(p.Outputs, ir.Output{Name: "last", Tensor: e.apply("last", alone, (*ir.Expr).Neg)})
	passes.Recompute(p, func(*ir.Tensor) bool { return false })
	passes.DeadCode(p)
	var left []string
	for _, s := range p.Stages {
		left = append(left, s.Out.Name())
	}
	if want := []string{"both", "windowed", "y", "twice", "alone", "last"}; !slices.Equal(left, want) || p.Verify() != nil {
		t.Errorf("the stages are %q, want %q", left, want)
	}
}
