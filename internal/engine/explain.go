package engine

import (
	"context"
	"time"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/engine/explain"
)

// Explain compiles the step, and times it and its launches for about the given time each.
func (s *Step) Explain(ctx context.Context, duration time.Duration) (*explain.Report, error) {
	j := s.job
	r := &explain.Report{
		Name: j.Net.Name, Backend: j.Target.Name, Precision: j.Target.Precision, Hardware: j.Target.Hardware, Threads: j.Target.Threads,
		Batch: s.Graph.Items(), Graph: s.Graph, FLOPs: s.LayerFLOPs, Params: s.Graph.LayerParams(),
	}
	trace := func(s compiler.Snapshot) { r.Passes = append(r.Passes, s) }
	if _, err := j.plan(s.Graph.Program, compiler.Options{Trace: trace}); err != nil {
		return nil, err
	}
	timing, err := s.Time(ctx, duration, true)
	if err != nil {
		return nil, err
	}
	r.Plan, r.Step, r.Times = timing.Plan, timing.Steps[len(timing.Steps)/2], timing.Launches
	r.Roof, err = j.Target.Peak(ctx)
	return r, err
}
