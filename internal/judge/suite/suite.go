// Package suite holds the programs that every back end must get right.
package suite

import (
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// Case is a program with values for its inputs and parameters.
type Case struct {
	Name  string
	build func(m *maker)
}

// Build returns the case's program in a float type.
func (c Case) Build(t testing.TB, float ir.DType) (*ir.Program, judge.Values) {
	t.Helper()
	m := &maker{t: t, Builder: ir.NewBuilder(&ir.Program{}, float), values: judge.Values{}}
	c.build(m)
	return m.Program(), m.values
}

// Tolerance is how far results in a float type may be from the evaluator's; see judge.Distance.
func Tolerance(float ir.DType) float64 {
	if float == ir.F64 {
		return 1e-11
	}
	return 1e-4
}

// Run checks each case on the machine, as a subtest.
func Run(t *testing.T, m judge.Machine, float ir.DType, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			p, values := c.Build(t, float)
			if err := m.Agree(p, values, Tolerance(float)); err != nil {
				t.Errorf("%v\n%s", err, p)
			}
		})
	}
}
