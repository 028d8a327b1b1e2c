package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

type fullDevice struct{}

func (fullDevice) Load(context.Context, *plan.Plan) (plan.Executable, error) {
	return nil, fmt.Errorf("%w: the card is full", gpu.ErrMemory)
}

func TestOnlyAutoLeavesADeviceThatIsFull(t *testing.T) {
	build := func(backend string) (warning string, _ error) {
		j, err := NewJob(GEMM(2, 3, 4), Settings{Warn: func(message string) { warning = message }})
		if err != nil {
			t.Fatal(err)
		}
		j.Backend, j.Target.Name, j.Target.Device = backend, "cuda", fullDevice{}
		step, err := j.Step(t.Context(), false)
		if err == nil {
			_, err = step.Build(t.Context())
		}
		return warning, errors.Join(err, j.Close())
	}
	if warning, err := build("auto"); err != nil || !strings.Contains(warning, "not using cuda: too little device memory") {
		t.Errorf("auto warned %q, and gave %v", warning, err)
	}
	_, err := build("cuda")
	testenv.WantError(t, err, "the card is full")
}

// shortOfRegisters is a driver that allows every kernel only small groups.
type shortOfRegisters struct{ plan.Device }

func (d shortOfRegisters) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	for _, k := range p.Kernels {
		if k.Threads > 24 {
			return nil, &gpu.GroupSizeError{Threads: k.Threads, Limit: 24}
		}
	}
	return d.Device.Load(ctx, p)
}

func TestGroupsShrinkToWhatTheDriverAllows(t *testing.T) {
	j, err := NewJob(GEMM(64, 64, 64), Settings{Backend: "opencl"})
	testenv.Require(t, err)
	j.Target.Device = shortOfRegisters{j.Target.Device}
	step, err := j.Step(t.Context(), false)
	if err == nil {
		_, err = step.Build(t.Context())
	}
	if err := errors.Join(err, j.Close()); err != nil || j.Target.openCL.MaxThreads != 24 {
		t.Errorf("groups have up to %d threads: %v", j.Target.openCL.MaxThreads, err)
	}
}
