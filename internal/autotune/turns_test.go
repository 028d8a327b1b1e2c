package autotune

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestRivalsAlternate(t *testing.T) {
	order := ""
	rival := func(name string) func() error { return func() error { order += name; return nil } }
	times, err := Turns{Turns: 3}.Take(t.Context(), rival("a"), rival("b"))
	if err != nil || order != "abbaab" || len(times[0]) != 3 || len(times[1]) != 3 {
		t.Error(order, times, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := (Turns{Turns: 3}).Take(ctx, func() error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAWinMustStandOutFromTheNoise(t *testing.T) {
	for name, c := range map[string]struct {
		times  Times
		surely bool
	}{
		"noisy and few":  {Times{900, 1000, 950}, false},
		"noisy but many": {slices.Repeat(Times{900, 1000, 950}, 3), true},
		"far faster":     {Times{700, 720, 690}, true},
		"only twice":     {Times{500, 500}, false},
		"disturbed once": {append(slices.Repeat(Times{900}, 8), 9000), true},
		"a tie":          {slices.Repeat(Times{970, 1020}, 10), false},
	} {
		if ratio, surely := c.times.paired(slices.Repeat(Times{1000}, len(c.times))); surely != c.surely || ratio >= 1 {
			t.Errorf("%s: got %.3f, %v", name, ratio, surely)
		}
	}
}

func TestOnlyARealGainWins(t *testing.T) {
	rival := Times{1000, 1000, 1000, 1000, 1000}
	for name, c := range map[string]struct {
		times Times
		wins  bool
	}{
		"faster":             {Times{950, 950, 950, 950, 950}, true},
		"disturbed once":     {Times{950, 5000, 950, 950, 950}, true},
		"lucky twice":        {Times{500, 500, 1010, 1010, 1010}, false},
		"faster by a sliver": {Times{999, 999, 999, 999, 999}, false},
	} {
		if c.times.Beats(rival) != c.wins {
			t.Errorf("%s: want %v", name, c.wins)
		}
	}
}
