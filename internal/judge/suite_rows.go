package judge

import (
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// ShortRows returns reductions along many short rows, whose numbers and lengths leave lanes idle.
func ShortRows() []Case {
	return []Case{
		{"one query", func(m *maker) {
			heads := ir.Shape{ir.Fixed(1), ir.Fixed(2), m.size(1, 49, 40), ir.Fixed(40)}
			rows := func() *ir.Tensor {
				all := m.input(heads.Extents()...)
				return m.Map("rows", heads, ops.ElementsOf(all))
			}
			attended, err := ops.Attend(m.Builder, m.input(1, 4, 1, 40), rows(), rows(), ops.Attention{})
			m.output(m.must(attended.Output, err))
		}},
		{"several at once", func(m *maker) {
			special := func(n int) float64 { return []float64{math.NaN(), math.Inf(1), math.Sin(float64(n))}[min(n%301, 2)] }
			for _, x := range []*ir.Tensor{m.given(m.Float(), special, 33, 35), m.cycling(ir.I32, []float64{3, -7, 11, 0, 2}, 29, 32)} {
				for _, reducer := range []ir.Reducer{ir.Sum, ir.Max, ir.Min} {
					m.output(m.must(ops.Reduce(m.Builder, reducer, x, []int{1}, false)))
				}
			}
		}},
	}
}
