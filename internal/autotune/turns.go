package autotune

import (
	"context"
	"math"
	"slices"
	"time"
)

// Turns says how long to measure. Rivals alternate, so that a machine whose speed drifts is fair to all of them.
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
	for start := time.Now(); len(times[0]) < max(s.Turns, 1) || time.Since(start) < s.Total; {
		if err := s.round(ctx, times, func(rival int) (time.Duration, error) { return clock(rivals[rival]) }); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// round adds a turn to each rival's times.
func (s Turns) round(ctx context.Context, times []Times, run func(rival int) (time.Duration, error)) error {
	reversed := len(times[0])%2 == 1
	for n := range times {
		if reversed {
			n = len(times) - 1 - n
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(s.Rest)
		var runs Times
		for begin := time.Now(); len(runs) == 0 || time.Since(begin) < s.Turn; {
			took, err := run(n)
			if err != nil {
				return err
			}
			runs = append(runs, took)
		}
		times[n] = append(times[n], runs.Median())
	}
	return nil
}

func clock(run func() error) (time.Duration, error) {
	start := time.Now()
	err := run()
	return time.Since(start), err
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

// over returns t as a multiple of a rival's time.
func (t Times) over(rival Times) float64 {
	return float64(max(t.Calm(), 1)) / float64(max(rival.Calm(), 1))
}

// paired returns t as a multiple of a rival's time, and whether it is surely less. It is Student's test on the
// logarithms of each round's ratio, since the machine's speed drifts far more than rivals differ. A search makes hundreds
// of such tests, so they are strict: with ratios of 0.9, 1.0 and 0.95 it is not yet sure, and after three such threes it is.
func (t Times) paired(rival Times) (ratio float64, surely bool) {
	const (
		outlier    = 0.15 // from the median: a turn that something else has interrupted counts as no more
		leastNoise = 0.02 // that a few turns which happen to agree are taken to have
	)
	logs := make([]float64, len(t))
	for n := range t {
		logs[n] = math.Log(float64(max(t[n], 1)) / float64(max(rival[n], 1)))
	}
	slices.Sort(logs)
	count, median := float64(len(logs)), (logs[len(logs)/2]+logs[(len(logs)-1)/2])/2
	var mean, squares float64
	for _, x := range logs {
		x = max(median-outlier, min(median+outlier, x))
		mean, squares = mean+x/count, squares+x*x
	}
	if count < 3 {
		return math.Exp(mean), false
	}
	standardError := math.Sqrt((squares - count*mean*mean + leastNoise*leastNoise) / (count - 1) / count)
	quantile := 2.5 + 6/(count-1) // about the 99% one of Student's distribution
	return math.Exp(mean), mean+quantile*standardError < 0
}
