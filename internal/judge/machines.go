package judge

import (
	"fmt"
	"os"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
)

// Chosen returns the machine that LATTE_TEST_BACKEND names, or else the host, so that one suite judges
// every back end. It has guard bands, and rounds no operand to a narrower type.
func Chosen() (Machine, error) {
	guarded, verified := gpu.Options{Guard: true}, compiler.Options{Verify: true}
	switch name := os.Getenv("LATTE_TEST_BACKEND"); name {
	case "", "c":
		return CPU(cpu.Options{})
	case "cuda":
		device, err := cuda.Open(guarded)
		if err != nil {
			return Machine{}, err
		}
		return Machine{cudagen.Backend(device.GPU(), "fp32"), device, verified}, nil
	case "opencl":
		device, err := opencl.Open(guarded)
		if err != nil {
			return Machine{}, err
		}
		return Machine{cl.Backend(device.GPU()), device, verified}, nil
	default:
		return Machine{}, fmt.Errorf("LATTE_TEST_BACKEND is %q: use c, cuda or opencl", name)
	}
}
