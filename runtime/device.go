package runtime

import (
	"fmt"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/gpu/opencl"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/tensor"
)

// ErrDeviceMemory is in the error of whatever does not fit on a device.
var ErrDeviceMemory = gpu.ErrMemory

// Device is a GPU that buffers can be kept on. Any goroutine may use it, and it needs no closing.
type Device struct{ device *gpu.Device }

// OpenDevice opens a device of the "cuda" or the "opencl" back end. They are numbered from 0.
func OpenDevice(backend string, index int) (*Device, error) {
	open := map[string]func(gpu.Options) (*gpu.Device, error){"cuda": cuda.Open, "opencl": opencl.Open}[backend]
	if open == nil {
		return nil, fmt.Errorf("the %s back end has no devices: use cuda or opencl", backend)
	}
	device, err := open(gpu.Options{Index: index})
	if err != nil {
		return nil, err
	}
	return &Device{device}, nil
}

// Name returns the name that the device's maker gives it.
func (d *Device) Name() string { return d.device.GPU().Name }

// Copies returns how many times the buffers made by d have been copied to the device, and back.
func (d *Device) Copies() (uploads, downloads int64) {
	usage := d.device.Usage()
	return usage.Uploads, usage.Downloads
}

// NewBuffer returns a buffer of zeros. It allocates nothing yet.
func (d *Device) NewBuffer(dtype ir.DType, shape ...int) (*Buffer, error) {
	b, err := d.device.NewBuffer(dtype, shape...)
	return (*Buffer)(b), err
}

// Adopt returns a buffer whose value is at a CUDA device pointer of the program's own. It asks the driver,
// and refuses the host's memory, another card's, and too short an allocation. The program still owns the
// memory, and its own work on it must have ended before the buffer is used.
func (d *Device) Adopt(pointer uintptr, dtype ir.DType, shape ...int) (*Buffer, error) {
	b, err := d.device.Adopt(pointer, dtype, shape...)
	return (*Buffer)(b), err
}

// Buffer is a dense array whose current value is on the host, on a device, or on both. Each side's memory
// is allocated when it is first used, and is copied to only when it is read and out of date.
// It may be read by many goroutines at once, or changed or closed by one.
type Buffer gpu.Buffer

// Access says what a caller will do with a buffer's memory.
type Access uint8

// Write alone replaces the whole value, so that the old one is not copied. Use Read|Write to change a part.
const (
	Read  = Access(gpu.Read)
	Write = Access(gpu.Write)
)

// Host returns the host's side of the buffer, which is good for that access until the device next uses the buffer.
func (b *Buffer) Host(access Access) (tensor.Tensor, error) {
	a, err := (*gpu.Buffer)(b).Host(gpu.Access(access))
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(a.DType, a.Data, a.Shape...)
}

// Pointer returns the device's side, for the program's own kernels: a CUDA device pointer, or an OpenCL
// memory object. It is good for that access until the host next uses the buffer.
func (b *Buffer) Pointer(access Access) (uintptr, error) {
	address, err := (*gpu.Buffer)(b).Device(gpu.Access(access))
	return address.Base, err
}

// Current reports which sides hold the current value. A new buffer is on neither.
func (b *Buffer) Current() (host, device bool) {
	residence := (*gpu.Buffer)(b).Residence()
	return residence&gpu.OnHost != 0, residence&gpu.OnDevice != 0
}

// Close frees the memory that the buffer has allocated.
func (b *Buffer) Close() error { return (*gpu.Buffer)(b).Close() }
