package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// Resident runs inference at fixed shapes, on buffers that may stay on a device.
type Resident struct {
	// Outputs describes the net's.
	Outputs []serve.Spec

	job    *Job
	device *gpu.Device

	mu     sync.Mutex
	runner *Runner // nil once closed
}

// NewResident compiles the net for the job's own shapes. It owns the job.
func (j *Job) NewResident(ctx context.Context) (*Resident, error) {
	r := &Resident{job: j}
	if err := r.open(ctx); err != nil {
		return nil, errors.Join(err, r.runner.Close(), j.Close())
	}
	return r, nil
}

func (r *Resident) open(ctx context.Context) error {
	j := r.job
	var remote bool
	if r.device, remote = j.Target.Device.(*gpu.Device); !remote || j.Backend == "auto" {
		return errors.New("a model for device buffers needs the cuda or the opencl back end, by name")
	}
	if j.Ranges.vary() {
		return errors.New("a model for device buffers has fixed shapes, and takes no ranges")
	}
	g, err := j.forward(ctx, false)
	if err != nil {
		return err
	}
	for _, output := range g.Outputs {
		if output.Tensor.IsLimited() {
			return j.Net.Errorf("the shape of output %q depends on values, but a model for device buffers has fixed shapes", output.Name)
		}
		r.Outputs = append(r.Outputs, serve.SpecOf(output.Name, output.Tensor))
	}
	if r.runner, err = j.LoadFixed(ctx, g, true); err != nil {
		return err
	}
	r.runner.SetStep(&j.Net.Solver, j.Seed, 0, 0)
	return nil
}

// Run computes the outputs into their buffers, and adds those that the map lacks.
func (r *Resident) Run(inputs, outputs map[string]*gpu.Buffer) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runner == nil {
		return serve.ErrClosed
	}
	if err := errors.Join(CheckInputs(r.job.Net, inputs), r.bindInputs(inputs)); err != nil {
		return err
	}
	if err := r.bindOutputs(outputs); err != nil {
		return err
	}
	if err := r.runner.Session.Run(r.runner.Plan.Step()); err != nil {
		return err
	}
	return r.runner.Session.Check(plan.Output)
}

func (r *Resident) bind(buffer int, value *gpu.Buffer) error {
	return r.runner.Session.Instance().(gpu.Instance).BindBuffer(buffer, value)
}

// bindInputs reads labels and indices on the host, so that a bad one is named before any kernel meets it.
func (r *Resident) bindInputs(inputs map[string]*gpu.Buffer) error {
	for _, port := range r.runner.Inputs {
		value := inputs[port.Name]
		if value == nil {
			return serve.MissingInput(port.Name)
		}
		if err := r.bind(port.Buffer, value); err != nil {
			return fmt.Errorf("input %w", err)
		}
		for _, check := range r.runner.Checks {
			if check.Buffer != port.Buffer {
				continue
			}
			values, err := value.Host(gpu.Read)
			if err == nil {
				err = check.Scan(values)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Resident) bindOutputs(outputs map[string]*gpu.Buffer) (err error) {
	for name := range outputs {
		if !slices.ContainsFunc(r.Outputs, func(s serve.Spec) bool { return s.Name == name }) {
			return r.job.Net.Errorf("has no output %q", name)
		}
	}
	for _, s := range r.Outputs {
		if outputs[s.Name] == nil {
			if outputs[s.Name], err = r.device.NewBuffer(s.DType, s.Shape...); err != nil {
				return err
			}
		}
		if err := r.bind(r.runner.Plan.Find(plan.Output, s.Name), outputs[s.Name]); err != nil {
			return fmt.Errorf("output %w", err)
		}
	}
	return nil
}

// Close waits for a run in progress, and frees the model. It may be called again.
func (r *Resident) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.runner
	if r.runner = nil; u == nil {
		return nil
	}
	return errors.Join(u.Close(), r.job.Close())
}
