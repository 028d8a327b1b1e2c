package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/artifact"
	"github.com/latte/latte/internal/bundler"
	"github.com/latte/latte/internal/dataset"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// Written describes the first program of a bundle that has been written.
type Written struct {
	Step    *Step
	Plan    *plan.Plan
	Best    *Target
	Prefix  string
	Targets []string
}

// WriteBundle compiles the net for the targets, and makes dir a bundle.
func (j *Job) WriteBundle(ctx context.Context, dir, prefix string, targets BundleTargets) (*Written, error) {
	if j.bundle != nil {
		return nil, j.bundle.refusal()
	}
	contents, err := j.newContents(dir, prefix)
	if err != nil {
		return nil, err
	}
	builds, err := j.builds(targets)
	if err != nil {
		return nil, err
	}
	step, err := j.Step(ctx, false)
	if err != nil {
		return nil, err
	}
	programs, err := j.bundled(step)
	if err != nil {
		return nil, err
	}
	written := &Written{Step: step, Prefix: contents.Prefix, Best: builds[0].target}
	for _, b := range builds {
		if b.Programs, err = j.planFor(ctx, b.target, programs); err != nil {
			return nil, err
		}
		contents.Builds, written.Targets = append(contents.Builds, b.Build), append(written.Targets, b.Name())
	}
	if err := errors.Join(j.addPrograms(&contents, programs), j.addData(&contents.Manifest, dir, programs)); err != nil {
		return nil, err
	}
	written.Plan = contents.Builds[0].Programs[0].Plan
	return written, bundler.Write(ctx, dir, contents)
}

func (j *Job) newContents(dir, prefix string) (contents bundler.Contents, _ error) {
	if prefix != "" && prefix != bundler.Identifier(prefix) {
		return contents, fmt.Errorf("%q cannot start the names of C functions: try %s", prefix, bundler.Identifier(prefix))
	}
	if err := bundler.CheckDestination(dir); err != nil {
		return contents, err
	}
	name := j.Net.Name
	if path, err := filepath.Abs(dir); err == nil && slices.Contains([]string{"", "net", "model"}, name) {
		name = filepath.Base(path) // Too many files have these names for them to tell bundles apart.
	}
	contents = bundler.Contents{
		Manifest: artifact.Manifest{Name: name, Seed: j.Seed},
		Prefix:   cmp.Or(prefix, bundler.Identifier(name)), Params: map[string]array.Array{},
		Metadata: map[string]string{dataset.MetadataKey: j.store.Metadata[dataset.MetadataKey]},
	}
	for _, in := range j.Net.Source.Inputs() {
		contents.Manifest.Inputs = append(contents.Manifest.Inputs, serve.Spec(in))
	}
	return contents, nil
}

// addPrograms describes each program, and adds the parameters that it needs.
func (j *Job) addPrograms(contents *bundler.Contents, programs []bundledProgram) error {
	for _, p := range programs {
		g, needed := p.graph, passes.Needed(p.graph.Program)
		if err := j.match(g, func(param *graph.Param) bool { return needed[param.Tensor] }, true); err != nil {
			return err
		}
		v := artifact.Variant{Purpose: p.purpose, Batch: Items(g), Itemwise: p.itemwise}
		v.FLOPs, _ = flops(g.Program)
		for _, t := range g.Inputs {
			if needed[t] {
				v.Inputs = append(v.Inputs, spec(t.Name(), t))
			}
		}
		for _, output := range g.Program.Outputs {
			v.Outputs = append(v.Outputs, spec(output.Name, output.Tensor))
		}
		contents.Manifest.Variants = append(contents.Manifest.Variants, v)
		for _, param := range g.Params {
			if _, has := contents.Params[param.Tensor.Name()]; has || !needed[param.Tensor] {
				continue
			}
			var err error
			if contents.Params[param.Tensor.Name()], err = j.store.Read(param); err != nil {
				return err
			}
		}
	}
	return nil
}

// addData records what a bundle needs to read files as the net does.
func (j *Job) addData(m *artifact.Manifest, dir string, programs []bundledProgram) error {
	learned, err := j.Learned()
	if err != nil {
		return err
	}
	m.Labels = map[string][]string{}
	for input, encoding := range learned {
		if encoding.Labels != nil {
			m.Labels[input] = encoding.Labels
		}
	}
	data := bundledData{Train: j.Net.Train, Test: j.Net.Test, Unreadable: j.Net.Unreadable}
	if last := programs[len(programs)-1]; last.purpose == artifact.Score {
		data.Accuracy = accuracyMetric(last.graph)
		from, _ := filepath.Abs(dir)
		to, _ := filepath.Abs(cmp.Or(j.DataDir, filepath.Dir(j.Net.Path)))
		data.Dir, _ = filepath.Rel(from, to)
	}
	m.Data, err = json.Marshal(data)
	return err
}
