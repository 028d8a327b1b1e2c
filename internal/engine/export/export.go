// Package export makes a bundle of a net, or a package for PyTorch: it plans the net's programs for each target, and writes their code and weights.
package export

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// Written describes a bundle that has been written. Step and Plan are of its first program on the Best target.
type Written struct {
	Step    *engine.Step
	Plan    *plan.Plan
	Best    *engine.Target
	Prefix  string
	Targets []string
}

// Write compiles the job's net for the targets, and makes dir a bundle, with some more files. An empty prefix comes from the net's name.
func Write(ctx context.Context, job *engine.Job, dir, prefix string, targets Targets, more map[string][]byte) (*Written, error) {
	if prefix != "" && prefix != identifier(prefix) {
		return nil, fmt.Errorf("%q cannot start the names of C functions: try %s", prefix, identifier(prefix))
	}
	if err := cmp.Or(targets.check(), checkDestination(dir)); err != nil {
		return nil, err
	}
	frozen, err := job.Freeze(ctx, dir)
	if err != nil {
		return nil, err
	}
	builds, err := targets.builds(job)
	if err != nil {
		return nil, err
	}
	c, err := describe(job, frozen, nameOf(job.Net, dir))
	if err != nil {
		return nil, job.Net.Errorf("%w", err)
	}
	c.Prefix = cmp.Or(prefix, identifier(c.Manifest.Name))
	written := &Written{Step: frozen.Step, Prefix: c.Prefix, Best: builds[0].target}
	for _, b := range builds {
		if b.Programs, err = frozen.Plan(ctx, b.target); err != nil {
			return nil, err
		}
		c.add(b)
	}
	written.Targets = c.targets()
	written.Plan = c.Builds[0].Programs[0].Plan
	return written, writeFolder(dir, c, func(w *writer) error { return cmp.Or(w.writeBundle(ctx), w.addAll(more)) })
}

// nameOf returns the net's name, or the folder's where too many files have that name for it to tell bundles apart.
func nameOf(net *engine.Net, dir string) string {
	if path, err := filepath.Abs(dir); err == nil && slices.Contains([]string{"", "net", "model"}, net.Name) {
		return filepath.Base(path)
	}
	return net.Name
}

// describe returns the contents that are the same for every target.
func describe(job *engine.Job, frozen *engine.Frozen, name string) (contents, error) {
	m := serve.Manifest{Name: name, Seed: job.Seed, Labels: frozen.Learned.Labels(), Scaling: scalings(frozen.Learned), Data: frozen.Data, Streaming: frozen.Streaming}
	for _, in := range job.Net.Source.Inputs() {
		m.Inputs = append(m.Inputs, serve.Spec{Name: in.Name, DType: in.DType, Shape: in.Shape})
	}
	for _, p := range frozen.Programs {
		v, err := variantOf(p)
		if err != nil {
			return contents{}, err
		}
		m.Variants = append(m.Variants, v)
		m.Sized = m.Sized || engine.HasCounts(p.Graph.Program)
	}
	return contents{Manifest: m, Params: frozen.Params, Metadata: frozen.Metadata}, nil
}

func scalings(learned data.Learned) map[string]serve.Scaling {
	or := func(given []float64, neutral float64) []float64 {
		if len(given) == 0 {
			return []float64{neutral}
		}
		return given
	}
	all := map[string]serve.Scaling{}
	for input, e := range learned {
		if e.Scales() {
			all[input] = serve.Scaling{Scale: or(e.Scale, 1), Mean: or(e.Mean, 0), Std: or(e.Std, 1), ChannelsLast: e.ChannelsLast}
		}
	}
	return all
}

func variantOf(p engine.FrozenProgram) (v serve.Variant, err error) {
	v = serve.Variant{Purpose: p.Purpose, Batch: p.Graph.Items(), Itemwise: p.Itemwise}
	if v.Signature, err = engine.SignatureOf(p.Graph); err != nil {
		return v, err
	}
	v.FLOPs, _ = passes.FLOPs(p.Graph.Program)
	if work, err := serve.FormulaOf(passes.Work(p.Graph.Program)); err == nil && len(v.Sizes) > 0 {
		v.Work = &work
	}
	return v, nil
}
