package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// backends lists the back ends in the order in which "auto" tries them. A new one is added here.
var backends = []struct {
	name string
	// precisions lists those that it accepts, the default first.
	precisions []string
	open       func(o backendOptions) (*Target, error)
	devices    func(ctx context.Context) ([]Backend, error)
}{
	{name: "cuda", precisions: []string{"tf32", "bf16", "fp32", "fp64", "int8", "int4"}, open: openCUDA, devices: findCUDA},
	{name: "opencl", precisions: []string{"fp32", "fp64", "int8", "int4"}, open: openOpenCL, devices: findOpenCL},
	{name: "c", precisions: []string{"fp32", "fp64", "bf16", "int8", "int4"}, open: openCPU, devices: findCPU},
}

// backendOptions say which back end to open. A zero field takes the default.
type backendOptions struct {
	// Backend is a back end's name, or "auto" for the first that works.
	Backend, Precision string
	Threads, Device    int
	// Warn, if not nil, hears why "auto" passes a back end over.
	Warn func(message string)
}

// Backend is something that a back end can compute on, or else the reason why it has nothing.
type Backend struct {
	Backend        string
	Index          int
	Name, Compiler string
	Memory         int64
	Problem        string
}

// Backends lists what each back end finds, or its problem.
func Backends(ctx context.Context) (all []Backend) {
	for _, b := range backends {
		devices, err := b.devices(ctx)
		if err != nil {
			devices = []Backend{{Problem: err.Error()}}
		}
		for _, device := range devices {
			device.Backend = b.name
			all = append(all, device)
		}
	}
	return all
}

func backendNames() (names []string) {
	for _, b := range backends {
		names = append(names, b.name)
	}
	return names
}

// openBackend opens the back end that o names. For "auto" that is the first one that works.
func openBackend(o backendOptions) (target *Target, err error) {
	name := cmp.Or(o.Backend, "c")
	err = fmt.Errorf("the %s back end is not available: use %s or auto", name, strings.Join(backendNames(), ", "))
	for i, b := range backends {
		if name != "auto" && name != b.name {
			continue
		}
		chosen := o
		chosen.Precision = cmp.Or(o.Precision, b.precisions[0])
		if !slices.Contains(b.precisions, chosen.Precision) {
			err = fmt.Errorf("the %s back end has no precision %q: use %s", b.name, o.Precision, strings.Join(b.precisions, " or "))
		} else if target, err = b.open(chosen); err == nil {
			target.Name, target.Precision = b.name, chosen.Precision
			return target, nil
		}
		if name == "auto" && i < len(backends)-1 && o.Warn != nil {
			o.Warn(fmt.Sprintf("not using %s: %v", b.name, err))
		}
	}
	return nil, err
}
