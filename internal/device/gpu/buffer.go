package gpu

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// Residence says which sides hold a buffer's current value.
type Residence uint8

// A buffer that is on neither side holds zeros.
const (
	OnHost Residence = 1 << iota
	OnDevice
)

// Access says what is to be done with a buffer's memory.
type Access uint8

// Write alone replaces the whole value, so that the old one need not be copied.
const (
	Read Access = 1 << iota
	Write
)

// Buffer is a value that the host, a device or both hold. Each side's memory is
// allocated when it is first used, and is copied to only when it is out of date.
type Buffer struct {
	device *Device
	spec   plan.Buffer

	mu      sync.Mutex
	host    []byte
	memory  block
	foreign bool // memory is the caller's
	current Residence
	closed  bool
}

// NewBuffer returns a buffer of zeros. It allocates nothing.
func (d *Device) NewBuffer(dtype ir.DType, shape ...int) (*Buffer, error) {
	if dtype > ir.Bool || slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		return nil, fmt.Errorf("a buffer cannot be %v %v", dtype, shape)
	}
	bytes := float64(dtype.Size()) // a float cannot wrap round
	for _, size := range shape {
		bytes *= float64(size)
	}
	if bytes > float64(d.gpu.Memory) {
		return nil, fmt.Errorf("%w: %v %v is larger than all of %s", ErrMemory, dtype, shape, d.gpu.Name)
	}
	return &Buffer{device: d, spec: plan.Buffer{Name: "a buffer", DType: dtype, Shape: slices.Clone(shape), Bytes: int64(bytes)}}, nil
}

// Adopt returns a buffer whose value is in device memory that the caller owns.
func (d *Device) Adopt(pointer uintptr, dtype ir.DType, shape ...int) (*Buffer, error) {
	b, err := d.NewBuffer(dtype, shape...)
	if err != nil {
		return nil, err
	}
	if err := d.driver.Verify(pointer, b.spec.Bytes); err != nil {
		return nil, err
	}
	b.memory, b.foreign, b.current = block{Address: Address{Base: pointer}}, true, OnDevice
	return b, nil
}

// Residence returns the sides that hold the current value.
func (b *Buffer) Residence() Residence {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current
}

func (b *Buffer) allow(access Access) error {
	switch {
	case b.closed:
		return errors.New("the buffer is closed")
	case access == 0 || access > Read|Write:
		return fmt.Errorf("access %d is not Read, Write or both", access)
	}
	return nil
}

// Host returns the host's memory, which holds the value if access includes Read.
func (b *Buffer) Host(access Access) (array.Array, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.allow(access); err != nil {
		return array.Array{}, err
	}
	if b.host == nil {
		b.host = array.New(b.spec.DType, b.spec.Shape...).Data
	}
	if access&Read != 0 && b.current == OnDevice && b.spec.Bytes > 0 {
		b.device.downloads.Add(1)
		if err := b.device.transfer(func(q Queue) error { return q.Download(b.host, b.memory.Address) }); err != nil {
			return array.Array{}, fmt.Errorf("copying %s to the host: %w", b.spec.Name, err)
		}
	}
	b.note(OnHost, access)
	return array.Array{DType: b.spec.DType, Shape: b.spec.Shape, Data: b.host}, nil
}

// Device returns the device's memory, which holds the value if access includes Read.
func (b *Buffer) Device(access Access) (_ Address, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.allow(access); err != nil {
		return Address{}, err
	}
	if !b.memory.exists() {
		if b.memory, err = b.device.allocate(b.spec.Name, b.spec.Bytes); err != nil {
			return Address{}, err
		}
	}
	if access&Read != 0 && b.current&OnDevice == 0 && b.spec.Bytes > 0 {
		if err := b.device.transfer(b.send); err != nil {
			return Address{}, fmt.Errorf("copying %s to the device: %w", b.spec.Name, err)
		}
	}
	b.note(OnDevice, access)
	return b.memory.Address, nil
}

// Pointer is Device for CUDA, where an address is one number.
func (b *Buffer) Pointer(access Access) (uintptr, error) {
	address, err := b.Device(access)
	return address.Base + uintptr(address.Offset), err
}

func (b *Buffer) send(q Queue) error {
	if b.current == 0 {
		return q.Fill(b.memory.Address, b.spec.Bytes, 0)
	}
	b.device.uploads.Add(1)
	return q.Upload(b.memory.Address, b.host)
}

func (b *Buffer) note(side Residence, access Access) {
	if b.current |= side; access&Write != 0 {
		b.current = side
	}
}

// borrow makes the caller's memory the host's side, and its contents the value.
func (b *Buffer) borrow(host []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.host, b.current = host, OnHost
}

// Close frees what the buffer has allocated.
func (b *Buffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed, b.host = true, nil; b.foreign {
		return nil
	}
	return b.memory.free()
}
