package gpu_test

import (
	"strings"
	"testing"

	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestAWideRowIsReadInQuads(t *testing.T) {
	for _, bits := range []int{8, 4} {
		b := ir.NewBuilder(&ir.Program{}, ir.F32)
		y, err := ops.Linear(b, ir.NewTensor(ir.Input, "x", ir.F32, 1, 4096), ir.NewTensor(ir.Param, "w", ir.F32, 7168, 4096), nil)
		if err != nil {
			t.Fatal(err)
		}
		p := b.Program()
		p.Outputs = []ir.Output{{Name: "y", Tensor: y}}
		passes.Quantise(p, bits, func(string) bool { return true })
		planned, err := compiler.Compile(p, cudagen.Backend(host.H100(), "int8"), compiler.Options{Verify: true})
		if err != nil {
			t.Fatal(err)
		}
		source := planned.Kernels[planned.Launches[len(planned.Launches)-1].Kernel].Source
		if !strings.Contains(source, "dp4a") || strings.Contains(source, "uint8_t *") || strings.Count(source, "const int4 q") != 2+bits/2 {
			t.Errorf("%d bits:\n%s", bits, source)
		}
	}
}

func TestOneRowOfQuantisedWeights(t *testing.T) {
	testenv.Long(t)
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			m := machine(t, backend, "fp32", nil)
			judge.RunWithin(t, m, judge.Tolerance(ir.F32), named(judge.ScaledProducts(), "floats"))
			judge.RunWithin(t, m, judge.RoundingTolerance, named(append(judge.RoundedProducts(8), judge.RoundedProducts(4)...), "rows"))
		})
	}
}
