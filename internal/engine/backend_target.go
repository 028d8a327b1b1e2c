package engine

import (
	"context"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Target is a back end that is ready to compile.
type Target struct {
	Name      string
	Precision string
	// Hardware says what the kernels run on, for people.
	Hardware string
	Threads  int
	// Instances is how many runs at once are worth their memory.
	Instances int

	Backend compiler.Backend
	Device  plan.Device
	// openCL is what Backend knows of an OpenCL device, whose driver may yet ask for smaller groups.
	openCL host.GPU
}

// Float returns the type that the target keeps floating-point values in.
func (t *Target) Float() ir.DType {
	if t.Precision == "fp64" {
		return ir.F64
	}
	return ir.F32
}

// Identity is the same for all targets that can share tuning records.
func (t *Target) Identity() string {
	name := t.Name + ", " + t.Precision + ", " + t.Hardware
	if t.Name == "c" {
		name += ", " + host.Identity()
	}
	return name
}

// Peak returns the target's measured limits.
func (t *Target) Peak(ctx context.Context) (autotune.Peak, error) {
	if t.Backend == nil {
		return autotune.Peak{}, nil // A bundle runs where there may be no compiler to measure with.
	}
	return autotune.Machine{Hardware: t.Identity(), Backend: t.Backend, Device: t.Device, Float: t.Float(), Threads: t.Threads}.Peak(ctx)
}

var tolerances = map[string]struct{ values, gradients float64 }{
	"fp64": {1e-9, 1e-8}, "fp32": {1e-4, 2e-3}, "tf32": {2e-2, 1e-1}, "bf16": {1e-1, 3e-1}, "int8": {values: 1e-1}, "int4": {values: 5e-1},
}

// Tolerance returns the error that the target's precision may cause, relative to the largest element of a result.
func (t *Target) Tolerance() (values, gradients float64) {
	allowed := tolerances[t.Precision]
	return allowed.values, allowed.gradients
}
