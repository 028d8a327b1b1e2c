package passes_test

import (
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestAnUnrolledLoopHasOneTermForEachTensor(t *testing.T) {
	for name, at := range map[string]func(j int) (row, column int){
		"a row":      func(j int) (int, int) { return 1, j },
		"a grid":     func(j int) (int, int) { return j / 5 * 2, 20 - j%5*3 },
		"a diagonal": func(j int) (int, int) { return j, j },
	} {
		e := newExample()
		x, w := e.input("x", 3, 24), e.input("w", 24, 24)
		y := e.Map("y", ir.Dims(3), func(i []ir.Index) *ir.Expr {
			v := ir.Num(0.5)
			for j := range 24 {
				row, column := at(j)
				v = v.Add(v.Mul(w.At(ir.Fixed(row), ir.Fixed(column))).Add(x.At(i[0], ir.Fixed(j).Sub(i[0]))).Tanh().Mul(ir.Num(0.2)))
			}
			return v
		})
		p, err := judge.WithGradients(e.Program(), y, e.inputs)
		if err == nil {
			err = judge.Gradients(e.Program(), y, e.inputs, judge.Random(1, e.inputs...))
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if len(p.Stages) > 8 {
			t.Errorf("%s: %d stages, want at most 8", name, len(p.Stages))
		}
	}
}
