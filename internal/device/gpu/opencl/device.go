package opencl

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// device implements gpu.Driver.
type device struct {
	platform, id uintptr
	gpu          host.GPU
	flags        string
	identity     []string

	opening sync.Mutex
	context uintptr
}

// OpenCL's numbers for properties and flags.
const (
	contextPlatform     = 0x1084
	programBinarySizes  = 0x1165
	programBinaries     = 0x1166
	programBuildLog     = 0x1183
	kernelWorkGroupSize = 0x11b0

	memoryReadWrite = 1 << 0
	memoryOnHost    = 1 << 4
	mapReadWrite    = 1<<0 | 1<<1
	blocking        = 1
)

const word = unsafe.Sizeof(uintptr(0))

func (d *device) open() (err error) {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.context == 0 {
		properties := [...]uintptr{contextPlatform, d.platform, 0}
		d.context, err = clCreateContext.create(uintptr(unsafe.Pointer(&properties)), 1, uintptr(unsafe.Pointer(&d.id)), 0, 0)
	}
	return err
}

func (d *device) Describe() (host.GPU, error) { return d.gpu, nil }

func (d *device) Compiler() (kind string, identity []string) { return "opencl", d.identity }

func (d *device) Compile(source string) (_ []byte, err error) {
	defer d.takeTurn()()
	text := host.CString(source)
	program, err := clCreateProgramWithSource.create(d.context, 1, uintptr(unsafe.Pointer(&text)), 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, clReleaseProgram.call(program)) }()
	if err := d.build(program); err != nil {
		return nil, err
	}
	var size uintptr
	if err := clGetProgramInfo.call(program, programBinarySizes, word, uintptr(unsafe.Pointer(&size)), 0); err != nil {
		return nil, err
	}
	if size == 0 {
		return nil, errors.New("the driver gave no binary")
	}
	binary := make([]byte, size)
	first := &binary[0]
	return binary, clGetProgramInfo.call(program, programBinaries, word, uintptr(unsafe.Pointer(&first)), 0)
}

// building keeps apart the making and freeing of programs by drivers for the host. They run LLVM in this process, and Oclgrind does so with no lock.
var building sync.Mutex

// takeTurn holds building, for a driver that needs it, until the function that it returns is called.
func (d *device) takeTurn() (done func()) {
	if !d.gpu.HostCPU {
		return func() {}
	}
	building.Lock()
	return building.Unlock
}

func (d *device) build(program uintptr) error {
	err := clBuildProgram.call(program, 1, uintptr(unsafe.Pointer(&d.id)), uintptr(unsafe.Pointer(host.CString(d.flags))), 0, 0)
	if err == nil {
		return nil
	}
	log, unread := clGetProgramBuildInfo.query(program, d.id, programBuildLog)
	return errors.Join(fmt.Errorf("%w\n%s", err, strings.TrimSpace(unix.ByteSliceToString(log))), unread)
}

// Load returns the program as the handle. A kernel object holds its arguments, so each launch makes its own.
func (d *device) Load(k *plan.Kernel, binary []byte) (gpu.Function, error) {
	defer d.takeTurn()()
	first, size := &binary[0], len(binary)
	program, err := clCreateProgramWithBinary.create(d.context, 1, uintptr(unsafe.Pointer(&d.id)), uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&first)), 0)
	if err != nil {
		return gpu.Function{}, err
	}
	loaded := gpu.Function{Handle: program, Unload: func() error {
		defer d.takeTurn()()
		return clReleaseProgram.call(program)
	}}
	if err = d.build(program); err == nil {
		err = d.checkKernel(program, k)
	}
	if err != nil {
		return gpu.Function{}, errors.Join(err, clReleaseProgram.call(program))
	}
	return loaded, nil
}

func newKernel(program uintptr, symbol string) (uintptr, error) {
	return clCreateKernel.create(program, uintptr(unsafe.Pointer(host.CString(symbol))))
}

// checkKernel asks how large the compiled kernel's groups may be, which depends on its registers.
func (d *device) checkKernel(program uintptr, k *plan.Kernel) error {
	kernel, err := newKernel(program, k.Symbol)
	if err != nil {
		return err
	}
	var limit uintptr
	err = clGetKernelWorkGroupInfo.call(kernel, d.id, kernelWorkGroupSize, word, uintptr(unsafe.Pointer(&limit)), 0)
	if err == nil && limit < uintptr(k.Threads) {
		err = &gpu.GroupSizeError{Threads: k.Threads, Limit: int(limit)}
	}
	return errors.Join(err, clReleaseKernel.call(kernel))
}

func (d *device) Allocate(bytes int64) (uintptr, error) {
	return clCreateBuffer.create(d.context, memoryReadWrite, uintptr(bytes), 0)
}

func (d *device) Free(base uintptr) error { return clReleaseMemObject.call(base) }

// Pin maps a buffer that lies on the host, which is how drivers offer page-locked memory.
func (d *device) Pin(bytes int64) (*gpu.Pinned, error) {
	object, err := clCreateBuffer.create(d.context, memoryReadWrite|memoryOnHost, uintptr(bytes), 0)
	if err != nil {
		return nil, err
	}
	var address uintptr
	err = d.withQueue(func(queue uintptr) (err error) {
		address, err = clEnqueueMapBuffer.create(queue, object, blocking, mapReadWrite, 0, uintptr(bytes), 0, 0, 0)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, d.Free(object))
	}
	unmap := func(queue uintptr) error { return clEnqueueUnmapMemObject.call(queue, object, address, 0, 0, 0) }
	return &gpu.Pinned{Bytes: host.View(address, bytes), Free: func() error { return errors.Join(d.withQueue(unmap), d.Free(object)) }}, nil
}

func (d *device) withQueue(work func(queue uintptr) error) error {
	q, err := d.newQueue(0)
	if err != nil {
		return err
	}
	return errors.Join(work(q.handle), q.Close())
}

func (d *device) Verify(uintptr, int64) error {
	return errors.New("OpenCL cannot share a program's own device memory: use a buffer, or the cuda back end")
}
