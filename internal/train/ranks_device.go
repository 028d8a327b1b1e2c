package train

import (
	"errors"
	"slices"
	"time"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/train/distribute"
)

// remote reports whether the kernels work on a copy of the parameters.
func (t *Trainer) remote() bool {
	_, is := t.job.Target.Device.(*gpu.Device)
	return is
}

// onDevice returns that copy of a parameter, or nil if the step has none.
func (t *Trainer) onDevice(name string) *gpu.Buffer {
	if t.active == nil || !t.remote() {
		return nil
	}
	return t.active.Executable.(gpu.Executable).Param(name)
}

// changingOnDevice returns the copies of all that training changes, but for the solver's state.
func (t *Trainer) changingOnDevice() (buffers []*gpu.Buffer) {
	if !t.remote() {
		return nil
	}
	learning, statistics, _ := layout(t.graph)
	for _, tensor := range frontend.Tensors(learning, statistics) {
		buffers = append(buffers, t.onDevice(tensor.Name()), t.onDevice(piecePrefix+tensor.Name()))
	}
	return slices.DeleteFunc(buffers, func(b *gpu.Buffer) bool { return b == nil })
}

// exchange calls change, which may read and write the host's parameters, between two steps.
func (t *Trainer) exchange(change func() error) error {
	defer t.communicating(time.Now())
	buffers := t.changingOnDevice()
	for _, b := range buffers {
		if _, err := b.Host(gpu.Read | gpu.Write); err != nil {
			return err
		}
	}
	err := change()
	return errors.Join(err, useOnDevice(buffers, gpu.Read))
}

func useOnDevice(buffers []*gpu.Buffer, access gpu.Access) error {
	for _, b := range buffers {
		if _, err := b.Device(access); err != nil {
			return err
		}
	}
	return nil
}

// needsHost reports whether a sharded update cannot do without the host: to
// clip by the norm of all shards, or for a parameter of which the device has only a piece.
func (s *synchronous) needsHost() bool {
	if s.shard == nil {
		return false
	}
	unread := slices.ContainsFunc(frontend.Tensors(s.shard.learning), func(t *ir.Tensor) bool { return s.t.onDevice(t.Name()) == nil })
	return unread || s.t.Config.ClipNorm > 0
}

// connectDevices keeps the sums and the parameters on the GPUs, and has NCCL move them.
func (s *synchronous) connectDevices(comm *distribute.NCCLComm) error {
	t, float := s.t, s.t.job.Target.Float()
	device, instance := t.job.Target.Device.(*gpu.Device), t.whole.Session.Instance().(gpu.Instance)
	sums, err := device.NewBuffer(float, s.slots.end)
	if err != nil {
		return err
	}
	s.memory, s.head = append(s.memory, sums.Close), array.New(float, headLength(t.graph))
	arrays := distribute.DeviceArrays{Head: s.head, Common: s.common, Length: s.slots.end}
	if arrays.Sums, err = sums.Pointer(gpu.Read); err != nil {
		return err
	}
	if arrays.Updates, err = s.updates(); err != nil {
		return err
	}
	s.sync = s.ranks.NewDeviceSync(t.job.Sync, comm, arrays)
	s.publish = func() error {
		defer t.communicating(time.Now())
		return errors.Join(s.sync.Publish(), useOnDevice(t.changingOnDevice(), gpu.Write))
	}
	return s.bindSlots(func(buffer int, slot distribute.Span) error {
		if slot.Len() == 0 {
			return nil
		}
		view, err := device.Adopt(arrays.Sums+uintptr(slot.Lo*float.Size()), float, t.whole.Plan.Buffers[buffer].Shape...)
		if err != nil {
			return err
		}
		return instance.BindBuffer(buffer, view)
	})
}

// updates lists what one rank's GPU updates for all, in the same order on each.
func (s *synchronous) updates() (transfers []distribute.Transfer, err error) {
	pointer := func(b *gpu.Buffer) uintptr {
		p, failure := b.Pointer(gpu.Read)
		err = errors.Join(err, failure)
		return p
	}
	learning, statistics, _ := layout(s.t.graph)
	switch s.t.job.Sync {
	case distribute.Tree:
		for _, tensor := range frontend.Tensors(learning, statistics) {
			if b := s.t.onDevice(tensor.Name()); b != nil {
				transfers = append(transfers, distribute.Transfer{From: pointer(b), To: pointer(b), Count: tensor.Len()})
			}
		}
	case distribute.Sharded:
		for _, tensor := range frontend.Tensors(learning) {
			name := tensor.Name()
			for rank := range s.ranks.Size {
				piece := s.shard.piece(name, rank)
				to := pointer(s.t.onDevice(name)) + uintptr(piece.Lo*tensor.DType().Size())
				from := to // NCCL reads it only on the root
				if own := s.t.onDevice(piecePrefix + name); own != nil && rank == s.ranks.Rank {
					from = pointer(own)
				}
				if piece.Len() > 0 {
					transfers = append(transfers, distribute.Transfer{From: from, To: to, Count: piece.Len(), Root: rank})
				}
			}
		}
	}
	return transfers, err
}
