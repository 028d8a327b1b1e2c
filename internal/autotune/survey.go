package autotune

import (
	"context"
	"errors"
	"time"
)

// Measurement is the time of one option of a decision, as a share of that of the cost model's own option.
type Measurement struct {
	Key, Kind, Option string
	Ratio             float64
}

// Survey makes trials as Tune does, for a round and then until the deadline.
// But each starts from the cost model's step, and nothing is recorded.
func Survey(ctx context.Context, p Problem) (all []Measurement, err error) {
	s := newSearch(p)
	defer func() { err = errors.Join(err, s.rig.stop()) }()
	if err := s.begin(ctx); err != nil {
		return nil, err
	}
	for first := true; err == nil && (first || time.Now().Before(s.Deadline)); first = false {
		slates := s.propose(max(1, min(time.Until(s.Deadline), longestRound)), forever, s.plansPerRound())
		if len(slates) == 0 {
			break
		}
		err = s.try(ctx, slates, s.Deadline, func(t *trial) {
			for _, m := range t.moves {
				s.tried[m.String()] = "surveyed"
			}
			if m := t.moves[0]; len(t.moves) == 1 && t.runs() {
				all = append(all, Measurement{m.key, s.model.byKey[m.key].Kind, m.option, t.ratio})
			}
		})
	}
	return all, err
}
