package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// This file lowers a net with one size for the length of its inputs, from which passes.Incremental derives the steps of its streams.

const (
	// defaultChunk has enough rows for a product to run at full speed, and few enough to stay in the cache.
	defaultChunk = 256
	// defaultPositions bounds a stream whose state has room for every position, unless its net is longer.
	defaultPositions = 4096
)

// farBounds holds the bounds to try for a stream whose state does not grow. The scores of a window are a square
// of that side, whose size must be an int although it is never stored.
var farBounds = []int{1 << 30, 1 << 24, 1 << 18}

// StreamBounds returns those that the caller has set.
func (s *Settings) StreamBounds() serve.Streaming { return *cmp.Or(s.Streams, &serve.Streaming{}) }

// streamed is a net's inference for inputs of any length up to a bound.
type streamed struct {
	*frontend.Graph
	serve.Streaming
	length *ir.Size
	grows  bool
	usual  int // positions in a step of several
}

// streamedAxes returns the inputs that are fed a few positions at a time, with the axis of each. The first input with a
// sequence decides: its first axis after the batch, or else its only open one. Other inputs follow if they have the same there.
func streamedAxes(inputs []frontend.Input) map[string]int {
	axes := map[string]int{}
	first := slices.IndexFunc(inputs, func(in frontend.Input) bool { return len(in.Shape) > 1 })
	if first < 0 {
		return axes
	}
	leader, d := inputs[first], 1
	if open := slices.Index(leader.Shape[1:], -1) + 1; open > 0 && !slices.Contains(leader.Shape[open+1:], -1) {
		d = open
	}
	for _, in := range inputs {
		if named := slices.Index(in.Axes, leader.Axis(d)); named >= 0 && leader.Axis(d) != "" {
			axes[in.Name] = named
		} else if d < len(in.Shape) && in.Shape[d] == leader.Shape[d] && (in.Axis(d) == "" || leader.Axis(d) == "") {
			axes[in.Name] = d
		}
	}
	return axes
}

// lowerStreamed returns the net for streams that have r's shapes, but for their length.
func (j *Job) lowerStreamed(r frontend.Request) (*streamed, error) {
	inputs := j.Net.Source.Inputs()
	axes, bound, fixed := streamedAxes(inputs), defaultPositions, 0
	if len(axes) == 0 {
		return nil, j.Net.Errorf("has no input with an axis of positions after the batch, so it cannot be a stream")
	}
	shapes := map[string][]int{}
	maps.Copy(shapes, r.Shapes)
	for _, in := range inputs {
		d, fed := axes[in.Name]
		if !fed {
			continue
		}
		if shapes[in.Name] == nil {
			shapes[in.Name] = slices.Clone(in.Shape)
			shapes[in.Name][d] = 1
			if shapes[in.Name][0] < 0 {
				shapes[in.Name][0] = max(r.Batch, 1)
			}
		}
		if shape := shapes[in.Name]; len(shape) != len(in.Shape) || slices.Contains(shape, -1) {
			return nil, serve.BadInputf("input %q needs all its sizes for a stream, in the form %v, and not %v", in.Name, in.Shape, shape)
		}
		fixed = max(fixed, in.Shape[d], shapes[in.Name][d])
		for bound = max(bound, in.Shape[d]); bound < shapes[in.Name][d]; {
			bound *= 2
		}
	}
	r.Shapes = shapes
	s, err := j.lowerUpTo(cmp.Or(j.StreamBounds().Positions, bound), axes, r, false)
	if _, ahead := errors.AsType[*passes.LookAheadError](err); err != nil && !ahead && fixed > 1 {
		return j.lowerUpTo(fixed, axes, r, true)
	}
	if err != nil || j.StreamBounds().Positions > 0 || s.grows || s.Positions < bound {
		return s, err
	}
	for _, far := range farBounds {
		if longer, err := j.lowerUpTo(far, axes, r, false); err == nil && !longer.grows {
			return longer, nil
		}
	}
	return s, nil
}

// lowerUpTo is lowerStreamed with a bound, or with a lower one if the net has a limit, such as a table of positions.
// A net that takes only one length is lowered for that, and may have streams up to it.
func (j *Job) lowerUpTo(bound int, axes map[string]int, r frontend.Request, fixed bool) (*streamed, error) {
	length, chunk := ir.NewSize("length", 1, max(bound, 2), defaultChunk), cmp.Or(j.StreamBounds().Chunk, defaultChunk)
	whole := length
	if r.Lengths = map[string]ir.Shape{}; fixed {
		whole = ir.Fixed(bound)
	}
	for name, d := range axes {
		r.Lengths[name] = slices.Replace(ir.Dims(r.Shapes[name]...), d, d+1, whole)
	}
	g, err := j.lower(r)
	switch {
	case r.Pinned():
		return nil, j.Net.Errorf("cannot be a stream: %w", cmp.Or(err, errors.New("a layer takes the length as a constant")))
	case err != nil:
		return nil, err
	case len(g.Specialised) > 0:
		return nil, j.Net.Errorf("cannot be a stream: the values of input %q decide a shape", g.Specialised[0])
	}
	forInference(g)
	needed := passes.Needed(g.Program)
	dropIdleChecks(g.Program, needed)
	_, requirements := liveSizes(g, needed)
	if most := longest(requirements, bound); 1 < most && most < bound {
		return j.lowerUpTo(most, axes, r, false)
	}
	align(g, axes, whole, length)
	s := &streamed{Graph: g, Streaming: serve.Streaming{Positions: bound, Chunk: max(min(chunk, bound), 2)}, length: length.Sizes()[0]}
	feed := passes.Feed{Count: ir.Fixed(1), Chunk: s.Chunk}
	step, err := passes.Incremental(g.Program, s.length, feed)
	if err != nil {
		if err := j.readMasks(g); err != nil {
			return nil, err
		}
		step, err = passes.Incremental(g.Program, s.length, feed)
	}
	if err != nil {
		return nil, j.Net.Errorf("cannot be a stream: %w", err)
	}
	s.grows, s.Rewinds, s.usual = step.Grows, step.Rewinds, s.Chunk/2
	return s, nil
}

// readMasks looks for masks among the square parameters, since a file does not tell a mask from a weight.
func (j *Job) readMasks(g *frontend.Graph) error {
	isSquare := func(p *frontend.Param) bool {
		return p.Stored && p.Tensor.Rank() >= 2 && p.Tensor.Dim(-1)*p.Tensor.Dim(-1) == p.Tensor.Len()
	}
	if !slices.ContainsFunc(g.Params, isSquare) {
		return nil
	}
	values, err := j.values(g, isSquare, true)
	if err != nil {
		return err
	}
	constants := map[*ir.Tensor]*ir.Tensor{}
	for _, t := range frontend.Tensors(g.Params) {
		if a, read := values[t.Name()]; read {
			constants[t] = ir.NewConstant(t.Name(), a.DType, a.Data, a.Shape...)
		}
	}
	passes.MasksAmong(g.Program, constants)
	return nil
}

// align is passes.Align for a graph.
func align(g *frontend.Graph, axes map[string]int, whole, length ir.Index) {
	inputs := map[*ir.Tensor]int{}
	for _, t := range g.Inputs {
		if d, fed := axes[t.Name()]; fed {
			inputs[t] = d
		}
	}
	passes.DeadCode(g.Program)
	replaced := passes.Align(g.Program, inputs, whole, length)
	g.Inputs = slices.Clone(g.Inputs)
	for i, t := range g.Inputs {
		g.Inputs[i] = cmp.Or(replaced[t], t)
	}
}

// longest returns the greatest length up to bound that meets the requirements which set it a limit.
func longest(requirements []ir.Requirement, bound int) int {
	for _, r := range requirements {
		fails := func(n int) bool { return r.Margin.Given(func(*ir.Size) int { return n }).Offset() < 0 }
		if fails(bound) && !fails(1) {
			bound = sort.Search(bound, func(n int) bool { return fails(n + 1) })
		}
	}
	return bound
}

// step returns the finished graph for one of serve.StepPurposes.
func (s *streamed) step(purpose serve.Purpose) (*frontend.Graph, error) {
	feed := passes.Feed{Count: ir.Fixed(1), Chunk: s.Chunk, LastOnly: purpose == serve.StepLast}
	if purpose != serve.StepOne {
		feed.Count = ir.NewSize(ir.CountSize[len(ir.SizePrefix):], 1, s.Chunk, s.usual)
	}
	step, err := passes.Incremental(s.Program, s.length, feed)
	if err != nil {
		return nil, err
	}
	g := *s.Graph
	g.Program, g.Outputs, g.Inputs = step.Program, step.Outputs, nil
	for _, t := range s.Inputs {
		if rows := step.Inputs[t]; rows != nil || !t.IsLimited() {
			g.Inputs = append(g.Inputs, cmp.Or(rows, t))
		}
	}
	return &g, nil
}

// signature returns that of a step of several positions.
func (s *streamed) signature() (signature serve.Signature, _ error) {
	g, err := s.step(serve.StepMany)
	if err != nil {
		return signature, err
	}
	if signature, err = SignatureOf(g); err != nil {
		return signature, err
	}
	if counted := slices.IndexFunc(signature.Outputs, func(s serve.Spec) bool { return s.Counted }); counted >= 0 {
		return signature, fmt.Errorf("the shape of output %q depends on values", signature.Outputs[counted].Name)
	} else if len(signature.Sizes) == 0 {
		return signature, errors.New("its outputs depend on no input that has positions")
	}
	return signature, nil
}

// FeedStep returns a step of the net's streams, with the positions of the job's shapes, or else one.
func (j *Job) FeedStep() (*Step, error) {
	if err := j.code.mayCompile(); err != nil {
		return nil, err
	}
	s, err := j.lowerStreamed(j.request(false, j.Batch))
	if err != nil {
		return nil, err
	}
	step, purpose := &Step{job: j, count: 1}, serve.StepOne
	for name, d := range streamedAxes(j.Net.Source.Inputs()) {
		if shape := j.Shapes[name]; shape != nil && shape[d] > 1 {
			step.count, purpose = min(shape[d], s.Chunk), serve.StepMany
		}
	}
	s.usual, step.position = step.count, max(min(passes.TypicalPosition, s.Positions/2, s.Positions-step.count), 0)
	if step.Graph, err = s.step(purpose); err != nil {
		return nil, err
	}
	step.FLOPs, step.LayerFLOPs = passes.FLOPs(step.Graph.Program)
	return step, nil
}

// Steps implements serve.Streamer.
func (v *variants) Steps(inputs serve.Tensors) (*serve.Steps, error) {
	r := v.request(inputs)
	if err := CheckInputs(v.job.Net, r.Shapes); err != nil {
		return nil, serve.BadInputf("%w", err)
	}
	s, err := v.job.lowerStreamed(r)
	if err != nil {
		return nil, err
	}
	steps := &serve.Steps{Streaming: s.Streaming}
	if steps.Signature, err = s.signature(); err != nil {
		return nil, v.job.Net.Errorf("cannot be a stream: %w", err)
	}
	key, parts := variantKey(s.Graph, r), map[serve.Purpose]serve.Part{}
	steps.Part = func(purpose serve.Purpose) (serve.Part, error) {
		if _, derived := parts[purpose]; !derived {
			g, err := s.step(purpose)
			if err != nil {
				return serve.Part{}, err
			}
			name := fmt.Sprintf("%s of %s", purpose, key)
			parts[purpose] = serve.Part{Variant: name, Load: v.loader(g, name)}
		}
		return parts[purpose], nil
	}
	return steps, nil
}
