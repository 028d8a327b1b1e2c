package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestWinogradHasFewerProducts(t *testing.T) {
	e := newExample()
	x, w := e.input("x", 3, 6, 6), e.input("w", 5, 3, 3, 3)
	y := e.Reduce("y", ir.Sum, ir.Dims(5, 4, 4), ir.Dims(3, 3, 3), func(i, k []ir.Index) *ir.Expr {
		return x.At(k[0], i[1].Add(k[1]), i[2].Add(k[2])).Mul(w.At(i[0], k[0], k[1], k[2]))
	})
	stages := e.after(t, func(p *ir.Program) { passes.Winograd(p, func(passes.Convolution) int { return 2 }) }, y)
	if want := "y.products[point0<4, point1<4, i0<5, tile<2, tile#2<2] = sum(k0<3) "; !strings.Contains(stages, want) {
		t.Errorf("no %q in\n%s", want, stages)
	}
}
