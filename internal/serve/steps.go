package serve

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/plan"
)

// Streamer is a Source that can serve streams.
type Streamer interface {
	// Steps says how to serve those that are fed inputs like these, or with nil like the model's own. It is called as Route is.
	Steps(inputs Tensors) (*Steps, error)
}

// The purposes of the variants that take a stream further: by one position, by several, and by several with the outputs of only the last.
const (
	StepOne  Purpose = "step"
	StepMany Purpose = "steps"
	StepLast Purpose = "last"
)

// StepPurposes lists them.
var StepPurposes = [...]Purpose{StepOne, StepMany, StepLast}

// MaxPositions bounds every stream. The scores of a window are a square of that side, whose size must be an int although it is never stored.
const MaxPositions = 1 << 30

// Streaming describes a net's streams.
type Streaming struct {
	// Positions is the most that one can have, and Chunk the most that one step takes.
	Positions int `json:"positions"`
	Chunk     int `json:"chunk"`
	// Rewinds says that the state keeps every position.
	Rewinds bool `json:"rewinds,omitempty"`
}

// Steps is the variants that serve streams of one kind, and share the form of their state.
type Steps struct {
	Streaming
	// Signature is that of StepMany.
	Signature
	// Part returns the variant for one of the StepPurposes.
	Part func(Purpose) (Part, error)

	all, last Signature // of a feed of any length

	mu    sync.Mutex
	spare []plan.Stream // A GPU has recorded its launches for these, and a CPU has their pages.
	room  int           // for spare ones
}

// describeFeeds works out the signatures of a feed.
func (s *Steps) describeFeeds() {
	s.all, s.last = s.ofAnyLength(0), s.ofAnyLength(1)
	s.last.Outputs = nil
	for _, output := range s.Outputs {
		s.last.Outputs = append(s.last.Outputs, Spec{Name: output.Name, DType: output.DType, Shape: output.At(func(string) int { return 1 })})
	}
}

// ofAnyLength returns the signature of a step for a whole feed, which has at least so many positions.
func (g *Signature) ofAnyLength(least int) Signature {
	feed := *g
	feed.Sizes = []Size{{Name: ir.CountSize, Range: Range{least, MaxPositions}}}
	return feed
}

// StreamedAxis returns the axis of a step's input or output that has the positions, or -1.
func (s *Spec) StreamedAxis() int {
	return slices.IndexFunc(s.Lengths, func(f Formula) bool { return f.Size == ir.CountSize })
}

// take returns the memory of a stream.
func (s *Steps) take(executable plan.Executable) (plan.Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.spare) - 1; last >= 0 {
		memory := s.spare[last]
		s.spare = s.spare[:last]
		return memory, nil
	}
	if stateful, is := executable.(plan.Stateful); is {
		return stateful.NewStream()
	}
	return nil, errors.New("this device cannot keep the state of a stream")
}

// give takes it back.
func (s *Steps) give(memory plan.Stream) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spare) >= s.room {
		return memory.Close()
	}
	s.spare = append(s.spare, memory)
	return nil
}

// retire frees the spare memory, and keeps no more. Open streams go on.
func (s *Steps) retire() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, memory := range s.spare {
		err = errors.Join(err, memory.Close())
	}
	s.spare, s.room = nil, 0
	return err
}

// PrepareStreams loads the first step of a feed like this one, or with nil the step of one position at the model's own shapes.
func (m *Model) PrepareStreams(ctx context.Context, inputs Tensors) error {
	steps, err := m.stepsFor(ctx, inputs)
	if err != nil {
		return err
	}
	purpose, feed := StepOne, Measure{}
	if feed.read(&steps.all, shapesOf(inputs)) == (misfit{}) && min(feed.Size(ir.CountSize), steps.Chunk) > 1 {
		purpose = StepMany
	}
	route, err := m.claimStep(ctx, steps, purpose)
	route.release()
	return err
}

// stepsFor returns the steps that take a feed.
func (m *Model) stepsFor(ctx context.Context, inputs Tensors) (*Steps, error) {
	if err := m.lock(ctx); err != nil {
		return nil, err
	}
	defer func() { <-m.routing }()
	for _, steps := range m.steps {
		if steps.all.Takes(inputs) == nil {
			return steps, nil
		}
	}
	source, is := m.source.(Streamer)
	if !is {
		return nil, errors.New("the model has no streams")
	}
	steps, err := source.Steps(inputs)
	if err != nil {
		return nil, err
	}
	steps.describeFeeds()
	if err := steps.all.Takes(inputs); inputs != nil && err != nil {
		return nil, err
	}
	steps.Chunk, steps.room = min(steps.Chunk, cmp.Or(m.options.Chunk, steps.Chunk)), m.seats.count()
	if m.steps = append(m.steps, steps); len(m.steps) > maxVariants {
		err, m.steps = m.steps[0].retire(), slices.Delete(m.steps, 0, 1)
	}
	return steps, err
}

// claimStep is claim for a variant of steps.
func (m *Model) claimStep(ctx context.Context, steps *Steps, purpose Purpose) (*Route, error) {
	return m.claimBy(ctx, func() (*Route, error) {
		part, err := steps.Part(purpose)
		route := &Route{Signature: steps.Signature, Parts: []Part{part}}
		if err == nil {
			m.enrol(route)
		}
		return route, err
	})
}

// closeStreams frees the memory of all of them. Nothing may be running.
func (m *Model) closeStreams() (err error) {
	m.streams.Range(func(memory, _ any) bool {
		err = errors.Join(err, memory.(plan.Stream).Close())
		return true
	})
	for _, steps := range m.steps {
		err = errors.Join(err, steps.retire())
	}
	m.steps = nil
	m.streams.Clear()
	return err
}
