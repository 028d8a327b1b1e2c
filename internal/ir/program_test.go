package ir_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/ir"
)

func ExampleBuilder() {
	p := &ir.Program{}
	b := ir.NewBuilder(p, ir.F32)
	x, w := ir.NewTensor(ir.Input, "x", ir.F32, 4), ir.NewTensor(ir.Param, "w", ir.F32, 3)
	y := b.Reduce("y", ir.Sum, ir.Dims(4), ir.Dims(3), func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0].Add(k[0]).Plus(-1)).Mul(w.At(k[0]))
	})
	fmt.Print(p)

	given := map[*ir.Tensor][]float64{x: {1, 2, 3, 4}, w: {1, 10, 100}}
	fmt.Println(ir.NewEvaluator(p, func(t *ir.Tensor) []float64 { return given[t] }).Values(y))
	// Output:
	// float32 y[i0<4] = sum(k0<3) (x[i0+k0-1] * w[k0])
	// [210 321 432 43] <nil>
}

func TestEvaluator(t *testing.T) {
	nan := math.NaN()
	x := ir.NewTensor(ir.Input, "x", ir.F32, 5)
	at := func(i []ir.Index) *ir.Expr { return x.At(i[0]) }
	over := func(_, k []ir.Index) *ir.Expr { return x.At(k[0]) }
	for name, c := range map[string]struct {
		build       func(b *ir.Builder) *ir.Tensor
		input, want []float64
	}{
		"the first of tied maxima": {func(b *ir.Builder) *ir.Tensor { return b.Reduce("y", ir.ArgMax, nil, ir.Dims(5), over) }, []float64{1, 7, 7, 0, 7}, []float64{1}},
		"NaN wins":                 {func(b *ir.Builder) *ir.Tensor { return b.Reduce("y", ir.ArgMin, nil, ir.Dims(5), over) }, []float64{1, 0, nan, -9, nan}, []float64{2}},
		"scan":                     {func(b *ir.Builder) *ir.Tensor { return b.Scan("y", ir.Sum, ir.Dims(5), 0, at) }, []float64{1, 2, 3, 4, 5}, []float64{1, 3, 6, 10, 15}},
		"rising":                   {func(b *ir.Builder) *ir.Tensor { return b.Sort("y", ir.ArgMin, ir.Dims(5), 0, at) }, []float64{2, nan, 1, 2, 0}, []float64{4, 2, 0, 3, 1}},
		"falling":                  {func(b *ir.Builder) *ir.Tensor { return b.Sort("y", ir.ArgMax, ir.Dims(5), 0, at) }, []float64{2, nan, 1, 2, 0}, []float64{1, 0, 3, 2, 4}},
		"gather with a fill": {func(b *ir.Builder) *ir.Tensor {
			return b.Map("y", ir.Dims(5), func(i []ir.Index) *ir.Expr { return x.AtOr(9, at(i).Index()) })
		}, []float64{4, -1, 5, nan, 0}, []float64{0, 9, 9, 9, 4}},
		"scatter drops what is outside": {func(b *ir.Builder) *ir.Tensor {
			return b.Scatter("y", ir.Sum, ir.Dims(3), ir.Dims(5), func(k []ir.Index) ([]ir.Index, *ir.Expr) { return []ir.Index{at(k).Index()}, ir.Num(1) })
		}, []float64{2, 2, 0, 3, -1}, []float64{1, 0, 2}},
		"a loop in reverse": {func(b *ir.Builder) *ir.Tensor {
			y := ir.NewTensor(ir.Computed, "y", ir.F32, 5)
			b.Loop(ir.Fixed(5), true, func(step ir.Index) {
				b.Define(y, func(i []ir.Index) *ir.Expr { return y.At(step.Plus(1)).Mul(ir.Num(10)).Add(at(i)) })
			})
			return y
		}, []float64{1, 2, 3, 4, 5}, []float64{54321, 5432, 543, 54, 5}},
	} {
		p := &ir.Program{}
		y := c.build(ir.NewBuilder(p, ir.F32))
		if err := p.Verify(); err != nil {
			t.Fatal(name, err)
		}
		source := func(t *ir.Tensor) []float64 { return map[*ir.Tensor][]float64{x: c.input}[t] }
		got, err := ir.NewEvaluator(p, source).Values(y)
		last, lastErr := ir.NewEvaluator(p, source).Element(y, len(c.want)-1)
		if err != nil || lastErr != nil || !slices.Equal(got, c.want) || last != c.want[len(c.want)-1] {
			t.Errorf("%s: got %v and last element %v (%v, %v), want %v", name, got, last, err, lastErr, c.want)
		}
	}
}

// The stages are longer than a strip and large enough to be shared among cores, and Element takes neither way.
func TestLargeStagesAgreeWithSingleElements(t *testing.T) {
	const rows, columns, taps = 37, 301, 19
	p := &ir.Program{}
	b := ir.NewBuilder(p, ir.F64)
	term := func(row, column, tap ir.Index) *ir.Expr {
		return ir.Value(row.Times(7).Add(column).Add(tap.Times(3)).Mod(11))
	}
	gathered := b.Reduce("gathered", ir.Sum, ir.Dims(rows, columns), ir.Dims(taps), func(i, k []ir.Index) *ir.Expr {
		from := i[1].Sub(k[0])
		return ir.Select(ir.InRange(from, columns), term(i[0], from, k[0]), ir.Num(0))
	})
	scattered := b.Scatter("scattered", ir.Sum, gathered.Lengths(), ir.Dims(rows, columns, taps), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		return []ir.Index{k[0], k[1].Add(k[2])}, term(k[0], k[1], k[2])
	})
	evaluator := ir.NewEvaluator(p, func(*ir.Tensor) []float64 { return nil })
	for _, tensor := range []*ir.Tensor{gathered, scattered} {
		values, err := evaluator.Values(tensor)
		if err != nil {
			t.Fatal(err)
		}
		for position, got := range values {
			if want, err := evaluator.Element(gathered, position); got != want || err != nil {
				t.Fatalf("element %d of %s is %v, want %v (%v)", position, tensor.Name(), got, want, err)
			}
		}
	}
}

func TestPromotion(t *testing.T) {
	of := func(dtype ir.DType) *ir.Expr { return ir.NewTensor(ir.Input, "x", dtype).At() }
	for _, c := range []struct {
		got  *ir.Expr
		want ir.DType
	}{
		{of(ir.F32).Mul(ir.Num(0.5)), ir.F32}, {of(ir.I32).Add(ir.Num(2)), ir.I32}, {of(ir.I64).Mul(ir.Num(0.5)).Add(of(ir.F32)), ir.F32},
		{of(ir.U8).Add(of(ir.I32)), ir.I32}, {of(ir.F32).Add(of(ir.F64)), ir.F64}, {of(ir.F32).Less(of(ir.I64)), ir.Bool},
		{ir.Select(of(ir.Bool), ir.Num(1), ir.Num(0.1)).Mul(of(ir.F32)), ir.F32},
	} {
		if c.got.DType() != c.want {
			t.Errorf("%s is %s, want %s", c.got, c.got.DType(), c.want)
		}
	}
}

func TestVerifyNamesTheMistake(t *testing.T) {
	x := ir.NewTensor(ir.Input, "x", ir.F32, 2, 3)
	vector := func(b *ir.Builder, body func(i ir.Index) *ir.Expr) *ir.Tensor {
		return b.Map("y", ir.Dims(2), func(i []ir.Index) *ir.Expr { return body(i[0]) })
	}
	for want, build := range map[string]func(b *ir.Builder){
		`layer "mine", stage "y": reading "x": 1 subscripts for shape [2 3]`: func(b *ir.Builder) {
			vector(b, func(i ir.Index) *ir.Expr { return x.At(i) })
		},
		"it uses variable stray of another stage": func(b *ir.Builder) {
			vector(b, func(i ir.Index) *ir.Expr { return x.At(i, ir.NewVar("stray", 3).Index()) })
		},
		"no earlier stage defines it": func(b *ir.Builder) {
			vector(b, func(i ir.Index) *ir.Expr { return ir.NewTensor(ir.Computed, "ghost", ir.F32, 2).At(i) })
		},
		"not at a step that has run": func(b *ir.Builder) {
			state := ir.NewTensor(ir.Computed, "state", ir.F32, 4)
			b.Loop(ir.Fixed(4), false, func(step ir.Index) { b.Define(state, func([]ir.Index) *ir.Expr { return state.At(step.Plus(1)) }) })
		},
		"it reduces over [-1], which has a negative size": func(b *ir.Builder) {
			b.Reduce("y", ir.Sum, nil, ir.Dims(-1), func(_, _ []ir.Index) *ir.Expr { return ir.Num(1) })
		},
		"more than 2^40 elements": func(b *ir.Builder) {
			b.Map("y", ir.Dims(1<<30, 1<<30), func([]ir.Index) *ir.Expr { return ir.Num(0) })
		},
		`"x" cannot be updated`: func(b *ir.Builder) {
			b.Program().Updates = []ir.Update{{Target: x, Value: x}}
		},
	} {
		b := ir.NewBuilder(&ir.Program{}, ir.F32)
		b.SetLayer("mine")
		build(b)
		if err := b.Program().Verify(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
