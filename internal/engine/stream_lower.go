package engine

import (
	"cmp"
	"errors"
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

func hasSequence(in frontend.Input) bool { return len(in.Shape) > 1 }

// streamedAxes returns the inputs that are fed a few positions at a time, with the axis of each. The first input with a
// sequence decides: its first axis after the batch, or else its only open one. Other inputs follow if they have the same there.
func streamedAxes(inputs []frontend.Input) map[string]int {
	axes := map[string]int{}
	first := slices.IndexFunc(inputs, hasSequence)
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
	axes := streamedAxes(inputs)
	if len(axes) == 0 {
		return nil, j.Net.Errorf("has no input with an axis of positions after the batch, so it cannot be a stream")
	}
	s, err := j.lowerAlong(axes, r)
	if err != nil && len(axes) > 1 { // The others may be no sequences of the same positions, as what a decoder attends to is not.
		leader := slices.IndexFunc(inputs, hasSequence)
		if s, failure := j.lowerAlong(streamedAxes(inputs[:leader+1]), r); failure == nil {
			return s, nil
		}
	}
	return s, err
}

// lowerAlong is lowerStreamed for a choice of axes. It finds the bound.
func (j *Job) lowerAlong(axes map[string]int, r frontend.Request) (*streamed, error) {
	given, err := j.settleFeed(axes, &r)
	if err != nil {
		return nil, err
	}
	bound, chosen := defaultPositions, j.StreamBounds().Positions
	for bound < given {
		bound *= 2
	}
	s, err := j.lowerUpTo(cmp.Or(chosen, bound), axes, r, false)
	if err != nil && given > 1 { // Its layers may have the length written into them.
		s, failure := j.lowerUpTo(given, axes, r, true)
		if _, ahead := errors.AsType[*passes.LookAheadError](err); failure == nil || !ahead {
			return s, failure
		}
	}
	if err != nil || chosen > 0 || s.grows || s.Positions < bound {
		return s, err
	}
	if endless, err := j.lowerUpTo(serve.MaxPositions, axes, r, false); err == nil && !endless.grows {
		return endless, nil
	}
	return s, nil
}

// settleFeed gives r a shape for each input that is fed, and returns the length that the model or the caller has given them, or 1.
func (j *Job) settleFeed(axes map[string]int, r *frontend.Request) (length int, _ error) {
	shapes := map[string][]int{}
	maps.Copy(shapes, r.Shapes)
	for _, in := range j.Net.Source.Inputs() {
		d, fed := axes[in.Name]
		if !fed {
			continue
		}
		if shapes[in.Name] == nil {
			shapes[in.Name] = slices.Clone(in.Shape)
			if shapes[in.Name][d] = 1; in.Batched() && d > 0 {
				shapes[in.Name][0] = max(r.Batch, 1)
			}
		}
		if shape := shapes[in.Name]; len(shape) != len(in.Shape) || slices.Contains(shape, -1) {
			return 0, serve.BadInputf("input %q needs all its sizes for a stream, in the form %v, and not %v", in.Name, in.Shape, shape)
		}
		length = max(length, in.Shape[d], shapes[in.Name][d])
	}
	r.Shapes = shapes
	return length, nil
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
