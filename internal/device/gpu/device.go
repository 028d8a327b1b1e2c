package gpu

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/latte/latte/internal/device/host"
)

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
