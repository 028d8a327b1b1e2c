package suite

import (
	"testing"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
	"github.com/latte/latte/internal/judge/testenv"
)

// This file opens the devices that tests run on.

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
	if cards, err := cuda.List(); len(cards) == 0 {
		t.Skipf("no CUDA device: %v", err)
	}
	return must(t)(cuda.Open(options))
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
