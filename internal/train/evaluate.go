package train

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
)

// Evaluate returns the scores of the job's weights on the test data, and the number of its rows.
func Evaluate(ctx context.Context, own *engine.Job, sharing Sharing) (engine.Scores, int, error) {
	j := job{own, sharing}
	config, err := j.Config()
	if err != nil {
		return engine.Scores{}, 0, err
	}
	if err := j.Settle(ctx, "test", config.BatchSize()); err != nil {
		return engine.Scores{}, 0, err
	}
	learned, err := j.Learned()
	if err != nil {
		return engine.Scores{}, 0, err
	}
	test, err := j.OpenTest(learned)
	if j.Net.IfMissing != "" && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; %s", err, j.Net.IfMissing)
	}
	if err != nil {
		return engine.Scores{}, 0, err
	}
	if err := j.sameEvaluation(test, config.BatchSize()); err != nil {
		return engine.Scores{}, 0, errors.Join(err, test.Close())
	}
	scores, err := j.evaluate(ctx, test, config)
	return scores, test.Len(), errors.Join(err, test.Close())
}

// evaluate weighs each batch by its rows. A last, smaller one is compiled for its own size, since
// padding would change a loss that looks across the batch. For the same reason ranks take whole batches.
func (j job) evaluate(ctx context.Context, test *engine.DataSet, config *solver.Config) (engine.Scores, error) {
	scorer, size := &scorer{job: j}, min(config.BatchSize(), test.Len())
	defer func() { _ = scorer.runner.Close() }()
	if err := j.compileOnce(ctx, func(ctx context.Context) error { return scorer.load(ctx, j.ScoredAtOnce(size)) }); err != nil {
		return engine.Scores{}, err
	}
	own := j.share((test.Len() + size - 1) / size)
	total, err := j.sumScores(scorer.sum(ctx, test, data.Order{Batch: size, Start: own.Lo}, own.Len()))
	return divided(total, float64(test.Len())), err
}

// sum adds up the scores of the rows of count batches. It must come before any other run.
func (s *scorer) sum(ctx context.Context, test *engine.DataSet, order data.Order, count int) (engine.Scores, error) {
	total := s.runner.Scores(s.accuracy) // zeros, under the metrics' names
	batches, err := test.Evaluate(ctx, order)
	if err != nil {
		return total, err
	}
	defer batches.Close()
	arrays := map[string]array.Array{}
	for range count {
		batch, err := batches.Next()
		if err != nil {
			return total, err
		}
		test.Arrays(batch, arrays)
		scores, err := s.score(ctx, arrays, batch.Valid)
		if err != nil {
			return total, err
		}
		add(&total, scores, batch.Valid)
	}
	return total, nil
}

// add adds the scores of a batch, once for each of its rows.
func add(s *engine.Scores, batch engine.Scores, rows int) {
	s.Loss += batch.Loss * float64(rows)
	for name, value := range batch.Metrics {
		s.Metrics[name] += value * float64(rows)
	}
}

func divided(s engine.Scores, n float64) engine.Scores {
	s.Loss /= n
	for name := range s.Metrics {
		s.Metrics[name] /= n
	}
	return s
}

// scorer holds the program for the latest batch size.
type scorer struct {
	job      job
	runner   *engine.Runner
	rows     int
	accuracy string
}

func (s *scorer) score(ctx context.Context, arrays map[string]array.Array, rows int) (engine.Scores, error) {
	if s.job.ScoredAtOnce(rows) != rows {
		return s.scoreSingly(ctx, arrays, rows)
	}
	if rows != s.rows {
		if err := s.load(ctx, rows); err != nil {
			return engine.Scores{}, err
		}
	}
	if err := s.runner.Feed(arrays); err != nil {
		return engine.Scores{}, err
	}
	err := s.runner.Session.Step()
	return s.runner.Scores(s.accuracy), err
}

// scoreSingly returns the mean of the items' scores.
func (s *scorer) scoreSingly(ctx context.Context, arrays map[string]array.Array, rows int) (engine.Scores, error) {
	total, item := engine.Scores{Metrics: map[string]float64{}}, map[string]array.Array{}
	for row := range rows {
		for name, a := range arrays {
			size := len(a.Data) / rows
			item[name] = array.Array{DType: a.DType, Shape: slices.Concat([]int{1}, a.Shape[1:]), Data: a.Data[row*size:][:size]}
		}
		scores, err := s.score(ctx, item, 1)
		if err != nil {
			return total, err
		}
		add(&total, scores, 1)
	}
	return divided(total, float64(rows)), nil
}

func (s *scorer) load(ctx context.Context, rows int) error {
	err := s.runner.Close()
	if s.runner = nil; err != nil {
		return err
	}
	g, err := s.job.Scoring(rows)
	if err != nil {
		return err
	}
	s.rows, s.accuracy = rows, g.Accuracy()
	s.runner, err = s.job.LoadFixed(ctx, g, true)
	return err
}
