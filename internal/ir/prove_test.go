package ir_test

import (
	"math/rand/v2"
	"testing"

	"github.com/latte/latte/internal/ir"
)

// world has two sizes, and variables whose limits depend on them. A point gives the sizes first.
type world struct {
	*rand.Rand
	sizes []ir.Index
	vars  []*ir.Var
}

// formula is an index, and the same arithmetic on plain integers.
type formula struct {
	ir.Index
	at func(point []int) int
}

func floorDiv(a, b int) int { return (a - (a%b+b)%b) / b }

func (w *world) size() formula {
	k, a, b := w.IntN(2), 1+w.IntN(3), w.IntN(3)
	return formula{w.sizes[k].Plus(a - 1).Div(a).Plus(b), func(p []int) int { return (p[k]+a-1)/a + b }}
}

func (w *world) formula(depth int) formula {
	if k := w.IntN(len(w.vars) + 1); depth == 0 && k < len(w.vars) {
		return formula{w.vars[k].Index(), func(p []int) int { return p[2+k] }}
	} else if depth == 0 {
		return w.size()
	}
	a, b, n, c := w.formula(depth-1), w.formula(w.IntN(depth)), w.size(), 1+w.IntN(4)
	divisible := a.IsNonNegative()
	switch w.IntN(10) {
	case 0:
		return formula{a.Div(c), func(p []int) int { return floorDiv(a.at(p), c) }}
	case 1:
		return formula{a.Mod(c), func(p []int) int { return a.at(p) - c*floorDiv(a.at(p), c) }}
	case 2:
		return formula{a.Times(c).Plus(c - 3), func(p []int) int { return a.at(p)*c + c - 3 }}
	case 3:
		return formula{a.Min(b.Index), func(p []int) int { return min(a.at(p), b.at(p)) }}
	case 4:
		return formula{a.Max(b.Index), func(p []int) int { return max(a.at(p), b.at(p)) }}
	case 5:
		return formula{a.Mul(n.Index).Add(b.Index), func(p []int) int { return a.at(p)*n.at(p) + b.at(p) }}
	case 6:
		if divisible {
			return formula{a.DivBy(n.Index), func(p []int) int { return a.at(p) / n.at(p) }}
		}
	case 7:
		if divisible {
			return formula{a.ModBy(n.Index), func(p []int) int { return a.at(p) % n.at(p) }}
		}
	}
	return formula{a.Sub(b.Index), func(p []int) int { return a.at(p) - b.at(p) }}
}

// A proof that is wrong removes a guard that was needed. Each is checked at the ends of the limits, and between them.
func TestProofsAndBoundsHoldAtEverySize(t *testing.T) {
	r, proofs := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		w := &world{Rand: r, sizes: []ir.Index{ir.NewSize("m", 1, 9, 4), ir.NewSize("n", 1+r.IntN(3), 20, 8)}}
		limits := []formula{w.size(), w.size()}
		w.vars = []*ir.Var{ir.NewVarBelow("i", limits[0].Index), ir.NewVarBelow("j", limits[1].Index)}
		f, limit := w.formula(1+r.IntN(3)), limits[r.IntN(2)]
		low, high := f.Bounds()
		nonNegative, below := f.IsNonNegative(), limit.Plus(-1).Sub(f.Index).IsNonNegative()
		if nonNegative && low < 0 || below && high >= limit.Extent()/2 {
			proofs++
		}
		between := func(least, most int) int { return []int{least, most, least + r.IntN(most-least+1)}[r.IntN(3)] }
		for range 12 {
			p := []int{between(w.sizes[0].Bounds()), between(w.sizes[1].Bounds())}
			p = append(p, between(0, limits[0].at(p)-1), between(0, limits[1].at(p)-1))
			size := func(s *ir.Size) int { return p[map[string]int{"m": 0, "n": 1}[s.Name()]] }
			got, want := f.Substitute(ir.Bind(w.vars, ir.Dims(p[2:]...))).Given(size), f.at(p)
			switch greatest := f.Greatest().Given(size); {
			case !got.Equal(ir.Fixed(want)) || want < low || want > high || want > greatest.Offset():
				t.Fatalf("%s at %v is %s, within %d..%d and at most %s; want %d", f.Index, p, got, low, high, greatest, want)
			case nonNegative && want < 0, below && want >= limit.at(p):
				t.Fatalf("%s at %v is %d, but was proved not negative (%t) or below %s (%t)", f.Index, p, want, nonNegative, limit.Index, below)
			}
		}
	}
	if proofs < 200 {
		t.Errorf("only %d proofs needed more than the bounds", proofs)
	}
}

// The quotient is inside the minimum, and so must be eliminated after it.
func TestTheLastVectorOfAnAxisNeedsNoGuard(t *testing.T) {
	n := ir.NewSize("n", 2, 60, 15)
	done := n.Div(32).Times(32)
	lane := ir.NewVarBelow("lane", n.Sub(done).Min(ir.Fixed(16)))
	if inside := ir.Below(done.Add(lane.Index()), n); !inside.Is(1) {
		t.Errorf("it has the guard %s", inside)
	}
}
