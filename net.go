package latte

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/train"
	"github.com/latte/latte/ir"
)

var (
	// ErrClosed is the error of a call on a Net, Model or Trainer that has been closed.
	ErrClosed = serve.ErrClosed
	// ErrBadInput is in the error of a call whose own inputs or outputs are at fault: by a name, type,
	// shape or size, or by a label or index that is out of range. The model serves other calls as before.
	ErrBadInput = serve.ErrBadInput
	// ErrDiverged is in the error of a training step whose loss is NaN or infinite, and of saving such weights.
	ErrDiverged = train.ErrDiverged
)

// Net is a network before it is compiled. Several goroutines may use it at once.
type Net struct {
	net     *engine.Net
	options []Option
}

// Load reads a model's file, of the kind that its extension names, such as .yaml, .onnx or .prototxt.
// It also opens the folder of a text model's checkpoint, which has a config.json, and
// that of a bundle, which [Net.Compile], [Net.Evaluate] and [Net.Bench] then use as it is.
func Load(path string, options ...Option) (*Net, error) { return LoadFS(nil, path, options...) }

// LoadFS is [Load] for a model in files, such as an embed.FS, which also holds the neurons, imports and external data
// that it names. [WithWeightsFS] takes weights from there. Data for training is in the system's files, and Caffe's models must be.
func LoadFS(files fs.FS, path string, options ...Option) (*Net, error) {
	s := settingsOf(options)
	net, err := engine.Open(path, engine.OpenOptions{FS: files, Shapes: s.Shapes, Outputs: s.Outputs})
	if err != nil {
		return nil, err
	}
	if s.Warn != nil {
		for _, warning := range net.Warnings {
			s.Warn(warning)
		}
	}
	return &Net{net, slices.Clone(options)}, nil
}

// New checks a net that was built in Go. Later changes to it do not affect the result.
func New(built *ensemble.Net, options ...Option) (*Net, error) {
	if built == nil {
		return nil, errors.New("the net is nil")
	}
	net, err := engine.FromEnsemble(built)
	if err != nil {
		return nil, err
	}
	return &Net{net, slices.Clone(options)}, nil
}

// GEMM returns a net of one matrix product, c[m, n] = a[m, k] b[k, n], with the inputs a and b.
func GEMM(m, n, k int, options ...Option) (*Net, error) {
	if min(m, n, k) < 1 {
		return nil, fmt.Errorf("a product of %dx%dx%d has a size below 1", m, n, k)
	}
	return &Net{engine.GEMM(m, n, k), slices.Clone(options)}, nil
}

// Close lets go of the net's files. Models and trainers made of it go on until they are closed themselves.
func (n *Net) Close() error { return n.net.Close() }

// Name returns the name that the model's file gives, or else that of the file.
func (n *Net) Name() string { return n.net.Name }

// Input describes one input of a net.
type Input struct {
	Name  string   `json:"name"`
	DType ir.DType `json:"dtype"`
	// Shape includes the batch axis, and has -1 for a size that the data settles.
	Shape []int `json:"shape"`
	// Axes is nil, or has for each axis the name of its size, if that is open and has one.
	Axes []string `json:"axes,omitempty"`
}

// Inputs describes all that the net takes, in order. Inference may need only some of them.
func (n *Net) Inputs() (inputs []Input) {
	for _, in := range n.net.Source.Inputs() {
		inputs = append(inputs, Input{in.Name, in.DType, slices.Clone(in.Shape), slices.Clone(in.Axes)})
	}
	return inputs
}

func settingsOf(options []Option) *settings {
	s := &settings{}
	for _, option := range options {
		option(s)
	}
	return s
}

func (n *Net) job(options []Option) (*engine.Job, *settings, error) {
	s := settingsOf(slices.Concat(n.options, options))
	if err := s.Place(&s.Settings); err != nil {
		return nil, nil, err
	}
	job, err := engine.NewJob(n.net, s.Settings)
	return job, s, err
}

// withJob calls work with a job that ends with it.
func withJob[T any](n *Net, options []Option, work func(*engine.Job, *settings) (T, error)) (result T, err error) {
	job, s, err := n.job(options)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, job.Close()) }()
	return work(job, s)
}

// Preparation says how raw values become an input. A zero field keeps what the training data had.
type Preparation struct {
	// Each value becomes (x*Scale - Mean) / Std. Each has one number, or one for each channel.
	// Giving any of them replaces all three.
	Scale, Mean, Std []float64
	// Resize scales a picture's shorter side to this length, before the input's size is cut
	// from its centre. Without it the picture is stretched to that size.
	Resize int
	// BGR puts a picture's blue channel first.
	BGR bool
}

// ReadInput reads an input from a .npy, .npz, .pb, IDX or CSV file, or a picture. Tables, pictures and
// arrays of integers are prepared as the training data was, with the label names and scaling that are stored
// with the weights. An array of floats is taken to be ready, unless the training data was one too or was standardized.
func (n *Net) ReadInput(input, path string, p Preparation, options ...Option) (Tensor, error) {
	return withJob(n, options, func(job *engine.Job, _ *settings) (Tensor, error) {
		return fromArray(job.ReadInput(input, path, data.Source{Scale: p.Scale, Mean: p.Mean, Std: p.Std, Resize: p.Resize, BGR: p.BGR}))
	})
}

// Labels returns the names of the classes of each input that has them, as they are stored with the weights.
func (n *Net) Labels(options ...Option) (map[string][]string, error) {
	return withJob(n, options, func(job *engine.Job, _ *settings) (map[string][]string, error) {
		learned, err := job.Learned()
		return learned.Labels(), err
	})
}

// Scores says how well a net does on some items.
type Scores struct {
	// Loss is the weighted sum of the loss layers, or 0 if there is none.
	Loss float64
	// Metrics holds the mean of each metric layer under its name, and the first accuracy also as "accuracy".
	// If the net has several losses, it holds each of those too, before its weight.
	Metrics map[string]float64
	Items   int
}

func scores(s engine.Scores, items int, err error) (Scores, error) {
	if err != nil {
		return Scores{}, err
	}
	return Scores{s.Loss, s.Metrics, items}, nil
}

// Evaluate scores the net's weights on every row of the test data, with running statistics and no dropout.
func (n *Net) Evaluate(ctx context.Context, options ...Option) (Scores, error) {
	return withJob(n, options, func(job *engine.Job, s *settings) (Scores, error) {
		return scores(train.Evaluate(ctx, job, s.Sharing))
	})
}
