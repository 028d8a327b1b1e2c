package opencl

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func first(t *testing.T) *device {
	all, err := devices()
	testenv.Require(t, err)
	check(t, all[0].open())
	return all[0]
}

const floats = 16

// doubling gives y = 32 x through four buffers in the arena, some of which overlap in part.
func doubling() *plan.Plan {
	buffer := func(name string, space plan.Space, offset, bytes int64) plan.Buffer {
		return plan.Buffer{Name: name, Space: space, Offset: offset, Bytes: bytes}
	}
	p := &plan.Plan{
		Buffers: []plan.Buffer{
			buffer("x", plan.Input, 0, 4*floats),
			buffer("a", plan.Arena, 0, 4096), buffer("d", plan.Arena, 7168, 3072), buffer("b", plan.Arena, 0, 5120), buffer("e", plan.Arena, 6144, 1024),
			buffer("y", plan.Output, 0, 4*floats),
		},
		Kernels: []plan.Kernel{{Symbol: "k", Tasks: 1, Threads: floats, Source: `
			__kernel void k(__global char *to, long to_offset, __global char *from, long from_offset, long step) {
				((__global float *)(to + to_offset))[get_local_id(0)] = 2 * ((__global float *)(from + from_offset))[get_local_id(0)];
			}`}},
		ArenaBytes: 10240,
	}
	for from := range len(p.Buffers) - 1 {
		p.Launches = append(p.Launches, plan.Launch{Args: []int{from + 1, from}, Writes: 1})
	}
	return p
}

// cramped is a driver that allows little in one allocation.
type cramped struct {
	*device
	most int64
}

func (c cramped) Describe() (host.GPU, error) {
	described := c.gpu
	described.MaxAllocation = c.most
	return described, nil
}

func (c cramped) Allocate(bytes int64) (uintptr, error) {
	if bytes > c.most {
		return 0, invalidBufferSize
	}
	return c.device.Allocate(bytes)
}

func TestAnArenaMayBeLargerThanOneAllocation(t *testing.T) {
	d, err := gpu.New(cramped{first(t), 6144}, gpu.Options{})
	check(t, err)
	p := doubling()
	e, err := d.Load(t.Context(), p)
	check(t, err)
	check(t, e.Setup(nil))
	in, err := e.NewInstance()
	check(t, err)
	x, y := slices.Repeat([]float32{3}, floats), make([]float32, floats)
	check(t, errors.Join(in.Bind(0, array.Bytes(x)), in.Bind(5, array.Bytes(y)), in.Run(p.Step()), e.Close()))
	if !slices.Equal(y, slices.Repeat([]float32{96}, floats)) {
		t.Error(y)
	}
}

func TestTheDevicesLimitsAreAskedFor(t *testing.T) {
	d := first(t)
	answer, err := clGetDeviceInfo.query(d.id, localMemorySize)
	check(t, err)
	if declared := (d.gpu.SharedBytes/16 + 1) * 16; declared > int(binary.LittleEndian.Uint64(answer)) {
		t.Errorf("a kernel may declare %d bytes of local memory, which is more than there is", declared)
	}
	if d.gpu.MaxAllocation <= 0 || d.gpu.MaxAllocation > d.gpu.Memory {
		t.Errorf("%+v", d.gpu)
	}
}

func TestAKernelsOwnLimitOnGroupsIsKept(t *testing.T) {
	d, err := gpu.New(first(t), gpu.Options{})
	check(t, err)
	compiler, err := cpu.FindCompiler(t.Context())
	check(t, err)
	mock, err := compiler.Load(t.Context(), host.OwnCPU(), cpu.Unit{
		Source: "int clGetKernelWorkGroupInfo(void *k, void *d, unsigned what, long n, long *limit) { *limit = 8; return what != 0x11b0; }",
	})
	check(t, err)
	defer func(own function) { *clGetKernelWorkGroupInfo = own }(*clGetKernelWorkGroupInfo)
	check(t, mock[0].Find(&clGetKernelWorkGroupInfo.Function))
	_, err = d.Load(t.Context(), doubling())
	if tooLarge, is := errors.AsType[*gpu.GroupSizeError](err); !is || tooLarge.Limit != 8 {
		t.Error(err)
	}
}
