package latte

import (
	"cmp"
	"context"
	"time"

	"github.com/latte/latte/internal/autotune"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/engine/explain"
)

// Benchmark is the time that a step takes.
type Benchmark struct {
	Summary *Summary
	// Runs counts the steps that were timed.
	Runs            int
	Median, Fastest time.Duration
	// Profile has a row for each launch of a step, in order, if [WithProfile] asked for it.
	Profile []Launch
	// Peak comes with a Profile, except for a bundle.
	Peak Peak
	// Bottlenecks come with a Peak, the slowest first.
	Bottlenecks []Bottleneck
}

// Bottleneck is a kernel that takes a large share of the step, far below the machine's [Peak].
type Bottleneck struct {
	Kernel string `json:"kernel"`
	Layer  string `json:"layer"`
	// Neuron is the file and line of the layer's neuron, if it has one.
	Neuron string `json:"neuron,omitempty"`
	// Message says all of that, with the figures.
	Message string `json:"message"`
}

// Launch is one call of a kernel, or all its calls in a loop.
type Launch struct {
	Kernel, Schedule string
	Layers           []string
	Time             time.Duration
	// FLOPs is the arithmetic that the kernel does, and Bytes what it reads and writes, each buffer counted once.
	// Both are 0 for a bundle with ranges, at any but its typical sizes.
	FLOPs, Bytes int64
}

// Bench times whole steps on random data, waiting for each to end. It changes no file.
func (n *Net) Bench(ctx context.Context, mode Mode, options ...Option) (*Benchmark, error) {
	return withJob(n, options, func(job *engine.Job, s *settings) (*Benchmark, error) {
		step, err := mode.step(ctx, job)
		if err != nil {
			return nil, err
		}
		timing, err := step.Time(ctx, cmp.Or(s.duration, time.Second), s.profile)
		if err != nil {
			return nil, err
		}
		var peak autotune.Peak
		if s.profile {
			if peak, err = job.Target.Peak(ctx); err != nil {
				return nil, err
			}
		}
		steps := timing.Steps
		b := &Benchmark{
			Summary: summarise(job, mode, step, timing.Plan), Profile: profile(timing), Peak: Peak(peak),
			Runs: len(steps), Median: steps[len(steps)/2], Fastest: steps[0],
		}
		report := explain.Report{Graph: step.Graph, FLOPs: step.LayerFLOPs, Plan: timing.Plan, Times: timing.Launches, Roof: peak}
		for _, found := range report.Bottlenecks() {
			b.Bottlenecks = append(b.Bottlenecks, Bottleneck{found.Kernel, found.Layer.Name, found.Layer.Neuron, found.String()})
		}
		return b, nil
	})
}

func profile(timing *engine.Timing) (rows []Launch) {
	p := timing.Plan
	for i := p.Setup; i < len(timing.Launches); i++ {
		calls, kernel := int64(p.LoopOf(i).Count), &p.Kernels[p.Launches[i].Kernel]
		if timing.Atypical {
			calls = 0
		}
		rows = append(rows, Launch{
			Kernel: kernel.Symbol, Schedule: kernel.Schedule, Layers: p.Launches[i].Layers,
			Time: timing.Launches[i], FLOPs: calls * kernel.FLOPs, Bytes: calls * kernel.Traffic,
		})
	}
	return rows
}
