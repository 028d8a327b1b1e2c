package autotune

import (
	"context"
	"slices"
	"time"
)

// This file times rivals alternately, so that a machine whose speed drifts is fair to all of them.

// Turns says how long to measure.
type Turns struct {
	// Turns is the fewest turns that each rival gets, and Total the least time for all of them.
	Turns int
	Total time.Duration
	// Turn is the least length of a turn. One that has several runs counts their median, so the cold first run does no harm.
	Turn time.Duration
	// Rest passes before each turn, so that the last rival's threads stop spinning.
	Rest time.Duration
}

// Times holds the time of one run for each turn of a rival.
type Times []time.Duration

// Take runs the rivals in turns. Every other round goes in reverse order.
func (s Turns) Take(ctx context.Context, rivals ...func() error) ([]Times, error) {
	times := make([]Times, len(rivals))
	for round, start := 0, time.Now(); round < max(s.Turns, 1) || time.Since(start) < s.Total; round++ {
		for n := range rivals {
			if round%2 == 1 {
				n = len(rivals) - 1 - n
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			time.Sleep(s.Rest)
			took, err := s.turn(rivals[n])
			if err != nil {
				return nil, err
			}
			times[n] = append(times[n], took)
		}
	}
	return times, nil
}

func (s Turns) turn(run func() error) (time.Duration, error) {
	var runs Times
	for begin := time.Now(); len(runs) == 0 || time.Since(begin) < s.Turn; {
		start := time.Now()
		if err := run(); err != nil {
			return 0, err
		}
		runs = append(runs, time.Since(start))
	}
	return runs.Median(), nil
}

// Median returns the middle time, or the lower of the middle two.
func (t Times) Median() time.Duration { return t.quantile(2) }

// Calm returns the lower quartile, which other work on the machine moves less than it does the median.
func (t Times) Calm() time.Duration { return t.quantile(4) }

func (t Times) quantile(parts int) time.Duration {
	if len(t) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(t))[(len(t)-1)/parts]
}

// Beats reports whether t is really faster than a rival that it took turns with:
// by half a percent when calm, and in more than half of the rounds.
func (t Times) Beats(rival Times) bool {
	wins := 0
	for n := range t {
		if t[n] < rival[n] {
			wins++
		}
	}
	return 2*wins > len(t) && float64(t.Calm()) < 0.995*float64(rival.Calm())
}
