package train

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/message"
)

const lossName = "loss"

// Record is a run's best validation so far. Its Step is 0 if there has been none.
type Record struct {
	Step  int     `json:"step"`
	Score float64 `json:"score"`
	Criterion
}

// Criterion says which of two validations is the better.
type Criterion struct {
	Monitor  string `json:"monitor"`
	Maximize bool   `json:"maximize"`
}

// openValidation checks the keys that rely on validation data, and opens any.
func (t *Trainer) openValidation() (err error) {
	c := t.Config
	if t.validation = t.train.HeldOut(); t.job.Has("validation") {
		if t.validation, err = t.openOwnValidation(); err != nil {
			return err
		}
	}
	if t.validation == nil {
		if c.KeepBest || c.Patience > 0 || c.Monitor != "" || c.ValidateEvery > 0 {
			return t.job.Net.Errorf("keep_best, patience, monitor and validate_every need validation data: add `validation: 0.1` to the data section, or --validation 0.1")
		}
		return nil
	}
	t.criterion, err = criterionOf(t.graph, cmp.Or(c.Monitor, lossName), c.Maximize)
	if err != nil {
		return t.job.Net.Errorf("%w", err)
	}
	return nil
}

func (t *Trainer) openOwnValidation() (*engine.DataSet, error) {
	learned, err := t.learned()
	if err != nil {
		return nil, err
	}
	g, err := t.job.Scoring(t.Config.BatchSize())
	if err != nil {
		return nil, err
	}
	return t.job.OpenData("validation", g, learned)
}

func criterionOf(g *frontend.Graph, monitor string, maximize *bool) (Criterion, error) {
	isAccuracy := map[string]bool{}
	if g.Accuracy() != "" {
		isAccuracy["accuracy"] = true
	}
	for _, metric := range g.Metrics {
		isAccuracy[metric.Name] = slices.ContainsFunc(g.Layers, func(l frontend.Layer) bool {
			return l.Name == metric.Name && strings.EqualFold(l.Type, "accuracy")
		})
	}
	isAccuracy[lossName] = false
	more, known := isAccuracy[monitor]
	if !known {
		return Criterion{}, fmt.Errorf("has no score %q to monitor: use one of %s", monitor, message.List(slices.Sorted(maps.Keys(isAccuracy))))
	}
	if maximize != nil {
		more = *maximize
	}
	return Criterion{monitor, more}, nil
}

func (c Criterion) of(s engine.Scores) float64 {
	if c.Monitor == lossName {
		return s.Loss
	}
	return s.Metrics[c.Monitor]
}

// beats reports whether r is better than old. A tie is not, and neither is a score that is not finite.
func (r Record) beats(old Record) bool {
	switch {
	case math.IsNaN(r.Score) || math.IsInf(r.Score, 0):
		return false
	case old.Criterion != r.Criterion:
		return true
	case r.Maximize:
		return r.Score > old.Score
	}
	return r.Score < old.Score
}

func (t *Trainer) validationInterval() int { return cmp.Or(t.Config.ValidateEvery, t.StepsPerEpoch()) }

// Validate returns the scores on the validation data and the number of its rows, if they have fallen due since the given
// step, and otherwise no rows. To ask again changes nothing.
//
// The last step is validated too. But that score enters no checkpoint unless it was due anyway,
// so that a run that is extended goes on as one that was longer from the start.
func (t *Trainer) Validate(ctx context.Context, since int) (engine.Scores, int, error) {
	if t.validation == nil || t.At.Step == 0 || t.At.Pending > 0 {
		return engine.Scores{}, 0, nil
	}
	due := t.At.Step/t.validationInterval() > since/t.validationInterval()
	if !due && t.At.Step < t.Total {
		return engine.Scores{}, 0, nil
	}
	weights, ranks, err := t.latest()
	if err != nil || ranks == nil && t.job.Ranks != nil { // The ranks are stopping, each at its own step.
		return engine.Scores{}, 0, err
	}
	scores, err := t.score(ctx, t.validation, weights, ranks)
	if err != nil {
		return scores, 0, err
	}
	switch r := (Record{t.At.Step, t.criterion.of(scores), t.criterion}); {
	case !r.beats(t.At.Best):
	case due:
		t.At.Best = r
		t.keep(weights)
	default:
		t.last = r
	}
	t.exhausted = due && t.Config.Patience > 0 && t.At.Step-t.At.Best.Step >= t.Config.Patience*t.validationInterval()
	return scores, t.validation.Len(), nil
}

// Exhausted reports whether the latest validation has used up the solver's patience.
func (t *Trainer) Exhausted() bool { return t.exhausted }

// Best returns the best validation, that of the last step included.
func (t *Trainer) Best() Record {
	if t.last.Step > 0 && t.last.Step == t.At.Step {
		return t.last
	}
	return t.At.Best
}
