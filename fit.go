package latte

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/latte/latte/internal/train"
)

var errFitting = errors.New("the trainer is in the middle of Fit")

// Progress says how far training has come.
type Progress struct {
	// Step counts the steps taken so far, those before a Resume too, out of Steps.
	Step, Steps   int
	StepsPerEpoch int
	// Rate and Scores are the learning rate and the scores of the latest step.
	Rate float64
	Scores
	// Trained counts the items of this call of Fit, and Elapsed the time spent on their steps.
	Trained int
	Elapsed time.Duration
	// Communication is the part of Elapsed in which this process exchanged with others or
	// waited for them, and Exchanged counts the bytes that it put into the exchange.
	Communication time.Duration
	Exchanged     int64
	// Tested reports whether there is test data for [Trainer.Evaluate].
	Tested bool
}

// Fit trains on the training data until the solver's last step, and returns where it stopped. If ctx is
// cancelled it ends the step under way, writes any checkpoint, and returns the context's error. It does
// the same with the error of data that can no longer be read. A checkpoint that cannot be written is a warning
// while training goes on, and an error once it has stopped, after which [Trainer.Save] still works.
func (t *Trainer) Fit(ctx context.Context) (Progress, error) {
	p, err := ask(t, func(e *train.Trainer) (Progress, error) { return t.startFeed(ctx, e) })
	if err != nil {
		return p, err
	}
	defer func() { _ = t.do(func(*train.Trainer) error { t.stopFeed(); return nil }) }()
	unread := t.fitSteps(ctx, &p)
	if unread != nil && !errors.Is(unread, train.ErrData) {
		return p, unread
	}
	if err := t.do(func(e *train.Trainer) error {
		if err := finish(e, &p); err != nil {
			return err
		}
		unread = e.Agree(unread) // Ranks that go at their own pace know only that one has stopped.
		return nil
	}); err != nil {
		return p, errors.Join(unread, err)
	}
	if path := t.settings.checkpoint; path != "" {
		err = t.Checkpoint(path)
	}
	if unread != nil {
		return p, errors.Join(unread, err)
	}
	if err == nil && p.Step < p.Steps {
		err = cmp.Or(ctx.Err(), context.Canceled) // Another rank's may be the one that was cancelled.
	}
	return p, err
}

// fitSteps returns nil if training is over or is to stop.
func (t *Trainer) fitSteps(ctx context.Context, p *Progress) error {
	s, saved := t.settings, time.Now()
	for p.Step < p.Steps {
		due := s.checkpoint != "" && s.interval > 0 && p.Trained > 0 && time.Since(saved) >= s.interval
		agreed, err := ask(t, func(e *train.Trainer) (train.Wishes, error) {
			return e.Decide(train.Wishes{Stop: ctx.Err() != nil, Checkpoint: due}), nil
		})
		if err != nil || agreed.Stop {
			return err
		}
		if agreed.Checkpoint {
			if err := t.Checkpoint(s.checkpoint); errors.Is(err, train.ErrUnsaved) {
				s.Warnf("%v; training goes on", err)
			} else if err != nil {
				return err
			}
			saved = time.Now()
		}
		switch err := t.do(func(e *train.Trainer) error { return t.fitStep(e, p) }); {
		case errors.Is(err, io.EOF):
			p.Step = p.Steps
		case ctx.Err() != nil && errors.Is(err, ctx.Err()):
			return nil
		case err != nil:
			return err
		case s.progress != nil:
			s.progress(*p)
		}
	}
	return nil
}

func finish(e *train.Trainer, p *Progress) error {
	e.At.Step = max(e.At.Step, p.Step)
	err := e.Finish(p.Step < p.Steps)
	p.Step = e.At.Step
	return err
}

func (t *Trainer) startFeed(ctx context.Context, e *train.Trainer) (p Progress, err error) {
	if t.feed != nil {
		return p, errFitting
	}
	if path := t.settings.checkpoint; path != "" {
		if err := e.CanSave(path); err != nil {
			return p, err
		}
	}
	feed, err := e.Feed(ctx)
	if err != nil {
		return p, err
	}
	t.feed = feed
	e.TakeTraffic() // That of earlier steps is not this call's.
	return Progress{Step: e.At.Step, Steps: e.Total, StepsPerEpoch: e.StepsPerEpoch(), Scores: Scores{Loss: e.At.Loss}, Tested: e.HasTest()}, nil
}

func (t *Trainer) fitStep(e *train.Trainer, p *Progress) error {
	start, rate := time.Now(), e.Config.Rate(e.At.Step, e.Total)
	s, err := t.feed.Step()
	if err != nil {
		return err
	}
	p.Step, p.Rate, p.Scores = e.At.Step, rate, Scores{s.Loss, s.Metrics, e.At.Batch}
	p.Trained, p.Elapsed = p.Trained+e.At.Batch, p.Elapsed+time.Since(start)
	traffic := e.TakeTraffic()
	p.Communication, p.Exchanged = p.Communication+traffic.Time, p.Exchanged+traffic.Bytes
	return nil
}

func (t *Trainer) stopFeed() {
	if t.feed != nil {
		t.feed.Close()
		t.feed = nil
	}
}
