package serve

import (
	"context"
	"sync"
	"sync/atomic"
)

// seats bounds the calls that run at once. Each seat has its own work areas. Calls wait in order, and
// get the seat that was left last: so few callers use few seats, and its memory is likely to be in their core's cache.
type seats struct {
	taken  chan struct{}
	wanted atomic.Int64 // calls that have a seat or wait for one

	mu   sync.Mutex
	free []int
}

func newSeats(count int) *seats {
	s := &seats{taken: make(chan struct{}, count), free: make([]int, count)}
	for i := range s.free {
		s.free[i] = i
	}
	return s
}

func (s *seats) count() int { return cap(s.taken) }

// rivals returns how many calls there are besides that of the caller, who has a seat.
func (s *seats) rivals() int { return int(s.wanted.Load()) - 1 }

func (s *seats) take(ctx context.Context) (seat int, err error) {
	s.wanted.Add(1)
	if err := acquire(ctx, s.taken); err != nil {
		s.wanted.Add(-1)
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.free) - 1
	seat, s.free = s.free[last], s.free[:last]
	return seat, nil
}

func (s *seats) leave(seat int) {
	s.mu.Lock()
	s.free = append(s.free, seat)
	s.mu.Unlock()
	s.wanted.Add(-1)
	<-s.taken
}

// acquire takes a lock that a context can give up on.
func acquire(ctx context.Context, lock chan<- struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	default: // Asking for Done can allocate, so only a call that must wait does.
	}
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
