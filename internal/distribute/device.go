package distribute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/distribute/nccl"
)

// ErrNoNCCL is in the error of ranks that must exchange through host memory.
var ErrNoNCCL = errors.New("gradients go through host memory")

// ConnectGPUs connects the ranks' GPUs. card identifies this rank's among all GPUs, and is empty if it has none.
func (g *Group) ConnectGPUs(card string, stream nccl.Stream) (*nccl.Comm, error) {
	cards, err := Gather(g, card)
	if err != nil {
		return nil, err
	}
	for rank, c := range cards {
		if c == "" {
			return nil, fmt.Errorf("%w: rank %d has no CUDA device", ErrNoNCCL, rank)
		} else if first := slices.Index(cards, c); first < rank {
			return nil, fmt.Errorf("%w: ranks %d and %d share a GPU", ErrNoNCCL, first, rank)
		}
	}
	if err := g.Agree(nccl.Load()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoNCCL, err)
	}
	var id nccl.ID
	makeID := func(uintptr) (err error) {
		id, err = nccl.NewID()
		return err
	}
	if err := g.OnRoot(func() error { return stream.Use(makeID) }); err != nil {
		return nil, err
	}
	ids, err := Gather(g, id)
	if err != nil {
		return nil, err
	}
	return nccl.Connect(stream, ids[0], g.Rank, g.Size)
}

// NewDeviceSync returns AllReduce for sums that lie on the GPUs from pointer on. Only the
// first of them, which the host writes and reads, lie in head instead, and go through MPI.
func (g *Group) NewDeviceSync(comm *nccl.Comm, head array.Array, pointer uintptr) Sync {
	return &onDevice{group: g, comm: comm, head: head, pointer: pointer}
}

type onDevice struct {
	group   *Group
	comm    *nccl.Comm
	head    array.Array
	pointer uintptr
	err     error
}

func (d *onDevice) Offer(bucket Span) {
	bucket.Lo = max(bucket.Lo, Whole(d.head).Hi)
	if dtype := d.head.DType; bucket.Len() > 0 {
		d.err = cmp.Or(d.err, d.comm.AllReduce(d.pointer+uintptr(bucket.Lo*dtype.Size()), bucket.Len(), dtype))
	}
}

func (d *onDevice) Collect() error {
	if d.err != nil {
		return d.err
	}
	return errors.Join(d.group.AllReduce(d.head).Wait(), d.comm.Wait())
}

func (*onDevice) Publish() error { return nil }
