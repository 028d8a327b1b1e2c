package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/latte/latte"
)

func TestTune(t *testing.T) {
	stdout, _ := lattec(t, 0, "tune", "gemm", "--shape", "24x40x16", "--budget", "2s")
	wantText(t, stdout, "BEFORE MS", "OF PEAK", "OF ROOF", "at their roof", "whole step", "measured peak", "0 dropped")
	wantPositive(t, lattecJSON(t, "tune", "gemm", "--shape", "24x40x16", "--budget", "1ms"), "before_ms", "after_ms", "speedup", "share_of_peak", "share_of_roof")
	timed := lattecJSON(t, "bench", "gemm", "--shape", "24x40x16", "--profile", "--time", "1ms")
	wantText(t, fmt.Sprint(timed), "share_of_roof", "bound", "peak", "bottlenecks")
	_, stderr := lattec(t, exitUsage, "tune", "digits", "--budget", "0s")
	wantText(t, stderr, "--budget", "60s")
}

func TestAProfileListsTheSlowestFirst(t *testing.T) {
	if got := slowestFirst([]latte.Launch{{Time: 2}, {Time: 9}, {Time: 2}}); got[0].number != 2 || got[1].number != 1 || got[2].number != 3 {
		t.Error(got)
	}
}

func TestTuningRecordsMoveBetweenCaches(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	path := filepath.Join(t.TempDir(), "records.json")
	_, stderr := lattec(t, exitFailure, "tune", "import", path)
	wantText(t, stderr, "records.json")
	lattec(t, 0, "tune", "import", "../../internal/autotune/testdata/v1.json")
	lattec(t, 0, "tune", "export", path)
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	stdout, _ := lattec(t, 0, "tune", "import", path)
	wantText(t, stdout, "imported 3 records")
}
