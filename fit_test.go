package latte_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
)

// saved returns the values that Save writes, in the order of params.
func saved(t *testing.T, tr *latte.Trainer) (all []float64) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weights")
	ok(t, tr.Save(path))
	file := must(storage.DecodeSafetensors(must(os.ReadFile(path))))
	for _, name := range tr.Params() {
		all = append(all, must(file.Array(name)).Floats()...)
	}
	return all
}

func TestAccumulationIsALargerBatch(t *testing.T) {
	// The second epoch starts at the same row only if the first has left out two whole batches.
	common := []latte.Option{
		latte.WithTrainingData(rows(33)), latte.WithEpochs(2),
		latte.WithSolver(latte.Solver{Type: "adamw", LR: 0.1, ClipNorm: 0.1, Schedule: func(step, _ int) float64 { return 1 / float64(step+1) }}),
	}
	whole, parts := trainer(t, classifier, append(common, latte.WithBatch(12))...), trainer(t, classifier, append(common, latte.WithAccumulation(3))...)
	want, got := must(whole.Fit(t.Context())), must(parts.Fit(t.Context()))
	near(t, "parameters", params(parts), params(whole))
	summary := func(p latte.Progress) []float64 {
		return []float64{p.Loss, p.Metrics["hits"], p.Rate, float64(p.Step), float64(p.Items), float64(p.Trained)}
	}
	near(t, "progress", summary(got), summary(want))

	before, path := params(parts), filepath.Join(t.TempDir(), "checkpoint")
	must(parts.Step(t.Context(), rows(4)))
	must(parts.Step(t.Context(), rows(4)))
	if !slices.Equal(params(parts), before) {
		t.Error("the weights changed in the middle of a step")
	}
	ok(t, parts.Checkpoint(path))
	resumed := trainer(t, classifier, append(common, latte.WithAccumulation(3))...)
	ok(t, resumed.Resume(path))
	must(parts.Step(t.Context(), rows(4)))
	must(resumed.Step(t.Context(), rows(4)))
	if slices.Equal(params(parts), before) || !slices.Equal(params(resumed), params(parts)) {
		t.Errorf("the step gave %v, and after resuming %v", params(parts), params(resumed))
	}
	testenv.WantError(t, whole.Resume(path), "accumulate 3")
}

func TestMovingAverage(t *testing.T) {
	const decay, steps = 0.7, 5
	tr := trainer(t, classifier, latte.WithMovingAverage(decay), latte.WithTestData(rows(4)))
	near(t, "before any step", saved(t, tr), params(tr))
	want, total := make([]float64, len(params(tr))), (1-math.Pow(decay, steps))/(1-decay)
	for step := range steps {
		must(tr.Step(t.Context(), rows(4)))
		for i, w := range params(tr) {
			want[i] += w * math.Pow(decay, float64(steps-1-step)) / total
		}
	}
	near(t, "the average", saved(t, tr), want)
	path := filepath.Join(t.TempDir(), "weights")
	ok(t, tr.Save(path))
	stored := must(load(t, classifier, latte.WithWeights(path), latte.WithTestData(rows(4))).Evaluate(t.Context()))
	near(t, "its loss", []float64{must(tr.Evaluate(t.Context())).Loss}, []float64{stored.Loss})
}

// contrary returns rows with the opposite labels, on which a net gets worse as it learns.
func contrary(n int) latte.Tensors {
	all := rows(n)
	labels := latte.Values[int64](all["label"])
	for i := range labels {
		labels[i] = 1 - labels[i]
	}
	return all
}

func TestEarlyStoppingKeepsTheBest(t *testing.T) {
	for _, c := range []struct {
		name       string
		validation latte.Validation
		early      bool
	}{
		{"worsening loss", latte.Validation{Data: contrary(8)}, true},
		{"improving loss", latte.Validation{Data: rows(32)}, false},
		{"maximized loss", latte.Validation{Data: contrary(32), Maximize: true}, false},
		{"worsening accuracy", latte.Validation{Data: contrary(8), Monitor: "hits"}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var tr *latte.Trainer
			history, scores := map[int][]float64{}, map[int]float64{}
			c.validation.Every, c.validation.Patience, c.validation.KeepBest = 2, 3, true
			tr = trainer(t, classifier, latte.WithTrainingData(rows(32)), latte.WithSteps(21), latte.WithLearningRate(0.01),
				latte.WithValidation(c.validation), latte.WithProgress(func(p latte.Progress) {
					if due := p.Step%2 == 0 || p.Step == 21; due != (p.Validation != nil) {
						t.Errorf("step %d has the validation %v", p.Step, p.Validation)
					} else if history[p.Step] = params(tr); due {
						scores[p.Step] = map[string]float64{"loss": p.Validation.Loss, "hits": p.Validation.Metrics["hits"]}[p.Monitor]
					}
				}))
			last := must(tr.Fit(t.Context()))
			if want := map[bool]int{true: last.BestStep + 2*3, false: last.BestStep}[c.early]; last.StoppedEarly != c.early || last.Step != want {
				t.Errorf("it ended with %+v", last)
			}
			for step, score := range scores {
				if more := c.validation.Maximize || c.validation.Monitor != ""; more && score > last.BestScore || !more && score < last.BestScore {
					t.Errorf("step %d scored %v, but the best is %v", step, score, last.BestScore)
				}
			}
			if !slices.Equal(saved(t, tr), history[last.BestStep]) || scores[last.BestStep] != last.BestScore {
				t.Errorf("the saved weights are not those of step %d", last.BestStep)
			}
		})
	}
}

// pictured has every option whose state a checkpoint must carry, and two losses.
const pictured = `
inputs: {x: [1, 3], label: {shape: [], dtype: int64}}
layers:
  - {type: flatten}
  - {name: norm, type: batch_norm}
  - {type: dropout, rate: 0.3}
  - {name: y, type: dense, units: 2}
  - {name: entropy, type: softmax_loss, from: [y, label]}
  - {name: size, type: tanh, from: y, loss_weight: 0.25}
solver: {type: adam, lr: 0.3, batch: 4, accumulate: 2, ema: 0.5, keep_best: true, patience: 2}
data: {validation: 0.25}
`

func TestEveryOptionResumesBitForBit(t *testing.T) {
	data := rows(40)
	data["x"] = latte.NewTensor(latte.Values[float32](data["x"]), 40, 1, 3)
	open := func(dir string, more ...latte.Option) *latte.Trainer {
		return trainer(t, pictured, append([]latte.Option{
			latte.WithTrainingData(data), latte.WithRandomCrop(1), latte.WithRandomFlip(), latte.WithSteps(200),
			latte.WithCheckpoints(filepath.Join(dir, "checkpoint"), 0), latte.WithLog(dir),
		}, more...)...)
	}
	one, legs := t.TempDir(), t.TempDir()
	straight := open(one)
	want := must(straight.Fit(t.Context()))
	if !want.StoppedEarly || want.Step < 9 {
		t.Fatalf("the run ended with %+v", want)
	}
	near(t, "the loss", []float64{want.Metrics["entropy"] + 0.25*want.Metrics["size"]}, []float64{want.Loss})

	must(open(legs, latte.WithSteps(1)).Fit(t.Context())) // It ends between two validations.
	var resumed *latte.Trainer
	for leg, done := 0, false; !done; leg++ {
		ctx, cancel := context.WithCancel(t.Context())
		resumed = open(legs, latte.WithSeed(7), latte.WithProgress(func(p latte.Progress) {
			if p.Step%(2+leg) == 0 {
				cancel()
			}
		}))
		ok(t, resumed.Resume(filepath.Join(legs, "checkpoint")))
		_, err := resumed.Fit(ctx)
		if done = err == nil; !done && !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		cancel()
	}
	if again := must(resumed.Fit(t.Context())); again.Trained != 0 || !again.StoppedEarly || again.BestStep != want.BestStep {
		t.Errorf("a run that had stopped early went on to %+v", again)
	}
	if !slices.Equal(saved(t, resumed), saved(t, straight)) {
		t.Error("the weights differ")
	}
	read := func(dir, name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }
	if read(legs, "checkpoint") != read(one, "checkpoint") {
		t.Error("the checkpoints differ")
	}
	got, log := strings.Split(read(legs, "log.csv"), "\n"), strings.Split(read(one, "log.csv"), "\n")
	if !strings.HasSuffix(log[0], ",entropy,size,validation_loss,validation_entropy,validation_size") || got[0] != log[0] || !slices.Equal(got[2:], log[2:]) {
		t.Errorf("the logs are %q and %q", got, log)
	}
}

func TestWrongRegimens(t *testing.T) {
	for want, option := range map[string]latte.Option{
		"need validation data":                latte.WithValidation(latte.Validation{Patience: 1}),
		`no score "hit" to monitor`:           latte.WithValidation(latte.Validation{Split: 0.1, Monitor: "hit"}),
		"leaves none to train on":             latte.WithValidation(latte.Validation{Split: 0.99}),
		"must be between 0 and 1":             latte.WithValidation(latte.Validation{Split: math.NaN()}),
		"a step has 4 batches of 4 items":     latte.WithAccumulation(4),
		"accumulate is -1":                    latte.WithAccumulation(-1),
		"ema is 1, but must be below 1":       latte.WithMovingAverage(1),
		"no input has items of two or three ": latte.WithRandomFlip(),
	} {
		_, err := load(t, classifier, latte.WithTrainingData(rows(12)), option).NewTrainer(t.Context())
		testenv.WantError(t, err, want)
	}
}
