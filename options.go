package latte

import (
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/train"
)

// An Option changes a default. Those given to [Load] or [New] hold for all that is made of
// the net, and a method's own come on top. A call ignores the options that do not concern it.
type Option func(*settings)

type settings struct {
	engine.Settings
	train.Sharing
	example Tensors

	checkpoint string
	interval   time.Duration
	progress   func(Progress)
	logDir     string

	targets []string
	prefix  string
	bundled map[string][]byte

	duration time.Duration
	profile  bool
	tuning   func(TuningProgress)
}

// WithBackend picks the back end by name. The default is "c", and "auto" takes the fastest one that works.
func WithBackend(name string) Option { return func(s *settings) { s.Backend = name } }

// WithPrecision picks "fp32", "fp64", or another precision that the back end has. "int8" and "int4" are for inference.
func WithPrecision(name string) Option { return func(s *settings) { s.Precision = name } }

// WithFloatLayers keeps the weights of some layers in float under the precisions "int8", "int4" and a CPU's "bf16". In a name, * stands for any text.
func WithFloatLayers(names ...string) Option {
	names = slices.Clone(names)
	return func(s *settings) { s.FloatLayers = names }
}

// WithThreads sets the threads of a run on the CPU. The default is LATTE_NUM_THREADS, or else the cores available.
func WithThreads(n int) Option { return func(s *settings) { s.Threads = n } }

// WithSeed seeds the initial weights, the order of the data, and dropout. The default is 0.
func WithSeed(seed uint64) Option { return func(s *settings) { s.Seed = seed } }

// WithWarnings has warnings, such as one of weights that nothing uses, passed to warn. Without it they are dropped.
func WithWarnings(warn func(message string)) Option { return func(s *settings) { s.Warn = warn } }

// WithLogger has a [Model] log each compilation and eviction, and why it compiles for each size if it must.
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.Log = log } }

// WithOutputs has inference give these outputs or layers in place of the model's outputs, and compute only what they need.
// Given to [Load], it may name any value of an ONNX graph, and operators that those do not need may be unsupported.
func WithOutputs(names ...string) Option {
	names = slices.Clone(names)
	return func(s *settings) { s.Outputs = names }
}

// WithWeights takes the parameters from a file, in place of any given before: safetensors, npz, a file of torch.save,
// a .caffemodel, or the .json index of a set of shards. It must hold each one that the model's own file does not.
// If the file is rewritten in place, a Model keeps its answers, and a call that would have to read it again fails.
func WithWeights(path string) Option { return withWeights(nil, path, false) }

// WithWeightsFS is [WithWeights] for a file in files, as are those of a [WithMoreWeights] after it.
func WithWeightsFS(files fs.FS, path string) Option { return withWeights(files, path, false) }

// WithPartialWeights is [WithWeights] for fine-tuning: parameters that the files lack get their initial values.
func WithPartialWeights(path string) Option { return withWeights(nil, path, true) }

func withWeights(files fs.FS, path string, partial bool) Option {
	return func(s *settings) {
		if s.Weights, s.WeightsFS, s.PartialWeights = nil, files, partial; path != "" {
			s.Weights = []string{path}
		}
	}
}

// WithMoreWeights adds files to that of [WithWeights] or [WithPartialWeights], which must come before it.
// Where two have the same parameter, the later counts.
func WithMoreWeights(paths ...string) Option {
	paths = slices.Clone(paths)
	return func(s *settings) { s.Weights = slices.Concat(s.Weights, paths) }
}

// WithBatch sets the items in a step, in place of solver.batch for training and of 1 for inference.
func WithBatch(items int) Option { return func(s *settings) { s.Batch = items } }

// WithShape settles the whole shape of an input, with its batch axis, where the model leaves sizes open.
func WithShape(input string, shape ...int) Option {
	return func(s *settings) {
		shapes := map[string][]int{}
		maps.Copy(shapes, s.Shapes)
		shapes[input], s.Shapes = slices.Clone(shape), shapes
		s.Ranges = maps.Clone(s.Ranges)
		delete(s.Ranges, input)
	}
}

// Range is the lengths that an axis may have: from Least to Most, with both.
type Range struct{ Least, Most int }

// WithRanges is [WithShape] with a range for each axis. Inference is compiled once for all sizes in them, and does the work
// of each call's own. Axes that the model gives one name have one size, so their range need be given for one input only.
// A net that cannot be compiled so is compiled for each size, and a warning says why.
func WithRanges(input string, axes ...Range) Option {
	ranges, shape := make([]serve.Range, len(axes)), make([]int, len(axes))
	for d, axis := range axes {
		ranges[d], shape[d] = serve.Range(axis), axis.Most
	}
	if !slices.ContainsFunc(axes, func(r Range) bool { return r.Least != r.Most }) {
		return WithShape(input, shape...)
	}
	return func(s *settings) {
		all := engine.Ranges{}
		maps.Copy(all, s.Ranges)
		all[input], s.Ranges, s.Shapes = ranges, all, maps.Clone(s.Shapes)
		delete(s.Shapes, input)
	}
}

// WithStrictShapes has a [Model] refuse, with [ErrBadInput], an input outside its [WithRanges] or
// [WithShape]. Without it such a call compiles. So a client's choice of size cannot start a compiler.
func WithStrictShapes() Option { return func(s *settings) { s.Strict = true } }

// WithExample has [Net.Compile] compile for a call with these inputs.
func WithExample(inputs Tensors) Option { return func(s *settings) { s.example = inputs } }

// WithDataDir sets the folder that the relative paths of the data section start from. The default is the model's.
func WithDataDir(dir string) Option { return func(s *settings) { s.DataDir = dir } }

// WithTokenizers has tokenize turn each text of the data section into ids, given the name of its tokenizer. Package text has one.
func WithTokenizers(tokenize func(tokenizer, text string) ([]int, error)) Option {
	return func(s *settings) { s.Tokenize = tokenize }
}

// WithTrainingData replaces the model's training data by arrays with a row for each item. They are not copied or scaled.
func WithTrainingData(rows Tensors) Option { return func(s *settings) { s.Train = arrays(rows) } }

// WithTestData replaces the model's test data, as [WithTrainingData] does.
func WithTestData(rows Tensors) Option { return func(s *settings) { s.Test = arrays(rows) } }

// Solver describes how gradients change the weights. A zero field has its default.
type Solver struct {
	// Type is sgd, nesterov, adagrad, rmsprop, adadelta, adam or adamw. The default is sgd.
	Type string
	// LR is the learning rate.
	LR                    float64
	Momentum, WeightDecay float64
	// ClipNorm bounds the L2 norm of all the gradients together.
	ClipNorm float64
	// Schedule multiplies LR at each step, from 0, of a run of total steps. The total is 0 if it is not known.
	Schedule func(step, total int) float64
	// Ordered takes the training data in its own order, and not shuffled.
	Ordered bool
}

// WithSolver replaces the model's solver, apart from its batch, epochs and steps, its accumulation, average and validation.
func WithSolver(s Solver) Option {
	config := &solver.Config{Type: s.Type, Momentum: s.Momentum, ClipNorm: s.ClipNorm, Schedule: s.Schedule, Shuffle: new(!s.Ordered)}
	if s.LR != 0 {
		config.LR = &s.LR
	}
	if s.WeightDecay != 0 {
		config.WeightDecay = &s.WeightDecay
	}
	return func(s *settings) { s.Solver = config }
}

// WithLearningRate replaces the solver's learning rate alone.
func WithLearningRate(lr float64) Option { return func(s *settings) { s.LR = &lr } }

// WithEpochs has training end after n passes over the data.
func WithEpochs(n int) Option { return func(s *settings) { s.Epochs, s.Steps = n, 0 } }

// WithSteps has training end after n steps in all.
func WithSteps(n int) Option { return func(s *settings) { s.Epochs, s.Steps = 0, n } }

// WithCheckpoints has [Trainer.Fit] write a checkpoint to path at each interval, when it ends, and when it is cancelled.
// An interval of 0 leaves out the first kind.
func WithCheckpoints(path string, interval time.Duration) Option {
	return func(s *settings) { s.checkpoint, s.interval = path, interval }
}

// WithProgress has [Trainer.Fit] call report after each step. It may use the trainer, to evaluate or save it.
func WithProgress(report func(Progress)) Option { return func(s *settings) { s.progress = report } }

// WithDuration sets how long [Net.Bench] measures. The default is a second.
func WithDuration(d time.Duration) Option { return func(s *settings) { s.duration = d } }

// WithProfile has [Net.Bench] also time each kernel.
func WithProfile() Option { return func(s *settings) { s.profile = true } }
