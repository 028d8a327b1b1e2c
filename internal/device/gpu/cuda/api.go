package cuda

import (
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
)

// function is an entry point of the driver. Its methods turn each status into an error.
type function struct{ host.Function }

// required lists what every driver from CUDA 12.0 has.
var required []*host.Function

func declare(name string) *function {
	f := &function{host.Function{Name: name}}
	required = append(required, &f.Function)
	return f
}

var (
	cuInit             = declare("cuInit")
	cuDriverGetVersion = declare("cuDriverGetVersion")
	cuGetErrorString   = declare("cuGetErrorString")

	cuDeviceGetCount         = declare("cuDeviceGetCount")
	cuDeviceGet              = declare("cuDeviceGet")
	cuDeviceGetName          = declare("cuDeviceGetName")
	cuDeviceGetAttribute     = declare("cuDeviceGetAttribute")
	cuDeviceTotalMem         = declare("cuDeviceTotalMem_v2")
	cuDevicePrimaryCtxRetain = declare("cuDevicePrimaryCtxRetain")
	cuCtxPushCurrent         = declare("cuCtxPushCurrent_v2")
	cuCtxPopCurrent          = declare("cuCtxPopCurrent_v2")

	cuModuleLoadData    = declare("cuModuleLoadData")
	cuModuleGetFunction = declare("cuModuleGetFunction")
	cuModuleUnload      = declare("cuModuleUnload")
	cuFuncSetAttribute  = declare("cuFuncSetAttribute")

	cuMemGetInfo              = declare("cuMemGetInfo_v2")
	cuMemAlloc                = declare("cuMemAlloc_v2")
	cuMemFree                 = declare("cuMemFree_v2")
	cuMemHostAlloc            = declare("cuMemHostAlloc")
	cuMemHostGetDevicePointer = declare("cuMemHostGetDevicePointer_v2")
	cuMemFreeHost             = declare("cuMemFreeHost")
	cuPointerGetAttributes    = declare("cuPointerGetAttributes")

	cuStreamCreate      = declare("cuStreamCreate")
	cuStreamSynchronize = declare("cuStreamSynchronize")
	cuStreamDestroy     = declare("cuStreamDestroy_v2")
	cuMemcpyHtoDAsync   = declare("cuMemcpyHtoDAsync_v2")
	cuMemcpyDtoHAsync   = declare("cuMemcpyDtoHAsync_v2")
	cuMemcpyAsync       = declare("cuMemcpyAsync")
	cuMemsetD8Async     = declare("cuMemsetD8Async")

	cuEventCreate      = declare("cuEventCreate")
	cuEventElapsedTime = declare("cuEventElapsedTime")
	cuEventDestroy     = declare("cuEventDestroy_v2")

	cuGraphCreate             = declare("cuGraphCreate")
	cuGraphAddKernelNode      = declare("cuGraphAddKernelNode_v2")
	cuGraphAddEventRecordNode = declare("cuGraphAddEventRecordNode")
	cuGraphInstantiate        = declare("cuGraphInstantiateWithFlags")
	cuGraphLaunch             = declare("cuGraphLaunch")
	cuGraphExecDestroy        = declare("cuGraphExecDestroy")
	cuGraphDestroy            = declare("cuGraphDestroy")

	// cuGraphAddDependencies, with its kinds of edge, came with CUDA 12.3.
	cuGraphAddDependencies = &function{host.Function{Name: "cuGraphAddDependencies_v2"}}
)

// start loads the driver, which then stays.
var start = sync.OnceValue(func() error {
	library, err := host.OpenLibrary("libcuda.so.1")
	if err != nil {
		return fmt.Errorf("the NVIDIA driver is missing (%w)", err)
	}
	if err := library.Find(required...); err != nil {
		return fmt.Errorf("the NVIDIA driver is older than CUDA 12 (%w)", err)
	}
	_ = library.Find(&cuGraphAddDependencies.Function)
	return cuInit.call(0)
})

//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.check(f.Call(args...)) }

// quick is call with no allocation, for arguments that are not pointers to Go's variables.
func (f *function) quick(args ...uintptr) error { return f.check(f.Quick(args...)) }

const outOfMemory = 2

func (f *function) check(result uintptr) error {
	switch status := int32(result); status {
	case 0:
		return nil
	case outOfMemory:
		return fmt.Errorf("%s: %w", f.Name, gpu.ErrMemory)
	default:
		var text *byte // stays nil if the status is unknown
		cuGetErrorString.Call(uintptr(status), uintptr(unsafe.Pointer(&text)))
		return fmt.Errorf("%s: %s (CUDA error %d)", f.Name, unix.BytePtrToString(text), status)
	}
}
