package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestCommonFactorsLeaveASum(t *testing.T) {
	e := newExample()
	x, s := e.input("x", 4, 5), e.input("s", 3)
	y := e.Reduce("y", ir.Sum, ir.Dims(4, 3), ir.Dims(5), func(i, k []ir.Index) *ir.Expr { return x.At(i[0], k[0]).Mul(s.At(i[1])).Div(ir.Num(8)) })
	e.gives(t, passes.Factor, y, "y.core[i0<4] = sum(k0<5) x[i0, k0]", "y[i0<4, i1<3] = ((y.core[i0] * s[i1]) / 8)")
}
