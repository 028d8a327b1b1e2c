package latte_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestFitLearnsAndEvaluatesEveryRow(t *testing.T) {
	test := rows(11)
	tr := trainer(t, classifier, latte.WithTrainingData(rows(50)), latte.WithTestData(test), latte.WithEpochs(10), latte.WithLearningRate(0.02))
	if last := must(tr.Fit(t.Context())); last.Step != 120 || last.Trained != 480 {
		t.Errorf("%d steps on %d items, want 120 on 480", last.Step, last.Trained)
	}
	var loss, hits float64
	y := classify(tr, test["x"])
	for i, label := range latte.Values[int64](test["label"]) {
		margin := y[2*i+int(label)] - y[2*i+1-int(label)]
		if loss += math.Log1p(math.Exp(-margin)) / 11; margin > 0 {
			hits += 1.0 / 11
		}
	}
	got := must(tr.Evaluate(t.Context()))
	near(t, "scores", []float64{got.Loss, got.Metrics["hits"], got.Metrics["accuracy"], float64(got.Items)}, []float64{loss, hits, hits, 11})
	if hits < 0.9 {
		t.Errorf("the accuracy is %v", hits)
	}
}

// noisy has every kind of state that a checkpoint must carry.
const noisy = `
inputs: {x: [3], label: {shape: [], dtype: int64}}
layers:
  - {name: norm, type: batch_norm}
  - {type: dropout, rate: 0.3}
  - {name: y, type: dense, units: 2}
  - {type: softmax_loss, from: [y, label]}
solver: {type: adam, lr: 0.1, batch: 4, steps: 11, policy: {type: cosine}}
`

func TestResumeBitForBit(t *testing.T) {
	data, path := latte.WithTrainingData(rows(14)), filepath.Join(t.TempDir(), "checkpoint")
	straight := trainer(t, noisy, data, latte.WithSeed(5))
	must(straight.Fit(t.Context()))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped, err := trainer(t, noisy, data, latte.WithSeed(5), latte.WithCheckpoints(path, 0), latte.WithProgress(func(p latte.Progress) {
		if p.Step == 4 {
			cancel()
		}
	})).Fit(ctx)
	if !errors.Is(err, context.Canceled) || stopped.Step != 4 {
		t.Fatalf("stopped at step %d with %v", stopped.Step, err)
	}
	resumed := trainer(t, noisy, data, latte.WithSeed(6))
	ok(t, resumed.Resume(path))
	if last := must(resumed.Fit(t.Context())); last.Trained != 7*4 || !slices.Equal(params(resumed), params(straight)) {
		t.Errorf("after %d more items the parameters are %v, want %v", last.Trained, params(resumed), params(straight))
	}
	testenv.WantError(t, trainer(t, noisy, latte.WithTrainingData(rows(15))).Resume(path), path, "14 rows", "15 rows")
}

func TestStepInPartsMatchesWholeStep(t *testing.T) {
	whole, parts, batch := trainer(t, noisy), trainer(t, noisy), rows(4)
	for range 3 {
		want, before := must(whole.Step(t.Context(), batch)), params(parts)
		got := must(parts.Forward(t.Context(), batch))
		ok(t, parts.Backward(t.Context()))
		near(t, "before Update", params(parts), before)
		ok(t, parts.Update(t.Context()))
		near(t, "loss", []float64{got.Loss}, []float64{want.Loss})
		near(t, "parameters", params(parts), params(whole))
	}
}

func TestValuesAndGradients(t *testing.T) {
	ctx, tr, batch := t.Context(), trainer(t, classifier), rows(4)
	_, err := tr.Value(ctx, "y")
	testenv.WantError(t, err, "call Forward first")
	ok(t, tr.Watch("y", "active"))
	must(tr.Forward(ctx, batch))
	y := classify(tr, batch["x"])
	near(t, "y", must(tr.Value(ctx, "y")).Floats(), y)
	_, err = tr.Gradient(ctx, "y")
	testenv.WantError(t, err, "call Backward first")
	_, err = tr.Value(ctx, "hiden")
	testenv.WantError(t, err, `did you mean "hidden"`)

	ok(t, tr.Backward(ctx))
	var want []float64
	for i, label := range batch["label"].Floats() {
		g := (1/(1+math.Exp(y[2*i]-y[2*i+1])) - label) / 4
		want = append(want, -g, g)
	}
	near(t, "gradient of y", must(tr.Gradient(ctx, "y")).Floats(), want)
	near(t, "a value that was fused away", must(tr.Value(ctx, "hidden")).Floats(), dense(tr, "hidden", batch["x"].Floats()))

	ones := latte.NewTensor(slices.Repeat([]float32{1}, 20), 4, 5)
	ok(t, tr.SetValue("active", ones))
	ok(t, tr.SetGradient("y", latte.NewTensor([]float32{1, 0, 1, 0, 1, 0, 1, 2}, 4, 2)))
	near(t, "y of ones", must(tr.Value(ctx, "y")).Floats(), dense(tr, "y", ones.Floats()))
	near(t, "gradient from y", must(tr.Gradient(ctx, "y.weight")).Floats(), []float64{4, 4, 4, 4, 4, 2, 2, 2, 2, 2})
	near(t, "gradient behind a set value", must(tr.Gradient(ctx, "hidden.bias")).Floats(), make([]float64, 5))

	ok(t, tr.SetParam("y.bias", latte.NewTensor([]float32{1, 2}, 2)))
	ok(t, tr.SetGradient("y.bias", latte.NewTensor([]float32{10, -10}, 2)))
	ok(t, tr.Update(ctx))
	near(t, "bias", must(tr.Param("y.bias")).Floats(), []float64{0, 3})
	testenv.WantError(t, tr.SetParam("y.bias", ones), "[4 5]", "[2]")
}

func TestBadLabelChangesNothing(t *testing.T) {
	tr, batch := trainer(t, classifier), rows(4)
	before := params(tr)
	latte.Values[int64](batch["label"])[2] = 9
	_, err := tr.Step(t.Context(), batch)
	testenv.WantError(t, err, `layer "softmax_loss"`, "label 9", "0 to 1")
	if !slices.Equal(params(tr), before) {
		t.Error("the parameters changed")
	}
	_, err = load(t, classifier, latte.WithTrainingData(batch)).NewTrainer(t.Context())
	testenv.WantError(t, err, "net.yaml:7", `layer "softmax_loss"`, "9")
	_, err = load(t, classifier, latte.WithTrainingData(rows(3))).NewTrainer(t.Context())
	testenv.WantError(t, err, "4 items", "only 3 rows")
}

func TestDivergenceOverwritesNothing(t *testing.T) {
	data, path := rows(8), filepath.Join(t.TempDir(), "checkpoint")
	latte.Values[float32](data["x"])[3*5+1] = float32(math.NaN())
	tr := trainer(t, classifier, latte.WithCheckpoints(path, time.Nanosecond))
	ok(t, tr.Checkpoint(path))
	good := must(os.ReadFile(path))
	bad := latte.Tensors{"x": latte.NewTensor(latte.Values[float32](data["x"])[12:], 4, 3), "label": rows(4)["label"]}
	_, err := tr.Step(t.Context(), bad)
	for _, err := range []error{err, tr.Save(path), tr.Checkpoint(path)} {
		if !errors.Is(err, latte.ErrDiverged) {
			t.Errorf("got %v, want ErrDiverged", err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(path)), good) {
		t.Error("the good checkpoint was replaced")
	}
	ok(t, tr.Resume(path))
	must(tr.Step(t.Context(), rows(4)))
}

func TestCloseDuringFit(t *testing.T) {
	started := make(chan bool, 1)
	tr := trainer(t, classifier, latte.WithTrainingData(rows(8)), latte.WithSteps(math.MaxInt32), latte.WithProgress(func(p latte.Progress) {
		if p.Step == 1 {
			started <- true
		}
	}))
	go func() {
		<-started
		_ = tr.Close()
	}()
	if _, err := tr.Fit(t.Context()); !errors.Is(err, latte.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
