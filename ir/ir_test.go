package ir_test

import (
	"math"
	"slices"
	"testing"

	internalir "github.com/latte/latte/internal/ir"
	"github.com/latte/latte/ir"
)

// evaluate returns the tensor that build makes of the vector 3, 1, 2.5.
func evaluate(t *testing.T, build func(b *ir.Builder, x *ir.Tensor) *ir.Tensor) []float64 {
	t.Helper()
	p, x := &internalir.Program{}, internalir.NewTensor(internalir.Input, "x", ir.F32, 3)
	y := build((*ir.Builder)(internalir.NewBuilder(p, ir.F32)), x)
	if err := p.Verify(); err != nil {
		t.Fatal(err)
	}
	given := map[*ir.Tensor][]float64{x: {3, 1, 2.5}}
	values, err := internalir.NewEvaluator(p, func(t *ir.Tensor) []float64 { return given[t] }).Values(y)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestStages(t *testing.T) {
	for name, c := range map[string]struct {
		build func(b *ir.Builder, x *ir.Tensor) *ir.Tensor
		want  []float64
	}{
		"reduce": {func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			return b.Reduce("y", ir.Sum, []int{3}, []int{2}, func(i, k []ir.Index) *ir.Expr { return x.At(i[0].Add(k[0])) })
		}, []float64{4, 3.5, 2.5}},
		"scatter": {func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			return b.Scatter("y", ir.Sum, []int{3}, []int{3}, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
				return []ir.Index{x.At(k...).Index()}, ir.Num(1)
			})
		}, []float64{0, 1, 1}},
		"scan": {func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			return b.Scan("y", ir.Product, []int{3}, 0, func(i []ir.Index) *ir.Expr { return x.At(i...) })
		}, []float64{3, 3, 7.5}},
		"sort": {func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			return b.Sort("y", ir.ArgMin, []int{3}, 0, func(i []ir.Index) *ir.Expr { return x.At(i...) })
		}, []float64{1, 2, 0}},
		"loop": {func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			state := b.Declare("state", b.Float(), 3)
			b.Loop(3, true, func(step ir.Index) {
				b.Define(state, func(i []ir.Index) *ir.Expr { return state.At(step.Plus(1)).Mul(ir.Num(2)).Add(x.At(i...)) })
			})
			return state
		}, []float64{15, 6, 2.5}},
	} {
		if got := evaluate(t, c.build); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestFunctions(t *testing.T) {
	const x = 2.5
	for name, c := range map[string]struct {
		f    func(*ir.Expr) *ir.Expr
		want float64
	}{
		"Sign": {(*ir.Expr).Sign, 1}, "Ceil": {(*ir.Expr).Ceil, 3}, "Round": {(*ir.Expr).Round, 2},
		"Expm1": {(*ir.Expr).Expm1, math.Expm1(x)}, "Log1p": {(*ir.Expr).Log1p, math.Log1p(x)}, "Erf": {(*ir.Expr).Erf, math.Erf(x)},
		"Sin": {(*ir.Expr).Sin, math.Sin(x)}, "Cos": {(*ir.Expr).Cos, math.Cos(x)}, "Atan": {(*ir.Expr).Atan, math.Atan(x)},
		"Rem": {func(e *ir.Expr) *ir.Expr { return e.Neg().Rem(ir.Num(2)) }, -0.5},
	} {
		got := evaluate(t, func(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
			return b.Map("y", nil, func([]ir.Index) *ir.Expr { return c.f(x.At(ir.Fixed(2))) })
		})
		if got[0] != c.want {
			t.Errorf("%s: got %v, want %v", name, got[0], c.want)
		}
	}
}
