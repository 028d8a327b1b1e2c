package engine

import (
	"context"
	"errors"
	"io"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/dataset"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/solver"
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
	if err != nil {
		return Scores{}, 0, err
	}
	scores, err := j.evaluate(ctx, test, config)
	return scores, test.Len(), errors.Join(err, test.Close())
}

func (j *Job) scoring(batch int) (*graph.Graph, error) {
	r := j.request(false, batch)
	r.Shapes = map[string][]int{}
	for name, shape := range j.Shapes {
		r.Shapes[name] = append([]int{batch}, shape[min(1, len(shape)):]...)
	}
	g, err := j.lower(r)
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
func (j *Job) openTest(learned dataset.Learned) (*data, error) {
	config, err := j.Config()
	if err != nil {
		return nil, err
	}
	g, err := j.scoring(config.BatchSize())
	if err != nil {
		return nil, err
	}
	test, err := j.openData("test", g, learned)
	if err != nil || learned != nil || len(test.Learned()) == 0 || !j.Has("train") {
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

// evaluate weighs each batch by its rows. A last, smaller one is compiled for its own
// size, since padding would change a loss that looks across the batch.
func (j *Job) evaluate(ctx context.Context, test *data, config *solver.Config) (Scores, error) {
	total := Scores{Metrics: map[string]float64{}}
	batches, err := test.Evaluate(ctx, dataset.Order{Batch: min(config.BatchSize(), test.Len())})
	if err != nil {
		return total, err
	}
	defer batches.Close()
	scorer := &scorer{job: j}
	defer func() { _ = scorer.unit.close() }()
	arrays := map[string]array.Array{}
	for {
		batch, err := batches.Next()
		if errors.Is(err, io.EOF) {
			return total.dividedBy(float64(test.Len())), nil
		} else if err != nil {
			return total, err
		}
		test.rows(batch, arrays)
		scores, err := scorer.score(ctx, arrays, batch.Valid)
		if err != nil {
			return total, err
		}
		total.Loss += scores.Loss * float64(batch.Valid)
		for name, value := range scores.Metrics {
			total.Metrics[name] += value * float64(batch.Valid)
		}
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
	s.unit, s.rows, s.accuracy = newUnit(program, executable), rows, accuracyMetric(g)
	return s.unit.start()
}
