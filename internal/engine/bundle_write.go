package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/codegen/c"
	cudagen "github.com/latte/latte/codegen/cuda"
	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/artifact"
	"github.com/latte/latte/internal/bundler"
	"github.com/latte/latte/internal/compile"
	"github.com/latte/latte/internal/dataset"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/offload"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
	"github.com/latte/latte/internal/target"
)

// BundleTargets lists the targets that a bundle can be built for with no such device at hand, the best first.
func BundleTargets() []string {
	return append([]string{artifact.CardName(target.H100())}, target.Names()...)
}

// Written describes the first program of a bundle that has been written.
type Written struct {
	Step    *Step
	Plan    *plan.Plan
	Prefix  string
	Targets []string
}

// WriteBundle compiles the net for the targets, or with none for the job's own device, and makes dir a bundle.
func (j *Job) WriteBundle(ctx context.Context, dir, prefix string, targets []string) (*Written, error) {
	contents, err := j.newContents(dir, prefix, targets)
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
	written := &Written{Step: step, Prefix: contents.Prefix}
	for i := range contents.Builds {
		if err := j.planBuild(ctx, &contents.Builds[i], programs); err != nil {
			return nil, err
		}
		written.Targets = append(written.Targets, contents.Builds[i].Name())
	}
	if err := errors.Join(j.addPrograms(&contents, programs), j.addData(&contents.Manifest, dir, programs)); err != nil {
		return nil, err
	}
	written.Plan = contents.Builds[0].Programs[0].Plan
	return written, bundler.Write(ctx, dir, contents)
}

func (j *Job) newContents(dir, prefix string, targets []string) (contents bundler.Contents, err error) {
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
		Manifest: artifact.Manifest{Name: name, Precision: j.Target.Precision, Seed: j.Seed},
		Prefix:   cmp.Or(prefix, bundler.Identifier(name)), Params: map[string]array.Array{},
		Metadata: map[string]string{dataset.MetadataKey: j.store.Metadata[dataset.MetadataKey]},
	}
	for _, in := range j.Net.Source.Inputs() {
		contents.Manifest.Inputs = append(contents.Manifest.Inputs, serve.Spec(in))
	}
	contents.Builds, err = j.builds(targets)
	return contents, err
}

// builds returns the devices that the names stand for, the best first. "host" is the job's own.
func (j *Job) builds(names []string) (builds []bundler.Build, _ error) {
	if len(names) == 0 {
		names = []string{"host"}
	}
	for _, name := range names {
		b, err := j.build(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(builds, func(other bundler.Build) bool { return other.Name() == b.Name() }) {
			builds = append(builds, b)
		}
	}
	// A card is not among the names, and so comes first.
	slices.SortStableFunc(builds, func(a, b bundler.Build) int {
		return slices.Index(target.Names(), a.Name()) - slices.Index(target.Names(), b.Name())
	})
	return builds, nil
}

func (j *Job) build(name string) (b bundler.Build, err error) {
	switch card := target.H100(); {
	case name == artifact.CardName(card):
		b.Card = &card
	case name != "host":
		if b.CPU, err = target.Named(name); err != nil {
			err = fmt.Errorf("unknown target %q: use host, %s", name, strings.Join(BundleTargets(), ", "))
		}
	case j.Target.Name == "c":
		b.CPU, err = target.Default()
	case j.Target.Name == "cuda":
		b.Card = new(j.Target.Device.(*offload.Device).GPU())
	default:
		err = fmt.Errorf("a bundle cannot hold code for the %s back end: use c or cuda", j.Target.Name)
	}
	return b, err
}

// planBuild plans every program for the build's device.
func (j *Job) planBuild(ctx context.Context, b *bundler.Build, programs []bundledProgram) error {
	other, device := *j, *j.Target
	other.Target = &device
	if b.Card != nil {
		device.Backend = cudagen.Backend(*b.Card, device.Precision)
	} else {
		threads, err := target.Threads()
		if err != nil {
			return err
		}
		device.Backend = c.Backend(b.CPU, cmp.Or(j.Threads, threads))
	}
	for _, p := range programs {
		if err := ctx.Err(); err != nil {
			return err
		}
		program, err := other.plan(p.graph.Program, compile.Options{})
		if err != nil {
			return err
		}
		b.Programs = append(b.Programs, program)
	}
	return nil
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
