package latte

import (
	"context"
	"errors"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/runtime"
)

// WithDevice picks a device of the cuda or the opencl back end, by its [Device.Index]. The default is 0.
func WithDevice(index int) Option { return func(s *settings) { s.Device = index } }

// Buffers holds inputs or outputs that may be on a GPU, by name.
type Buffers = map[string]*runtime.Buffer

// DeviceModel is a net compiled for inference on data that stays on a GPU. Its shapes are fixed.
// Any goroutine may call it, and calls take turns.
type DeviceModel struct{ model *engine.Resident }

// CompileOnDevice compiles the net for the back end that [WithBackend] names, "cuda" or "opencl",
// and for a batch of one unless [WithBatch] or [WithShape] says otherwise.
func (n *Net) CompileOnDevice(ctx context.Context, options ...Option) (*DeviceModel, error) {
	job, _, err := n.job(options)
	if err != nil {
		return nil, err
	}
	model, err := job.NewResident(ctx)
	if err != nil {
		return nil, err
	}
	return &DeviceModel{model}, nil
}

// Run computes the outputs into their buffers, and waits for them. Each buffer must have the exact type
// and shape, and belong to the model's device. Run adds the outputs that the map lacks, for the caller to close.
// Only inputs that are out of date on the device are copied there, and only labels and indices are read back, to be checked.
func (m *DeviceModel) Run(ctx context.Context, inputs, outputs Buffers) error {
	if outputs == nil {
		return errors.New("a run needs a map for the outputs, even an empty one")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	results := unwrap(outputs)
	err := m.model.Run(unwrap(inputs), results)
	for name, b := range results {
		outputs[name] = (*runtime.Buffer)(b)
	}
	return err
}

func unwrap(buffers Buffers) map[string]*gpu.Buffer {
	inner := make(map[string]*gpu.Buffer, len(buffers))
	for name, b := range buffers {
		inner[name] = (*gpu.Buffer)(b)
	}
	return inner
}

// Close waits for a call in progress, and frees the model. Later calls return [ErrClosed].
func (m *DeviceModel) Close() error { return m.model.Close() }
