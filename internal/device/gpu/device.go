package gpu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// ErrMemory is in the error of whatever does not fit on a device.
var ErrMemory = errors.New("too little device memory")

// Options configure a Device. The zero value is the first device, at full speed.
type Options struct {
	// Index picks the device, in the order in which its back end lists them.
	Index int
	// Serial runs even independent launches one after another.
	Serial bool
	// Guard is for tests. It fills temporary memory and outputs with NaN before each step,
	// and puts bands of NaN round each allocation. A run that writes to a band is an error.
	Guard bool
	// Apart is for memory checkers. It gives every buffer an allocation of its own.
	Apart bool
}

// Device implements plan.Device on a Driver.
type Device struct {
	driver  Driver
	gpu     host.GPU
	options Options

	uploads, downloads, allocated atomic.Int64

	mu    sync.Mutex
	queue Queue // for copies outside any run
}

// New returns the device of a driver.
func New(driver Driver, options Options) (*Device, error) {
	gpu, err := driver.Describe()
	if err != nil {
		return nil, err
	}
	return &Device{driver: driver, gpu: gpu, options: options}, nil
}

// CheckIndex returns an error unless a back end with that many devices has one at index.
func CheckIndex(backend string, index, count int) error {
	switch {
	case count == 0:
		return fmt.Errorf("there is no %s device", backend)
	case index < 0 || index >= count:
		return fmt.Errorf("there is no %s device %d: use from 0 to %d", backend, index, count-1)
	}
	return nil
}

// GPU describes the device as it was when it was opened.
func (d *Device) GPU() host.GPU { return d.gpu }

// Usage is what has been asked of a device.
type Usage struct {
	// Uploads and Downloads count the copies from and to the host.
	Uploads, Downloads int64
	// Bytes is how much of its memory is allocated now.
	Bytes int64
}

// Usage returns the device's counters.
func (d *Device) Usage() Usage {
	return Usage{d.uploads.Load(), d.downloads.Load(), d.allocated.Load()}
}

// Load compiles the plan's kernels, or finds them in the cache. It refuses a
// plan that is beyond the device's limits or its free memory before it does either.
func (d *Device) Load(ctx context.Context, p *plan.Plan) (plan.Executable, error) {
	return d.LoadBinaries(p, func() ([][]byte, error) { return build(ctx, d.driver, p.Kernels) })
}

// LoadBinaries is Load with another source of the kernels' binaries, which it asks once the plan is accepted.
func (d *Device) LoadBinaries(p *plan.Plan, source func() ([][]byte, error)) (plan.Executable, error) {
	for _, check := range []func(*plan.Plan) error{executor.Verify, d.checkLimits, d.checkMemory} {
		if err := check(p); err != nil {
			return nil, err
		}
	}
	binaries, err := source()
	if err != nil {
		return nil, err
	}
	e := newExecutable(d, p)
	for i := range p.Kernels {
		function, err := d.driver.Load(&p.Kernels[i], binaries[i])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("loading kernel %s: %w", p.Kernels[i].Symbol, err), e.Close())
		}
		e.functions = append(e.functions, function)
	}
	return e, nil
}

func (d *Device) checkLimits(p *plan.Plan) error {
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
	free := min(now.FreeMemory, now.Memory-d.allocated.Load())
	if needed := executor.Footprint(p, 1); needed > float64(free) {
		return fmt.Errorf("%w: the model needs %.1f MB, but %s has %.1f MB free", ErrMemory, needed/1e6, now.Name, float64(free)/1e6)
	}
	return nil
}

// transfer does copies that belong to no run, and waits for them.
func (d *Device) transfer(copies func(Queue) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.queue == nil {
		if d.queue, err = d.driver.NewQueue(); err != nil {
			return err
		}
	}
	return errors.Join(copies(d.queue), d.queue.Wait())
}

// count notes that memory was allocated or freed. The queue goes with the last of it, so a Device needs no Close.
func (d *Device) count(bytes int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	queue := d.queue
	if d.allocated.Add(bytes) > 0 || queue == nil {
		return nil
	}
	d.queue = nil
	return queue.Close()
}
