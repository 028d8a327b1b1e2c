package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestSharedFunctionsLeaveALoop(t *testing.T) {
	e := newExample()
	x, w := e.input("x", 5, 3), e.input("w", 4)
	var h *ir.Tensor
	e.Loop(ir.Fixed(5), false, func(ir.Index) {
		h = e.state("h", []int{5, 3, 4}, func(i []ir.Index, before *ir.Expr) *ir.Expr {
			guarded := ir.Select(ir.Num(0).Less(w.At(i[2])), w.At(i[2]).Log(), ir.Num(0))
			return x.At(i[0], i[1]).Sigmoid().Mul(w.At(i[2])).Exp().Mul(before.Tanh()).Add(guarded)
		})
	})
	first, rest, _ := strings.Cut(e.after(t, passes.Hoist, h), "\n")
	if !strings.Contains(first, "= sigmoid(x[") || strings.Contains(rest, "sigmoid(") || strings.Count(rest, " = ") != 1 {
		t.Errorf("want the sigmoid alone before the loop, got\n%s\n%s", first, rest)
	}
}
