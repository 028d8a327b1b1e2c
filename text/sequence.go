package text

import (
	"context"
	"fmt"
	"slices"

	"github.com/latte/latte"
)

// sequence is one text that a generator reads and continues.
type sequence struct {
	*Generator
}

func (g *Generator) compile(ctx context.Context, net *latte.Net) (err error) {
	lengths := latte.Range{Least: 1, Most: g.context}
	if g.slides {
		lengths.Least = g.context
	}
	g.model, err = net.Compile(ctx, latte.WithRanges(g.input, latte.Range{Least: 1, Most: 1}, lengths))
	return err
}

// predict returns the logits of the token after ids.
func (s *sequence) predict(ctx context.Context, ids []int) (last []float32, err error) {
	err = s.predictEach(ctx, ids, func(logits []float32) error {
		last = logits
		return nil
	})
	return last, err
}

// predictEach passes take the logits of the token after each of ids.
func (s *sequence) predictEach(ctx context.Context, ids []int, take func([]float32) error) error {
	tokens := make([]int64, len(ids))
	for i, id := range ids {
		tokens[i] = int64(id)
	}
	if s.slides {
		tokens = append(tokens, make([]int64, s.context-len(ids))...)
	}
	outputs, err := s.model.Run(ctx, latte.Tensors{s.input: latte.NewTensor(tokens, 1, len(tokens))})
	for _, logits := range outputs {
		if len(outputs) != 1 || len(logits.Shape()) != 3 {
			return fmt.Errorf("%s: its net must have one output, with the logits of each position", s.name)
		}
		for row := range slices.Chunk(floats(logits)[:len(ids)*logits.Shape()[2]], logits.Shape()[2]) {
			if err := take(row); err != nil {
				return err
			}
		}
	}
	return err
}

func (s *sequence) close() error { return nil }
