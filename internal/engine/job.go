package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/serve"
)

// Settings is what a caller chooses. A zero field takes the model's own choice, or the default.
type Settings struct {
	Backend, Precision string
	FloatLayers        []string // keep their float weights under a precision that quantises; * stands for any text
	Elsewhere          bool     // the code is for other machines, so what this one lacks is no matter
	Threads, Device    int
	Seed               uint64

	Weights        []string // files, of which a later one overrides an earlier
	WeightsFS      fs.FS    // holds them, unless it is nil
	PartialWeights bool

	Batch  int
	Shapes map[string][]int
	// Ranges is for inference, and for inputs that Shapes leaves out. With Strict, a call outside either is an error.
	Ranges  Ranges
	Strict  bool
	Outputs []string // in place of the model's
	// Streams, if not nil, has the steps of streams compiled at once, and put in bundles.
	Streams *serve.Streaming

	DataDir                 string
	Train, Validation, Test map[string]array.Array // in place of the model's files
	HoldOut                 float64                // the fraction of the training data to validate on
	Tokenize                data.Tokenize          // for texts whose tokens are not their bytes
	Augmentation            data.Augmentation      // for every input that is a picture

	Solver        *solver.Config // in place of the model's
	LR            *float64
	Epochs, Steps int
	Regimen       solver.Regimen

	Warn func(message string)
	Log  *slog.Logger
}

// Warnf gives the caller a warning.
func (s *Settings) Warnf(format string, args ...any) {
	if s.Warn != nil {
		s.Warn(fmt.Sprintf(format, args...))
	}
}

// Job is a net with its settings, its back end and its weights. All work starts from one.
type Job struct {
	Settings
	Net    *Net
	Target *Target

	store   *weightStore
	code    code
	matched *atomic.Bool // the store's warnings have been given
	debug   debugLevel
}

// NewJob opens the back end and the weights, and retains the net until Close.
func NewJob(net *Net, s Settings) (*Job, error) {
	if s.Batch < 0 {
		return nil, fmt.Errorf("a batch cannot have %d items", s.Batch)
	}
	if b := s.StreamBounds(); min(b.Positions, b.Chunk) < 0 || max(b.Positions, b.Chunk) > serve.MaxPositions {
		return nil, fmt.Errorf("a stream cannot have %d positions in chunks of %d: each is at most %d", b.Positions, b.Chunk, serve.MaxPositions)
	}
	if err := net.Retain(); err != nil {
		return nil, err
	}
	j := &Job{Settings: s, Net: net, code: compiled{}, matched: new(atomic.Bool)}
	if source, is := net.Source.(*bundleSource); is {
		j.code = &bundled{bundleSource: source}
	}
	if err := j.code.open(j); err != nil {
		return nil, errors.Join(err, net.Drop())
	}
	return j, nil
}

// Logger returns the caller's with the model's name, or else one that discards.
func (j *Job) Logger() *slog.Logger {
	if j.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return j.Log.With("model", j.Net.Name)
}

// Settled reports whether every size besides the batch is known before any data is seen.
func (j *Job) Settled() bool { return !slices.ContainsFunc(j.Net.Source.Inputs(), j.unsettled) }

// Declared is Settled for inference, where a range settles a size too, and labels do not count.
func (j *Job) Declared() bool {
	return !slices.ContainsFunc(j.Net.Source.Inputs(), func(in frontend.Input) bool { return j.unsettled(in) && !in.Label && j.Ranges[in.Name] == nil })
}

// unsettled reports whether an input has an open size besides the batch.
func (j *Job) unsettled(in frontend.Input) bool {
	return j.Shapes[in.Name] == nil && len(in.Shape) > 0 && slices.Contains(in.Shape[1:], -1)
}

// Close lets go of the weights and the net.
func (j *Job) Close() error { return errors.Join(j.code.close(), j.store.Close(), j.Net.Drop()) }

// On returns j with another target. It shares j's weights, and is not to be closed.
func (j *Job) On(target *Target) *Job {
	other := *j
	other.Target = target
	return &other
}

// WithWeights returns a job like j whose parameters have the given values. It must be closed.
func (j *Job) WithWeights(arrays map[string]array.Array) *Job {
	j.Net.retainAgain()
	other := *j
	other.store = weightsOf(arrays, j.Seed)
	return &other
}

// Config returns the solver, with the caller's changes.
func (j *Job) Config() (*solver.Config, error) {
	c := j.Net.Solver
	if j.Solver != nil {
		c = *j.Solver
		c.Batch, c.Epochs, c.Steps = j.Net.Solver.Batch, j.Net.Solver.Epochs, j.Net.Solver.Steps
	}
	c.Regimen = j.Regimen.Or(j.Net.Solver.Regimen)
	if j.Batch != 0 {
		c.Batch = j.Batch
	}
	if j.LR != nil {
		c.LR = j.LR
	}
	if j.Epochs != 0 || j.Steps != 0 {
		c.Epochs, c.Steps = j.Epochs, j.Steps
	}
	return &c, c.Validate()
}

// request asks for the net at a batch size, with the caller's shapes.
func (j *Job) request(training bool, batch int) frontend.Request {
	return frontend.Request{Training: training, Unscored: !training, Float: j.Target.Float(), Batch: batch, Shapes: j.Shapes}
}

// LowerRows is Lower for rows of data: with the scores, and at a batch size that replaces that of the caller's shapes too.
func (j *Job) LowerRows(training bool, batch int) (*frontend.Graph, error) {
	r := j.request(training, batch)
	r.Shapes, r.Unscored = map[string][]int{}, false
	for name, shape := range j.Shapes {
		r.Shapes[name] = append([]int{batch}, shape[min(1, len(shape)):]...)
	}
	return j.lower(r)
}

func (j *Job) lower(r frontend.Request) (g *frontend.Graph, err error) {
	if r.Training {
		if err := j.mayTrain(); err != nil {
			return nil, err
		}
	}
	defer j.debug.time("lowering", time.Now())
	err = storage.Guard(func() (err error) {
		g, err = j.Net.Source.Lower(r)
		return err
	}, j.Net.files()...)
	if err != nil || len(j.Outputs) == 0 {
		return g, err
	}
	if err := g.Cut(j.Outputs); err != nil {
		return nil, j.Net.Errorf("%w", err)
	}
	return g, nil
}

// Lower returns the net at a batch size. It refuses a job whose own batch the model's file leaves no room for.
func (j *Job) Lower(training bool, batch int) (*frontend.Graph, error) {
	g, err := j.lower(j.request(training, batch))
	free := slices.ContainsFunc(j.Net.Source.Inputs(), frontend.Input.Batched)
	if err != nil || j.Batch == 0 || free || len(g.Inputs) == 0 || g.Items() == j.Batch {
		return g, err
	}
	return nil, j.Net.Errorf("input %q has the fixed shape %v, so the batch cannot be %d", g.Inputs[0].Name(), g.Inputs[0].Shape(), j.Batch)
}
