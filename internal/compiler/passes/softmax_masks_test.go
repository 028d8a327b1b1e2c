package passes_test

import (
	"math"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// exported adds an attention of two heads as transformers exports it: a causal mask from constant positions, perhaps
// with the first keys as padding, which leaves their queries none. Weights that are NaN become 0.
func (e *example) exported(masked float64, padded bool) (y *ir.Tensor) {
	q, k, v, padding := e.input("q", 2, 32, 4), e.input("k", 2, 32, 4), e.input("v", 2, 32, 3), e.input("padding")
	numbers := array.New(ir.I64, 32)
	for n := range numbers.Len() {
		numbers.Set(n, float64(n))
	}
	positions := ir.NewConstant("positions", ir.I64, numbers.Data, 32)
	mask := e.Map("mask", ir.Dims(32, 32), func(i []ir.Index) *ir.Expr {
		seen := positions.At(i[1]).LessEq(positions.At(i[0]))
		if padded {
			seen = seen.And(padding.At().Abs().Add(ir.Num(2)).Less(ir.Value(i[1]).Cast(ir.F64)))
		}
		return ir.Select(seen, ir.Num(0), ir.Num(masked))
	})
	s := e.Reduce("s", ir.Sum, ir.Dims(2, 32, 32), ir.Dims(4), func(i, d []ir.Index) *ir.Expr { return q.At(i[0], i[1], d[0]).Mul(k.At(i[0], i[2], d[0])) })
	p, _ := ops.Softmax(e.Builder, e.Map("masked", s.Lengths(), func(i []ir.Index) *ir.Expr { return s.At(i...).Add(mask.At(i[1:]...)) }), 2)
	isNaN := e.apply("isNaN", p, func(x *ir.Expr) *ir.Expr { return x.Equal(x).Not() })
	weights := e.Map("weights", p.Lengths(), func(i []ir.Index) *ir.Expr { return ir.Select(isNaN.At(i...), ir.Num(0), p.At(i...)) })
	return e.Reduce("y", ir.Sum, ir.Dims(2, 32, 3), ir.Dims(32), func(i, j []ir.Index) *ir.Expr {
		return weights.At(i[0], i[1], j[0]).Mul(v.At(i[0], j[0], i[2]))
	})
}

func TestExportedMasksBoundTheKeys(t *testing.T) {
	for _, c := range []struct {
		masked float64
		padded bool
		want   string
	}{
		{math.Inf(-1), false, "up to (i1+1):"},
		{-1e9, false, "up to (i1+1):"},
		{math.Inf(-1), true, "int64(max.keys[])) up to min((i1+1), "},
		{-math.MaxFloat32, true, "stream from max(0, int64(max.keys[i1])) up to "},
	} {
		e := newExample()
		if stages := e.after(t, stream, e.exported(c.masked, c.padded)); !strings.Contains(stages, c.want) || strings.Count(stages, "stream from") != 1 {
			t.Errorf("%v: not one stream with %q in\n%s", c, c.want, stages)
		}
	}
}

func TestRowsWithNoKeyHaveFiniteGradients(t *testing.T) {
	e := newExample()
	y := e.exported(math.Inf(-1), true)
	p, err := judge.WithGradients(e.Program(), y, e.inputs[:3])
	if err != nil {
		t.Fatal(err)
	}
	passes.DeadCode(p)
	results, err := judge.Evaluate(p, judge.Random(1, e.inputs...))
	if err != nil {
		t.Fatal(err)
	}
	for name, result := range results {
		for _, x := range result.Floats() {
			if math.IsNaN(x) {
				t.Fatalf("%s has a NaN", name)
			}
		}
	}
}
