package latte

import (
	"context"

	"github.com/latte/latte/internal/engine"
)

// Finding is one comparison that [Net.Check] made.
type Finding struct {
	// Subject is what was computed, such as "gradient of conv1.weight", and Against what it was compared with.
	Subject, Against string
	// Error is relative to the size of the right result.
	Error, Tolerance float64
}

// Passed reports whether the error is within the tolerance.
func (f Finding) Passed() bool { return f.Error <= f.Tolerance }

// Check runs the net on a small random batch. It compares compiled inference and gradients with
// the reference evaluator, and gradients, those written by hand too, with finite differences in float64.
// A gradient that passes through a neuron marked as a surrogate is not held against differences, and its finding says so.
// Under a precision that rounds the weights it compares each output with float32's, and then each rounded layer by itself.
// A mismatch is a finding that has not passed; an error means that the check could not be made.
func (n *Net) Check(ctx context.Context, options ...Option) ([]Finding, error) {
	return withJob(n, options, func(job *engine.Job, _ *settings) (findings []Finding, err error) {
		found, err := engine.Check(ctx, job)
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
		return findings, err
	})
}
