package passes_test

import (
	"math"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// attend adds a softmax of masked products of 32 queries and keys, and its product with the values.
func (e *example) attend(masked func(score *ir.Expr, i []ir.Index) *ir.Expr) (weights, y *ir.Tensor) {
	q, k, v := e.input("q", 32, 4), e.input("k", 32, 4), e.input("v", 32, 3)
	s := e.Reduce("s", ir.Sum, ir.Dims(32, 32), ir.Dims(4), func(i, d []ir.Index) *ir.Expr { return q.At(i[0], d[0]).Mul(k.At(i[1], d[0])) })
	weights, _ = ops.Softmax(e.Builder, e.Map("masked", s.Lengths(), func(i []ir.Index) *ir.Expr { return masked(s.At(i...), i) }), 1)
	return weights, e.Reduce("y", ir.Sum, ir.Dims(32, 3), ir.Dims(32), func(i, j []ir.Index) *ir.Expr { return weights.At(i[0], j[0]).Mul(v.At(j[0], i[1])) })
}

func stream(p *ir.Program) {
	passes.Masks(p)
	passes.Softmax(p)
	passes.DeadCode(p)
	passes.Stream(p, func(passes.Attention) bool { return true })
}

func TestMasksBoundTheKeysOfAStream(t *testing.T) {
	never := ir.Num(math.Inf(-1))
	constant := func(seen func(i, j int) bool) func(*ir.Expr, []ir.Index) *ir.Expr {
		mask := array.New(ir.F64, 32, 32)
		for n := range mask.Len() {
			mask.Set(n, map[bool]float64{false: math.Inf(-1)}[seen(n/32, n%32)])
		}
		tensor := ir.NewConstant("mask", ir.F64, mask.Data, 32, 32)
		return func(s *ir.Expr, i []ir.Index) *ir.Expr { return s.Add(tensor.At(i...)) }
	}
	for want, masked := range map[string]func(*ir.Expr, []ir.Index) *ir.Expr{
		"stream from 0 up to 32:": func(s *ir.Expr, i []ir.Index) *ir.Expr {
			return ir.Select(ir.Value(i[0]).Less(ir.Value(i[1])), ir.Num(-9), s)
		},
		"up to (i0+1):": func(s *ir.Expr, i []ir.Index) *ir.Expr {
			return ir.Select(ir.Value(i[0]).Less(ir.Value(i[1])), never, s)
		},
		"stream from max(0, (i0-3)) up to (i0+1):": constant(func(i, j int) bool { return j <= i && i-j < 4 }),
		"stream from max(0, int64(max.keys[i0]))":  constant(func(i, j int) bool { return i/8 == j/8 }),
	} {
		e := newExample()
		_, y := e.attend(masked)
		if stages := e.after(t, stream, y); !strings.Contains(stages, want) || strings.Count(stages, "stream from") != 1 {
			t.Errorf("not one stream with %q in\n%s", want, stages)
		}
	}
}

func TestScoresThatSomethingElseReadsAreStored(t *testing.T) {
	e := newExample()
	weights, _ := e.attend(func(s *ir.Expr, _ []ir.Index) *ir.Expr { return s })
	if stages := e.after(t, stream, weights); strings.Contains(stages, "stream") {
		t.Errorf("a stream in\n%s", stages)
	}
}

func TestASoftmaxDividesLast(t *testing.T) {
	e := newExample()
	_, y := e.attend(func(s *ir.Expr, _ []ir.Index) *ir.Expr { return s })
	if stages := e.after(t, passes.Softmax, y); !strings.HasSuffix(stages, "y[i0<32, i1<3] = (y.core[i0, i1] / exp_sum[i0])") {
		t.Errorf("no division last in\n%s", stages)
	}
}
