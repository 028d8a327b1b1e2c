package latte

import (
	"context"
	"fmt"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/ir"
)

// Mode says which kind of step to build, time or check.
type Mode int

// The modes. A step of training is forward, backward and the update, at the solver's batch size.
// There, a net with no loss gets the mean square of its outputs as one.
// Feed is a step of a [Stream], some way into it: of one position, or of as many as [WithShape] gives the input.
const (
	Infer Mode = iota
	Train
	Feed
)

// String returns "infer", "train" or "feed".
func (m Mode) String() string {
	switch m {
	case Infer:
		return "infer"
	case Train:
		return "train"
	case Feed:
		return "feed"
	}
	return fmt.Sprintf("Mode(%d)", int(m))
}

func (m Mode) step(ctx context.Context, job *engine.Job) (*engine.Step, error) {
	switch m {
	case Infer, Train:
		return job.Step(ctx, m == Train)
	case Feed:
		return job.FeedStep()
	}
	return nil, fmt.Errorf("%s is neither Infer nor Train nor Feed", m)
}

// Summary describes a compiled step. Where sizes have ranges, its shapes and FLOPs are those of
// the sizes that its kernels are scheduled for, and its memory is the most that a call may touch.
type Summary struct {
	Name      string `json:"name"`
	Mode      string `json:"mode"`
	Backend   string `json:"backend"`
	Precision string `json:"precision"`
	Hardware  string `json:"hardware"`
	Batch     int    `json:"batch"`

	Inputs     []Input `json:"inputs"`
	Layers     []Layer `json:"layers"`
	Parameters int64   `json:"parameters"`
	// FLOPs counts the arithmetic that defines the step, whatever a faster algorithm saves.
	FLOPs int64 `json:"flops"`
	// Kernels counts the distinct kernels, and Launches the calls of them in a step, those in a loop once.
	Kernels  int    `json:"kernels"`
	Launches int    `json:"launches"`
	Memory   Memory `json:"memory"`
}

// Layer describes one layer of a Summary.
type Layer struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	Shape      []int  `json:"shape"`
	Parameters int64  `json:"parameters"`
	FLOPs      int64  `json:"flops"`
}

// Memory is the bytes that a step is planned to use.
type Memory struct {
	// Weights holds the parameters, the constants and the solver's state, and Packed the copies that kernels prefer.
	Weights int64 `json:"weights"`
	Packed  int64 `json:"packed"`
	// Work is the temporaries of one run, and Data its inputs and outputs.
	Work  int64 `json:"work"`
	Data  int64 `json:"data"`
	Total int64 `json:"total"`
}

// Build compiles one step into the kernel cache, and describes it. It allocates none of the step's memory.
func (n *Net) Build(ctx context.Context, mode Mode, options ...Option) (*Summary, error) {
	return withJob(n, options, func(job *engine.Job, _ *settings) (*Summary, error) {
		step, err := mode.step(ctx, job)
		if err != nil {
			return nil, err
		}
		p, err := step.Build(ctx)
		if err != nil {
			return nil, err
		}
		return summarise(job, mode, step, p), nil
	})
}

func summarise(job *engine.Job, mode Mode, step *engine.Step, p *plan.Plan) *Summary {
	g, target, m := step.Graph, job.Target, p.Memory(job.Target.Threads)
	s := &Summary{
		Name: job.Net.Name, Mode: mode.String(), Backend: target.Name, Precision: target.Precision, Hardware: target.Hardware,
		Batch: g.Items(), FLOPs: step.FLOPs, Kernels: len(p.Kernels), Launches: len(p.Launches) - p.Setup,
		Memory: Memory{m.Weights, m.Derived, m.Arena + m.Scratch, m.Data, m.Weights + m.Derived + m.Arena + m.Scratch + m.Data},
	}
	for _, t := range g.Inputs {
		s.Inputs = append(s.Inputs, Input{Name: t.Name(), DType: t.DType(), Shape: typicalShape(t)})
	}
	owned := g.LayerParams()
	for _, l := range g.Layers {
		layer := Layer{Name: l.Name, Type: l.Type, Parameters: owned[l.Name], FLOPs: step.LayerFLOPs[l.Name]}
		if l.Value != nil {
			layer.Shape = typicalShape(l.Value)
		}
		s.Layers = append(s.Layers, layer)
	}
	for _, param := range g.Params {
		s.Parameters += int64(param.Tensor.Len())
	}
	return s
}

func typicalShape(t *ir.Tensor) []int {
	shape := []int{}
	for _, n := range t.Lengths() {
		shape = append(shape, n.Typical().Offset())
	}
	return shape
}
