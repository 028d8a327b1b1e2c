package passes_test

import (
	"math"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestTheTopFewNeedNoSort(t *testing.T) {
	inf := math.Inf(1)
	for _, order := range []ir.Reducer{ir.ArgMax, ir.ArgMin} {
		for _, keys := range [][]float64{{2, 1, -5, 0.5, 7}, {math.NaN(), inf, -inf}, {math.NaN(), math.NaN(), inf}, {-inf}} {
			e := newExample()
			x := e.apply("keys", e.input("x", 12, 9), func(x *ir.Expr) *ir.Expr {
				var options []*ir.Expr
				for _, key := range keys {
					options = append(options, ir.Num(key))
				}
				return ir.Choose(x.Mul(ir.Num(1000)).Index().Mod(len(keys)), options...)
			})
			ranked := e.Sort("ranked", order, x.Lengths(), 0, func(i []ir.Index) *ir.Expr { return x.At(i...) })
			y := e.Map("y", ir.Dims(6, 9), func(i []ir.Index) *ir.Expr { return ranked.At(i...) })
			if stages := e.after(t, passes.TopK, y); strings.Contains(stages, "sort") {
				t.Errorf("a sort is left:\n%s", stages)
			}
		}
	}
}
