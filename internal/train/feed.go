package train

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/latte/latte/internal/data"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/train/distribute"
)

// openData opens the validation and test data too, so that a fault in them shows before training and not after.
func (t *Trainer) openData() (err error) {
	j := t.job
	if j.Has("train") {
		if t.train, err = j.OpenData("train", t.graph, nil); err != nil {
			return err
		}
		t.At.Rows = t.train.Len()
		if batches := t.Config.Batches(); t.StepsPerEpoch() == 0 && batches > 1 {
			return j.Net.Errorf("a step has %d batches of %d items, but the training data has only %d rows: lower solver.accumulate or solver.batch", batches, t.At.Batch, t.At.Rows)
		} else if t.StepsPerEpoch() == 0 {
			return j.Net.Errorf("a batch has %d items, but the training data has only %d rows: lower solver.batch", t.At.Batch, t.At.Rows)
		}
		t.Total = t.Config.TotalSteps(t.StepsPerEpoch())
	}
	if j.Has("test") {
		learned, err := t.learned()
		if err != nil {
			return err
		}
		if t.test, err = j.OpenTest(learned); err != nil {
			return err
		}
	}
	return t.openValidation()
}

// learned returns how the training files were read. Arrays from a Go program leave that as the first weights had it.
func (t *Trainer) learned() (data.Learned, error) {
	if t.train != nil && t.job.Train == nil {
		return t.train.Learned(), nil
	}
	return t.job.Learned()
}

// StepsPerEpoch returns the number of whole steps in the training data.
func (t *Trainer) StepsPerEpoch() int { return t.At.Rows / max(1, t.At.Batch) / t.Config.Batches() }

// Feed yields the training data's batches, from the trainer's step on.
type Feed struct {
	ctx     context.Context
	trainer *Trainer
	batches *data.Batches
	arrays  map[string]array.Array
	claims  bool // other processes take some of the steps

	taken  bool // arrays holds the next batch already, or err says why not
	err    error
	memory [][]byte        // of that batch, by buffer
	ahead  func() [][]byte // take, made once so that a step need not allocate it
}

// Feed starts to gather batches ahead. It must be closed before the trainer is.
func (t *Trainer) Feed(ctx context.Context) (*Feed, error) {
	switch {
	case t.whole == nil:
		return nil, t.noLoss()
	case t.train == nil:
		return nil, t.job.Net.NoData("train")
	}
	order := data.Order{Batch: t.At.Batch, Shuffle: t.At.Shuffle, Seed: t.At.Seed, Start: t.batches(), Group: t.Config.Batches()}
	if err := t.team().order(&order); err != nil {
		return nil, err
	}
	if t.joined != nil {
		ctx = context.WithoutCancel(ctx) // When to stop is for Decide to say.
	}
	batches, err := t.train.Train(ctx, order)
	f := &Feed{ctx: ctx, trainer: t, batches: batches, claims: order.Claim != nil, arrays: map[string]array.Array{}, memory: make([][]byte, len(t.whole.Plan.Buffers))}
	f.ahead = f.take
	return f, err
}

// Step trains on the batches that end the next step, and returns their mean scores and the number of their rows.
// Its error is io.EOF if other processes have taken all that were left, and an ErrData if a batch cannot be read.
func (f *Feed) Step() (engine.Scores, int, error) {
	at := &f.trainer.At
	total, err := f.batch()
	batches := 1
	for ; err == nil && at.Pending > 0; batches++ {
		var scores engine.Scores
		scores, err = f.batch()
		add(&total, scores, 1)
	}
	if batches > 1 {
		total = divided(total, float64(batches))
	}
	total.Loss = at.Loss // It also counts any batches from before a checkpoint.
	return total, batches * at.Batch, err
}

func (f *Feed) batch() (engine.Scores, error) {
	if !f.taken {
		f.take()
	}
	switch f.taken = false; {
	case f.err == nil:
		return f.trainer.team().step(f.arrays, f.ahead)
	case errors.Is(f.err, io.EOF) || errors.Is(f.err, f.ctx.Err()):
		return engine.Scores{}, f.err
	}
	return engine.Scores{}, f.trainer.team().fail(fmt.Errorf("%w: %w", ErrData, f.err))
}

// take gets the next batch, and returns its memory for a device to copy ahead.
func (f *Feed) take() [][]byte {
	batch, err := f.batches.Next()
	if f.taken, f.err = true, err; err != nil {
		return nil
	}
	if f.claims {
		t := f.trainer
		t.At.Step, t.At.Pending = batch.Step/t.Config.Batches(), batch.Step%t.Config.Batches()
	}
	f.trainer.train.Arrays(batch, f.arrays)
	for _, port := range f.trainer.whole.Inputs {
		if f.memory[port.Buffer] = f.arrays[port.Name].Data; batch.Repeated {
			f.memory[port.Buffer] = f.memory[port.Buffer][:0] // see plan.Remote
		}
	}
	return f.memory
}

// Close stops the gathering. It may be called again.
func (f *Feed) Close() { f.batches.Close() }

// HasTest reports whether there is test data.
func (t *Trainer) HasTest() bool { return t.test != nil }

// Evaluate returns the scores on the test data, and the number of its rows. They
// are those of the latest weights, or with kept of the ones that Save would write.
func (t *Trainer) Evaluate(ctx context.Context, kept bool) (engine.Scores, int, error) {
	if t.test == nil {
		return engine.Scores{}, 0, t.job.Net.Errorf("has no loss layer or no data.test section")
	}
	choose := t.latest
	if kept {
		choose = t.result
	}
	weights, ranks, err := choose()
	if err != nil {
		return engine.Scores{}, 0, err
	}
	scores, err := t.score(ctx, t.test, weights, ranks)
	return scores, t.test.Len(), err
}

func (t *Trainer) score(ctx context.Context, set *engine.DataSet, weights map[string]array.Array, ranks *distribute.Group) (engine.Scores, error) {
	j := job{t.job.WithWeights(weights), Sharing{Ranks: ranks}}
	scores, err := j.evaluate(ctx, set, t.Config)
	return scores, errors.Join(err, j.Close())
}
