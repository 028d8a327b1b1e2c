package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// edges returns a node's number for each of 50 edges. Some are fractions, or no node at all.
func (e *example) edges(dtype ir.DType) *ir.Tensor {
	return e.apply("to", e.input("random", 50), func(x *ir.Expr) *ir.Expr { return x.Mul(ir.Num(90)).Floor().Mul(ir.Num(0.5)).Cast(dtype) })
}

func TestAReductionOverMatchingEdgesScatters(t *testing.T) {
	for _, dtype := range []ir.DType{ir.I64, ir.I32, ir.F64} {
		for _, reducer := range []ir.Reducer{ir.Sum, ir.Max} {
			e := newExample()
			to, x, w := e.edges(dtype), e.input("x", 50, 2), e.input("w", 40)
			y := e.Reduce("y", reducer, ir.Dims(40, 2), ir.Dims(50), func(i, k []ir.Index) *ir.Expr {
				return ir.Select(to.At(k[0]).Equal(ir.Value(i[0].Plus(1))), x.At(k[0], i[1]).Mul(w.At(i[0])), reducer.Identity(ir.F64))
			})
			if stages := e.after(t, passes.Scatter, y); !strings.Contains(stages, "scatter "+reducer.String()+"(i1<2, k0<50)") {
				t.Errorf("no scatter in\n%s", stages)
			}
			finite := e.apply("finite", y, ir.Num(-0.1).Max)
			if err := judge.Gradients(e.Program(), finite, []*ir.Tensor{x, w}, judge.Random(1, e.inputs...)); err != nil {
				t.Errorf("%s of %s: %v", reducer, dtype, err)
			}
		}
	}
}

func TestASumOfOneTermIsARead(t *testing.T) {
	e := newExample()
	label, x := e.edges(ir.I64), e.input("x", 50, 40)
	y := e.Reduce("y", ir.Sum, ir.Dims(50), ir.Dims(40), func(i, k []ir.Index) *ir.Expr {
		return ir.Select(label.At(i[0]).Equal(ir.Value(k[0])), x.At(i[0], k[0]), ir.Num(0))
	})
	if stages := e.after(t, func(p *ir.Program) { passes.Pick(p); passes.Simplify(p) }, y); !strings.HasSuffix(stages, "y[i0<50] = x[i0, to[i0]]") {
		t.Errorf("no plain read in\n%s", stages)
	}
}
