package gpu_test

import (
	"testing"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

// streamed streams every attention, and leaves the other decisions to choose.
func streamed(choose kernel.Chooser) kernel.Chooser {
	return func(d kernel.Decision) string {
		if d.Kind == "stream" && choose != nil {
			return choose(d)
		}
		return "streamed"
	}
}

func TestAttentions(t *testing.T) {
	for _, backend := range judge.Backends {
		cases := judge.Attentions(0, 30)
		if isSampled(backend) {
			cases = cases[1:2]
		}
		for seed, c := range cases {
			t.Run(backend, func(t *testing.T) {
				t.Parallel()
				float, choose := []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3], []kernel.Chooser{nil, atRandom(seed)}[seed%2]
				judge.RunCases(t, machine(t, backend, "fp32", streamed(choose)), float, []judge.Case{c})
			})
		}
	}
}
