// Package bundle runs a model that "lattec build -o DIR" has compiled. It needs no C compiler,
// no kernel cache and no cgo, and links none of lattec's front ends or code generators.
//
// A bundle holds native code. Its checksums reveal damage, not intent: open only one that you would run as a program.
package bundle

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/tensor"
)

var (
	// ErrDamaged is in the error for a bundle with a file that is missing or does not match its checksum.
	ErrDamaged = serve.ErrDamaged
	// ErrUnsupported is in the error for a bundle that has no code that the host can run.
	ErrUnsupported = serve.ErrUnsupported
	// ErrBadInput is in the error of a call whose own inputs or outputs are at fault.
	ErrBadInput = serve.ErrBadInput
	// ErrClosed is the error of a call on a Model that has been closed.
	ErrClosed = serve.ErrClosed
)

// Tensors holds inputs or outputs by name.
type Tensors = map[string]tensor.Tensor

// An Option changes a default of [Open] or [OpenFS].
type Option func(*settings)

type settings struct{ serve.BundleOptions }

// WithThreads sets the threads of a run on the CPU. The default is LATTE_NUM_THREADS, or else the cores available.
func WithThreads(n int) Option { return func(s *settings) { s.Threads = n } }

// WithBackend allows only "c" or only "cuda". The default takes a card if the bundle has code for it.
func WithBackend(name string) Option { return func(s *settings) { s.Backend = name } }

// WithDevice picks a card by its index. The default is the first.
func WithDevice(index int) Option { return func(s *settings) { s.Device = index } }

// Model is an open bundle. Any number of goroutines may call it, and may close it, at any time.
type Model struct {
	model    *serve.Model
	manifest *serve.Manifest
	target   string
}

// Open checks the bundle in a folder, and loads the best of its targets that the host supports.
func Open(dir string, options ...Option) (*Model, error) {
	b, err := serve.OpenBundle(dir)
	if err != nil {
		return nil, err
	}
	return start(b, options)
}

// OpenFS is [Open] for the bundle in the folder dir of files, such as an embed.FS. Its root is ".".
func OpenFS(files fs.FS, dir string, options ...Option) (*Model, error) {
	b, err := serve.OpenBundleIn(files, dir)
	if err != nil {
		return nil, err
	}
	return start(b, options)
}

func start(b *serve.Bundle, options []Option) (*Model, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	machine, err := b.Select(s.BundleOptions)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	source := machine.Source(func() error { return errors.Join(machine.Close(), b.Close()) })
	model := serve.NewModel(source, serve.Options{Instances: machine.Instances, Seed: b.Seed})
	if err := model.Prepare(context.Background(), nil); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return &Model{model, b.Manifest, machine.Target.Name}, nil
}

// Name returns the model's name.
func (m *Model) Name() string { return m.manifest.Name }

// Target returns the name of the target that was picked, such as "avx2" or "sm_90".
func (m *Model) Target() string { return m.target }

// Port describes an input or an output.
type Port struct {
	Name  string
	DType ir.DType
	// Shape has -1 for each axis whose length may differ from call to call.
	Shape []int
}

// Inputs describes the inputs that the outputs depend on, in the model's order.
func (m *Model) Inputs() []Port {
	v := m.manifest.For(serve.Infer)[0]
	return ports(v.Inputs, func(name string) bool { return v.Itemwise && m.manifest.Batched(name) })
}

// Range returns the least and the largest shape of an input, if the bundle was built with ranges, and otherwise nil.
func (m *Model) Range(input string) (least, most []int) {
	v := m.manifest.For(serve.Infer)[0]
	if i := slices.Index(serve.Names(v.Inputs), input); i >= 0 && len(v.Sizes) > 0 {
		for _, r := range v.Ranges(&v.Inputs[i]) {
			least, most = append(least, r.Least), append(most, r.Most)
		}
	}
	return least, most
}

// Outputs describes what a run gives, in the model's order.
func (m *Model) Outputs() []Port {
	v := m.manifest.For(serve.Infer)[0]
	return ports(v.Outputs, func(string) bool { return v.Itemwise })
}

func ports(specs []serve.Spec, anyBatch func(name string) bool) []Port {
	list := make([]Port, len(specs))
	for i, spec := range specs {
		list[i] = Port{spec.Name, spec.DType, spec.Open()}
		if anyBatch(spec.Name) {
			list[i].Shape[0] = -1
		}
	}
	return list
}

// Labels returns the names of the classes that the training data had for an input, such as "label", or nil.
func (m *Model) Labels(input string) []string { return slices.Clone(m.manifest.Labels[input]) }

// Scaling is how training turned a raw value x into an input: as (x*Scale - Mean) / Std.
type Scaling struct {
	// Each has one number, or one for each channel.
	Scale, Mean, Std []float64
	// ChannelsLast says that the channels are an item's last axis, and not its first.
	ChannelsLast bool
}

// Scaling returns that of an input, if the weights or the net's data section have one.
// [Model.Run] does not apply it: the caller must.
func (m *Model) Scaling(input string) (_ Scaling, scaled bool) {
	s, scaled := m.manifest.Scaling[input]
	return Scaling{slices.Clone(s.Scale), slices.Clone(s.Mean), slices.Clone(s.Std), s.ChannelsLast}, scaled
}

// Run computes the outputs. An input of another element type is converted, unless that would change an integer.
func (m *Model) Run(ctx context.Context, inputs Tensors) (Tensors, error) {
	return m.model.Run(ctx, inputs)
}

// RunInto is Run into the caller's tensors, which must have the outputs' types and shapes and must not overlap
// the inputs. It adds those that the map lacks. Once the model has seen the shapes, it allocates nothing else.
func (m *Model) RunInto(ctx context.Context, inputs, outputs Tensors) error {
	return m.model.RunInto(ctx, inputs, outputs)
}

// Close waits for the calls in progress, and frees the model. Later calls return [ErrClosed].
func (m *Model) Close() error { return m.model.Close() }
