package gpu

import (
	"errors"
	"fmt"
	"slices"
)

const (
	guardBytes = 4096
	// poison in every byte is NaN in every floating-point type.
	poison = 0xff
)

// block is an allocation on a device. Its zero value is none.
type block struct {
	Address
	name   string
	size   int64
	device *Device
}

func (d *Device) allocate(name string, size int64) (block, error) {
	b := block{name: name, size: size, device: d}
	if d.options.Guard {
		b.Offset = guardBytes
	}
	err := ErrMemory // some drivers would promise any amount, and fail at a launch
	if size <= min(d.largestBlock(), d.gpu.Memory-d.allocated.Load()) {
		b.Base, err = d.driver.Allocate(b.extent())
	}
	if err != nil {
		return block{}, fmt.Errorf("allocating %d bytes for %s on %s: %w", size, name, d.gpu.Name, err)
	}
	if err = d.count(b.extent()); err == nil && d.options.Guard {
		err = d.transfer(func(q Queue) error { return q.Fill(Address{Base: b.Base}, b.extent(), poison) })
	}
	if err != nil {
		return block{}, errors.Join(err, b.free())
	}
	return b, nil
}

// extent is the size with the guard bands. Even an empty block has an address.
func (b *block) extent() int64 { return max(1, b.size+2*b.Offset) }

func (b *block) exists() bool { return b.Base != 0 }

func (b *block) free() error {
	if !b.exists() {
		return nil
	}
	err := errors.Join(b.device.driver.Free(b.Base), b.device.count(-b.extent()))
	*b = block{}
	return err
}

// poison queues the filling of the block with NaN.
func (b *block) poison(q Queue) error {
	if b.size == 0 {
		return nil
	}
	return q.Fill(b.Address, b.size, poison)
}

// checkGuards returns an error if a kernel has written to the bands round the block.
func (b *block) checkGuards(q Queue) error {
	if b.Offset == 0 {
		return nil
	}
	before, after := make([]byte, guardBytes), make([]byte, guardBytes)
	written := func(v byte) bool { return v != poison }
	switch err := errors.Join(q.Download(before, b.Add(-guardBytes)), q.Download(after, b.Add(b.size)), q.Wait()); {
	case err != nil:
		return err
	case slices.ContainsFunc(after, written):
		return fmt.Errorf("a kernel wrote past the end of %s", b.name)
	case slices.ContainsFunc(before, written):
		return fmt.Errorf("a kernel wrote before the start of %s", b.name)
	}
	return nil
}

// Pin allocates zeroed host memory that the device copies to and from at full speed.
func (d *Device) Pin(bytes int64) (*Pinned, error) {
	pinned, err := d.driver.Pin(bytes)
	if err == nil {
		clear(pinned.Bytes)
	}
	return pinned, err
}

func (p *Pinned) release() error {
	if p == nil {
		return nil
	}
	return p.Free()
}
