package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// Load compiles the plan's kernels, or finds them in the cache. It refuses a
// plan that is beyond the device's limits or its free memory before it does either.
func (d *Device) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	if err := d.check(p); err != nil {
		return nil, err
	}
	cache, err := host.DefaultCache()
	if err != nil {
		return nil, err
	}
	recipes := d.recipes(p)
	binaries, err := cache.Build(ctx, recipes)
	if err != nil {
		return nil, err
	}
	return d.loadKernels(p, func(i int) (Function, error) {
		function, err := d.loadBinary(&p.Kernels[i], binaries[i])
		if err == nil || errors.Is(err, ErrMemory) || errors.As(err, new(*GroupSizeError)) {
			return function, err
		}
		// A driver may change, and reject its old binaries, under the same version.
		binary, err := recipes[i].Make(ctx)
		if err != nil {
			return Function{}, err
		}
		_ = cache.Put(recipes[i].Key, binary) // in a read-only cache it is compiled each time
		return d.loadBinary(&p.Kernels[i], binary)
	})
}

// LoadBinaries is Load with another source of the kernels' binaries, which it asks once the plan is accepted.
func (d *Device) LoadBinaries(p *plan.Plan, source func() ([][]byte, error)) (plan.Executable, error) {
	if err := d.check(p); err != nil {
		return nil, err
	}
	binaries, err := source()
	if err != nil {
		return nil, err
	}
	return d.loadKernels(p, func(i int) (Function, error) { return d.loadBinary(&p.Kernels[i], binaries[i]) })
}

func (d *Device) recipes(p *plan.Plan) []host.Recipe {
	kind, identity := d.driver.Compiler()
	recipes := make([]host.Recipe, len(p.Kernels))
	for i, name := range executor.KernelNames(p) {
		source := p.Kernels[i].Source
		recipes[i] = host.Recipe{
			Key: host.NewCacheKey(kind, slices.Concat(identity, []string{source})...), Name: name, Cost: len(source),
			Make: func(context.Context) ([]byte, error) {
				binary, err := d.driver.Compile(source)
				if err != nil {
					return nil, fmt.Errorf("could not compile %s for %s: %w", name, kind, err)
				}
				return binary, nil
			},
		}
	}
	return recipes
}

func (d *Device) loadKernels(p *plan.Plan, load func(kernel int) (Function, error)) (plan.Executable, error) {
	e := newExecutable(d, p)
	for i := range p.Kernels {
		function, err := load(i)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("loading kernel %s: %w", p.Kernels[i].Symbol, err), e.Close())
		}
		e.functions = append(e.functions, function)
	}
	return e, nil
}

func (d *Device) loadBinary(k *plan.Kernel, binary []byte) (Function, error) {
	if len(binary) == 0 {
		return Function{}, errors.New("its binary is empty")
	}
	return d.driver.Load(k, binary)
}
