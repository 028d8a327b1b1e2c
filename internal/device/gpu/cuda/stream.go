package cuda

import (
	"errors"
	"unsafe"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/device/host"
)

// stream implements gpu.Queue.
type stream struct {
	card   *card
	handle uintptr
}

func (c *card) NewQueue() (gpu.Queue, error) {
	const nonBlocking = 1 // it does not wait for the default stream
	s := &stream{card: c}
	if err := c.do(func() error { return cuStreamCreate.call(uintptr(unsafe.Pointer(&s.handle)), nonBlocking) }); err != nil {
		return nil, err
	}
	return s, nil
}

func pointer(a gpu.Address) uintptr { return a.Base + uintptr(a.Offset) }

func (s *stream) Upload(to gpu.Address, from []byte) error {
	return s.card.call(cuMemcpyHtoDAsync, pointer(to), host.Address(from), uintptr(len(from)), s.handle)
}

func (s *stream) Download(to []byte, from gpu.Address) error {
	return s.card.call(cuMemcpyDtoHAsync, host.Address(to), pointer(from), uintptr(len(to)), s.handle)
}

func (s *stream) Copy(to, from gpu.Address, bytes int64) error {
	return s.card.call(cuMemcpyAsync, pointer(to), pointer(from), uintptr(bytes), s.handle)
}

func (s *stream) Fill(to gpu.Address, bytes int64, value byte) error {
	return s.card.call(cuMemsetD8Async, pointer(to), uintptr(value), uintptr(bytes), s.handle)
}

func (s *stream) Wait() error { return s.card.call(cuStreamSynchronize, s.handle) }

func (s *stream) Close() error { return errors.Join(s.Wait(), s.card.call(cuStreamDestroy, s.handle)) }
