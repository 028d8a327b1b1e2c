package host

import "fmt"

// GPU holds what a kernel generator needs to know of a CUDA or OpenCL device.
type GPU struct {
	Name string
	// Capability is CUDA's compute capability, as 90 for 9.0. It is 0 on OpenCL.
	Capability int
	// Multiprocessors counts the units that run groups: OpenCL's compute units.
	Multiprocessors int
	// MaxThreads is the size of the largest group.
	MaxThreads int
	// SharedBytes is the most shared (on OpenCL, local) memory that one group may use.
	SharedBytes int
	// HostCPU says that the device is the host's own processor, as with PoCL.
	HostCPU bool
	// F64 says that kernels may use double precision.
	F64 bool
	// Memory is the device's size in bytes. FreeMemory is what was left when it was
	// described, and must not steer a schedule. OpenCL cannot tell, and reports all as free.
	Memory, FreeMemory int64
	// MaxAllocation is the most bytes in one allocation, or 0 if only the memory limits that.
	MaxAllocation int64
}

// Architecture returns the name that NVRTC knows the device by, such as sm_80.
// Hopper's is sm_90a, which has wgmma.
func (g GPU) Architecture() string {
	if g.Capability == 90 {
		return "sm_90a"
	}
	return fmt.Sprintf("sm_%d", g.Capability)
}

// H100 describes that card, so that its kernels can be generated and compiled without one.
func H100() GPU {
	return GPU{
		Name: "NVIDIA H100 80GB HBM3", Capability: 90, Multiprocessors: 132, MaxThreads: 1024,
		SharedBytes: 227 * kib, F64: true, Memory: 80 << 30, FreeMemory: 78 << 30,
	}
}
