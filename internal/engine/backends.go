package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/cpu"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/runtime"
)

// backends lists the back ends in the order in which "auto" tries them. A new one is added here.
var backends = []struct {
	name string
	// precisions lists those that it accepts, the default first.
	precisions []string
	open       func(s *Settings) (*Target, error)
	devices    func(ctx context.Context) ([]Device, error)
}{
	{name: "cuda", precisions: []string{"tf32", "bf16", "fp32", "fp64"}, open: openCUDA, devices: findCUDA},
	{name: "opencl", precisions: []string{"fp32", "fp64"}, open: openOpenCL, devices: findOpenCL},
	{name: "c", precisions: []string{"fp32", "fp64"}, open: openCPU, devices: findCPU},
}

// Target is a back end that is ready to compile.
type Target struct {
	Name      string
	Precision string
	// Hardware says what the kernels run on, for people.
	Hardware string
	Threads  int
	// Instances is how many runs at once are worth their memory.
	Instances int

	Backend compile.Backend
	Device  plan.Device
}

// Float returns the type that the target keeps floating-point values in.
func (t *Target) Float() ir.DType {
	if t.Precision == "fp64" {
		return ir.F64
	}
	return ir.F32
}

func openCPU(s *Settings) (*Target, error) {
	device, err := cpu.New(cpu.Options{Threads: s.Threads})
	if err != nil {
		return nil, err
	}
	o := device.Options()
	backend := c.Backend(o.Target, o.Threads)
	if o.Strategy == cpu.Pipeline {
		images, err := pipelineBlock()
		if err != nil {
			return nil, err
		}
		backend = c.Pipelined(o.Target, o.Threads, images)
	}
	return &Target{
		Hardware: fmt.Sprintf("%s, %d threads", o.Target.Name, o.Threads), Threads: o.Threads, Instances: o.Threads,
		Backend: backend, Device: device,
	}, nil
}

// pipelineBlock returns how many images the pipeline strategy takes through the layers together.
func pipelineBlock() (int, error) {
	const variable = "LATTE_PIPELINE_BLOCK_SIZE"
	text := cmp.Or(os.Getenv(variable), "2")
	images, err := strconv.Atoi(text)
	if err != nil || images < 1 {
		return 0, fmt.Errorf("%s is %q: use a whole number of images, 1 or more", variable, text)
	}
	return images, nil
}

// Device is a latte.Device.
type Device struct {
	Backend        string
	Index          int
	Name, Compiler string
	Memory         int64
	Problem        string
}

func findCPU(ctx context.Context) ([]Device, error) {
	host, err := runtime.FindHost()
	if err != nil {
		return nil, err
	}
	compiler, err := runtime.FindCompiler(ctx)
	version, _, _ := strings.Cut(compiler.Version, "\n")
	return []Device{{Name: fmt.Sprintf("%s, %s, %d threads", host.CPU, host.Target, host.Threads), Compiler: version, Memory: host.Memory}}, err
}

// Devices lists what each back end finds, or its problem.
func Devices(ctx context.Context) (all []Device) {
	for _, b := range backends {
		devices, err := b.devices(ctx)
		if err != nil {
			devices = []Device{{Problem: err.Error()}}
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

// OpenTarget opens the back end that s names. For "auto" that is the first one that works.
func OpenTarget(s Settings) (target *Target, err error) {
	name := cmp.Or(s.Backend, "c")
	err = fmt.Errorf("the %s back end is not available: use %s or auto", name, strings.Join(backendNames(), ", "))
	for i, b := range backends {
		if name != "auto" && name != b.name {
			continue
		}
		chosen := s
		chosen.Precision = cmp.Or(s.Precision, b.precisions[0])
		if !slices.Contains(b.precisions, chosen.Precision) {
			err = fmt.Errorf("the %s back end has no precision %q: use %s", b.name, s.Precision, strings.Join(b.precisions, " or "))
		} else if target, err = b.open(&chosen); err == nil {
			target.Name, target.Precision = b.name, chosen.Precision
			return target, nil
		}
		if name == "auto" && i < len(backends)-1 {
			s.warn("not using %s: %v", b.name, err)
		}
	}
	return nil, err
}
