package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/runtime"
)

func openCPU(o backendOptions) (*Target, error) {
	device, err := cpu.New(cpu.Options{Threads: o.Threads})
	if err != nil {
		return nil, err
	}
	resolved := device.Options()
	code := cgen.Backend(resolved.Target, resolved.Threads)
	if resolved.Strategy == cpu.Pipeline {
		images, err := pipelineBlock()
		if err != nil {
			return nil, err
		}
		code = cgen.Pipelined(resolved.Target, resolved.Threads, images)
	}
	return &Target{
		Hardware: fmt.Sprintf("%s, %d threads", resolved.Target.Name, resolved.Threads), Threads: resolved.Threads, Instances: resolved.Threads,
		Backend: code, Device: device,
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

func findCPU(ctx context.Context) ([]Backend, error) {
	host, err := runtime.FindHost()
	if err != nil {
		return nil, err
	}
	compiler, err := runtime.FindCompiler(ctx)
	version, _, _ := strings.Cut(compiler.Version, "\n")
	return []Backend{{Name: fmt.Sprintf("%s, %s, %d threads", host.CPU, host.Target, host.Threads), Compiler: version, Memory: host.Memory}}, err
}

// onCPU returns the precision that stands in for a GPU's on a CPU.
func onCPU(precision string) string {
	if precision == "tf32" || precision == "" {
		return "fp32"
	}
	return precision
}

// ForCPU returns a target that only generates code, for a kind of CPU. Its hardware
// has a name of its own, so that no tuning record of this machine's applies to it.
func ForCPU(kind host.CPU, threads int, precision string) *Target {
	return &Target{Name: "c", Precision: onCPU(precision), Hardware: "any " + kind.Name, Backend: cgen.Backend(kind, threads)}
}
