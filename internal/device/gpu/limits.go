package gpu

import (
	"errors"
	"fmt"
	"math"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// ErrMemory is in the error of whatever does not fit on a device.
var ErrMemory = errors.New("too little device memory")

// GroupSizeError says that a kernel, once compiled, has too many registers for a group of its size.
// The program may still run if it is generated for groups of at most Limit threads.
type GroupSizeError struct{ Threads, Limit int }

func (e *GroupSizeError) Error() string {
	return fmt.Sprintf("it has groups of %d threads, but the driver allows it only %d", e.Threads, e.Limit)
}

// check refuses a plan that the device cannot run, as far as that is known before compiling.
func (d *Device) check(p *plan.Plan) error {
	for _, check := range []func(*plan.Plan) error{executor.Verify, d.checkKernels, d.checkMemory} {
		if err := check(p); err != nil {
			return err
		}
	}
	return nil
}

func (d *Device) checkKernels(p *plan.Plan) error {
	for _, k := range p.Kernels {
		switch gpu := &d.gpu; {
		case k.Threads < 1 || k.Threads > gpu.MaxThreads:
			return fmt.Errorf("kernel %s has groups of %d threads, but %s allows from 1 to %d", k.Symbol, k.Threads, gpu.Name, gpu.MaxThreads)
		case k.Scratch > int64(gpu.SharedBytes):
			return fmt.Errorf("kernel %s needs %d bytes of shared memory, but %s has %d", k.Symbol, k.Scratch, gpu.Name, gpu.SharedBytes)
		case k.Tasks > math.MaxInt32:
			return fmt.Errorf("kernel %s has %d groups, but a launch takes at most %d", k.Symbol, k.Tasks, math.MaxInt32)
		}
	}
	return nil
}

func (d *Device) checkMemory(p *plan.Plan) error {
	now, err := d.driver.Describe()
	if err != nil {
		return err
	}
	needed, most := executor.Footprint(p, 1), d.largestBlock()
	for which, size := range map[plan.Space]int64{plan.Derived: p.DerivedBytes, plan.Arena: p.ArenaBytes, plan.Local: p.LocalBytes} {
		if size > most {
			overlap := -size
			for _, w := range windows(p, which, most) {
				overlap += w.size
			}
			needed += float64(max(0, overlap))
		}
	}
	if free := min(now.FreeMemory, now.Memory-d.allocated.Load()); needed > float64(free) {
		return fmt.Errorf("%w: the model needs %.1f MB, but %s has %.1f MB free%s", ErrMemory, needed/1e6, now.Name, float64(free)/1e6, executor.LargestTensors(p))
	}
	for _, b := range p.Buffers {
		if b.Bytes > most {
			return fmt.Errorf("%w: %s allows at most %.1f MB for one tensor%s", ErrMemory, now.Name, float64(most)/1e6, executor.LargestTensors(p))
		}
	}
	return nil
}

// largestBlock returns the most bytes that one call of allocate can give.
func (d *Device) largestBlock() int64 {
	switch {
	case d.gpu.MaxAllocation == 0:
		return math.MaxInt64
	case d.options.Guard:
		return d.gpu.MaxAllocation - 2*guardBytes
	}
	return d.gpu.MaxAllocation
}
