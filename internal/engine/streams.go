package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// This file derives the steps of a net that has been lowered for streams, to be served or timed.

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
	if err := v.admit(r, streamedAxes(v.job.Net.Source.Inputs())); err != nil {
		return nil, err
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
