package distribute

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
)

// ErrNoNCCL is in the error of ranks that must exchange through host memory.
var ErrNoNCCL = errors.New("gradients go through host memory")

// ConnectGPUs connects the ranks' GPUs. card identifies this rank's among all GPUs, and is empty if it has none.
func (g *Group) ConnectGPUs(card string, stream ncclStream) (*NCCLComm, error) {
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
	if err := g.Agree(loadNCCL()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoNCCL, err)
	}
	var id ncclID
	makeID := func(uintptr) (err error) {
		id, err = newNCCLID()
		return err
	}
	if err := g.OnRoot(func() error { return stream.Use(makeID) }); err != nil {
		return nil, err
	}
	ids, err := Gather(g, id)
	if err != nil {
		return nil, err
	}
	return connectNCCL(stream, ids[0], g.Rank, g.Size)
}

// DeviceArrays is Arrays for values that lie on the GPUs.
type DeviceArrays struct {
	// Head stands for the first of the sums, which the host writes and reads. It goes through MPI.
	Head array.Array
	// Sums points to Length values, of which every rank needs the first Common.
	Sums           uintptr
	Common, Length int
	// Updates lists the parameters, or their pieces, that one rank updates for all.
	Updates []Transfer
}

// NewDeviceSync returns AllReduce, Tree or Sharded over NCCL.
func (g *Group) NewDeviceSync(mode string, comm *NCCLComm, a DeviceArrays) Sync {
	d := &onDevice{group: g, comm: comm, DeviceArrays: a}
	d.parts = []part{{Span{Whole(a.Head).Hi, a.Common}, everyone}}
	switch gradients := (Span{a.Common, a.Length}); mode {
	case Tree:
		d.parts = append(d.parts, part{gradients, 0})
	case Sharded:
		for rank := range g.Size {
			d.parts = append(d.parts, part{gradients.Part(rank, g.Size), rank})
		}
	default:
		d.parts[0].Hi = a.Length
	}
	return d
}

// part is some of the sums, with the rank that needs them.
type part struct {
	Span
	root int
}

type onDevice struct {
	group *Group
	comm  *NCCLComm
	DeviceArrays
	parts []part
	err   error
}

func (d *onDevice) Offer(bucket Span) {
	var transfers []Transfer
	for _, p := range d.parts {
		shared := p.Within(bucket)
		at := d.Sums + uintptr((bucket.Lo+shared.Lo)*d.Head.DType.Size())
		transfers = append(transfers, Transfer{From: at, To: at, Count: shared.Len(), Root: p.root})
	}
	d.err = cmp.Or(d.err, d.comm.Sum(d.Head.DType, transfers))
}

func (d *onDevice) Collect() error {
	if d.err != nil {
		return d.err
	}
	return errors.Join(d.group.AllReduce(d.Head).Wait(), d.comm.Wait())
}

func (d *onDevice) Publish() error {
	if len(d.Updates) == 0 {
		return nil
	}
	return errors.Join(d.comm.Broadcast(d.Head.DType, d.Updates), d.comm.Wait())
}
