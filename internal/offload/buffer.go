package offload

import (
	"errors"
	"fmt"
	"sync"

	"github.com/latte/latte/internal/array"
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
	name   string
	size   int64

	mu      sync.Mutex
	host    []byte
	memory  block
	foreign bool // memory is the caller's
	current Residence
	closed  bool
}

// NewBuffer returns a buffer of zeros. It allocates nothing.
func (d *Device) NewBuffer(name string, size int64) *Buffer {
	return &Buffer{device: d, name: name, size: size}
}

// Adopt returns a buffer whose value is in device memory that the caller owns.
func (d *Device) Adopt(pointer uintptr, size int64) (*Buffer, error) {
	if err := d.driver.Verify(pointer, size); err != nil {
		return nil, err
	}
	b := d.NewBuffer("the caller's memory", size)
	b.memory, b.foreign, b.current = block{Address: Address{Base: pointer}, size: size}, true, OnDevice
	return b, nil
}

// Size returns the buffer's size in bytes.
func (b *Buffer) Size() int64 { return b.size }

// Residence returns the sides that hold the current value.
func (b *Buffer) Residence() Residence {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current
}

var errBufferClosed = errors.New("the buffer is closed")

// Host returns the host's memory, which holds the value if access includes Read.
func (b *Buffer) Host(access Access) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errBufferClosed
	}
	if b.host == nil {
		b.host = array.New(ir.U8, int(b.size)).Data
	}
	if access&Read != 0 && b.current == OnDevice && b.size > 0 {
		b.device.downloads.Add(1)
		if err := b.device.transfer(func(q Queue) error { return q.Download(b.host, b.memory.Address) }); err != nil {
			return nil, fmt.Errorf("copying %s to the host: %w", b.name, err)
		}
	}
	b.note(OnHost, access)
	return b.host, nil
}

// Device returns the device's memory, which holds the value if access includes Read.
func (b *Buffer) Device(access Access) (_ Address, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return Address{}, errBufferClosed
	}
	if !b.memory.exists() {
		if b.memory, err = b.device.allocate(b.name, b.size); err != nil {
			return Address{}, err
		}
	}
	if access&Read != 0 && b.current&OnDevice == 0 && b.size > 0 {
		if err := b.device.transfer(b.send); err != nil {
			return Address{}, fmt.Errorf("copying %s to the device: %w", b.name, err)
		}
	}
	b.note(OnDevice, access)
	return b.memory.Address, nil
}

func (b *Buffer) send(q Queue) error {
	if b.current == 0 {
		return q.Fill(b.memory.Address, b.size, 0)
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
