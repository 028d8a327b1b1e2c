package judge

import (
	"errors"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// Case is one of the suite of programs that every back end must get right, with values for its inputs and parameters.
type Case struct {
	Name  string
	build func(m *maker)
}

// Build returns the case's program in a float type.
func (c Case) Build(t testing.TB, float ir.DType) (*ir.Program, Values) {
	t.Helper()
	m := c.made(t, float)
	return m.Program(), m.calls()[0]
}

func (c Case) made(t testing.TB, float ir.DType) *maker {
	m := &maker{t: t, Builder: ir.NewBuilder(&ir.Program{}, float), values: Values{}}
	c.build(m)
	return m
}

// Tolerance is how far results in a float type may be from the evaluator's; see array.Distance.
func Tolerance(float ir.DType) float64 {
	if float == ir.F64 {
		return 1e-11
	}
	return 1e-4
}

// RunCases checks each case on the machine, as a subtest.
func RunCases(t *testing.T, m Machine, float ir.DType, cases []Case) {
	t.Helper()
	runCases(t, m, float, Tolerance(float), cases)
}

// RunWithin is RunCases in float32, with another tolerance.
func RunWithin(t *testing.T, m Machine, tolerance float64, cases []Case) {
	t.Helper()
	runCases(t, m, ir.F32, tolerance, cases)
}

func runCases(t *testing.T, m Machine, float ir.DType, tolerance float64, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			made := c.made(t, float)
			if err := m.agreeOnEach(made.Program(), tolerance, made.calls()...); err != nil {
				t.Errorf("%v\n%s", err, made.Program())
			}
		})
	}
}

// Equivalent fails the test unless the evaluator gives a program's results after a pass as it did before.
func Equivalent(t testing.TB, before, after *ir.Program, values Values) {
	t.Helper()
	want, wantErr := Evaluate(before, values)
	got, gotErr := Evaluate(after, values)
	if err := errors.Join(wantErr, gotErr); err != nil {
		t.Fatal(err)
	}
	for name := range want {
		if distance, at := array.Distance(got[name].Floats(), want[name].Floats()); !(distance < 1e-10) {
			t.Fatalf("%s is off by %g at element %d\nbefore:\n%safter:\n%s", name, distance, at, before, after)
		}
	}
}
