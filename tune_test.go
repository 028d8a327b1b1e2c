package latte_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestTuningTrainsNoWeightAndLaterStepsUseItsResult(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	net, err := latte.Load(testenv.Write(t, t.TempDir(), "net.yaml", `
inputs: {x: [48], label: {shape: [], dtype: int64}}
layers: [{name: y, type: dense, units: 40}, {type: softmax_loss, from: [y, label]}]
solver: {type: adam, batch: 16}`), latte.WithWarnings(func(message string) { t.Log(message) }))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = net.Close() }()
	infer := func() []float32 {
		model, err := net.Compile(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = model.Close() }()
		outputs, err := model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor(slices.Repeat([]float32{1}, 48), 1, 48)})
		if err != nil {
			t.Fatal(err)
		}
		return latte.Values[float32](outputs["y"])
	}
	before := infer()
	ctx, enough := context.WithCancel(t.Context())
	defer enough()
	tuning, err := net.Tune(ctx, latte.Train, 30*time.Second, latte.WithTuningProgress(func(p latte.TuningProgress) {
		if p.Tried >= 2 {
			enough()
		}
	}))
	if err != nil || tuning.Tried < 2 || tuning.Dropped > 0 || tuning.After.Time > tuning.Before.Time || !(tuning.Peak.GFLOPS > 0) {
		t.Fatalf("%+v, %v", tuning, err)
	}
	if after := infer(); !slices.Equal(before, after) {
		t.Errorf("the outputs went from %v to %v", before, after)
	}
	timed, err := net.Bench(t.Context(), latte.Train, latte.WithProfile(), latte.WithDuration(time.Millisecond))
	if err != nil || timed.Peak.GFLOPS < tuning.Peak.GFLOPS || !slices.EqualFunc(timed.Profile, tuning.After.Profile, func(a, b latte.Launch) bool { return a.Kernel == b.Kernel }) {
		t.Errorf("%v: timed %+v after tuning %+v", err, timed, tuning.After)
	}
	_, err = net.Tune(t.Context(), latte.Infer, 0)
	testenv.WantError(t, err, "budget")
}
