package serve

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// ErrUnsupported is in the error for a bundle that has no code for the host.
var ErrUnsupported = errors.New("the bundle cannot run here")

// BundleOptions say where a bundle runs.
type BundleOptions struct {
	// Backend is "c", "cuda", or "auto" or empty for either.
	Backend string
	// Threads is the most that a run uses on a CPU; 0 is the default. Device picks a card.
	Threads, Device int
}

// Machine is one of a bundle's targets, on a device that can run it.
type Machine struct {
	Target *Target
	// Hardware says what the kernels run on, for people.
	Hardware string
	// Threads is the most that a run uses, and Instances how many runs at once are worth their memory.
	Threads, Instances int

	bundle  *Bundle
	card    *gpu.Device // nil on a CPU
	loading sync.Mutex
	library *library // nil until a CPU loads a plan
}

// Platform names a system and architecture as a Target does.
func Platform(arch string) string { return runtime.GOOS + "-" + arch }

// CardName names the target of a card, as in "sm_90".
func CardName(gpu host.GPU) string { return fmt.Sprintf("sm_%d", gpu.Capability) }

// Select returns the best target that the host supports. It runs none of the bundle's code.
func (b *Bundle) Select(o BundleOptions) (*Machine, error) {
	pool, err := executor.Options{Threads: o.Threads}.Resolve()
	if err != nil {
		return nil, err
	}
	var problems []string
	for i := range b.Targets {
		m := &Machine{Target: &b.Targets[i], Threads: 1, bundle: b}
		switch backend := m.Target.Backend; {
		case cmp.Or(o.Backend, "auto") != "auto" && o.Backend != backend:
			continue
		case backend == "cuda":
			err = m.openCard(o.Device)
		default:
			err = m.openCPU(pool.Threads)
		}
		if err == nil {
			return m, nil
		}
		problems = append(problems, fmt.Sprintf("it has code for %s, but %v", m.Target, err))
	}
	if problems == nil {
		return nil, fmt.Errorf("%w: it has no code for the %s back end", ErrUnsupported, o.Backend)
	}
	return nil, fmt.Errorf("%w: %s", ErrUnsupported, strings.Join(problems, "; "))
}

func (m *Machine) openCPU(threads int) error {
	t, names := m.Target, host.CPUNames()
	if host := Platform(runtime.GOARCH); t.Platform != host {
		return fmt.Errorf("this is %s", host)
	}
	if err := (host.CPU{Name: t.Name}).Runnable(); err != nil {
		return err
	}
	limit, err := host.DefaultCPU()
	if err != nil {
		return err
	}
	if slices.Index(names, t.Name) < slices.Index(names, limit.Target()) {
		return fmt.Errorf("LATTE_TARGET is %s", os.Getenv("LATTE_TARGET"))
	}
	m.Hardware, m.Threads, m.Instances = fmt.Sprintf("%s, %d threads", t.Name, threads), threads, threads
	return nil
}

func (m *Machine) openCard(index int) (err error) {
	if m.card, err = cuda.OpenDriver(gpu.Options{Index: index}); err != nil {
		return err
	}
	gpu := m.card.GPU()
	if CardName(gpu) != m.Target.Name {
		return fmt.Errorf("%s is %s", gpu.Name, CardName(gpu))
	}
	m.Hardware, m.Instances = gpu.Name, 2 // One copies while the other computes.
	return nil
}

// Load returns a variant by its name, with its weights set up.
func (m *Machine) Load(variant string) (*Program, plan.Executable, error) {
	m.loading.Lock()
	defer m.loading.Unlock()
	text, err := m.bundle.read(m.Target.PlanFile(variant))
	if err != nil {
		return nil, nil, err
	}
	program, err := decodeProgram(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", m.Target.PlanFile(variant), err)
	}
	load := m.loadOnCPU
	if m.card != nil {
		load = m.loadOnCard
	}
	executable, err := load(program.Plan)
	if err != nil {
		return nil, nil, err
	}
	if err := m.bundle.setUp(program.Plan, executable); err != nil {
		return nil, nil, errors.Join(err, executable.Close())
	}
	return program, executable, nil
}

func (m *Machine) loadOnCPU(p *plan.Plan) (_ plan.Executable, err error) {
	if err := executor.CheckMemory(p, m.Threads); err != nil {
		return nil, err
	}
	if m.library == nil {
		if m.library, err = m.bundle.openLibrary(m.Target); err != nil {
			return nil, err
		}
	}
	code := executor.Code{Run: m.library.pool, Kernels: make([]uintptr, len(p.Kernels))}
	for i, k := range p.Kernels {
		if code.Kernels[i], err = m.library.Symbol(k.Symbol); err != nil {
			return nil, err
		}
	}
	return executor.New(p, code, executor.Options{Threads: m.Threads})
}

func (m *Machine) loadOnCard(p *plan.Plan) (plan.Executable, error) {
	return m.card.LoadBinaries(p, func() (binaries [][]byte, err error) {
		binaries = make([][]byte, len(p.Kernels))
		for i := 0; i < len(binaries) && err == nil; i++ {
			binaries[i], err = m.bundle.read(m.Target.KernelFile(p.Kernels[i].Symbol))
		}
		return binaries, err
	})
}

// Source returns the machine as a Model's source, which calls end when it is closed. That must close the machine and its bundle.
func (m *Machine) Source(end func() error) Source { return ownedMachine{m, end} }

type ownedMachine struct {
	*Machine
	end func() error
}

func (m ownedMachine) Close() error { return m.end() }

// Close unloads the code, once every executable is closed. It leaves the bundle open.
func (m *Machine) Close() error {
	library := m.library
	if m.library = nil; library == nil {
		return nil
	}
	return library.close()
}
