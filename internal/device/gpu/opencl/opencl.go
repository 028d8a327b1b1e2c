// Package opencl runs plans on devices with OpenCL 1.2 or later. It loads the library when one is first asked for.
package opencl

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
)

// List describes the devices of every platform, with those that are the host's own processor last.
func List() ([]host.GPU, error) {
	all, err := devices()
	gpus := make([]host.GPU, len(all))
	for i, d := range all {
		gpus[i] = d.gpu
	}
	return gpus, err
}

// Open returns a device as a plan.Device. Its context lasts as long as the process.
func Open(options gpu.Options) (*gpu.Device, error) {
	all, err := devices()
	if err != nil {
		return nil, err
	}
	if err := gpu.CheckIndex("OpenCL", options.Index, len(all)); err != nil {
		return nil, err
	}
	if err := all[options.Index].open(); err != nil {
		return nil, err
	}
	return gpu.New(all[options.Index], options)
}

var devices = sync.OnceValues(func() ([]*device, error) {
	if err := start(); err != nil {
		return nil, err
	}
	var ids [64]uintptr
	var count uint32
	err := clGetPlatformIDs.call(uintptr(len(ids)), uintptr(unsafe.Pointer(&ids)), uintptr(unsafe.Pointer(&count)))
	if err != nil && !errors.Is(err, platformNotFound) {
		return nil, err
	}
	// One broken driver does not hide the others.
	var all []*device
	var problem error
	for _, platform := range ids[:min(int(count), len(ids))] {
		found, err := devicesOf(platform)
		all, problem = append(all, found...), cmp.Or(problem, err)
	}
	if len(all) == 0 {
		return nil, cmp.Or(problem, errors.New("there is no OpenCL device: install the vendor's driver, or PoCL to use the CPU"))
	}
	accelerators := slices.DeleteFunc(slices.Clone(all), func(d *device) bool { return d.gpu.HostCPU })
	return append(accelerators, slices.DeleteFunc(all, func(d *device) bool { return !d.gpu.HostCPU })...), nil
})

func devicesOf(platform uintptr) (found []*device, err error) {
	const everyType = 0xffffffff
	var ids [256]uintptr
	var count uint32
	err = clGetDeviceIDs.call(platform, everyType, uintptr(len(ids)), uintptr(unsafe.Pointer(&ids)), uintptr(unsafe.Pointer(&count)))
	if err != nil && !errors.Is(err, deviceNotFound) {
		return nil, err
	}
	for _, id := range ids[:min(int(count), len(ids))] {
		d := &device{platform: platform, id: id}
		if err := d.identify(); err != nil {
			return found, err
		}
		found = append(found, d)
	}
	return found, nil
}

// OpenCL's numbers for what a platform or a device can be asked, and for bits of the answers.
const (
	platformVersion = 0x0901

	deviceType        = 0x1000
	maxComputeUnits   = 0x1002
	maxWorkGroupSize  = 0x1004
	maxWorkItemSizes  = 0x1005
	maxAllocationSize = 0x1010
	singleFloatConfig = 0x101b
	globalMemorySize  = 0x101f
	localMemorySize   = 0x1023
	deviceName        = 0x102b
	driverVersion     = 0x102d
	deviceVersion     = 0x102f
	deviceExtensions  = 0x1030

	typeCPU          = 1 << 1
	correctlyRounded = 1 << 7
)

// spareLocalBytes is what a kernel declares beyond its scratch, since C has no empty arrays. See templates/gpu/opencl.c.
const spareLocalBytes = 16

func (d *device) identify() error {
	release, err := clGetPlatformInfo.query(d.platform, platformVersion)
	ask := func(question uintptr) []byte {
		answer, failure := clGetDeviceInfo.query(d.id, question)
		err = cmp.Or(err, failure)
		return answer
	}
	text := func(question uintptr) string { return strings.TrimSpace(unix.ByteSliceToString(ask(question))) }
	number := func(question uintptr) int {
		return int(binary.LittleEndian.Uint64(append(ask(question), make([]byte, 8)...)))
	}
	d.gpu = host.GPU{
		Name: text(deviceName), HostCPU: number(deviceType)&typeCPU != 0, Multiprocessors: number(maxComputeUnits),
		MaxThreads: min(number(maxWorkGroupSize), number(maxWorkItemSizes)), SharedBytes: number(localMemorySize) - spareLocalBytes,
		F64:    slices.Contains(strings.Fields(text(deviceExtensions)), "cl_khr_fp64"),
		Memory: int64(number(globalMemorySize)), MaxAllocation: int64(number(maxAllocationSize)),
	}
	d.gpu.FreeMemory = d.gpu.Memory
	d.flags = "-cl-std=CL1.2 -w"
	if number(singleFloatConfig)&correctlyRounded != 0 {
		d.flags += " -cl-fp32-correctly-rounded-divide-sqrt"
	}
	d.identity = []string{string(release), d.gpu.Name, text(deviceVersion), text(driverVersion), d.flags}
	return err
}
