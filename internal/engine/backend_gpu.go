package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/latte/latte/codegen/cl"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
	"github.com/latte/latte/internal/device/host"
)

// gpuInstances lets one call's copies overlap another's kernels. More would only wait for the device.
const gpuInstances = 2

func openCUDA(o backendOptions) (*Target, error) {
	device, err := cuda.Open(gpu.Options{Index: o.Device})
	if err != nil {
		return nil, err
	}
	gpu := device.GPU()
	return &Target{Hardware: gpu.Name, Instances: gpuInstances, Backend: cudagen.Backend(gpu, o.Precision), Device: device}, nil
}

func openOpenCL(o backendOptions) (*Target, error) {
	device, err := opencl.Open(gpu.Options{Index: o.Device})
	if err != nil {
		return nil, err
	}
	gpu := device.GPU()
	switch {
	case gpu.HostCPU && o.Backend == "auto":
		return nil, fmt.Errorf("%s is the CPU, which the c back end uses better", gpu.Name)
	case o.Precision == "fp64" && !gpu.F64:
		return nil, fmt.Errorf("%s has no float64: use the precision fp32", gpu.Name)
	}
	return &Target{Hardware: gpu.Name, Instances: gpuInstances, Backend: cl.Backend(gpu), Device: device, openCL: gpu}, nil
}

// findCUDA names the compiler too if both it and the driver are missing.
func findCUDA(context.Context) ([]Backend, error) {
	compiler, missing := cuda.NVRTCVersion()
	cards, err := cuda.List()
	switch {
	case err != nil && missing != nil:
		return nil, fmt.Errorf("%w; %w", err, missing)
	case err != nil || missing != nil:
		return nil, errors.Join(err, missing)
	}
	devices := make([]Backend, len(cards))
	for i, card := range cards {
		devices[i] = Backend{Index: i, Name: card.Name + ", " + card.Architecture(), Compiler: compiler}
		if opened, err := cuda.Open(gpu.Options{Index: i}); err != nil {
			devices[i].Problem = fmt.Sprintf("%s: %v", card.Name, err)
		} else {
			devices[i].Memory = opened.GPU().FreeMemory
		}
	}
	return devices, nil
}

func findOpenCL(context.Context) (devices []Backend, _ error) {
	gpus, err := opencl.List()
	for i, gpu := range gpus {
		devices = append(devices, Backend{Index: i, Name: gpu.Name, Compiler: "the driver's", Memory: gpu.FreeMemory})
	}
	return devices, err
}

// ForCard returns a target that only generates code, for a card that need not be at hand.
func ForCard(card host.GPU, precision string) *Target {
	return &Target{Name: "cuda", Precision: precision, Hardware: card.Name, Backend: cudagen.Backend(card, precision)}
}
