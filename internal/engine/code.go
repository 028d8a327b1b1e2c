package engine

import (
	"context"
	"errors"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/plan"
	"github.com/latte/latte/internal/serve"
)

// code is where a job's programs come from: they are compiled as they are needed, or else they are a bundle's.
type code interface {
	// open gives a new job its Target and its weights.
	open(j *Job) error
	// mayCompile says why the job can have no other programs than those below, if so.
	mayCompile() error
	step(ctx context.Context, j *Job, training bool) (*Step, error)
	scoring(j *Job, batch int) (*frontend.Graph, error)
	scoredAtOnce(rows int) int
	// load returns the program of a graph that changes no parameter, with its weights set up.
	// With wantTrained it warns of weights that are merely drawn at random.
	load(ctx context.Context, j *Job, g *frontend.Graph, wantTrained bool) (*serve.Program, plan.Executable, error)
	source(j *Job) serve.Source
	close() error
}

// Step returns one step of the job's net. A net with no loss trains on the mean square of its outputs.
func (j *Job) Step(ctx context.Context, training bool) (*Step, error) {
	return j.code.step(ctx, j, training)
}

// Scoring returns the net finished to give the loss and metrics of a batch.
func (j *Job) Scoring(batch int) (*frontend.Graph, error) { return j.code.scoring(j, batch) }

// ScoredAtOnce returns the batch size to ask Scoring for: rows itself, or 1 if they must be scored one by one.
func (j *Job) ScoredAtOnce(rows int) int { return j.code.scoredAtOnce(rows) }

// Source returns what supplies a serve.Model with programs. It owns the job.
func (j *Job) Source() serve.Source { return j.code.source(j) }

// LoadFixed returns a graph that changes no parameter, ready to be fed.
// With wantTrained it warns of weights that are merely drawn at random.
func (j *Job) LoadFixed(ctx context.Context, g *frontend.Graph, wantTrained bool) (*Runner, error) {
	program, executable, err := j.code.load(ctx, j, g, wantTrained)
	if err != nil {
		return nil, err
	}
	r := newRunner(program, executable)
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}
