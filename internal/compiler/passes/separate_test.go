package passes_test

import (
	"math"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestOverlappingWindowsAreReducedAnAxisAtATime(t *testing.T) {
	for stride, want := range map[int][]string{
		1: {"y.part[i0<10, i1<10] = max(k1<5) x[i0, i1+k1-2 else -Inf]", "y[i0<10, i1<10] = max(k0<5) y.part[i0+k0-2, i1 else -Inf]"},
		5: {"y[i0<2, i1<2] = max(k0<5, k1<5) x[5*i0+k0-2, 5*i1+k1-2 else -Inf]"},
	} {
		e := newExample()
		x := e.input("x", 10, 10)
		y := e.Reduce("y", ir.Max, ir.Dims(10/stride, 10/stride), ir.Dims(5, 5), func(i, k []ir.Index) *ir.Expr {
			return x.AtOr(math.Inf(-1), i[0].Times(stride).Add(k[0]).Plus(-2), i[1].Times(stride).Add(k[1]).Plus(-2))
		})
		e.gives(t, passes.Separate, y, want...)
	}
}
