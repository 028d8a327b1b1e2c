package executor

import (
	"errors"

	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/plan"
)

// ErrOtherState is the error for the memory of a stream that is given to another net's step.
var ErrOtherState = errors.New("the stream's state is not that of this step")

// stream implements plan.Stream.
type stream struct {
	buffers []plan.Buffer
	memory  *region
}

func (e *executable) NewStream() (plan.Stream, error) {
	s := &stream{memory: newRegion(e.options.Guard)}
	for _, index := range e.states {
		b := e.plan.Buffers[index]
		b.Offset, _ = s.memory.reserve(b.Name, b.Bytes, 1)
		s.buffers = append(s.buffers, b)
	}
	if err := s.memory.allocate("the state of a stream"); err != nil {
		return nil, err
	}
	host.AvoidHugePages(s.memory.memory.Bytes) // With them, the first position of each head would take room for thousands.
	return s, nil
}

func (s *stream) bytes(n int) []byte {
	return s.memory.memory.Bytes[s.buffers[n].Offset:][:s.buffers[n].Bytes]
}

func (s *stream) Bind(to plan.Instance) error {
	in, is := to.(*instance)
	if !is || len(in.owner.states) != len(s.buffers) {
		return ErrOtherState
	}
	for n, index := range in.owner.states {
		if err := in.Bind(index, s.bytes(n)); err != nil {
			return err
		}
	}
	return s.memory.checkGuards()
}

func (s *stream) Copy(from plan.Stream, positions int) error {
	for n := range s.buffers {
		for offset, size := range s.buffers[n].Filled(positions) {
			copy(s.bytes(n)[offset:][:size], from.(*stream).bytes(n)[offset:])
		}
	}
	return nil
}

func (s *stream) Close() error { return s.memory.free() }
