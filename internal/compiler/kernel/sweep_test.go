package kernel

import (
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// decaying returns a builder with a loop from the end, h[t, i, n] = 0.5 * h[t+lag, i, n+shift] + x[t, i].
func decaying(lag, shift int) (b *ir.Builder, h *ir.Tensor) {
	b, h = ir.NewBuilder(&ir.Program{}, ir.F32), ir.NewTensor(ir.Computed, "h", ir.F32, 9, 5, 2)
	x := ir.NewTensor(ir.Input, "x", ir.F32, 9, 5)
	b.Loop(ir.Fixed(9), true, func(ir.Index) {
		b.Define(h, func(i []ir.Index) *ir.Expr {
			return h.AtOr(3, i[0].Plus(lag), i[1], i[2].Plus(shift)).Mul(ir.Num(0.5)).Add(x.At(i[0], i[1]))
		})
	})
	return b, h
}

func TestALoopAndItsReaderAreOneSweep(t *testing.T) {
	b, h := decaying(2, 0)
	u := fuse(t, b, b.Map("y", ir.Dims(5, 9, 2), func(i []ir.Index) *ir.Expr { return h.At(i[1], i[0], i[2]).Tanh() }))
	holds(t, u, "r1[] = from 3, r0[]", "y[i0, -k0+8, i1] = tanh(")
	if len(u.Kernels) != 1 || len(u.Kernels[0].Stores) != 1 {
		t.Errorf("want one kernel that stores y alone:\n%s", u)
	}
}

func TestRowsThatMeetStayInTheirLoop(t *testing.T) {
	b, h := decaying(1, 1)
	holds(t, fuse(t, b, h), "in a loop of t<9")
}

func TestOnlyStepsThatAreDoneWithAreOverlaid(t *testing.T) {
	for lag, overlaid := range map[int]bool{1: true, 2: false} {
		b, h := ir.NewBuilder(&ir.Program{}, ir.F32), ir.NewTensor(ir.Computed, "h", ir.F32, 9, 4)
		var sums, y *ir.Tensor
		b.Loop(ir.Fixed(9), false, func(ir.Index) {
			sums = b.Reduce("sums", ir.Sum, h.Lengths(), ir.Dims(4), func(i, k []ir.Index) *ir.Expr { return h.AtOr(1, i[0].Plus(-lag), k[0].Add(i[1])) })
			y = b.Map("y", h.Lengths(), func(i []ir.Index) *ir.Expr { return sums.At(i[0], i[1].Plus(1)) })
			b.Define(h, func(i []ir.Index) *ir.Expr { return sums.At(i[0], i[1].Plus(-1)) })
		})
		u := fuse(t, b, y)
		u.OverlaySteps()
		holds(t, u)
		if u.Layout(sums).Size != 4 || (u.Layout(h).Size == 4) != overlaid || u.Layout(y).Size != 36 {
			t.Errorf("with a lag of %d:\n%s", lag, u)
		}
	}
}

func TestASweepSumsAcrossItsStates(t *testing.T) {
	b, h := decaying(1, 0)
	u := fuse(t, b, b.Reduce("y", ir.Sum, ir.Dims(9, 5), ir.Dims(2), func(i, k []ir.Index) *ir.Expr { return h.At(i[0], i[1], k[0]) }))
	if k := u.Kernels[0]; len(u.Kernels) != 1 || len(k.Stores) != 1 || len(k.Reductions) != 2 {
		t.Errorf("want one kernel that carries both states, and stores y alone:\n%s", u)
	}
}

func TestASweepSumsAlongItsSteps(t *testing.T) {
	b, h := decaying(1, 0)
	u := fuse(t, b, b.Reduce("y", ir.Sum, ir.Dims(2), ir.Dims(9, 5), func(i, k []ir.Index) *ir.Expr { return h.At(k[0], k[1], i[0]) }))
	if stores := u.Kernels[0].Stores; len(u.Kernels) != 2 || len(stores) != 1 || stores[0].Tensor.Len() != 10 {
		t.Errorf("want a sweep that stores one total for each row, and their sum:\n%s", u)
	}
}

func TestTheVerifierRefusesBrokenSweeps(t *testing.T) {
	for want, damage := range map[string]func(k *Kernel){
		"exactly one loop":       func(k *Kernel) { k.Axes, k.Over = k.Axes[1:], append(k.Over, k.Axes[0]) },
		"does not start":         func(k *Kernel) { k.Reductions[0].Start = nil },
		"reads it back":          func(k *Kernel) { k.Reductions[0].Body = k.Stores[0].Tensor.At(k.Stores[0].At...) },
		"store one element":      func(k *Kernel) { k.Stores[0].At[0] = ir.Fixed(0) },
		"no earlier kernel stor": func(k *Kernel) { k.Reductions = nil },
	} {
		b, h := decaying(1, 0)
		u := fuse(t, b, h)
		damage(u.Kernels[0])
		testenv.WantError(t, u.Verify(), want)
	}
}
