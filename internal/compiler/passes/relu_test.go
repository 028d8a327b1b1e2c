package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

func TestAReLUFollowsItsPool(t *testing.T) {
	e := newExample()
	r := e.apply("r", e.input("x", 8), ops.ReLU)
	y := e.Reduce("y", ir.Max, ir.Dims(4), ir.Dims(2), func(i, k []ir.Index) *ir.Expr { return r.At(i[0].Times(2).Add(k[0])) })
	e.gives(t, passes.SinkReLU, y, "y.pooled[i0<4] = max(k0<2) x[2*i0+k0]", "y[i0<4] = max(0, y.pooled[i0])")
}
