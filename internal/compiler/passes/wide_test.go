package passes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/ir"
)

func TestAWideSumIsCut(t *testing.T) {
	e := newExample()
	y := e.Map("y", ir.Dims(2), func(i []ir.Index) *ir.Expr {
		sum := ir.Num(0)
		for n := range 100 {
			sum = sum.Add(e.input(fmt.Sprint("x", n), 2).At(i...))
		}
		return sum
	})
	for stage := range strings.Lines(e.after(t, passes.SplitWide, y)) {
		if reads := strings.Count(stage, "[i0]"); reads > 33 {
			t.Errorf("a stage reads %d tensors", reads)
		}
	}
}
