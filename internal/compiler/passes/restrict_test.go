package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestOnlyTheRowThatIsReadIsComputed(t *testing.T) {
	e := newExample()
	x := e.input("x", 5, 3)
	keys, queries := e.apply("keys", x, (*ir.Expr).Exp), e.apply("queries", x, (*ir.Expr).Tanh)
	mixed := e.Reduce("mixed", ir.Sum, x.Lengths(), ir.Dims(5), func(i, k []ir.Index) *ir.Expr { return queries.At(i...).Mul(keys.At(k[0], i[1])) })
	y := e.Map("y", ir.Dims(3), func(i []ir.Index) *ir.Expr { return mixed.At(ir.Fixed(4), i[0]) })
	e.gives(t, passes.Restrict, y,
		"keys[i0<5, i1<3] = exp(x[i0, i1])",
		"queries[i0<1, i1<3] = tanh(x[4, i1])",
		"mixed[i0<1, i1<3] = sum(k0<5) (queries[0, i1] * keys[k0, i1])",
		"y[i0<3] = mixed[0, i0]")
}
