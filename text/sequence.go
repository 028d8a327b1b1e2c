package text

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/latte/latte"
)

// scoredTokens is how many tokens' logits are held at a time.
const scoredTokens = 256

// sequence is one text that a generator reads and continues.
type sequence struct {
	*Generator
	stream          *latte.Stream
	read            []int // the tokens that the stream has had
	inputs, outputs latte.Tensors
}

func (g *Generator) newSequence() *sequence {
	return &sequence{Generator: g, stream: g.model.NewStream(), inputs: latte.Tensors{}, outputs: latte.Tensors{}}
}

// compile makes the step for one token, and by reading two the step for a prompt, so that no text waits for either.
func (g *Generator) compile(ctx context.Context, net *latte.Net) (err error) {
	if g.model, err = net.Compile(ctx, g.streams(), latte.WithBatch(1)); err != nil {
		return err
	}
	s := g.newSequence()
	_, err = s.predict(ctx, []int{0, 0})
	if err = errors.Join(err, s.close()); err != nil {
		return errors.Join(err, g.model.Close())
	}
	return nil
}

func (l limits) streams() latte.Option { return latte.WithStreams(latte.Streams{Positions: l.context}) }

// predict returns the logits of the token after ids, which hold until the next call. It reads only
// what follows the tokens that ids share with the text so far, if the stream can go back to there.
func (s *sequence) predict(ctx context.Context, ids []int) ([]float32, error) {
	shared := 0
	for shared < min(len(s.read), len(ids)-1) && s.read[shared] == ids[shared] {
		shared++
	}
	if s.stream.Rewind(shared) != nil {
		s.stream.Reset()
	}
	return s.feed(ctx, s.stream.FeedLast, ids[s.stream.Position():], s.outputs)
}

// predictEach passes take the logits of the token after each of ids.
func (s *sequence) predictEach(ctx context.Context, ids []int, take func([]float32) error) error {
	s.stream.Reset()
	for part := range slices.Chunk(ids, scoredTokens) {
		logits, err := s.feed(ctx, s.stream.Feed, part, latte.Tensors{})
		if err != nil {
			return err
		}
		for row := range slices.Chunk(logits, len(logits)/len(part)) {
			if err := take(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// feed takes the stream on by some tokens, in one of its two ways, and returns the logits.
func (s *sequence) feed(ctx context.Context, way func(context.Context, latte.Tensors, latte.Tensors) error, ids []int, outputs latte.Tensors) ([]float32, error) {
	tokens := make([]int64, len(ids))
	for i, id := range ids {
		tokens[i] = int64(id)
	}
	s.inputs[s.input], s.read = latte.NewTensor(tokens, 1, len(tokens)), append(s.read[:s.stream.Position()], ids...)
	err := way(ctx, s.inputs, outputs)
	if s.read = s.read[:s.stream.Position()]; err != nil {
		return nil, err
	}
	for _, logits := range outputs {
		if len(outputs) == 1 && len(logits.Shape()) == 3 && logits.Len() > 0 {
			return floats(logits), nil
		}
	}
	return nil, fmt.Errorf("%s: its net must have one output, with the logits of each position", s.name)
}

func (s *sequence) close() error { return s.stream.Close() }
