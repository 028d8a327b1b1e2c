// Package cpu is the device that compiles a plan's kernels with the C compiler
// and runs them on the host's cores.
package cpu

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/templates"
)

// Strategy is a way of spreading a plan over threads.
type Strategy string

// The strategies. They give the same results within rounding.
const (
	// Pool shares each launch's tasks among lattec's own threads.
	Pool Strategy = "pool"
	// OpenMP does so among the threads of one OpenMP parallel region.
	OpenMP Strategy = "openmp"
	// Pipeline runs on the pool, a plan that the compiler has made of parallel loops.
	Pipeline Strategy = "pipeline"
)

// Options configure a Device. The zero value follows the host and the environment.
type Options struct {
	Target   host.CPU // with no Name, host.DefaultCPU
	Threads  int      // with 0, host.Threads
	Strategy Strategy // if empty, LATTE_PARALLEL_STRATEGY, or else Pool
	Guard    bool     // see executor.Options
}

// Device implements plan.Device.
type Device struct{ options Options }

// New returns a device, or an error if an option or a setting is bad.
func New(options Options) (*Device, error) {
	resolved, err := executor.Options{Threads: options.Threads}.Resolve()
	if err != nil {
		return nil, err
	}
	options.Threads = resolved.Threads
	if options.Target.Name == "" {
		if options.Target, err = host.DefaultCPU(); err != nil {
			return nil, err
		}
	}
	setting := "the parallel strategy"
	if options.Strategy == "" {
		setting = "LATTE_PARALLEL_STRATEGY"
		options.Strategy = cmp.Or(Strategy(os.Getenv(setting)), Pool)
	}
	if s := options.Strategy; s != Pool && s != OpenMP && s != Pipeline {
		return nil, fmt.Errorf("%s is %q: use pool, openmp or pipeline", setting, s)
	}
	return &Device{options}, nil
}

// Options returns the device's options, with every default filled in.
func (d *Device) Options() Options { return d.options }

// Load compiles the plan's kernels, or finds them in the cache. It refuses a
// plan that is too big for the available memory before it does either.
func (d *Device) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	if err := executor.CheckMemory(p, d.options.Threads); err != nil {
		return nil, err
	}
	if err := executor.Verify(p); err != nil {
		return nil, err
	}
	code, err := d.loadCode(ctx, p)
	if err != nil {
		return nil, err
	}
	executable, err := executor.New(p, code, executor.Options{Threads: d.options.Threads, Guard: d.options.Guard})
	if err != nil {
		_ = code.Release()
	}
	return executable, err
}

// pools holds the entry points of the process's one pool, and of its OpenMP
// twin. Their threads outlive any model, so they are never unloaded.
var pools struct{ own, openMP atomic.Uintptr }

func (d *Device) loadCode(ctx context.Context, p *plan.Plan) (executor.Code, error) {
	kernels, code := p.Kernels, executor.Code{OpenMP: d.options.Strategy == OpenMP}
	compiler, err := FindCompiler(ctx)
	if err != nil {
		return code, err
	}
	// The pool compiles beside the kernels, so that a cold start does not wait for it.
	pooled := make(chan error, 1)
	var run uintptr
	go func() {
		var err error
		run, err = loadPool(host.WithBuildListener(ctx, nil), compiler, d.options.Strategy == OpenMP)
		pooled <- err
	}()
	units := make([]Unit, len(kernels))
	for i, name := range executor.KernelNames(p) {
		units[i] = Unit{Name: name, Source: kernels[i].Source}
	}
	libraries, err := compiler.Load(ctx, d.options.Target, units...)
	err = cmp.Or(err, <-pooled)
	code.Run, code.Release = run, func() error { return host.CloseAll(libraries) }
	code.Kernels = make([]uintptr, len(kernels))
	for i := 0; i < len(kernels) && err == nil; i++ {
		code.Kernels[i], err = libraries[i].Symbol(kernels[i].Symbol)
	}
	if err != nil {
		_ = code.Release()
	}
	return code, err
}

// PoolSource returns the plan interpreter and its thread pool, in plain C.
func PoolSource() string {
	source, err := templates.FS.ReadFile("pool/pool.c")
	if err != nil {
		panic(err) // It is embedded.
	}
	return string(source)
}

func loadPool(ctx context.Context, compiler *Compiler, openMP bool) (uintptr, error) {
	entry, unit := &pools.own, Unit{Name: "the thread pool", Source: PoolSource(), Flags: []string{"-pthread"}}
	if openMP {
		entry, unit.Flags = &pools.openMP, []string{"-pthread", "-fopenmp", "-DLATTE_OPENMP"}
		unit.Name = "the openmp strategy (install the compiler's OpenMP library, or use the pool strategy)"
	}
	if run := entry.Load(); run != 0 {
		return run, nil
	}
	portable, err := host.NamedCPU("portable")
	if err != nil {
		return 0, err
	}
	libraries, err := compiler.Load(ctx, portable, unit)
	if err != nil {
		return 0, err
	}
	run, err := libraries[0].Symbol("latte_run")
	entry.CompareAndSwap(0, run)
	return entry.Load(), err
}
