package engine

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
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// ErrDiverged is in the error of a step whose loss is NaN or infinite.
var ErrDiverged = errors.New("training has diverged")

// Trainer holds a net's parameters and solver state, and changes them a step at a time.
// It is for one goroutine at a time.
type Trainer struct {
	Config *solver.Config
	// At is how far training has come, and Total the step at which it ends, or 0 if that is not known.
	At    Position
	Total int

	job           *Job
	graph         *frontend.Graph
	accuracy      string
	params, state *Flat
	train, test   *dataSets

	whole  *unit // forward, backward and update in one plan; nil without a loss
	active *unit // the one whose device holds the parameters' latest values
	manual manual

	joined  team              // nil if no other process shares the parameters
	solved  []*frontend.Param // if not nil, what the solver updates in place of the graph's parameters
	traffic Traffic
}

// NewTrainer compiles a training step, opens any data, and loads the weights. It owns the job.
func (j *Job) NewTrainer(ctx context.Context) (*Trainer, error) {
	t := &Trainer{job: j}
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
	if err := j.settle(ctx, "train", t.Config.BatchSize()); err != nil {
		return err
	}
	if t.graph, err = t.lower(); err != nil {
		return err
	}
	t.At = Position{Seed: j.Seed, runState: runState{Solver: t.Config.Kind(), Batch: t.graph.Items(), Shuffle: t.Config.Shuffled()}}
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
	if err := forTraining(t.graph, t.Config, j.Target.Float()); err != nil {
		return j.Net.errorf("%w", err)
	}
	if err := t.openData(); err != nil {
		return err
	}
	if t.whole, err = t.load(ctx, t.graph.Program, compiler.Options{}); err != nil {
		return err
	}
	return t.allocate()
}

func (t *Trainer) lower() (*frontend.Graph, error) {
	g, err := t.job.lower(t.job.request(true, t.Config.BatchSize()))
	if err != nil {
		return nil, err
	}
	return g, t.job.checkBatch(g)
}

func (t *Trainer) load(ctx context.Context, p *ir.Program, o compiler.Options) (*unit, error) {
	program, executable, err := t.job.load(ctx, p, o)
	if err != nil {
		return nil, err
	}
	return newUnit(program, executable), nil
}

// allocate lays out the parameters, the trained ones first, and gives them their values.
func (t *Trainer) allocate() (err error) {
	j := t.job
	params, solved := slices.Concat(layout(t.graph)), t.graph.Params
	if t.solved != nil {
		solved = t.solved
	}
	_, state := t.Config.Program(solved, j.Target.Float())
	all := append(tensorsOf(params), state...)
	if err := host.CheckMemory("training", flatBytes(all)); err != nil {
		return j.Net.errorf("%w", err)
	}
	if err := j.match(t.graph, everyParam, false); err != nil {
		return err
	}
	if t.params, err = j.store.Fill(params, j.release); err != nil {
		return err
	}
	t.state, err = newFlat("the solver's state", state)
	return err
}

// arrays returns the parameters and the solver's state.
func (t *Trainer) arrays() map[string]array.Array {
	all := maps.Clone(t.params.Arrays)
	maps.Copy(all, t.state.Arrays)
	return all
}

// activate hands the parameters to u, and gives it the current step.
func (t *Trainer) activate(u *unit) error {
	if t.active != u {
		if err := t.withdraw(); err != nil {
			return err
		}
		memory := map[string][]byte{}
		for name, a := range t.arrays() {
			memory[name] = a.Data
		}
		if err := u.executable.Setup(memory); err != nil {
			return err
		}
		if err := u.start(); err != nil {
			return err
		}
		t.active = u
	}
	u.setStep(t.Config, t.At.Seed, t.At.Step, t.Total)
	return nil
}

// fetch brings the host's copy of the parameters up to date, for reading.
func (t *Trainer) fetch() error {
	if t.active == nil {
		return nil
	}
	return t.active.executable.Fetch()
}

// withdraw takes the parameters back from the device, for writing.
func (t *Trainer) withdraw() error {
	err := t.fetch()
	t.active, t.manual.ran = nil, 0
	return err
}

// Step trains on one batch, and returns its scores from before the update.
func (t *Trainer) Step(batch map[string]array.Array) (Scores, error) {
	if err := knows(t.job.Net, batch); err != nil {
		return Scores{}, err
	}
	return t.team().step(batch, nil)
}

// stepWhole lets a device ask for the next batch while it works; see serve.Session.Ahead.
func (t *Trainer) stepWhole(batch map[string]array.Array, next func() [][]byte) (Scores, error) {
	if t.whole == nil {
		return Scores{}, t.noLoss()
	}
	t.manual.end()
	if err := t.activate(t.whole); err != nil {
		return Scores{}, err
	}
	if err := t.whole.feed(batch); err != nil {
		return Scores{}, err
	}
	t.whole.session.Ahead(next)
	if err := t.whole.session.Step(); err != nil {
		return Scores{}, err
	}
	scores := t.whole.scores(t.accuracy)
	return scores, t.advance(scores.Loss)
}

// advance counts a step, unless its loss shows that it went wrong.
func (t *Trainer) advance(loss float64) error {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("%w: the loss is %v at step %d; try a lower lr or clip_norm, and look for NaN in the data", ErrDiverged, loss, t.At.Step+1)
	}
	t.At.Step, t.At.Loss = t.At.Step+1, loss
	return nil
}

func (t *Trainer) noLoss() error {
	return t.job.Net.errorf("has no loss layer to train by; a net.yaml can import a model and add one")
}

// Close frees the trainer and its job.
func (t *Trainer) Close() error { return errors.Join(t.free(), t.job.Close()) }

func (t *Trainer) free() error {
	return errors.Join(t.whole.close(), t.manual.close(), t.team().close(), t.train.close(), t.test.close(), t.params.Free(), t.state.Free())
}
