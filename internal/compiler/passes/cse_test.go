package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestAStageAfterALoopReadsWhatTheLoopComputed(t *testing.T) {
	e := newExample()
	x := e.input("x", 5, 3)
	var h *ir.Tensor
	e.Loop(ir.Fixed(5), false, func(ir.Index) {
		h = e.state("h", x.Shape(), func(i []ir.Index, before *ir.Expr) *ir.Expr { return before.Add(x.At(i...)) })
		e.apply("inside", h, (*ir.Expr).Tanh)
	})
	y := e.apply("y", e.apply("outside", h, (*ir.Expr).Tanh), (*ir.Expr).Exp)
	e.after(t, func(p *ir.Program) {
		if passes.CSE(p); !strings.Contains(p.String(), "exp(inside[") {
			t.Errorf("y does not read the loop's stage:\n%s", p)
		}
	}, y)
}

func TestEqualStagesAreComputedOnce(t *testing.T) {
	e := newExample()
	x := e.input("x", 4)
	a, b := e.apply("a", x, (*ir.Expr).Exp), e.apply("b", x, (*ir.Expr).Exp)
	y := e.Map("y", ir.Dims(4), func(i []ir.Index) *ir.Expr { return a.At(i...).Mul(b.At(i...)) })
	e.gives(t, passes.CSE, y, "a[i0<4] = exp(x[i0])", "y[i0<4] = (a[i0] * a[i0])")
}
