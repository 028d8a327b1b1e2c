package train

import (
	"context"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/train/distribute"
)

// asynchronous is a team whose ranks each go at their own pace, and trade deltas between steps.
type asynchronous struct {
	member
	deltas *distribute.Async
	// moved says that a step has been taken since the ranks settled.
	moved bool
	// apart says that they last met because one of them stopped, and so may be at different points of the program.
	apart bool
	// resting says that they have all finished a run, and none has gone on.
	resting bool
}

func (t *Trainer) joinAsync(ctx context.Context) error {
	a := &asynchronous{member: newMember(t)}
	t.joined = a
	finish := func() error { return forShare(t.graph, t.Config, t.job.Target.Float(), a.share) }
	if err := a.open(ctx, finish, compiler.Options{}); err != nil {
		return err
	}
	a.deltas = a.ranks.NewAsync(t.changing(t.params.Bytes))
	return nil
}

func (a *asynchronous) step(batch map[string]array.Array, next func() [][]byte) (engine.Scores, error) {
	scores, err := a.t.stepWhole(a.own(batch), next)
	if err != nil {
		return scores, err
	}
	a.moved, a.resting = true, false
	err = a.t.exchange(a.deltas.Exchange)
	a.t.traffic.Bytes, a.deltas.Bytes = a.t.traffic.Bytes+a.deltas.Bytes, 0
	return scores, err
}

func (a *asynchronous) decide(own Wishes) Wishes {
	own.Stop, a.resting = own.Stop || a.deltas.Stopping, false
	return own
}

func (a *asynchronous) drain(stop bool) error {
	if a.apart {
		return nil
	}
	if err := a.t.withdraw(); err != nil {
		return err
	}
	err := a.deltas.Drain(stop)
	a.moved, a.apart = false, a.deltas.Stopping
	return err
}

func (a *asynchronous) settle() (*distribute.Group, error) {
	var err error
	if a.moved {
		err = a.drain(false)
	}
	if a.apart {
		return nil, err
	}
	return a.ranks, err
}

// finish goes back to the step of the slowest rank, so that resuming skips no rows.
func (a *asynchronous) finish(stopped bool) error {
	if err := a.drain(stopped); err != nil {
		return err
	}
	a.apart, a.deltas.Stopping, a.resting = false, false, true
	steps, err := distribute.Gather(a.ranks, a.t.At.Step)
	if err == nil {
		a.t.At.Step = slices.Min(steps)
	}
	return err
}

func (a *asynchronous) replaced() { a.deltas.Reset() }

// checkpoint stores the view of rank 0, and during a run holds up no other rank.
func (a *asynchronous) checkpoint(path string) error {
	write := func() error { return a.alone.checkpoint(path) }
	switch {
	case a.resting:
		return a.ranks.OnRoot(write)
	case a.ranks.Root():
		return write()
	}
	return nil
}
