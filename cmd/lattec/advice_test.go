package main

import (
	"testing"

	"github.com/latte/latte"
)

func TestASearchWithNoTrialAsksForALongerBudget(t *testing.T) {
	wantText(t, outlook(&latte.Tuning{}), "longer --budget")
	wantText(t, outlook(&latte.Tuning{TuningProgress: latte.TuningProgress{Tried: 1}}), "again")
	wantText(t, outlook(&latte.Tuning{Complete: true}), "no more")
}
