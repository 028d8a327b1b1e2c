package judge

import (
	"fmt"
	"os"
	"testing"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
	"github.com/latte/latte/internal/judge/testenv"
)

// Chosen returns the machine that LATTE_TEST_BACKEND names, or else the host, so that one suite judges
// every back end. It has guard bands, and rounds no operand to a narrower type.
func Chosen() (Machine, error) {
	guarded, verified := gpu.Options{Guard: true}, compiler.Options{Verify: true}
	switch name := os.Getenv("LATTE_TEST_BACKEND"); name {
	case "", "c":
		return CPU(cpu.Options{})
	case "cuda":
		device, err := openCUDA(guarded)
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

// Backends names those whose devices have memory of their own.
var Backends = []string{"cuda", "opencl"}

// OpenDevice returns a device of a back end, or skips the test. CI must have OpenCL, but need have no card.
func OpenDevice(t testing.TB, backend string, options gpu.Options) *gpu.Device {
	t.Helper()
	if backend == "opencl" {
		_, err := opencl.List()
		testenv.Require(t, err)
		return must(t)(opencl.Open(options))
	}
	if cards, err := cuda.List(); len(cards) == 0 && !isEmulated() {
		t.Skipf("no CUDA device: %v", err)
	}
	return must(t)(openCUDA(options))
}

// isEmulated reports whether LATTE_TEST_EMULATE asks for the emulator in place of a card. That needs g++ on x86-64.
func isEmulated() bool { return os.Getenv("LATTE_TEST_EMULATE") != "" }

func openCUDA(options gpu.Options) (*gpu.Device, error) {
	if isEmulated() {
		return gpu.New(theEmulator, options)
	}
	return cuda.Open(options)
}

func must(t testing.TB) func(*gpu.Device, error) *gpu.Device {
	return func(device *gpu.Device, err error) *gpu.Device {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return device
	}
}
