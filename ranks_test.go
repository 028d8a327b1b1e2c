package latte_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/tensor"
)

// normalised sees its input in its running mean, which is the same however a batch is split.
const normalised = `
inputs: {x: [1], label: {shape: [], dtype: int64}}
layers:
  - {name: norm, type: batch_norm, momentum: 0.5}
  - {name: y, type: dense, units: 2}
  - {type: softmax_loss, from: [y, label]}
solver: {lr: 0.1, batch: 5}
`

func TestTrainersOnTwoRanks(t *testing.T) {
	if !testenv.InsideMPI(t, 2) {
		return
	}
	ranks := must(latte.JoinRanks(t.Context()))
	batch := func(x []float32, labels []int64) latte.Tensors {
		return latte.Tensors{"x": tensor.New(x, len(x), 1), "label": tensor.New(labels, len(x))}
	}
	x, labels := []float32{1, 2, 3, 4, 10}, []int64{0, 1, 0, 1, 1}
	lo, hi := ranks.Rank()*5/2, (ranks.Rank()+1)*5/2
	for _, mode := range []string{"allreduce", "async"} {
		tr := trainer(t, normalised, latte.WithRanks(ranks), latte.WithSync(mode))
		values := func(name string) []float32 { return tensor.Values[float32](must(tr.Param(name))) }
		if mode == "allreduce" {
			before := values("y.weight")
			_, err := tr.Step(t.Context(), batch(x, []int64{0, 1, 0, 1, 9}))
			if testenv.WantError(t, err, "rank 1", "label 9 is out of range"); !slices.Equal(values("y.weight"), before) {
				t.Error("a bad batch changed the weights")
			}
		}
		for _, rows := range []latte.Tensors{batch(x, labels), batch(x[lo:hi], labels[lo:hi])} {
			ok(t, tr.SetParam("norm.running_mean", tensor.New([]float32{2}, 1)))
			must(tr.Step(t.Context(), rows))
			ok(t, tr.Save(t.TempDir()+"/w.safetensors"))
			if got := values("norm.running_mean")[0]; math.Abs(float64(got)-3) > 1e-6 {
				t.Errorf("%s: the running mean is %v on rank %d, want 3", mode, got, ranks.Rank())
			}
		}
		_, err := tr.Forward(t.Context(), batch(x, labels))
		testenv.WantError(t, err, "only whole steps")
	}
	_, err := load(t, classifier).NewTrainer(t.Context(), latte.WithRanks(ranks), latte.WithBatch(1))
	testenv.WantError(t, err, "a batch of 1 items cannot be split over 2 ranks")
	ok(t, ranks.Leave(nil))
}

func TestALoneProcessIsRankZeroOfOne(t *testing.T) {
	ranks := must(latte.JoinRanks(t.Context()))
	if ranks.Rank() != 0 || ranks.Size() != 1 || ranks.Leave(latte.ErrClosed) == nil {
		t.Errorf("it is rank %d of %d", ranks.Rank(), ranks.Size())
	}
	for mode, problem := range map[string]string{"ring": `sync mode "ring" is unknown`, "hogwild": "a file of shared parameters"} {
		_, err := load(t, classifier).NewTrainer(t.Context(), latte.WithRanks(ranks), latte.WithSync(mode))
		testenv.WantError(t, err, problem)
	}
}
