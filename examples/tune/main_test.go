package main

import (
	"maps"
	"testing"
	"time"

	"github.com/latte/latte/tune"
)

func TestEveryTilingIsRightAndTheWinnerIsRemembered(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	result, err := problem(12).Search(t.Context(), tune.Exhaustive, 20*time.Second)
	if err != nil || len(result.Trials) != 7 {
		t.Fatalf("%+v, %v", result, err)
	}
	for _, trial := range result.Trials {
		if trial.Err != nil {
			t.Errorf("%v: %v", trial.Config, trial.Err)
		}
	}
	if best, err := problem(12).Best(); err != nil || !maps.Equal(best, result.Best) {
		t.Error(best, err)
	}
}
