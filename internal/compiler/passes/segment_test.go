package passes_test

import (
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestSegment(t *testing.T) {
	// Each form has the variables of 3 items, 37 updates and 2 features. pick is mostly 0, and sometimes below it.
	forms := map[string]struct {
		shape  []int
		target func(pick ir.Index, k []ir.Index) []ir.Index
	}{
		"table":           {[]int{4, 2}, func(pick ir.Index, k []ir.Index) []ir.Index { return []ir.Index{pick, k[2]} }},
		"lines":           {[]int{2, 3, 4}, func(pick ir.Index, k []ir.Index) []ir.Index { return []ir.Index{k[2], k[0], pick} }},
		"two subscripts":  {[]int{2, 5}, func(pick ir.Index, k []ir.Index) []ir.Index { return []ir.Index{pick, k[2].Add(k[0]).Sub(pick)} }},
		"wider than used": {[]int{4, 3}, func(pick ir.Index, k []ir.Index) []ir.Index { return []ir.Index{pick, k[2]} }},
		"diagonal":        {[]int{2, 3, 2}, func(pick ir.Index, k []ir.Index) []ir.Index { return []ir.Index{k[2], pick, k[2]} }},
	}
	for name, form := range forms {
		for _, method := range []passes.ScatterMethod{passes.Masked, passes.Sorted} {
			for _, reducer := range []ir.Reducer{ir.Sum, ir.Max} {
				t.Run(name+"/"+method.String()+"/"+reducer.String(), func(t *testing.T) {
					e := newExample()
					x, where := e.input("x", 3, 37, 2), e.input("where", 3, 37)
					y := e.Scatter("y", reducer, ir.Dims(form.shape...), x.Lengths(), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
						return form.target(where.At(k[:2]...).Pow(ir.Num(3)).Mul(ir.Num(4)).Index(), k), x.At(k...)
					})
					segment := func(p *ir.Program) {
						passes.Segment(p, func(passes.ScatterForm) passes.ScatterMethod { return method })
					}
					if got := e.after(t, segment, y); strings.Contains(got, "scatter") || strings.Contains(got, "sort") != (method == passes.Sorted) {
						t.Errorf("got\n%s", got)
					}
				})
			}
		}
	}
}

func TestSegmentInALoop(t *testing.T) {
	e := newExample()
	x := e.input("x", 3, 9)
	var y *ir.Tensor
	e.Loop(ir.Fixed(3), false, func(step ir.Index) {
		y = e.Scatter("y", ir.Sum, ir.Dims(3, 4), ir.Dims(9), func(k []ir.Index) ([]ir.Index, *ir.Expr) {
			return []ir.Index{step, x.At(step, k[0]).Mul(ir.Num(4)).Index()}, x.At(step, k[0])
		})
	})
	segment := func(p *ir.Program) {
		passes.Segment(p, func(passes.ScatterForm) passes.ScatterMethod { return passes.Sorted })
	}
	if got := e.after(t, segment, y); strings.Contains(got, "scatter") {
		t.Errorf("got\n%s", got)
	}
}
