package distribute

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/ir"
)

// ncclID names a communicator. One rank makes it, and all get it.
type ncclID struct{ Words [16]uint64 }

var (
	getErrorString = &host.Function{Name: "ncclGetErrorString"}
	getUniqueID    = &host.Function{Name: "ncclGetUniqueId"}
	ncclAllReduce  = &host.Function{Name: "ncclAllReduce"}
	ncclReduce     = &host.Function{Name: "ncclReduce"}
	ncclBroadcast  = &host.Function{Name: "ncclBroadcast"}
	groupStart     = &host.Function{Name: "ncclGroupStart"}
	groupEnd       = &host.Function{Name: "ncclGroupEnd"}
	commDestroy    = &host.Function{Name: "ncclCommDestroy"}
	// commInitRank takes the ID by value, which needs more than a list of words.
	commInitRank func(comm *uintptr, size int32, id ncclID, rank int32) int32
)

// loadNCCL loads the library for good: the file that LATTE_NCCL names, or else libnccl.so.2.
var loadNCCL = sync.OnceValue(func() error {
	library, err := host.OpenLibrary(cmp.Or(os.Getenv("LATTE_NCCL"), "libnccl.so.2"))
	if err != nil {
		return fmt.Errorf("NCCL is missing (%w): install it, or set LATTE_NCCL to its library", err)
	}
	address, err := library.Symbol("ncclCommInitRank")
	if err != nil {
		return err
	}
	purego.RegisterFunc(&commInitRank, address)
	return library.Find(getErrorString, getUniqueID, ncclAllReduce, ncclReduce, ncclBroadcast, groupStart, groupEnd, commDestroy)
})

func ncclError(status uintptr) error {
	if int32(status) == 0 {
		return nil
	}
	text := unix.BytePtrToString(&host.View(getErrorString.Call(status), 1)[0])
	return fmt.Errorf("NCCL: %s; NCCL_DEBUG=WARN shows more", text)
}

// newNCCLID makes an ID. The library must be loaded.
func newNCCLID() (id ncclID, err error) {
	err = ncclError(getUniqueID.Call(uintptr(unsafe.Pointer(&id))))
	return id, err
}

// ncclStream is a queue of work on a GPU.
type ncclStream interface {
	// Use calls work on one thread, with the stream's handle, and its GPU as the current one.
	Use(work func(handle uintptr) error) error
	Wait() error
}

// NCCLComm is one rank's end of a communicator.
type NCCLComm struct {
	ncclStream
	handle uintptr
}

// connectNCCL returns once all ranks have called it, each with a GPU of its own.
func connectNCCL(stream ncclStream, id ncclID, rank, size int) (*NCCLComm, error) {
	c := &NCCLComm{ncclStream: stream}
	if err := stream.Use(func(uintptr) error { return ncclError(uintptr(commInitRank(&c.handle, int32(size), id, int32(rank)))) }); err != nil {
		return nil, err
	}
	return c, nil
}

// everyone is the Root of a sum that every rank gets.
const everyone = -1

// Transfer is Count floats, which go from one device pointer to another. The two may be the same.
type Transfer struct {
	From, To uintptr
	Count    int
	Root     int
}

// Sum queues, for each transfer, the sum of all ranks' floats. Only its root stores it.
func (c *NCCLComm) Sum(dtype ir.DType, transfers []Transfer) error {
	const sum = 0
	return c.group(transfers, func(t Transfer, stream uintptr) uintptr {
		if t.Root == everyone {
			return ncclAllReduce.Quick(t.From, t.To, uintptr(t.Count), ncclType(dtype), sum, c.handle, stream)
		}
		return ncclReduce.Quick(t.From, t.To, uintptr(t.Count), ncclType(dtype), sum, uintptr(t.Root), c.handle, stream)
	})
}

// Broadcast queues, for each transfer, a copy of its root's floats to every rank.
func (c *NCCLComm) Broadcast(dtype ir.DType, transfers []Transfer) error {
	return c.group(transfers, func(t Transfer, stream uintptr) uintptr {
		return ncclBroadcast.Quick(t.From, t.To, uintptr(t.Count), ncclType(dtype), uintptr(t.Root), c.handle, stream)
	})
}

// group queues transfers so that NCCL can do them in one launch.
func (c *NCCLComm) group(transfers []Transfer, queue func(t Transfer, stream uintptr) (status uintptr)) error {
	return c.Use(func(stream uintptr) error {
		err := ncclError(groupStart.Quick())
		if err != nil {
			return err
		}
		for _, t := range transfers {
			if t.Count > 0 && err == nil {
				err = ncclError(queue(t, stream))
			}
		}
		return cmp.Or(err, ncclError(groupEnd.Quick()))
	})
}

func ncclType(dtype ir.DType) uintptr {
	const float32Code, float64Code = 7, 8
	if dtype == ir.F64 {
		return float64Code
	}
	return float32Code
}

// Close waits for the stream, and frees the communicator.
func (c *NCCLComm) Close() error {
	return errors.Join(c.Wait(), c.Use(func(uintptr) error { return ncclError(commDestroy.Call(c.handle)) }))
}
