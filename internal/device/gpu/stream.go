package gpu

import (
	"errors"
	"slices"

	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// stream implements plan.Stream. Recordings hold addresses, so an instance has some for each stream that it has served.
type stream struct {
	device  *Device
	buffers []plan.Buffer
	blocks  []block
	users   []*instance
}

func (e *executable) NewStream() (plan.Stream, error) {
	s := &stream{device: e.device}
	for _, index := range e.states {
		b := e.plan.Buffers[index]
		memory, err := e.device.allocate("the state of a stream", b.Bytes)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.buffers, s.blocks = append(s.buffers, b), append(s.blocks, memory)
	}
	return s, nil
}

func (s *stream) Bind(to plan.Instance) error {
	in, is := to.(*instance)
	fits := func(b plan.Buffer, index int) bool { return b.Bytes == in.owner.plan.Buffers[index].Bytes }
	if !is || in.owner.device.driver != s.device.driver || !slices.EqualFunc(s.buffers, in.owner.states, fits) {
		return executor.ErrOtherState
	}
	if !slices.Contains(s.users, in) {
		s.users = append(s.users, in)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stream = s
	return nil
}

func (s *stream) Copy(from plan.Stream, positions int) error {
	return s.device.transfer(func(q Queue) (err error) {
		for n := range s.buffers {
			for offset, size := range s.buffers[n].Filled(positions) {
				err = errors.Join(err, q.Copy(s.blocks[n].Add(offset), from.(*stream).blocks[n].Add(offset), size))
			}
		}
		return err
	})
}

func (s *stream) Close() (err error) {
	for _, in := range s.users {
		err = errors.Join(err, in.forget(s))
	}
	for i := range s.blocks {
		err = errors.Join(err, s.blocks[i].free())
	}
	s.users = nil
	return err
}

func (in *instance) forget(s *stream) (err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for key, pass := range in.passes {
		if key.stream == s {
			err = errors.Join(err, pass.recording.Close())
			delete(in.passes, key)
		}
	}
	if in.stream == s {
		in.stream = nil
	}
	return err
}

// stateAddress returns where the bound stream has a State buffer. With none bound, its Base is 0.
func (in *instance) stateAddress(buffer int) Address {
	if in.stream == nil {
		return Address{}
	}
	return in.stream.blocks[slices.Index(in.owner.states, buffer)].Address
}
