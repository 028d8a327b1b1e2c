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

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/distribute/mpitest"
	"github.com/latte/latte/internal/native"
	"github.com/latte/latte/internal/testenv"
	"github.com/latte/latte/ir"
)

// standIn is the stream of testdata/nccl.c.
type standIn struct{ wait, calls native.Function }

func (*standIn) Use(work func(uintptr) error) error { return work(0x51) }

func (s *standIn) Wait() error {
	s.wait.Call()
	return nil
}

func TestNCCLCallsComeInOrderAndSum(t *testing.T) {
	path := os.Getenv("LATTE_TEST_NCCL")
	if path == "" {
		path = filepath.Join(t.TempDir(), "libnccl.so")
		if output, err := mpitest.Command(t, "mpicc", "-shared", "-fPIC", "testdata/nccl.c", "-o", path).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	onRanks(t, 2, func(g *Group) {
		library, err := native.Open(path)
		ok(t, err)
		stream := &standIn{native.Function{Name: "stand_in_wait"}, native.Function{Name: "stand_in_calls"}}
		ok(t, library.Find(&stream.wait, &stream.calls))
		sumOnDevices(t, g, stream)
		var calls [1024]byte
		stream.calls.Call(uintptr(unsafe.Pointer(&calls)))
		step := "sum 3 on 0x51;sum 2 on 0x51;wait;"
		want := []string{"id;", ""}[g.Rank] + fmt.Sprintf("init %d of 2;", g.Rank) + step + step + "wait;destroy;"
		if got := unix.ByteSliceToString(calls[:]); got != want {
			t.Errorf("rank %d called\n%s, want\n%s", g.Rank, got, want)
		}
	}, "LATTE_NCCL="+path, "LATTE_TEST_NCCL="+path)
}

func sumOnDevices(t *testing.T, g *Group, stream *standIn) {
	comm, err := g.ConnectGPUs(fmt.Sprint("card ", g.Rank), stream)
	ok(t, err)
	memory, err := native.Allocate("the device", 7*4)
	ok(t, err)
	device, head := array.View[float32](array.Array{DType: ir.F32, Data: memory.Bytes}), []float32{1, float32(g.Rank)}
	for i := range device {
		device[i] = float32(i + 10*g.Rank)
	}
	sync := g.NewDeviceSync(comm, array.Of(head, 2), native.Address(memory.Bytes))
	for range 2 {
		sync.Offer(Span{4, 7})
		sync.Offer(Span{0, 4})
		ok(t, errors.Join(sync.Collect(), sync.Publish()))
	}
	if !slices.Equal(head, []float32{4, 2}) || !slices.Equal(device[2:], []float32{28, 32, 36, 40, 44}) {
		t.Errorf("rank %d has %v and %v", g.Rank, head, device)
	}
	testenv.WantError(t, comm.AllReduce(0, 1, ir.F64), "NCCL: invalid argument")
	ok(t, errors.Join(comm.Close(), memory.Free()))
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
