package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/serve"
)

// Frozen is all of a net that a bundle holds, before it is planned for a target.
type Frozen struct {
	// Step is inference at the job's own shapes, and is the first of the Programs.
	Step     *Step
	Programs []FrozenProgram
	// Streaming is there if the steps of a stream follow it.
	Streaming *serve.Streaming
	// Params holds the weights that they need, and Metadata what is stored with those.
	Params   map[string]array.Array
	Metadata map[string]string
	// Learned says how each input is prepared, and Data what else the bundle needs to read files as the net does.
	Learned data.Learned
	Data    json.RawMessage
}

// FrozenProgram is a graph, with its program finished, that goes into a bundle.
type FrozenProgram struct {
	Purpose  serve.Purpose
	Graph    *frontend.Graph
	Itemwise bool
}

// Freeze gathers what a bundle in dir needs.
func (j *Job) Freeze(ctx context.Context, dir string) (f *Frozen, err error) {
	if err := j.code.mayCompile(); err != nil {
		return nil, err
	}
	f = &Frozen{Params: map[string]array.Array{}, Metadata: map[string]string{data.MetadataKey: j.store.Metadata[data.MetadataKey]}}
	if j.Ranges.vary() {
		if _, err := j.declared(); err != nil {
			return nil, fmt.Errorf("a bundle cannot take these ranges: %w", err)
		}
	}
	if j.Streams != nil && !j.Declared() && len(j.Ranges) == 0 && !j.Has("train") { // A stream needs no length, so the whole run gets one position.
		r := j.request(false, j.Batch)
		if _, err := j.settleFeed(streamedAxes(j.Net.Source.Inputs()), &r); err != nil {
			return nil, err
		}
		j.Shapes = r.Shapes
	}
	if f.Step, err = j.Step(ctx, false); err != nil {
		return nil, err
	}
	if f.Programs, err = j.frozenPrograms(f.Step); err != nil {
		return nil, err
	}
	if j.Streams != nil {
		if err := j.addSteps(f); err != nil {
			return nil, err
		}
	}
	rounded := roundings{}
	for _, p := range f.Programs {
		if err := j.roundNow(ctx, p.Graph, rounded); err != nil {
			return nil, err
		}
		needed := passes.Needed(p.Graph.Program)
		lacking := func(param *frontend.Param) bool {
			_, has := f.Params[param.Tensor.Name()]
			return needed[param.Tensor] && !has
		}
		values, err := j.values(p.Graph, lacking, true)
		if err != nil {
			return nil, err
		}
		maps.Copy(f.Params, values)
	}
	if f.Learned, err = j.encodings(f.Step.Graph); err != nil {
		return nil, err
	}
	f.Data, err = json.Marshal(j.bundledData(dir, f.Programs[len(f.Programs)-1]))
	return f, err
}

// addSteps adds those of the net's streams, for the least batch of its ranges.
func (j *Job) addSteps(f *Frozen) error {
	r := newVariants(j).request(nil)
	for _, in := range j.Net.Source.Inputs() {
		if ranges := j.Ranges[in.Name]; in.Batched() && len(ranges) > 0 {
			r.Batch = max(ranges[0].Least, 1)
			r.Shapes[in.Name] = append([]int{r.Batch}, r.Shapes[in.Name][1:]...)
		}
	}
	s, err := j.lowerStreamed(r)
	if err != nil {
		return err
	}
	if _, err := s.signature(); err != nil {
		return j.Net.Errorf("cannot be a stream: %w", err)
	}
	f.Streaming = &s.Streaming
	for i, purpose := range serve.StepPurposes {
		g, err := s.step(purpose)
		if err != nil {
			return err
		}
		f.Programs = slices.Insert(f.Programs, 1+i, FrozenProgram{Purpose: purpose, Graph: g})
	}
	return nil
}

// encodings returns how ReadInput prepares each of g's inputs, whether the weights or the net's data section say so.
func (j *Job) encodings(g *frontend.Graph) (data.Learned, error) {
	learned, err := j.Learned()
	if err != nil {
		return nil, err
	}
	all := data.Learned{}
	maps.Copy(all, learned)
	for _, t := range g.Inputs {
		e, unknown := j.encoding(frontend.Input{Name: t.Name(), DType: t.DType()}, data.Source{})
		if unknown != nil {
			continue // Weights that are not trained yet may still be bundled.
		}
		if channels := max(len(e.Scale), len(e.Mean), len(e.Std)); channels > 1 && t.Rank() == 4 && t.Length(1).Extent() != channels {
			e.ChannelsLast = true
		}
		all[t.Name()] = e
	}
	return all, nil
}

// Plan plans each program for a target.
func (f *Frozen) Plan(ctx context.Context, target *Target) (planned []*serve.Program, _ error) {
	job := f.Step.job.On(target)
	for _, p := range f.Programs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		program, err := job.plan(p.Graph.Program, compiler.Options{})
		if err != nil {
			return nil, err
		}
		planned = append(planned, program)
	}
	return planned, nil
}

func (j *Job) bundledData(dir string, last FrozenProgram) bundledData {
	data := bundledData{Train: j.Net.Train, Test: j.Net.Test, Unreadable: j.Net.Unreadable}
	if last.Purpose == serve.Score {
		data.Accuracy = last.Graph.Accuracy()
		from, _ := filepath.Abs(dir)
		to, _ := filepath.Abs(cmp.Or(j.DataDir, filepath.Dir(j.Net.Path)))
		data.Dir, _ = filepath.Rel(from, to)
	}
	return data
}

// frozenPrograms returns the step, the smaller batches that let a bundle serve any size, and the programs that score it.
func (j *Job) frozenPrograms(step *Step) ([]FrozenProgram, error) {
	g := step.Graph
	switch {
	case len(g.Outputs) == 0:
		return nil, j.Net.Errorf("has no outputs")
	case len(g.Specialised) > 0:
		return nil, j.Net.Errorf("the values of input %q decide a shape, so it cannot be a bundle", g.Specialised[0])
	}
	var smaller []*frontend.Graph
	var independent bool
	if !j.Ranges.vary() {
		smaller, independent = newVariants(j).smaller(g)
	}
	programs := []FrozenProgram{{serve.Infer, g, independent}}
	for _, g := range smaller {
		programs = append(programs, FrozenProgram{serve.Infer, g, true})
	}
	if !j.Has("test") || !j.Settled() || !j.scores(g) {
		return programs, nil
	}
	sizes, err := j.scoringSizes()
	if err != nil {
		return nil, err
	}
	for _, size := range sizes {
		g, err := j.Scoring(size)
		if err != nil {
			return nil, err
		}
		programs = append(programs, FrozenProgram{serve.Score, g, size == 1})
	}
	return programs, nil
}

// scores reports whether the net of an inference has a loss or a metric. One for ranges has left them out.
func (j *Job) scores(g *frontend.Graph) bool {
	if j.Ranges.vary() {
		_, err := j.Scoring(witness)
		return err == nil
	}
	return g.Loss != nil || len(g.Metrics) > 0
}

// scoringSizes returns the solver's batch, and a size for the last, short one. That is 1 unless the
// scores compare items, as a triplet loss does: then it is what the test data leaves over.
func (j *Job) scoringSizes() ([]int, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	var work [3]int64
	for i := range work {
		g, err := j.Scoring(2 * (i + 1))
		if err != nil {
			return []int{config.BatchSize()}, nil // The net takes no other size.
		}
		work[i], _ = passes.FLOPs(g.Program)
	}
	last := 1
	if linear := work[2]-work[1] == work[1]-work[0]; !linear {
		if last, err = j.testRows(); err != nil {
			j.Warnf("the bundle can evaluate only whole batches of %d: %v", config.BatchSize(), err)
		}
		last %= config.BatchSize()
	}
	return slices.DeleteFunc(slices.Compact([]int{config.BatchSize(), last}), func(size int) bool { return size == 0 }), nil
}

func (j *Job) testRows() (int, error) {
	learned, err := j.Learned()
	if err != nil {
		return 0, err
	}
	test, err := j.OpenTest(learned)
	if err != nil {
		return 0, err
	}
	return test.Len(), test.Close()
}
