package train

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/gpu/cuda"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/train/distribute"
)

// sumsMemory lists how to free what holds and carries a step's sums.
type sumsMemory []func() error

func (m sumsMemory) free() (err error) {
	for _, free := range slices.Backward(m) {
		err = errors.Join(err, free())
	}
	return err
}

// connect puts the sums on the GPUs if NCCL can add them there, and otherwise on the host.
func (s *synchronous) connect() error {
	j, card := s.t.job, ""
	var stream *cuda.Stream
	var err error
	if j.Target.Name == "cuda" && !s.needsHost() {
		if stream, err = cuda.NewStream(j.Device); err == nil {
			card, s.memory = stream.Card, append(s.memory, stream.Close)
		}
	}
	if err := s.ranks.Agree(err); err != nil {
		return err
	}
	comm, err := s.ranks.ConnectGPUs(card, stream)
	switch {
	case err == nil:
		s.memory = append(s.memory, comm.Close)
		return s.connectDevices(comm)
	case !errors.Is(err, distribute.ErrNoNCCL):
		return err
	case stream != nil:
		j.Warnf("%v", err)
	}
	return s.connectHosts()
}

// bindSlots calls bind for each input and output that has a slot.
func (s *synchronous) bindSlots(bind func(buffer int, slot distribute.Span) error) error {
	u := s.t.whole
	for index, b := range u.Plan.Buffers {
		if slot, found := s.slots.spans[b.Name]; found && b.Space <= plan.Output {
			delete(u.Outputs, b.Name)
			if err := bind(index, slot); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *synchronous) connectHosts() error {
	t, float := s.t, s.t.job.Target.Float()
	bytes := int64(s.slots.end) * int64(float.Size())
	if device, remote := t.job.Target.Device.(*gpu.Device); remote {
		pinned, err := device.Pin(bytes)
		if err != nil {
			return err
		}
		s.head, s.memory = array.Array{DType: float, Data: pinned.Bytes}, append(s.memory, pinned.Free)
	} else {
		block, err := host.Allocate("the gradients", bytes)
		if err != nil {
			return err
		}
		s.head, s.memory = array.Array{DType: float, Data: block.Bytes}, append(s.memory, block.Free)
	}
	s.sync = s.ranks.NewSync(t.job.Sync, distribute.Arrays{Sums: s.head, Common: s.common, Params: t.params.Bytes[:s.changingBytes]})
	s.publish = func() error { return t.exchange(s.sync.Publish) }
	return s.bindSlots(func(buffer int, slot distribute.Span) error {
		return t.whole.Session.Bind(buffer, slot.Of(s.head).Data)
	})
}
