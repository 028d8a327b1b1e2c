package main

import "testing"

func TestTrainingBringsEqualDigitsTogether(t *testing.T) {
	before, after, err := run(t.Context())
	if err != nil || after < 0.93 || after < before+0.05 {
		t.Errorf("agreement went from %v to %v: %v", before, after, err)
	}
}
