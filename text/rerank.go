package text

import (
	"cmp"
	"context"
	"fmt"

	"github.com/latte/latte/internal/frontend/netfile"
)

// Reranker is a cross-encoder: it reads a query and a text together, and scores how well they match.
// Any number of goroutines may call it, and may close it, at any time.
type Reranker struct{ encoder *encoder }

// OpenReranker reads a model that gives a pair of texts one score, and compiles it once for pairs of every length.
func OpenReranker(ctx context.Context, model string, options ...Option) (*Reranker, error) {
	f, err := openFolder(ctx, model, netfile.ConfigFile, options)
	if err != nil {
		return nil, err
	}
	e, err := readEncoder(ctx, f)
	if err != nil {
		return nil, err
	}
	if e.architecture.Classes == 0 {
		return nil, f.errorf("is a model that embeds texts, and not a cross-encoder that scores them")
	} else if e.architecture.Classes != 1 {
		return nil, f.errorf("gives a pair of texts %d scores, but a model for reranking gives one", e.architecture.Classes)
	}
	if err := e.compile(ctx, f); err != nil {
		return nil, err
	}
	return &Reranker{e}, nil
}

// Score returns the model's logit for each text, in their order. The higher it is, the better the text answers the query.
// Of a pair that is too long for the model, the longer is cut first.
func (r *Reranker) Score(ctx context.Context, query string, texts []string) ([]float32, error) {
	pairs, scores := make([]encoding, len(texts)), make([]float32, len(texts))
	for i, text := range texts {
		var err error
		if pairs[i], err = r.encoder.tokenizer.encode(r.encoder.context, query, text); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("text %d: %w", i+1, err))
		}
	}
	if err := r.encoder.run(ctx, pairs, logitsOutput, func(text int, logits []float32, _ int) { scores[text] = logits[0] }); err != nil {
		return nil, err
	}
	return scores, nil
}

// Close waits for the calls in progress, and frees the model. Later calls return [latte.ErrClosed].
func (r *Reranker) Close() error { return r.encoder.model.Close() }
