package main

import (
	"testing"
	"time"

	"github.com/latte/latte"
)

func TestASearchWithNoTrialAsksForALongerBudget(t *testing.T) {
	wantText(t, outlook(&latte.Tuning{}), "longer --budget")
	wantText(t, outlook(&latte.Tuning{TuningProgress: latte.TuningProgress{Tried: 1}}), "again")
	wantText(t, outlook(&latte.Tuning{Complete: true}), "no more")
}

func TestAPeakThatAStepBeatsIsDoubted(t *testing.T) {
	for peak, want := range map[float64]bool{0: false, 50: true, 100: false} {
		b := &latte.Benchmark{Median: time.Second, Profile: []latte.Launch{{FLOPs: 100e9}}, Peak: latte.Peak{GFLOPS: peak}}
		if beatsPeak(b) != want {
			t.Errorf("100 GFLOP/s against a peak of %v: want %v", peak, want)
		}
	}
}
