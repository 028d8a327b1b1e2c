package distribute

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// The failures that all ranks of a run must treat alike.
var (
	ErrUnsaved = errors.New("the checkpoint was not written")
	ErrData    = errors.New("the training data cannot be read")
)

// kinds lists the errors that callers look for with errors.Is, and that therefore keep their identity between ranks.
var kinds = []error{ErrUnsaved, ErrData, context.Canceled, fs.ErrNotExist}

// failure is an error as it travels.
type failure struct {
	Text string
	Kind int // an index into kinds, or -1
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool { return f.Kind >= 0 && f.Kind == slices.Index(kinds, target) }

// Agree returns nil if no rank has an error. Otherwise it returns that of the first
// rank that has one, on every rank. It names the rank, unless that is rank 0.
func (g *Group) Agree(own error) error {
	var sent *failure
	if own != nil {
		sent = &failure{own.Error(), slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(own, kind) })}
	}
	all, err := Gather(g, sent)
	if err != nil {
		return errors.Join(own, err)
	}
	rank := slices.IndexFunc(all, func(f *failure) bool { return f != nil })
	if rank < 0 {
		return nil
	}
	if own == nil || sent.Text != all[rank].Text {
		own = all[rank]
	}
	if rank == 0 {
		return own
	}
	return fmt.Errorf("rank %d: %w", rank, own)
}

// OnRoot has rank 0 alone do some work, and returns its error on every rank.
func (g *Group) OnRoot(work func() error) (err error) {
	if g.Root() {
		err = work()
	}
	return g.Agree(err)
}
