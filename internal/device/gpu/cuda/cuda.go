// Package cuda runs plans on NVIDIA's cards. It loads their driver when one is first asked for.
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// List describes the cards. It opens none, so it leaves out their free memory.
func List() ([]host.GPU, error) {
	all, err := cards()
	gpus := make([]host.GPU, len(all))
	for i, c := range all {
		gpus[i] = c.gpu
	}
	return gpus, err
}

// Open returns a card as a plan.Device. It works in the card's primary context,
// which the CUDA runtime shares, and which lasts as long as the process.
func Open(options gpu.Options) (*gpu.Device, error) { return open(options, true) }

// OpenDriver is Open for kernels that are compiled already. It does not look for NVRTC.
func OpenDriver(options gpu.Options) (*gpu.Device, error) { return open(options, false) }

func open(options gpu.Options, compiling bool) (*gpu.Device, error) {
	all, err := cards()
	if err != nil {
		return nil, err
	}
	if err := gpu.CheckIndex("CUDA", options.Index, len(all)); err != nil {
		return nil, err
	}
	if err := all[options.Index].open(compiling); err != nil {
		return nil, err
	}
	return gpu.New(all[options.Index], options)
}

// card implements gpu.Driver.
type card struct {
	index  int
	handle int32
	gpu    host.GPU
	driver int // the major version of CUDA that the driver is for

	opening  sync.Mutex
	context  uintptr
	identity []string
}

var cards = sync.OnceValues(func() ([]*card, error) {
	if err := start(); err != nil {
		return nil, err
	}
	var count, version int32 // 12030 for CUDA 12.3
	if err := errors.Join(cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count))), cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version)))); err != nil {
		return nil, err
	}
	all := make([]*card, count)
	for i := range all {
		all[i] = &card{index: i, driver: int(version / 1000)}
		if err := all[i].identify(); err != nil {
			return nil, err
		}
	}
	return all, nil
})

// The driver's numbers for the attributes of a device and of a function.
const (
	maxThreadsPerBlock   = 1
	multiprocessorCount  = 16
	capabilityMajor      = 75
	capabilityMinor      = 76
	maxSharedMemoryOptIn = 97

	maxDynamicSharedBytes = 8
)

func (c *card) identify() error {
	if err := cuDeviceGet.call(uintptr(unsafe.Pointer(&c.handle)), uintptr(c.index)); err != nil {
		return err
	}
	var name [256]byte
	device := uintptr(c.handle)
	err := errors.Join(
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), device),
		cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&c.gpu.Memory)), device))
	attribute := func(which uintptr) int {
		var value int32
		err = errors.Join(err, cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&value)), which, device))
		return int(value)
	}
	c.gpu.Name, c.gpu.F64 = unix.ByteSliceToString(name[:]), true
	c.gpu.Capability = 10*attribute(capabilityMajor) + attribute(capabilityMinor)
	c.gpu.Multiprocessors, c.gpu.MaxThreads = attribute(multiprocessorCount), attribute(maxThreadsPerBlock)
	c.gpu.SharedBytes = attribute(maxSharedMemoryOptIn)
	return err
}

func (c *card) open(compiling bool) (err error) {
	c.opening.Lock()
	defer c.opening.Unlock()
	if compiling && c.identity == nil {
		c.identity, err = c.findCompiler()
	}
	if err != nil || c.context != 0 {
		return err
	}
	return cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&c.context)), uintptr(c.handle))
}

// findCompiler returns NVRTC's identity, if it suits the card and the driver.
func (c *card) findCompiler() ([]string, error) {
	r, err := findNVRTC()
	if err == nil {
		err = r.check(c.gpu, c.driver)
	}
	if err != nil {
		return nil, err
	}
	return append(flags(c.gpu), r.String(), format), nil
}

// do makes the card's context current while work runs, on whichever thread the
// goroutine is, and then puts back any context that the program had there.
func (c *card) do(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuCtxPushCurrent.quick(c.context); err != nil {
		return err
	}
	return errors.Join(work(), cuCtxPopCurrent.quick(0))
}

// call is do for one function, whose arguments are not pointers to Go's variables.
func (c *card) call(f *function, args ...uintptr) error {
	return c.do(func() error { return f.quick(args...) })
}

func (c *card) Describe() (host.GPU, error) {
	gpu := c.gpu
	err := c.do(func() error {
		return cuMemGetInfo.call(uintptr(unsafe.Pointer(&gpu.FreeMemory)), uintptr(unsafe.Pointer(&gpu.Memory)))
	})
	return gpu, err
}

func (c *card) Compiler() (kind string, identity []string) { return "cuda", c.identity }

func (c *card) Compile(source string) ([]byte, error) {
	binary, err := Compile(source, c.gpu)
	return binary.Image, err
}

func (c *card) Load(k *plan.Kernel, binary []byte) (gpu.Function, error) {
	var module, handle uintptr
	err := c.do(func() error {
		if err := cuModuleLoadData.call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&binary[0]))); err != nil {
			return err
		}
		err := cuModuleGetFunction.call(uintptr(unsafe.Pointer(&handle)), module, uintptr(unsafe.Pointer(host.CString(k.Symbol))))
		if err == nil && k.Scratch > 0 {
			err = cuFuncSetAttribute.call(handle, maxDynamicSharedBytes, uintptr(k.Scratch))
		}
		if err != nil {
			return errors.Join(err, cuModuleUnload.call(module))
		}
		return nil
	})
	return gpu.Function{Handle: handle, Unload: func() error {
		defer runtime.KeepAlive(binary) // the driver may load lazily
		return c.call(cuModuleUnload, module)
	}}, err
}

func (c *card) Allocate(bytes int64) (base uintptr, err error) {
	err = c.do(func() error { return cuMemAlloc.call(uintptr(unsafe.Pointer(&base)), uintptr(bytes)) })
	return base, err
}

func (c *card) Free(base uintptr) error { return c.call(cuMemFree, base) }

func (c *card) Pin(bytes int64) (*gpu.Pinned, error) {
	const mapped = 2
	var address uintptr
	pinned := &gpu.Pinned{Free: func() error { return c.call(cuMemFreeHost, address) }}
	err := c.do(func() error {
		if err := cuMemHostAlloc.call(uintptr(unsafe.Pointer(&address)), uintptr(bytes), mapped); err != nil {
			return err
		}
		if err := cuMemHostGetDevicePointer.call(uintptr(unsafe.Pointer(&pinned.Mapped.Base)), address, 0); err != nil {
			return errors.Join(err, cuMemFreeHost.call(address))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("pinning %d bytes of host memory: %w", bytes, err)
	}
	pinned.Bytes = host.View(address, bytes)
	return pinned, nil
}
