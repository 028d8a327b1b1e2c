package serve

import (
	"context"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Stream is the state of one run of a causal net, for one goroutine at a time. It has a seat only during a step.
type Stream struct {
	model  *Model
	steps  *Steps
	routes [len(StepPurposes)]*Route // those that it has claimed
	memory plan.Stream
	closed bool

	position, turn int
	measure        Measure
	staging        map[*Spec][]byte // for arrays in which the positions of a step are not one run
}

// NewStream returns a stream at position 0. It takes no memory until it is fed.
func (m *Model) NewStream() *Stream { return &Stream{model: m} }

// Position returns how many positions the stream has had.
func (s *Stream) Position() int { return s.position }

// Feed takes the stream on by the positions of the inputs, a chunk at a time. It treats outputs as RunInto does.
func (s *Stream) Feed(ctx context.Context, inputs, outputs Tensors) error {
	return s.feed(ctx, inputs, outputs, StepMany)
}

// FeedLast is Feed with the outputs of only the last position.
func (s *Stream) FeedLast(ctx context.Context, inputs, outputs Tensors) error {
	return s.feed(ctx, inputs, outputs, StepLast)
}

func (s *Stream) feed(ctx context.Context, inputs, outputs Tensors, purpose Purpose) error {
	if outputs == nil {
		return BadInputf("a feed needs a map for the outputs, even an empty one")
	}
	if err := s.settle(ctx, inputs); err != nil {
		return err
	}
	signature := &s.steps.all
	if purpose == StepLast {
		signature = &s.steps.last
	}
	inputs, err := signature.fit(&s.measure, inputs, outputs)
	if err != nil {
		return err
	}
	f := feed{Signature: signature, inputs: inputs, outputs: outputs, length: s.measure.Size(ir.CountSize)}
	if f.length > s.steps.Positions-s.position {
		return BadInputf("the stream has had %d positions, so %d more would pass its bound of %d", s.position, f.length, s.steps.Positions)
	}
	for ; f.first < f.length; f.first += f.count {
		if f.count = min(f.length-f.first, s.steps.Chunk); f.count == 1 {
			purpose = StepOne
		}
		route := &s.routes[slices.Index(StepPurposes[:], purpose)]
		if *route == nil {
			if *route, err = s.model.claimStep(ctx, s.steps, purpose); err != nil {
				return err
			}
		}
		if err := s.step(ctx, (*route).Parts[0].runner, &f); err != nil {
			return err
		}
		s.position, s.turn = s.position+f.count, 1-s.turn
	}
	return nil
}

// settle finds the steps for the first feed, and for one of other sizes after a reset.
func (s *Stream) settle(ctx context.Context, inputs Tensors) error {
	switch {
	case s.closed || s.model.closing.Err() != nil:
		return ErrClosed
	case s.position > 0 || s.steps != nil && s.measure.read(&s.steps.all, shapesOf(inputs)) == misfit{}:
		return nil
	case len(inputs) == 0:
		return BadInputf("a feed needs inputs")
	}
	steps, err := s.model.stepsFor(ctx, inputs)
	if err == nil {
		err = s.release()
		s.steps = steps
	}
	return err
}

// feed is a call of Feed, of whose positions one step takes count, from first on.
type feed struct {
	*Signature
	inputs, outputs      Tensors
	length, first, count int
}

func (s *Stream) step(ctx context.Context, r *runner, f *feed) error {
	m := s.model
	if err := ctx.Err(); err != nil {
		return err
	}
	seat, err := m.seats.take(ctx)
	if err != nil {
		return err
	}
	defer m.seats.leave(seat)
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := s.allocate(r); err != nil {
		return err
	}
	session, err := r.session(seat, m.options.Seed)
	if err != nil {
		return err
	}
	session.shareCores(m.seats.rivals())
	if err := s.bind(session, r, f); err != nil {
		return err
	}
	if err := session.Step(); err != nil {
		return err
	}
	for i := range f.Outputs {
		if memory, staged := s.window(&f.Outputs[i], f.outputs, f); staged {
			f.rows(&f.Outputs[i], f.outputs, memory, func(whole, part []byte) { copy(whole, part) })
		}
	}
	return nil
}

// allocate sees that the stream has its memory. The caller holds the model's lock.
func (s *Stream) allocate(r *runner) (err error) {
	if !r.loaded.Load() {
		return ErrClosed
	}
	if s.memory == nil {
		if s.memory, err = s.steps.take(r.executable); err == nil {
			s.model.streams.Store(s.memory, true)
		}
	}
	return err
}

func (s *Stream) bind(session *Session, r *runner, f *feed) error {
	for _, index := range r.ports {
		buffer, specs, arrays := &r.program.Plan.Buffers[index], f.Inputs, f.inputs
		if buffer.Space == plan.Output {
			specs, arrays = f.Outputs, f.outputs
		}
		spec := &specs[slices.IndexFunc(specs, func(spec Spec) bool { return spec.Name == buffer.Name })]
		memory, staged := s.window(spec, arrays, f)
		if staged && buffer.Space == plan.Input {
			f.rows(spec, arrays, memory, func(whole, part []byte) { copy(part, whole) })
		}
		if err := session.Bind(index, memory); err != nil {
			return err
		}
	}
	if err := s.memory.Bind(session.instance); err != nil {
		return err
	}
	return session.setSizes(func(name string) int {
		switch name {
		case ir.CountSize:
			return f.count
		case ir.PositionSize:
			return s.position
		case ir.TurnSize:
			return s.turn
		}
		return -1
	})
}

// window returns the memory that a step uses for an array: the array's own if the step's positions are one run of it.
func (s *Stream) window(spec *Spec, arrays Tensors, f *feed) (memory []byte, staged bool) {
	memory, axis := arrays[spec.Name].Bytes(), spec.StreamedAxis()
	if axis < 0 || f.count == f.length {
		return memory, false
	}
	position := len(memory) / f.length
	if (array.Array{Shape: spec.Shape[:axis]}).Len() == 1 {
		return memory[f.first*position:][:f.count*position], false
	}
	if s.staging[spec] == nil {
		if s.staging == nil {
			s.staging = map[*Spec][]byte{}
		}
		s.staging[spec] = array.New(spec.DType, spec.Shape...).Data
	}
	return s.staging[spec][:f.count*position], true
}

// rows pairs each run of the step's positions in an array with its place in the staging memory.
func (f *feed) rows(spec *Spec, arrays Tensors, staging []byte, pair func(whole, part []byte)) {
	memory, runs := arrays[spec.Name].Bytes(), array.Array{Shape: spec.Shape[:spec.StreamedAxis()]}.Len()
	for run := range runs {
		row := len(memory) / runs / f.length
		pair(memory[(run*f.length+f.first)*row:][:f.count*row], staging[run*f.count*row:][:f.count*row])
	}
}

// Reset takes the stream back to position 0. It keeps its memory, and none of the content counts.
func (s *Stream) Reset() { s.position = 0 }

// Rewind takes the stream back to an earlier position, if its state allows that.
func (s *Stream) Rewind(position int) error {
	switch {
	case position < 0 || position > s.position:
		return BadInputf("a stream at position %d cannot go back to %d", s.position, position)
	case position > 0 && position < s.position && !s.steps.Rewinds:
		return fmt.Errorf("the stream cannot go back to position %d, since its state does not keep every position", position)
	}
	s.position = position
	return nil
}

// Clone returns a stream that goes on from the same position by itself.
func (s *Stream) Clone() (*Stream, error) {
	s.model.mu.RLock()
	clone, err := s.clone()
	s.model.mu.RUnlock()
	if err != nil {
		_ = clone.Close() // The first error is the cause.
		return nil, err
	}
	return clone, nil
}

func (s *Stream) clone() (*Stream, error) {
	c := &Stream{model: s.model, steps: s.steps, routes: s.routes, position: s.position, turn: s.turn}
	var r *runner
	for _, route := range c.routes {
		if route.addClaims(1); route != nil {
			r = route.Parts[0].runner
		}
	}
	switch {
	case s.closed || s.model.closing.Err() != nil:
		return c, ErrClosed
	case s.position == 0:
		return c, nil
	}
	if err := c.allocate(r); err != nil {
		return c, err
	}
	return c, c.memory.Copy(s.memory, s.position)
}

// Close frees the stream. Later calls return ErrClosed, as they do once its model is closed.
func (s *Stream) Close() error {
	s.closed = true
	return s.release()
}

func (s *Stream) release() (err error) {
	m := s.model
	m.mu.RLock()
	defer m.mu.RUnlock()
	if _, open := m.streams.LoadAndDelete(s.memory); open {
		err = s.steps.give(s.memory)
	}
	for _, route := range s.routes {
		route.release()
	}
	s.memory, s.staging, s.routes = nil, nil, [len(StepPurposes)]*Route{}
	return err
}
