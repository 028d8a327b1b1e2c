// Package gpu runs plans on a device that has memory of its own. It holds all
// that CUDA and OpenCL share: where buffers lie, which side has their values, and
// which launches wait for which. A Driver supplies the rest.
package gpu

import (
	"time"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// Address is a place in a device's memory.
type Address struct {
	Base   uintptr // an allocation: a CUDA pointer, or an OpenCL memory object
	Offset int64
}

// Add returns the address that many bytes further on.
func (a Address) Add(bytes int64) Address { return Address{a.Base, a.Offset + bytes} }

// Driver is one device, as its vendor's library offers it. Any goroutine may call it.
type Driver interface {
	// Describe asks the device what it offers now.
	Describe() (host.GPU, error)
	// Compiler returns the kind of cache entry that Compile makes, and all that one depends on besides its source.
	Compiler() (kind string, identity []string)
	Compile(source string) ([]byte, error)
	// Load puts a kernel's binary on the device. Its error is a GroupSizeError if the kernel's groups turn out too large.
	Load(k *plan.Kernel, binary []byte) (Function, error)
	// Allocate returns the base of new memory. If there is no room, its error is an ErrMemory.
	Allocate(bytes int64) (uintptr, error)
	Free(base uintptr) error
	// Pin allocates host memory that the device can copy at full speed.
	Pin(bytes int64) (*Pinned, error)
	// Verify fails unless that many bytes at a caller's pointer are this device's memory.
	Verify(pointer uintptr, bytes int64) error
	NewQueue() (Queue, error)
}

// Function is a loaded kernel.
type Function struct {
	Handle uintptr
	Unload func() error
}

// Pinned is page-locked host memory.
type Pinned struct {
	Bytes []byte
	// Mapped is where kernels find it. Its Base is 0 if they cannot.
	Mapped Address
	Free   func() error
}

// Queue does work in the order given, for one goroutine at a time. Only Wait and Close
// need block, so host memory must stay alive and untouched until then.
type Queue interface {
	Upload(to Address, from []byte) error
	Download(to []byte, from Address) error
	Copy(to, from Address, bytes int64) error
	Fill(to Address, bytes int64, value byte) error
	// Record prepares calls to be run many times. Timed ones run one after another.
	Record(calls []Call, timed bool) (Recording, error)
	Wait() error
	Close() error
}

// Call is one launch, at one step of its loop.
type Call struct {
	Launch   int
	Kernel   *plan.Kernel
	Function uintptr
	Args     []Address
	Step     int64
	// After lists the earlier calls that must end first, less those that the others imply.
	After []int
}

// Recording is calls that are ready for the queue that recorded them.
type Recording interface {
	// Start queues the calls. It allocates nothing.
	Start() error
	// AddTimes adds each timed call's duration to times[Launch], once the queue has done them.
	AddTimes(times []time.Duration) error
	Close() error
}
