package opencl

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
)

// function is an entry point of OpenCL 1.2. Its methods turn each status into an error.
type function struct{ host.Function }

var required []*host.Function

func declare(name string) *function {
	f := &function{host.Function{Name: name}}
	required = append(required, &f.Function)
	return f
}

var (
	clGetPlatformIDs  = declare("clGetPlatformIDs")
	clGetPlatformInfo = declare("clGetPlatformInfo")
	clGetDeviceIDs    = declare("clGetDeviceIDs")
	clGetDeviceInfo   = declare("clGetDeviceInfo")
	clCreateContext   = declare("clCreateContext")

	clCreateProgramWithSource = declare("clCreateProgramWithSource")
	clCreateProgramWithBinary = declare("clCreateProgramWithBinary")
	clBuildProgram            = declare("clBuildProgram")
	clGetProgramBuildInfo     = declare("clGetProgramBuildInfo")
	clGetProgramInfo          = declare("clGetProgramInfo")
	clReleaseProgram          = declare("clReleaseProgram")
	clCreateKernel            = declare("clCreateKernel")
	clGetKernelWorkGroupInfo  = declare("clGetKernelWorkGroupInfo")
	clSetKernelArg            = declare("clSetKernelArg")
	clReleaseKernel           = declare("clReleaseKernel")

	clCreateBuffer          = declare("clCreateBuffer")
	clReleaseMemObject      = declare("clReleaseMemObject")
	clEnqueueMapBuffer      = declare("clEnqueueMapBuffer")
	clEnqueueUnmapMemObject = declare("clEnqueueUnmapMemObject")

	clCreateCommandQueue    = declare("clCreateCommandQueue")
	clEnqueueWriteBuffer    = declare("clEnqueueWriteBuffer")
	clEnqueueReadBuffer     = declare("clEnqueueReadBuffer")
	clEnqueueCopyBuffer     = declare("clEnqueueCopyBuffer")
	clEnqueueFillBuffer     = declare("clEnqueueFillBuffer")
	clEnqueueNDRangeKernel  = declare("clEnqueueNDRangeKernel")
	clFlush                 = declare("clFlush")
	clFinish                = declare("clFinish")
	clReleaseCommandQueue   = declare("clReleaseCommandQueue")
	clGetEventProfilingInfo = declare("clGetEventProfilingInfo")
	clReleaseEvent          = declare("clReleaseEvent")
)

// start loads the library that finds each vendor's driver, which then stays.
var start = sync.OnceValue(func() error {
	name := "libOpenCL.so.1"
	if runtime.GOOS == "darwin" {
		name = "/System/Library/Frameworks/OpenCL.framework/OpenCL"
	}
	library, err := host.OpenLibrary(name)
	if err != nil {
		return fmt.Errorf("OpenCL is missing (%w): install an OpenCL loader and a driver for the device", err)
	}
	if err := library.Find(required...); err != nil {
		return fmt.Errorf("OpenCL is older than 1.2 (%w)", err)
	}
	return nil
})

//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.check(int32(f.Call(args...))) }

// quick is call with no allocation. The caller keeps what the arguments point to alive, and off the stack.
func (f *function) quick(args ...uintptr) error { return f.check(int32(f.Quick(args...))) }

// create calls a function that returns an object, and its status through one more argument.
//
//go:uintptrescapes
func (f *function) create(args ...uintptr) (uintptr, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	status := new(int32)
	pinner.Pin(status)
	object := f.Call(append(args, uintptr(unsafe.Pointer(status)))...)
	return object, f.check(*status)
}

// query returns all the bytes of an answer from one of the clGet...Info functions.
func (f *function) query(question ...uintptr) ([]byte, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	size := new(uintptr)
	pinner.Pin(size)
	if err := f.call(append(question, 0, 0, uintptr(unsafe.Pointer(size)))...); err != nil || *size == 0 {
		return nil, err
	}
	answer := make([]byte, *size)
	pinner.Pin(&answer[0])
	return answer, f.call(append(question, *size, host.Address(answer), 0)...)
}

// status is an error code other than success.
type status int32

const (
	deviceNotFound    status = -1
	allocationFailure status = -4
	invalidBufferSize status = -61
	platformNotFound  status = -1001
)

var meanings = map[status]string{
	deviceNotFound: "no device", -2: "the device is not available", -3: "the driver has no compiler",
	allocationFailure: "the device is out of memory", -5: "the device is out of resources", -6: "the host is out of memory",
	-11: "the build failed", -30: "invalid value", -36: "invalid queue, as after a kernel's fault", -38: "invalid memory object",
	-42: "invalid binary", -43: "invalid build options", -46: "no such kernel", -49: "too many arguments",
	-51: "wrong size of argument", -52: "too few arguments", -54: "invalid size of work group", -63: "invalid size of grid",
	invalidBufferSize: "larger than one buffer may be", platformNotFound: "no platform",
}

func (s status) Error() string {
	if meaning, known := meanings[s]; known {
		return fmt.Sprintf("%s (OpenCL error %d)", meaning, int32(s))
	}
	return fmt.Sprintf("OpenCL error %d", int32(s))
}

func (s status) Is(other error) bool {
	return other == gpu.ErrMemory && (s == allocationFailure || s == invalidBufferSize)
}

func (f *function) check(code int32) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", f.Name, status(code))
}
