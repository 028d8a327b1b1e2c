package cuda

import (
	"encoding/hex"
	"unsafe"

	"github.com/latte/latte/internal/device/gpu"
)

var cuDeviceGetUUID = declare("cuDeviceGetUuid_v2")

// Stream is a stream that another library, such as NCCL, queues work on.
type Stream struct {
	gpu.Queue
	// Card tells this card from every other, on any machine.
	Card string
}

// NewStream returns a stream of a card that has been opened.
func NewStream(index int) (*Stream, error) {
	all, err := cards()
	if err != nil {
		return nil, err
	}
	var uuid [16]byte
	if err := cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&uuid)), uintptr(all[index].handle)); err != nil {
		return nil, err
	}
	queue, err := all[index].NewQueue()
	if err != nil {
		return nil, err
	}
	return &Stream{queue, hex.EncodeToString(uuid[:])}, nil
}

// Use calls work with the stream's handle, and the card's context current.
func (s *Stream) Use(work func(handle uintptr) error) error {
	own := s.Queue.(*stream)
	return own.card.do(func() error { return work(own.handle) })
}
