package latte

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/engine/explain"
)

// Explain compiles and times a step, and writes one self-contained HTML page about it: the graph with what was
// fused, each kernel's source, schedule and time, a roofline plot, the memory plan, and the IR after each pass.
// [WithDuration] sets how long it measures.
func (n *Net) Explain(ctx context.Context, w io.Writer, mode Mode, options ...Option) error {
	report, err := withJob(n, options, func(job *engine.Job, s *settings) (*explain.Report, error) {
		step, err := mode.step(ctx, job)
		if err != nil {
			return nil, err
		}
		return step.Explain(ctx, cmp.Or(s.duration, time.Second))
	})
	if err != nil {
		return err
	}
	report.Mode = mode.String()
	return explain.Write(w, report)
}
