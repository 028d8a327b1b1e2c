// Package devicetest opens the devices that tests run on.
package devicetest

import (
	"testing"

	"github.com/latte/latte/internal/cuda"
	"github.com/latte/latte/internal/offload"
	"github.com/latte/latte/internal/opencl"
	"github.com/latte/latte/internal/testenv"
)

// Backends names those whose devices have memory of their own.
var Backends = []string{"cuda", "opencl"}

// Open returns a device of a back end, or skips the test. CI must have OpenCL, but need have no card.
func Open(t testing.TB, backend string, options offload.Options) *offload.Device {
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

func must(t testing.TB) func(*offload.Device, error) *offload.Device {
	return func(device *offload.Device, err error) *offload.Device {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return device
	}
}
