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

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// bundledData is a manifest's Data.
type bundledData struct {
	Train      map[string]data.Source `json:"train,omitempty"`
	Test       map[string]data.Source `json:"test,omitempty"`
	Unreadable string                 `json:"unreadable,omitempty"`
	// Dir is where their relative paths start, from the bundle's folder.
	Dir string `json:"dir,omitempty"`
	// Accuracy names the metric that is also reported as "accuracy".
	Accuracy string `json:"accuracy,omitempty"`
}

// bundleSource is the Source of a net that is compiled already. It has no graph.
type bundleSource struct {
	*serve.Bundle
	dir  string
	data bundledData
}

func readBundle(dir string, o OpenOptions) (*Net, error) {
	b, err := serve.OpenBundleIn(o.FS, dir)
	if err != nil {
		return nil, err
	}
	s := &bundleSource{Bundle: b, dir: dir}
	if err := json.Unmarshal(b.Data, &s.data); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %s: %w", dir, serve.ManifestFile, err), b.Close())
	}
	net := &Net{Name: b.Name, Path: dir, Source: s, Train: s.data.Train, Test: s.data.Test, Unreadable: s.data.Unreadable}
	net.IfMissing = "a bundle does not hold its test data, so name their folder with --data-dir"
	if scoring := b.For(serve.Score); len(scoring) > 0 {
		net.Solver.Batch = scoring[0].Batch
	}
	return net, nil
}

// Inputs has the sizes that the bundle was built for in place of open ones, apart from the batch.
func (s *bundleSource) Inputs() (inputs []frontend.Input) {
	built := s.For(serve.Infer)[0].Inputs
	for _, in := range s.Manifest.Inputs {
		if i := slices.IndexFunc(built, func(b serve.Spec) bool { return b.Name == in.Name }); i >= 0 && len(in.Shape) > 0 {
			in.Shape = slices.Concat(in.Shape[:1], built[i].Open()[1:])
		}
		inputs = append(inputs, frontend.Input{Name: in.Name, DType: in.DType, Shape: in.Shape})
	}
	return inputs
}

// Outline lists no operators, since a bundle has only kernels.
func (s *bundleSource) Outline() (o frontend.Outline) {
	v := s.For(serve.Infer)[0]
	for _, out := range v.Outputs {
		if out.Shape = out.Open(); v.Itemwise {
			out.Shape[0] = -1
		}
		o.Outputs = append(o.Outputs, frontend.Input{Name: out.Name, DType: out.DType, Shape: out.Shape})
	}
	for _, name := range s.Weights.Names() {
		if a, err := s.Weights.Array(name); err == nil && !strings.HasPrefix(name, "$") {
			o.Weights = append(o.Weights, frontend.Weight{Name: name, Type: a.DType.String(), Shape: a.Shape, Bytes: int64(len(a.Data))})
		}
	}
	return o
}

func (s *bundleSource) Lower(frontend.Request) (*frontend.Graph, error) { return nil, s.mayCompile() }

func (s *bundleSource) mayCompile() error {
	return fmt.Errorf("%s: is a bundle, which can only be run, evaluated and timed for inference: use the model that it was built from", s.dir)
}

// bundled is the code of a net that is compiled already.
type bundled struct {
	*bundleSource
	machine  *serve.Machine
	outlines map[*frontend.Graph]*serve.Variant
}

// open looks for no compiler.
func (b *bundled) open(j *Job) error {
	if j.Ranges.vary() {
		return j.Net.Errorf("is a bundle, whose ranges were chosen when it was built: give one shape")
	}
	if len(j.Outputs) > 0 {
		return j.Net.Errorf("is a bundle, whose outputs were chosen when it was built")
	}
	if len(j.Weights) > 0 {
		return j.Net.Errorf("is a bundle, and has its own weights: build it again with %s", j.weightsName())
	}
	options := serve.BundleOptions{Backend: cmp.Or(j.Backend, "c"), Threads: j.Threads, Device: j.Device}
	if options.Backend == "c" && !slices.ContainsFunc(b.Targets, func(t serve.Target) bool { return t.Backend == "c" }) {
		options.Backend = "auto"
	}
	m, err := b.Select(options)
	if err != nil {
		return j.Net.Errorf("%w", err)
	}
	if j.Precision != "" && j.Precision != m.Target.Precision {
		return j.Net.Errorf("was built for the precision %s, not %s", m.Target.Precision, j.Precision)
	}
	b.machine, b.outlines = m, map[*frontend.Graph]*serve.Variant{}
	j.Seed, j.DataDir = b.Seed, cmp.Or(j.DataDir, filepath.Join(b.dir, b.data.Dir))
	j.Target = &Target{Name: m.Target.Backend, Precision: m.Target.Precision, Hardware: m.Hardware, Threads: m.Threads, Instances: m.Instances}
	j.store = weightsOf(nil, 0)
	j.store.Metadata = b.Weights.Metadata
	return nil
}

func (b *bundled) source(j *Job) serve.Source { return b.machine.Source(j.Close) }
func (b *bundled) close() error               { return b.machine.Close() }

// variant returns the one for a batch size, or with 0 the largest.
func (b *bundled) variant(purpose serve.Purpose, batch int) (*serve.Variant, error) {
	var sizes []int
	for _, v := range b.For(purpose) {
		if batch == 0 || v.Batch == batch || len(v.Sizes) > 0 {
			return v, nil
		}
		sizes = append(sizes, v.Batch)
	}
	if sizes == nil {
		return nil, fmt.Errorf("%s: cannot be evaluated, since its model had no test data, or no loss or accuracy layer", b.dir)
	}
	return nil, fmt.Errorf("%s: was built to %s batches of %v, and not of %d", b.dir, purpose, sizes, batch)
}

// outline returns a graph with a variant's inputs and no stages, which is enough to feed it and to report on it.
func (b *bundled) outline(purpose serve.Purpose, batch int) (*frontend.Graph, error) {
	v, err := b.variant(purpose, batch)
	if err != nil {
		return nil, err
	}
	return b.outlineAt(v, nil), nil
}

// outlineAt is outline for a variant, at some values of its sizes.
func (b *bundled) outlineAt(v *serve.Variant, size func(string) int) *frontend.Graph {
	g := &frontend.Graph{Program: &ir.Program{}}
	for _, in := range v.Inputs {
		g.Inputs = append(g.Inputs, ir.NewTensor(ir.Input, in.Name, in.DType, in.At(size)...))
	}
	if name := b.data.Accuracy; v.Purpose == serve.Score && name != "" {
		g.Metrics, g.Layers = []ir.Output{{Name: name}}, []frontend.Layer{{Name: name, Type: "accuracy"}}
	}
	b.outlines[g] = v
	return g
}

func (b *bundled) step(_ context.Context, j *Job, training bool) (*Step, error) {
	if training {
		return nil, b.mayCompile()
	}
	v, err := b.variant(serve.Infer, j.Batch)
	if err != nil {
		return nil, err
	}
	if len(v.Sizes) == 0 {
		return &Step{Graph: b.outlineAt(v, nil), FLOPs: v.FLOPs, job: j}, nil
	}
	if err := CheckInputs(j.Net, j.Shapes); err != nil {
		return nil, err
	}
	sizes, err := v.MeasureNear(b.shapes(j, v))
	if err != nil {
		return nil, j.Net.Errorf("%w", err)
	}
	s := &Step{Graph: b.outlineAt(v, sizes.Size), FLOPs: v.FLOPs, job: j, sizes: map[string]array.Array{}}
	for _, size := range v.Sizes {
		s.sizes[size.Name] = array.Of([]int64{int64(sizes.Size(size.Name))})
	}
	if v.Work != nil {
		s.FLOPs = int64(v.Work.At(func(name string) int { return max(sizes.Size(name), 0) }))
		typical, err := v.MeasureNear(nil)
		s.atypical = err != nil || slices.ContainsFunc(v.Sizes, func(size serve.Size) bool { return typical.Size(size.Name) != sizes.Size(size.Name) })
	}
	return s, nil
}

// shapes returns the job's, or with only a batch size the typical ones of a variant at that size.
func (b *bundled) shapes(j *Job, v *serve.Variant) map[string][]int {
	typical, err := v.MeasureNear(nil)
	if len(j.Shapes) > 0 || j.Batch == 0 || err != nil {
		return j.Shapes
	}
	shapes := map[string][]int{}
	for _, in := range v.Inputs {
		if b.Batched(in.Name) {
			shapes[in.Name] = append([]int{j.Batch}, in.At(typical.Size)[1:]...)
		}
	}
	return shapes
}

// load returns the variant of an outline, and gives the outline its checks, so that valid inputs can be drawn for it.
func (b *bundled) load(_ context.Context, _ *Job, g *frontend.Graph, _ bool) (*serve.Program, plan.Executable, error) {
	program, executable, err := b.machine.Load(b.outlines[g].Name())
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", b.dir, err)
	}
	for _, check := range program.Checks {
		for _, t := range g.Inputs {
			if buffer := program.Plan.Buffers[check.Buffer]; buffer.Space == plan.Input && buffer.Name == t.Name() {
				g.Program.Checks = append(g.Program.Checks, ir.Check{Tensor: t, Low: check.Low, High: check.High})
			}
		}
	}
	return program, executable, nil
}

func (b *bundled) scoring(_ *Job, batch int) (*frontend.Graph, error) {
	return b.outline(serve.Score, batch)
}

func (b *bundled) scoredAtOnce(rows int) int {
	_, lacking := b.variant(serve.Score, rows)
	if single, err := b.variant(serve.Score, 1); lacking != nil && err == nil && single.Itemwise {
		return 1
	}
	return rows
}
