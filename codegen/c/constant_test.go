package c_test

import (
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestKernelsThatDifferOnlyInConstantsAreNotShared(t *testing.T) {
	p := &ir.Program{}
	b := ir.NewBuilder(p, ir.F32)
	for name, values := range map[string][]float32{"a": {1, 2, 3, 4, 5, 6}, "b": {7, 8, 9, 10, 11, 12}} {
		table := ir.NewConstant("table", ir.F32, array.Bytes(values), 3, 2)
		column := b.Map("column", ir.Dims(3), func(i []ir.Index) *ir.Expr { return table.At(i[0], ir.Fixed(1)) })
		p.Outputs = append(p.Outputs, ir.Output{Name: name, Tensor: column})
	}
	succeed(t, ownMachine(t).Agree(p, judge.Values{}, 1e-6))
}
