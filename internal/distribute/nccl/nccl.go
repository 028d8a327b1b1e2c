// Package nccl sums and copies arrays in the memory of several GPUs with NVIDIA's library, which it loads when first asked.
package nccl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/latte/latte/internal/native"
	"github.com/latte/latte/ir"
)

// ID names a communicator. One rank makes it, and all get it.
type ID struct{ Words [16]uint64 }

var (
	getErrorString = &native.Function{Name: "ncclGetErrorString"}
	getUniqueID    = &native.Function{Name: "ncclGetUniqueId"}
	allReduce      = &native.Function{Name: "ncclAllReduce"}
	reduce         = &native.Function{Name: "ncclReduce"}
	broadcast      = &native.Function{Name: "ncclBroadcast"}
	groupStart     = &native.Function{Name: "ncclGroupStart"}
	groupEnd       = &native.Function{Name: "ncclGroupEnd"}
	commDestroy    = &native.Function{Name: "ncclCommDestroy"}
	// commInitRank takes the ID by value, which needs more than a list of words.
	commInitRank func(comm *uintptr, size int32, id ID, rank int32) int32
)

// Load loads the library for good: the file that LATTE_NCCL names, or else libnccl.so.2.
func Load() error { return load() }

var load = sync.OnceValue(func() error {
	library, err := native.Open(cmp.Or(os.Getenv("LATTE_NCCL"), "libnccl.so.2"))
	if err != nil {
		return fmt.Errorf("NCCL is missing (%w): install it, or set LATTE_NCCL to its library", err)
	}
	address, err := library.Symbol("ncclCommInitRank")
	if err != nil {
		return err
	}
	purego.RegisterFunc(&commInitRank, address)
	return library.Find(getErrorString, getUniqueID, allReduce, reduce, broadcast, groupStart, groupEnd, commDestroy)
})

func check(status uintptr) error {
	if int32(status) == 0 {
		return nil
	}
	text := unix.BytePtrToString(&native.View(getErrorString.Call(status), 1)[0])
	return fmt.Errorf("NCCL: %s; NCCL_DEBUG=WARN shows more", text)
}

// NewID makes an ID. The library must be loaded.
func NewID() (id ID, err error) {
	err = check(getUniqueID.Call(uintptr(unsafe.Pointer(&id))))
	return id, err
}

// Stream is a queue of work on a GPU.
type Stream interface {
	// Use calls work on one thread, with the stream's handle, and its GPU as the current one.
	Use(work func(handle uintptr) error) error
	Wait() error
}

// Comm is one rank's end of a communicator.
type Comm struct {
	Stream
	handle uintptr
}

// Connect returns once all ranks have called it, each with a GPU of its own.
func Connect(stream Stream, id ID, rank, size int) (*Comm, error) {
	c := &Comm{Stream: stream}
	if err := stream.Use(func(uintptr) error { return check(uintptr(commInitRank(&c.handle, int32(size), id, int32(rank)))) }); err != nil {
		return nil, err
	}
	return c, nil
}

// Everyone is the Root of a sum that every rank gets.
const Everyone = -1

// Transfer is Count floats, which go from one device pointer to another. The two may be the same.
type Transfer struct {
	From, To uintptr
	Count    int
	Root     int
}

// Sum queues, for each transfer, the sum of all ranks' floats. Only its root stores it.
func (c *Comm) Sum(dtype ir.DType, transfers []Transfer) error {
	const sum = 0
	return c.group(transfers, func(t Transfer, stream uintptr) uintptr {
		if t.Root == Everyone {
			return allReduce.Quick(t.From, t.To, uintptr(t.Count), typeCode(dtype), sum, c.handle, stream)
		}
		return reduce.Quick(t.From, t.To, uintptr(t.Count), typeCode(dtype), sum, uintptr(t.Root), c.handle, stream)
	})
}

// Broadcast queues, for each transfer, a copy of its root's floats to every rank.
func (c *Comm) Broadcast(dtype ir.DType, transfers []Transfer) error {
	return c.group(transfers, func(t Transfer, stream uintptr) uintptr {
		return broadcast.Quick(t.From, t.To, uintptr(t.Count), typeCode(dtype), uintptr(t.Root), c.handle, stream)
	})
}

// group queues transfers so that NCCL can do them in one launch.
func (c *Comm) group(transfers []Transfer, queue func(t Transfer, stream uintptr) (status uintptr)) error {
	return c.Use(func(stream uintptr) error {
		err := check(groupStart.Quick())
		if err != nil {
			return err
		}
		for _, t := range transfers {
			if t.Count > 0 && err == nil {
				err = check(queue(t, stream))
			}
		}
		return cmp.Or(err, check(groupEnd.Quick()))
	})
}

func typeCode(dtype ir.DType) uintptr {
	const float32Code, float64Code = 7, 8
	if dtype == ir.F64 {
		return float64Code
	}
	return float32Code
}

// Close waits for the stream, and frees the communicator.
func (c *Comm) Close() error {
	return errors.Join(c.Wait(), c.Use(func(uintptr) error { return check(commDestroy.Call(c.handle)) }))
}
