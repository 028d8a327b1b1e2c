package distribute

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

// standIn is the stream of testdata/nccl.c.
type standIn struct{ wait, calls host.Function }

func (*standIn) Use(work func(uintptr) error) error { return work(0x51) }

func (s *standIn) Wait() error {
	s.wait.Call()
	return nil
}

func (s *standIn) want(t *testing.T, want string) {
	t.Helper()
	var calls [1024]byte
	s.calls.Call(uintptr(unsafe.Pointer(&calls)))
	if got := unix.ByteSliceToString(calls[:]); got != want {
		t.Errorf("the calls were\n%s, want\n%s", got, want)
	}
}

func TestNCCLCallsComeInOrderAndSum(t *testing.T) {
	path := os.Getenv("LATTE_TEST_NCCL")
	if path == "" {
		path = filepath.Join(t.TempDir(), "libnccl.so")
		if output, err := testenv.MPICommand(t, "mpicc", "-shared", "-fPIC", "testdata/nccl.c", "-o", path).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	onRanks(t, 2, func(g *Group) {
		library, err := host.OpenLibrary(path)
		ok(t, err)
		stream := &standIn{host.Function{Name: "stand_in_wait"}, host.Function{Name: "stand_in_calls"}}
		ok(t, library.Find(&stream.wait, &stream.calls))
		comm, err := g.ConnectGPUs(fmt.Sprint("card ", g.Rank), stream)
		ok(t, err)
		stream.want(t, []string{"id;", ""}[g.Rank]+fmt.Sprintf("init %d of 2;", g.Rank))
		for _, c := range [][2]string{
			{AllReduce, "(sum 3;)(sum 4;)wait;"},
			{Tree, "(sum 3 to 0;)(sum 1;sum 3 to 0;)wait;(copy 6 from 0;)wait;"},
			{Sharded, "(sum 3 to 1;)(sum 1;sum 3 to 0;)wait;(copy 3 from 0;copy 3 from 1;)wait;"},
		} {
			stepOnDevices(t, g, c[0], comm)
			stream.want(t, c[1])
		}
		testenv.WantError(t, comm.Sum(ir.F64, []Transfer{{Count: 1}}), "NCCL: invalid argument")
		ok(t, comm.Close())
		stream.want(t, "(sum 1 to 0;)wait;destroy;")
	}, "LATTE_NCCL="+path, "LATTE_TEST_NCCL="+path)
}

// stepOnDevices sums a head of 2 values, a statistic and 6 gradients. An update makes a parameter its gradient's sum.
func stepOnDevices(t *testing.T, g *Group, mode string, comm *NCCLComm) {
	const common, length, params = 3, 9, 6
	memory, err := host.Allocate("the device", (length+params)*4)
	ok(t, err)
	device, head := array.View[float32](array.Array{DType: ir.F32, Data: memory.Bytes}), []float32{1, float32(g.Rank)}
	for i := range length {
		device[i] = float32(i + 10*g.Rank)
	}
	pointer := func(element int) uintptr { return host.Address(memory.Bytes[4*element:]) }
	arrays := DeviceArrays{Head: array.Of(head, 2), Sums: pointer(0), Common: common, Length: length}
	for root, own := range map[string][]Span{Tree: {{0, params}}, Sharded: {{0, 3}, {3, params}}}[mode] {
		arrays.Updates = append(arrays.Updates, Transfer{From: pointer(common + own.Lo), To: pointer(length + own.Lo), Count: own.Len(), Root: root})
	}
	sync := g.NewDeviceSync(mode, comm, arrays)
	sync.Offer(Span{6, length})
	sync.Offer(Span{0, 6})
	ok(t, errors.Join(sync.Collect(), sync.Publish()))
	if mode == AllReduce {
		copy(device[length:], device[common:])
	}
	if got := slices.Concat(head, device[2:common], device[length:]); !slices.Equal(got, []float32{2, 1, 14, 16, 18, 20, 22, 24, 26}) {
		t.Errorf("%s leaves rank %d with %v", mode, g.Rank, got)
	}
	ok(t, memory.Free())
}

func TestGradientsFallBackToTheHost(t *testing.T) {
	onRanks(t, 2, func(g *Group) {
		for _, c := range [][3]string{{"a", "a", "ranks 0 and 1 share a GPU"}, {"a", "", "rank 1 has no CUDA device"}, {"a", "b", "NCCL is missing"}} {
			_, err := g.ConnectGPUs(c[g.Rank], nil)
			if testenv.WantError(t, err, c[2]); !errors.Is(err, ErrNoNCCL) {
				t.Errorf("%v is no reason to fall back", err)
			}
		}
	}, "LATTE_NCCL="+filepath.Join(t.TempDir(), "absent.so"))
}
