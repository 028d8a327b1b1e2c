package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func inline(p *ir.Program) { passes.Inline(p, func(*ir.Tensor) bool { return false }) }

func TestABroadcastIsRecomputed(t *testing.T) {
	e := newExample()
	x, w := e.input("x", 9, 3), e.input("w", 8, 3)
	d := e.Map("d", ir.Dims(9, 8, 3), func(i []ir.Index) *ir.Expr { return x.At(i[0], i[2]).Sub(w.At(i[1], i[2])) })
	y := e.Reduce("y", ir.Sum, ir.Dims(9, 8), ir.Dims(3), func(i, k []ir.Index) *ir.Expr { return d.At(i[0], i[1], k[0]).Abs() })
	e.gives(t, inline, y, "y[i0<9, i1<8] = sum(k0<3) abs((x[i0, k0] - w[i1, k0]))")
}

func TestWhatAContractionReusesIsStored(t *testing.T) {
	e := newExample()
	a, w := e.apply("a", e.input("x", 9, 3), (*ir.Expr).Exp), e.input("w", 8, 3)
	y := e.Reduce("y", ir.Sum, ir.Dims(9, 8), ir.Dims(3), func(i, k []ir.Index) *ir.Expr { return a.At(i[0], k[0]).Mul(w.At(i[1], k[0])) })
	e.gives(t, inline, y, "a[i0<9, i1<3] = exp(x[i0, i1])", "y[i0<9, i1<8] = sum(k0<3) (a[i0, k0] * w[i1, k0])")
}

func TestShiftedLayersDoNotDoubleTheWork(t *testing.T) {
	e := newExample()
	a, b := e.input("a", 64, 8), e.input("b", 64, 8)
	y := e.Map("decay", ir.Dims(64, 8, 8), func(i []ir.Index) *ir.Expr { return a.At(i[0], i[1]).Mul(b.At(i[0], i[2])).Exp() })
	for shift := 1; shift < 64; shift *= 2 {
		last := y
		y = e.Map("y", y.Lengths(), func(i []ir.Index) *ir.Expr { return last.At(i...).Mul(last.AtOr(1, i[0].Plus(-shift), i[1], i[2])) })
	}
	for stage := range strings.Lines(e.after(t, inline, y)) {
		if calls := strings.Count(stage, "exp("); calls > 4 {
			t.Errorf("%d calls in %s", calls, stage)
		}
	}
}
