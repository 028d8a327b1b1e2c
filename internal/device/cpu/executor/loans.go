package executor

import (
	"errors"
	"sync/atomic"

	"github.com/latte/latte/internal/plan"
)

// Loans is an executable's account of its Derived buffers, on any device: which it has borrowed, and which it can
// lend. A is the device's type of address. Memory is freed by the last executable that reads any of it.
type Loans[A any] struct {
	// Rest is the plan without what is borrowed.
	Rest *plan.Plan

	digests  map[int]plan.Digest // nil unless it lends
	own      *holding
	borrowed map[int]loan[A]
	offers   map[plan.Digest]loan[A]
}

type loan[A any] struct {
	at   A
	from *holding
}

// holding is the memory that one executable has filled.
type holding struct {
	readers atomic.Int64
	free    func() error
}

func (h *holding) drop() error {
	if h == nil || h.readers.Add(-1) > 0 {
		return nil
	}
	return h.free()
}

// Borrow takes what it can from the lenders, none of which may be closed meanwhile.
func (l *Loans[A]) Borrow(lenders []*Loans[A]) {
	l.digests, l.borrowed = l.Rest.Digests(), map[int]loan[A]{}
	for buffer, digest := range l.digests {
		for _, lender := range lenders {
			if offer, found := lender.offers[digest]; found {
				l.borrowed[buffer] = offer
			}
		}
	}
	l.Rest = plan.Remainder(l.Rest, l.borrowed)
	for _, loan := range l.borrowed {
		loan.from.readers.Add(1)
	}
}

// Own takes over the memory of the buffers that are not borrowed, and calls place with the address of each that is.
func (l *Loans[A]) Own(free func() error, place func(buffer int, at A)) {
	l.own = &holding{free: free}
	l.own.readers.Store(1)
	for buffer, loan := range l.borrowed {
		place(buffer, loan.at)
	}
}

// Offer lets others borrow the buffers, once they are filled.
func (l *Loans[A]) Offer(address func(buffer int) A) {
	if l.digests == nil { // The JIT sets up at each call, and allocates nothing.
		return
	}
	l.offers = map[plan.Digest]loan[A]{}
	for buffer, digest := range l.digests {
		offer, borrowed := l.borrowed[buffer]
		if !borrowed {
			offer = loan[A]{address(buffer), l.own}
		}
		l.offers[digest] = offer
	}
}

// Close gives up all the memory.
func (l *Loans[A]) Close() error {
	err := l.own.drop()
	for _, loan := range l.borrowed {
		err = errors.Join(err, loan.from.drop())
	}
	*l = Loans[A]{Rest: l.Rest}
	return err
}
