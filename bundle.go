package latte

import (
	"context"
	"slices"
	"strings"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/engine/export"
)

// Bundle describes a bundle that has been written.
type Bundle struct {
	// Summary is of its largest batch, on its best target.
	Summary *Summary
	// Prefix starts the names of its C files and functions.
	Prefix string
	// Targets lists the best first.
	Targets []string
}

// WriteBundle compiles the net for inference, and writes to dir all that running it takes: C sources, a library,
// the weights and a manifest. Package bundle, [Load] and any C program can then use it with no compiler at hand.
//
// dir must be missing, empty or a bundle already, and is replaced whole or not at all. The bundle has the
// shapes that [WithBatch] and [WithShape] settle, and serves any batch size if its items are provably independent.
// With [WithRanges] it serves the sizes in those.
func (n *Net) WriteBundle(ctx context.Context, dir string, options ...Option) (*Bundle, error) {
	return n.export(options, func(job *engine.Job, s *settings, targets export.Targets) (*export.Written, error) {
		return export.Write(ctx, job, dir, s.prefix, targets, s.bundled)
	})
}

func (n *Net) export(options []Option, write func(*engine.Job, *settings, export.Targets) (*export.Written, error)) (*Bundle, error) {
	var targets export.Targets
	aim := func(s *settings) { targets = export.Aim(&s.Settings, s.targets) }
	return withJob(n, append(slices.Clip(options), aim), func(job *engine.Job, s *settings) (*Bundle, error) {
		written, err := write(job, s, targets)
		if err != nil {
			return nil, err
		}
		summary := summarise(job, Infer, written.Step, written.Plan)
		summary.Backend, summary.Precision, summary.Hardware = written.Best.Name, written.Best.Precision, strings.Join(written.Targets, ", ")
		return &Bundle{summary, written.Prefix, written.Targets}, nil
	})
}

// Targets lists the names that [WithTargets] takes besides "host", the best first.
func Targets() []string { return export.TargetNames() }

// WithTargets has [Net.WriteBundle] build for each of these instruction sets. The default is "host": the back end's own device.
func WithTargets(names ...string) Option {
	return func(s *settings) { s.targets = slices.Clone(names) }
}

// WithBundledFiles has [Net.WriteBundle] add files that go with the model, such as a tokenizer, under names with slashes.
// The manifest has their checksums.
func WithBundledFiles(files map[string][]byte) Option { return func(s *settings) { s.bundled = files } }

// WithPrefix sets what the names of a bundle's C files and functions start with. The default comes from the net's name.
func WithPrefix(prefix string) Option { return func(s *settings) { s.prefix = prefix } }
