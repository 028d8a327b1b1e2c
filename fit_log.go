package latte

import (
	"context"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/train"
)

// fitLog is the log of one call of Fit. All ranks take part in its tests, and the first writes it.
type fitLog struct {
	settings *settings
	log      *train.Log
	failed   bool
}

func (l *fitLog) open(e *train.Trainer) (err error) {
	if l.settings.logDir == "" {
		return nil
	}
	if l.settings.Ranks.Root() {
		l.log, err = train.OpenLog(l.settings.logDir)
	}
	return e.Agree(err)
}

// add records the latest step, and fails only if the test data cannot be scored.
func (l *fitLog) add(ctx context.Context, e *train.Trainer, p *Progress) (err error) {
	if l.settings.logDir == "" {
		return nil
	}
	row := train.LogRow{Step: p.Step, Epoch: float64(p.Step) / float64(p.StepsPerEpoch), Rate: p.Rate, Train: p.engineScores()}
	if p.Validation != nil {
		row.Validation = new(p.Validation.engineScores())
	}
	if p.Tested && (p.Step%p.StepsPerEpoch == 0 || p.Step == p.Steps) {
		var test engine.Scores
		if test, _, err = e.Evaluate(ctx, false); err == nil {
			row.Test = &test
		}
	}
	if l.log != nil {
		l.warn(l.log.Add(row))
	}
	return err
}

func (s *Scores) engineScores() engine.Scores { return engine.Scores{Loss: s.Loss, Metrics: s.Metrics} }

func (l *fitLog) close() { l.warn(l.log.Close()) }

// warn reports the first failure to write the log, which is not worth the run.
func (l *fitLog) warn(err error) {
	if err != nil && !l.failed {
		l.failed = true
		l.settings.Warnf("the log is not up to date: %v", err)
	}
}
