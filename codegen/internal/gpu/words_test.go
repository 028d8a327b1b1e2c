package gpu_test

import (
	"testing"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestOneRowOfQuantisedWeights(t *testing.T) {
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			m := machine(t, backend, "fp32", nil)
			judge.RunWithin(t, m, judge.Tolerance(ir.F32), named(judge.ScaledProducts(), "floats"))
			judge.RunWithin(t, m, judge.RoundingTolerance, named(append(judge.RoundedProducts(8), judge.RoundedProducts(4)...), "rows"))
		})
	}
}
