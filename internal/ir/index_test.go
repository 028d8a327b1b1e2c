package ir_test

import (
	"math/rand/v2"
	"testing"

	"github.com/latte/latte/internal/ir"
)

// randomIndex returns an index, and the same arithmetic on plain integers.
func randomIndex(r *rand.Rand, vars []*ir.Var, depth int) (ir.Index, func([]int) int) {
	if depth == 0 {
		n := r.IntN(len(vars))
		return vars[n].Index(), func(values []int) int { return values[n] }
	}
	a, f := randomIndex(r, vars, depth-1)
	n := []int{1, 2, 3, 4, 6, 8, 12}[r.IntN(7)]
	mod := func(x int) int { return (x%n + n) % n }
	switch r.IntN(7) {
	case 0:
		return a.Div(n), func(v []int) int { return (f(v) - mod(f(v))) / n }
	case 1:
		return a.Mod(n), func(v []int) int { return mod(f(v)) }
	case 2:
		return a.Plus(n - 5), func(v []int) int { return f(v) + n - 5 }
	case 3:
		return a.Times(n - 2), func(v []int) int { return f(v) * (n - 2) }
	case 4:
		return a.Div(n).Times(n).Add(a.Mod(n)), f
	}
	b, g := randomIndex(r, vars, r.IntN(depth))
	return a.Times(n).Add(b), func(v []int) int { return f(v)*n + g(v) }
}

func TestNormalFormKeepsValuesAndBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 4000 {
		vars := []*ir.Var{ir.NewVar("a", 1+r.IntN(4)), ir.NewVar("b", 1+r.IntN(13)), ir.NewVar("c", 24)}
		index, plain := randomIndex(r, vars, 1+r.IntN(6))
		low, high := index.Bounds()
		for range 8 {
			values, point := make([]int, len(vars)), map[*ir.Var]ir.Index{}
			for n, v := range vars {
				values[n] = r.IntN(v.Extent())
				point[v] = ir.Fixed(values[n])
			}
			got, want := index.Substitute(point), plain(values)
			if !got.Equal(ir.Fixed(want)) || want < low || want > high {
				t.Fatalf("%s at %v is %s, within %d..%d; want %d", index, values, got, low, high, want)
			}
		}
	}
}

func TestIndexSimplifies(t *testing.T) {
	i, j, lane := ir.NewVar("i", 100).Index(), ir.NewVar("j", 4).Index(), ir.NewVar("l", 8).Index()
	for want, got := range map[string]ir.Index{
		"i":         ir.Flatten(ir.Unflatten(i, []int{5, 4, 5}), []int{5, 4, 5}),
		"j":         i.Times(4).Add(j).Mod(4),
		"i+1":       i.Times(4).Add(j).Plus(4).Div(4),
		"(i/2)":     i.Times(8).Add(lane).Div(16),
		"l+8*(i%2)": i.Times(8).Add(lane).Mod(16),
		"(i/12)":    i.Div(3).Div(4),
		"(i%20)":    i.Div(5).Mod(4).Times(5).Add(i.Mod(5)),
		"0":         ir.NewVar("single", 1).Index(),
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestClampedDataNeedsNoGuard(t *testing.T) {
	x := ir.NewTensor(ir.Input, "x", ir.I64).At()
	if x.Index().Within(10) || !x.Max(ir.Num(0)).Min(ir.Num(9)).Index().Within(10) {
		t.Error("only the clamped subscript should be known to be within 10")
	}
}
