package train

import (
	"context"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/train/distribute"
)

// sharedFile is a team of processes that map one file of parameters. A CPU's kernels update it in place.
type sharedFile struct {
	alone
	file *distribute.HogwildFile
	// replica is nil unless a device works on a copy.
	replica *distribute.Replica
	shared  array.Array
}

func (t *Trainer) joinHogwild(ctx context.Context) error {
	t.joined = &sharedFile{alone: alone{t}}
	if err := t.checkUniform(); err != nil {
		return err
	}
	return t.openWhole(ctx)
}

// attach waits for the first step, so that a new file starts from any checkpoint that was resumed.
func (s *sharedFile) attach() (err error) {
	t := s.t
	if s.file != nil {
		return nil
	}
	if err := t.withdraw(); err != nil {
		return err
	}
	if s.file, err = distribute.OpenHogwild(t.job.Params, describeParams(t.graph), t.params.Bytes, t.At.Step); err != nil {
		return err
	}
	if t.At.Step == 0 {
		defer t.startAverage()
	}
	if t.remote() {
		copy(t.params.Bytes, s.file.Params)
		s.replica, s.shared = distribute.NewReplica(t.changing(t.params.Bytes)), t.changing(s.file.Params)
		return nil
	}
	private := t.params
	t.params = engine.FlatOver(s.file.Params, frontend.Tensors(layout(t.graph)))
	return private.Free()
}

// order has the workers take the steps of one run between them, each whichever comes next.
func (s *sharedFile) order(o *data.Order) error {
	if err := s.attach(); err != nil {
		return err
	}
	file, total := s.file, s.t.Total
	if s.t.At.Step = min(file.Steps(), total); s.t.At.Step == total {
		s.t.job.Warnf("all %d steps have been taken on %s: ask for more, or remove it to start again", total, s.t.job.Params)
	}
	next, batches := 0, s.t.Config.Batches()
	o.Claim = func() (int, bool) {
		if next%batches == 0 {
			step, claimed := file.Claim(total)
			if !claimed {
				return 0, false
			}
			next = step * batches
		}
		next++
		return next - 1, true
	}
	return nil
}

func (s *sharedFile) step(batch map[string]array.Array, _ func() [][]byte) (engine.Scores, error) {
	if err := s.attach(); err != nil {
		return engine.Scores{}, err
	}
	scores, err := s.t.stepWhole(batch, nil)
	if err != nil {
		return scores, err
	}
	return scores, s.finish(false)
}

// finish brings a device's copy and the file up to date with each other.
func (s *sharedFile) finish(bool) error {
	if s.replica == nil {
		return nil
	}
	return s.t.exchange(func() error {
		s.replica.Trade(s.shared)
		s.t.traffic.Bytes += int64(len(s.shared.Data))
		return nil
	})
}

func (s *sharedFile) close() error { return s.file.Close() }
