package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestWindowsReadBytesUnlessACopyIsCheaper(t *testing.T) {
	for cacheBytes, want := range map[int]int{0: 3, 1 << 20: 2} {
		p, _ := judge.BetweenProducts()[0].Build(t, ir.F32)
		passes.Windows(p, func(*ir.Tensor) bool { return true }, cacheBytes)
		got := 0
		for _, s := range p.Stages {
			if s.Kind == ir.Reduce && s.Body.Contains(func(e *ir.Expr) bool { return e.DType() == ir.U8 }) {
				got++
			}
		}
		if got != want {
			t.Errorf("with a cache of %d bytes, %d windows read bytes, not %d:\n%s", cacheBytes, got, want, p)
		}
	}
}
