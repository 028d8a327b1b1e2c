package bundle

import (
	"context"

	"github.com/latte/latte/internal/serve"
)

// Stream runs a bundle that was built with --streams a few positions at a time. One goroutine may use it at a time.
type Stream struct{ stream *serve.Stream }

// NewStream returns a stream at position 0. Any number of them share the model.
func (m *Model) NewStream() *Stream { return &Stream{m.model.NewStream()} }

// Feed takes the stream on by the positions of the inputs, and computes the outputs that a whole run has there.
// It treats outputs as [Model.RunInto] does. After an error [Stream.Position] says how far it came.
func (s *Stream) Feed(ctx context.Context, inputs, outputs Tensors) error {
	return s.stream.Feed(ctx, inputs, outputs)
}

// FeedLast is Feed with the outputs of only the last position.
func (s *Stream) FeedLast(ctx context.Context, inputs, outputs Tensors) error {
	return s.stream.FeedLast(ctx, inputs, outputs)
}

// Position returns how many positions the stream has had.
func (s *Stream) Position() int { return s.stream.Position() }

// Reset takes the stream back to position 0.
func (s *Stream) Reset() { s.stream.Reset() }

// Rewind takes the stream back to an earlier position, if its state has a row for each, as that of full attention has.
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
