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
	// Validation holds the scores on the validation data after the latest step, or is nil if none were due.
	Validation *Scores
	// BestStep is the step of the best validation so far, or 0. There the score named Monitor was BestScore.
	BestStep  int
	Monitor   string
	BestScore float64
	// StoppedEarly reports that [Validation.Patience] has run out. Steps is then Step.
	StoppedEarly bool
}

// Fit trains on the training data until the solver's last step, or until its patience runs out, and returns where it stopped. If ctx is
// cancelled it ends the step under way, writes any checkpoint, and returns the context's error. It does
// the same with the error of data that can no longer be read. A checkpoint that cannot be written is a warning
// while training goes on, and an error once it has stopped, after which [Trainer.Save] still works.
func (t *Trainer) Fit(ctx context.Context) (Progress, error) {
	p, err := ask(t, func(e *train.Trainer) (Progress, error) { return t.startFeed(ctx, e) })
	if err != nil {
		return p, err
	}
	defer func() { _ = t.do(func(*train.Trainer) error { t.stopFeed(); return nil }) }()
	log := &fitLog{settings: t.settings}
	if err := t.do(log.open); err != nil {
		return p, err
	}
	defer log.close()
	unread := t.fitSteps(ctx, &p, log)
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
func (t *Trainer) fitSteps(ctx context.Context, p *Progress, log *fitLog) error {
	s, saved := t.settings, time.Now()
	scoring := context.WithoutCancel(ctx) // A step ends with its scores.
	// A run that is resumed may have stopped early, or before a validation that was due.
	if err := t.do(func(e *train.Trainer) error { return unreadable(validate(scoring, e, p, p.Step-1)) }); err != nil {
		return err
	}
	step := func(e *train.Trainer) error {
		since := p.Step
		if err := t.fitStep(e, p); err != nil {
			return err
		}
		return unreadable(cmp.Or(validate(scoring, e, p, since), log.add(scoring, e, p)))
	}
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
		switch err := t.do(step); {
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

func validate(ctx context.Context, e *train.Trainer, p *Progress, since int) error {
	s, rows, err := e.Validate(ctx, since)
	best := e.Best()
	p.Validation, p.BestStep, p.Monitor, p.BestScore = nil, best.Step, best.Monitor, best.Score
	if rows == 0 {
		return err
	}
	p.Validation = &Scores{s.Loss, s.Metrics, rows}
	if e.Exhausted() && p.Step < p.Steps {
		p.StoppedEarly, p.Steps = true, p.Step
	}
	return nil
}

// unreadable marks a failure to score other data as one that leaves the parameters sound.
func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return scoringError{err}
}

type scoringError struct{ error }

func (e scoringError) Unwrap() []error { return []error{e.error, train.ErrData} }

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
	s, rows, err := t.feed.Step()
	if err != nil {
		return err
	}
	p.Step, p.Rate, p.Scores = e.At.Step, rate, Scores{s.Loss, s.Metrics, rows}
	p.Trained, p.Elapsed = p.Trained+rows, p.Elapsed+time.Since(start)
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
