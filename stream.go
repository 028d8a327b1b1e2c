package latte

import (
	"context"

	"github.com/latte/latte/internal/serve"
)

// Stream runs a causal net a few positions at a time, and keeps what later positions need of earlier ones: the keys and values
// of an attention, the window of a convolution, the last row of a recurrence. One goroutine may use it at a time.
// Any number of streams share a model, with its weights and threads.
//
// The positions lie along the first axis of each item, unless the model leaves only another axis open.
// The first feed settles the other sizes, such as the batch.
type Stream struct{ stream *serve.Stream }

// Streams bounds the streams of a model. A zero field has its default.
type Streams struct {
	// Positions is the most that one can have. By default a state that grows has room for 4,096, or for the net's own length or the first
	// feed's, and one that does not grow sets no practical bound. A net with a table of positions may set a lower one.
	Positions int
	// Chunk is the most positions of one step. A longer feed is cut up. The default is 256.
	Chunk int
}

// WithStreams says that the net is for streams. [Net.Compile] then compiles a step, and not a whole run, and [Net.WriteBundle] adds the steps.
func WithStreams(bounds Streams) Option {
	return func(s *settings) { s.Streams = &serve.Streaming{Positions: bounds.Positions, Chunk: bounds.Chunk} }
}

// NewStream returns a stream at position 0. A model derives and compiles its steps when they are first
// needed, and the error of that feed names the layer that looks ahead, if one does. See [WithStreams].
func (m *Model) NewStream() *Stream { return &Stream{m.model.NewStream()} }

// Feed takes the stream on by the positions of the inputs, and computes the outputs that a whole run has there.
// Like [Model.RunInto] it fills the tensors in outputs, and adds those that the map lacks. A steady feed allocates nothing else.
// A long feed is several steps, so after an error [Stream.Position] says how far it came.
func (s *Stream) Feed(ctx context.Context, inputs, outputs Tensors) error {
	return s.stream.Feed(ctx, inputs, outputs)
}

// FeedLast is Feed with the outputs of only the last position, as for a prompt. It skips the work that only the others need.
func (s *Stream) FeedLast(ctx context.Context, inputs, outputs Tensors) error {
	return s.stream.FeedLast(ctx, inputs, outputs)
}

// Position returns how many positions the stream has had.
func (s *Stream) Position() int { return s.stream.Position() }

// Reset takes the stream back to position 0.
func (s *Stream) Reset() { s.stream.Reset() }

// Rewind takes the stream back to an earlier position. That needs a state with a row for every position, as full attention has.
// A window or a recurrence has forgotten them, and gives an error: clone such a stream to return to a position.
func (s *Stream) Rewind(position int) error { return s.stream.Rewind(position) }

// Clone returns a stream that goes on from the same position by itself.
func (s *Stream) Clone() (*Stream, error) {
	clone, err := s.stream.Clone()
	if err != nil {
		return nil, err
	}
	return &Stream{clone}, nil
}

// Close frees the stream, as closing its model does. Later calls return [ErrClosed].
func (s *Stream) Close() error { return s.stream.Close() }
