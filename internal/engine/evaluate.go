package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/latte/latte/internal/compiler/solver"
	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/serve"
)

// Evaluate returns the scores of the job's weights on the test data, and the number of its rows.
func (j *Job) Evaluate(ctx context.Context) (Scores, int, error) {
	config, err := j.Config()
	if err != nil {
		return Scores{}, 0, err
	}
	if err := j.settle(ctx, "test", config.BatchSize()); err != nil {
		return Scores{}, 0, err
	}
	learned, err := j.Learned()
	if err != nil {
		return Scores{}, 0, err
	}
	test, err := j.openTest(learned)
	if j.bundle != nil && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; a bundle does not hold its test data, so name their folder with --data-dir", err)
	}
	if err != nil {
		return Scores{}, 0, err
	}
	if err := j.sameEvaluation(test, config.BatchSize()); err != nil {
		return Scores{}, 0, errors.Join(err, test.Close())
	}
	scores, err := j.evaluate(ctx, test, config)
	return scores, test.Len(), errors.Join(err, test.Close())
}

func (j *Job) scoring(batch int) (*frontend.Graph, error) {
	if j.bundle != nil {
		g, _, err := j.bundle.outline(serve.Score, batch)
		return g, err
	}
	g, err := j.lower(j.requestRows(false, batch))
	if err != nil {
		return nil, err
	}
	if forScores(g); len(g.Program.Outputs) == 0 {
		return nil, j.Net.errorf("has no loss or accuracy layer to evaluate")
	}
	return g, nil
}

// openTest opens the test data. If nothing was learned, and this data needs
// label names or scaling, they come from the training data, as they did for the weights.
func (j *Job) openTest(learned data.Learned) (*dataSets, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	g, err := j.scoring(config.BatchSize())
	if err != nil {
		return nil, err
	}
	test, err := j.openData("test", g, learned)
	if err != nil || learned != nil || !j.needsTraining(test) {
		return test, err
	}
	if err := test.Close(); err != nil {
		return nil, err
	}
	train, err := j.openData("train", g, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = train.Close() }()
	return j.openData("test", g, train.Learned())
}

// evaluate weighs each batch by its rows. A last, smaller one is compiled for its own size, since
// padding would change a loss that looks across the batch. For the same reason ranks take whole batches.
func (j *Job) evaluate(ctx context.Context, test *dataSets, config *solver.Config) (Scores, error) {
	scorer, size := &scorer{job: j}, min(config.BatchSize(), test.Len())
	defer func() { _ = scorer.unit.close() }()
	rows := size
	if j.bundle.scoresSingly(size) {
		rows = 1
	}
	if err := j.compileOnce(ctx, func(ctx context.Context) error { return scorer.load(ctx, rows) }); err != nil {
		return Scores{}, err
	}
	own := j.share((test.Len() + size - 1) / size)
	total, err := j.sumScores(scorer.sum(ctx, test, data.Order{Batch: size, Start: own.Lo}, own.Len()))
	return total.dividedBy(float64(test.Len())), err
}

// sum adds up the scores of the rows of count batches. It must come before any other run.
func (s *scorer) sum(ctx context.Context, test *dataSets, order data.Order, count int) (Scores, error) {
	total := s.unit.scores(s.accuracy) // zeros, under the metrics' names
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
		test.rows(batch, arrays)
		scores, err := s.score(ctx, arrays, batch.Valid)
		if err != nil {
			return total, err
		}
		total.add(scores, batch.Valid)
	}
	return total, nil
}

// add adds the scores of a batch, once for each of its rows.
func (s *Scores) add(batch Scores, rows int) {
	s.Loss += batch.Loss * float64(rows)
	for name, value := range batch.Metrics {
		s.Metrics[name] += value * float64(rows)
	}
}

func (s Scores) dividedBy(n float64) Scores {
	s.Loss /= n
	for name := range s.Metrics {
		s.Metrics[name] /= n
	}
	return s
}

// scorer holds the program for the latest batch size.
type scorer struct {
	job      *Job
	unit     *unit
	rows     int
	accuracy string
}

func (s *scorer) score(ctx context.Context, arrays map[string]array.Array, rows int) (Scores, error) {
	if s.job.bundle.scoresSingly(rows) {
		return s.scoreSingly(ctx, arrays, rows)
	}
	if rows != s.rows {
		if err := s.load(ctx, rows); err != nil {
			return Scores{}, err
		}
	}
	if err := s.unit.feed(arrays); err != nil {
		return Scores{}, err
	}
	err := s.unit.session.Step()
	return s.unit.scores(s.accuracy), err
}

// scoreSingly returns the mean of the items' scores.
func (s *scorer) scoreSingly(ctx context.Context, arrays map[string]array.Array, rows int) (Scores, error) {
	total, item := Scores{Metrics: map[string]float64{}}, map[string]array.Array{}
	for row := range rows {
		for name, a := range arrays {
			size := len(a.Data) / rows
			item[name] = array.Array{DType: a.DType, Shape: slices.Concat([]int{1}, a.Shape[1:]), Data: a.Data[row*size:][:size]}
		}
		scores, err := s.score(ctx, item, 1)
		if err != nil {
			return total, err
		}
		total.add(scores, 1)
	}
	return total.dividedBy(float64(rows)), nil
}

func (s *scorer) load(ctx context.Context, rows int) error {
	err := s.unit.close()
	if s.unit = nil; err != nil {
		return err
	}
	g, err := s.job.scoring(rows)
	if err != nil {
		return err
	}
	program, executable, err := s.job.loadFixed(ctx, g, true)
	if err != nil {
		return err
	}
	s.unit, s.rows, s.accuracy = newUnit(program, executable), rows, g.Accuracy()
	return s.unit.start()
}
