package passes_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestAffineScattersBecomeGathers(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 400 {
		over := []int{1 + r.IntN(7), 1 + r.IntN(4), 1 + r.IntN(3)}
		b := newExample()
		x := b.input("x", over...)
		y := b.Scatter("y", ir.Sum, ir.Dims(1+r.IntN(20), 1+r.IntN(6)), ir.Dims(over...), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			first := k[0].Times(r.IntN(9) - 3).Add(k[1].Times(r.IntN(6) - 2)).Plus(r.IntN(7) - 2)
			return []ir.Index{first, k[2].Times(r.IntN(3)).Plus(r.IntN(2))}, x.At(k...)
		})
		if p := b.after(t, passes.Gather, y); strings.Contains(p, "scatter") {
			t.Fatalf("a scatter is left:\n%s", p)
		}
	}
}

func TestAnyScatterKeepsItsResult(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 400 {
		over := []int{1 + r.IntN(13), 1 + r.IntN(5)}
		b := newExample()
		x := b.input("x", over...)
		y := b.Scatter("y", ir.Sum, ir.Dims(1+r.IntN(9), 1+r.IntN(9)), ir.Dims(over...), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			n := 1 + r.IntN(4)
			parts := []ir.Index{k[0], k[1], k[0].Div(n), k[0].Mod(n), k[0].Add(k[1]), k[0].Times(over[1]).Add(k[1]).Div(n), k[0].Div(n).Times(2).Add(k[1])}
			return []ir.Index{parts[r.IntN(len(parts))], parts[r.IntN(len(parts))]}, x.At(k...)
		})
		b.after(t, passes.Gather, y)
	}
}

func TestOnlyThePartThatIsReachedIsSummed(t *testing.T) {
	e := newExample()
	x := e.input("x", 5, 2)
	y := e.Scatter("y", ir.Sum, ir.Dims(6), x.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) { return []ir.Index{k[1].Plus(4)}, x.At(k...) })
	e.gives(t, passes.Gather, y, "y.part[i0<2] = sum(k0<5) x[k0, i0]", "y[i0<6] = y.part[i0-4]")
}

func TestTheGradientOfAWindowIsAWindow(t *testing.T) {
	e := newExample()
	dy, w := e.input("dy", 6), e.input("w", 3)
	dx := e.Scatter("dx", ir.Sum, ir.Dims(8), ir.Dims(6, 3), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return []ir.Index{k[0].Add(k[1])}, dy.At(k[0]).Mul(w.At(k[1]))
	})
	e.gives(t, func(p *ir.Program) { passes.Gather(p); passes.Simplify(p) }, dx, "dx[i0<8] = sum(k1<3) (dy[i0-k1] * w[k1])")
}

func TestAnyWindowsGradientSumsOnlyItsTaps(t *testing.T) {
	for stride := 1; stride <= 4; stride++ {
		for dilation := 1; dilation <= 6; dilation++ {
			e := newExample()
			dy, w := e.input("dy", 16, 30), e.input("w", 16, 5)
			dx := e.Scatter("dx", ir.Sum, ir.Dims(29*stride+4*dilation-1), ir.Dims(16, 30, 5), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
				return []ir.Index{k[1].Times(stride).Add(k[2].Times(dilation)).Plus(-1)}, dy.At(k[0], k[1]).Mul(w.At(k[0], k[2]))
			})
			terms := 0
			stages := e.after(t, func(p *ir.Program) {
				passes.Gather(p)
				passes.Subpixel(p)
				for _, s := range p.Stages {
					terms += ir.Volume(s.Vars())
				}
			}, dx)
			if terms > 2*16*30*5 {
				t.Errorf("stride %d and dilation %d have %d terms:\n%s", stride, dilation, terms, stages)
			}
		}
	}
}
