// Package train changes a net's parameters a step at a time, and scores them, in one process or over
// the ranks of a job. It also keeps what a run leaves behind: weights, checkpoints and a log.
package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/train/distribute"
)

// ErrDiverged is in the error of a step whose loss is NaN or infinite.
var ErrDiverged = errors.New("training has diverged")

// These failures leave the parameters sound, so a run can go on after the first, and write a checkpoint after the second.
var (
	ErrUnsaved = distribute.ErrUnsaved
	ErrData    = distribute.ErrData
)

// Trainer holds a net's parameters and solver state, and changes them a step at a time.
// It is for one goroutine at a time.
type Trainer struct {
	Config *solver.Config
	// At is how far training has come, and Total the step at which it ends, or 0 if that is not known.
	At    Position
	Total int

	job                     job
	graph                   *frontend.Graph
	accuracy                string
	params, state, best     *engine.Flat
	train, validation, test *engine.DataSet

	criterion Criterion
	last      Record // the validation of a run's last step, if that is the best but was not due
	exhausted bool

	whole  *engine.Runner // forward, backward and update in one plan; nil without a loss
	active *engine.Runner // the one whose device holds the parameters' latest values
	manual manual

	joined  team              // nil if no other process shares the parameters
	solved  []*frontend.Param // if not nil, what the solver updates in place of the graph's parameters
	traffic Traffic
}

// New compiles a training step, opens any data, and loads the weights. It owns the job.
func New(ctx context.Context, j *engine.Job, sharing Sharing) (*Trainer, error) {
	t := &Trainer{job: job{j, sharing}}
	if err := t.open(ctx); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Trainer) open(ctx context.Context) (err error) {
	j := t.job
	if t.Config, err = j.Config(); err != nil {
		return err
	}
	if err := j.Settle(ctx, "train", t.Config.BatchSize()); err != nil {
		return err
	}
	if t.graph, err = t.job.Lower(true, t.Config.BatchSize()); err != nil {
		return err
	}
	t.At = Position{Seed: j.Seed, runState: newRunState(t.Config, t.graph.Items())}
	t.Total, t.accuracy = t.Config.Steps, t.graph.Accuracy()
	switch {
	case j.Ranks != nil || j.Params != "":
		return t.join(ctx)
	case t.graph.Loss == nil:
		return t.allocate()
	}
	return t.openWhole(ctx)
}

// openWhole makes the graph a whole step, and loads it.
func (t *Trainer) openWhole(ctx context.Context) (err error) {
	j := t.job
	if err := engine.ForTraining(t.graph, t.Config, j.Target.Float()); err != nil {
		return j.Net.Errorf("%w", err)
	}
	if err := t.openData(); err != nil {
		return err
	}
	if t.whole, err = t.job.Load(ctx, t.graph.Program, compiler.Options{}); err != nil {
		return err
	}
	return t.allocate()
}

// allocate lays out the parameters, the trained ones first, and gives them their values.
func (t *Trainer) allocate() (err error) {
	solved := t.graph.Params
	if t.solved != nil {
		solved = t.solved
	}
	_, state := t.Config.Program(solved, t.job.Target.Float())
	if t.params, t.state, err = t.job.Allocate(t.graph, slices.Concat(layout(t.graph)), state); err != nil {
		return err
	}
	return t.allocateBest()
}

// arrays returns all that a checkpoint holds.
func (t *Trainer) arrays() map[string]array.Array {
	all := maps.Clone(t.params.Arrays)
	maps.Copy(all, t.state.Arrays)
	maps.Copy(all, t.best.Arrays)
	return all
}

// activate hands the parameters to u, and gives it the current step.
func (t *Trainer) activate(u *engine.Runner) error {
	if t.active != u {
		if err := t.withdraw(); err != nil {
			return err
		}
		if err := u.SetUp(t.params.Arrays, t.state.Arrays); err != nil {
			return err
		}
		t.active = u
	}
	u.SetStep(t.Config, t.At.Seed, t.batches(), t.Total)
	return nil
}

// batches counts those that have been trained on.
func (t *Trainer) batches() int { return t.At.Step*t.Config.Batches() + t.At.Pending }

// fetch brings the host's copy of the parameters up to date, for reading.
func (t *Trainer) fetch() error {
	if t.active == nil {
		return nil
	}
	return t.active.Executable.Fetch()
}

// withdraw takes the parameters back from the device, for writing.
func (t *Trainer) withdraw() error {
	err := t.fetch()
	t.active, t.manual.ran = nil, 0
	return err
}

// Step trains on one batch, and returns its scores from before the update.
func (t *Trainer) Step(batch map[string]array.Array) (engine.Scores, error) {
	if err := engine.CheckInputs(t.job.Net, batch); err != nil {
		return engine.Scores{}, err
	}
	return t.team().step(batch, nil)
}

// stepWhole lets a device ask for the next batch while it works; see serve.Session.Ahead.
func (t *Trainer) stepWhole(batch map[string]array.Array, next func() [][]byte) (engine.Scores, error) {
	if t.whole == nil {
		return engine.Scores{}, t.noLoss()
	}
	t.manual.end()
	if err := t.activate(t.whole); err != nil {
		return engine.Scores{}, err
	}
	if err := t.whole.Feed(batch); err != nil {
		return engine.Scores{}, err
	}
	t.whole.Session.Ahead(next)
	if err := t.whole.Session.Step(); err != nil {
		return engine.Scores{}, err
	}
	scores := t.whole.Scores(t.accuracy)
	return scores, t.advance(scores.Loss)
}

// advance counts a batch, unless its loss shows that it went wrong.
func (t *Trainer) advance(loss float64) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("%w: the loss is %v at step %d; try a lower lr or clip_norm, and look for NaN in the data", ErrDiverged, loss, t.At.Step+1)
	}
	// The step's loss is the running mean of its batches'.
	t.At.Pending++
	t.At.Loss = (t.At.Loss*float64(t.At.Pending-1) + loss) / float64(t.At.Pending)
	if t.At.Pending == t.Config.Batches() {
		t.At.Step, t.At.Pending = t.At.Step+1, 0
	}
	return nil
}

func (t *Trainer) noLoss() error {
	return t.job.Net.Errorf("has no loss layer to train by; a net.yaml can import a model and add one")
}

// Close frees the trainer and its job.
func (t *Trainer) Close() error {
	return errors.Join(t.whole.Close(), t.manual.close(), t.team().close(), t.train.Close(), t.validation.Close(), t.test.Close(),
		t.params.Free(), t.state.Free(), t.best.Free(), t.job.Close())
}
