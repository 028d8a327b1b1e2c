package gpu_test

import (
	"testing"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
)

func TestLoops(t *testing.T) {
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			cases := judge.Loops()
			if isSlow(t, backend) {
				cases = named(cases, "carried", "selective")
			}
			judge.RunCases(t, machine(t, backend, "fp32", nil), ir.F32, cases)
		})
	}
}

func TestLoopsCompileWithNVRTC(t *testing.T) {
	for _, c := range named(judge.Loops(), "carried", "selective") {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			p, _ := c.Build(t, ir.F32)
			compileForCard(t, p, host.H100(), "fp32")
		})
	}
}
