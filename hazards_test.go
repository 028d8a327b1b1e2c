package latte_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/runtime"
)

// Arithmetic on denormals is slow on a CPU, so kernels must read them as zero. Large inputs would show any that they did not.
func TestDenormalWeightsCountAsZero(t *testing.T) {
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	const tiny = 1e-40
	tr := trainer(t, classifier, latte.WithBackend("c"))
	for _, name := range tr.Params() {
		old, value := must(tr.Param(name)), map[string]float32{"hidden.weight": tiny, "y.weight": 1}[name]
		ok(t, tr.SetParam(name, latte.NewTensor(slices.Repeat([]float32{value}, len(old.Floats())), old.Shape()...)))
	}
	batch := rows(4)
	batch["x"] = latte.NewTensor(slices.Repeat([]float32{1e38}, 12), 4, 3)
	near(t, "y", must(closed(t, must(tr.Model(t.Context()))).Run(t.Context(), batch))["y"].Floats(), make([]float64, 8))
	weight := latte.Values[float32](must(tr.Param("hidden.weight")))[0]
	must(tr.Step(t.Context(), batch))
	near(t, "the weights after the hidden layer", must(tr.Param("y.weight")).Floats(), slices.Repeat([]float64{1}, 10))
	if math.Float32bits(weight*2) != 2*math.Float32bits(tiny) {
		t.Errorf("in Go, twice %g is now %g", weight, weight*2)
	}
}

// inPlace has layers that overwrite one blob, though the gradient of each needs what was there.
const inPlace = `
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 2 dim: 3 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "h" inner_product_param { num_output: 3 } }
layer { name: "square" type: "Power" bottom: "h" top: "h" power_param { power: 2 } }
layer { name: "squash" type: "TanH" bottom: "h" top: "h" }
layer { name: "gain" type: "Scale" bottom: "h" top: "h" }
layer { name: "loss" type: "EuclideanLoss" bottom: "h" bottom: "x" top: "loss" }`

func TestBackwardHasTheValuesThatWereOverwritten(t *testing.T) {
	net := closed(t, must(latte.Load(testenv.Write(t, t.TempDir(), "net.prototxt", inPlace), latte.WithPrecision("fp64"))))
	const rate, gain = 0.5, 3.0
	tr := closed(t, must(net.NewTrainer(t.Context(), latte.WithLearningRate(rate), latte.WithBatch(2))))
	ok(t, tr.SetParam("fc.weight", latte.NewTensor([]float64{1, 0, 0, 0, 1, 0, 0, 0, 1}, 3, 3)))
	ok(t, tr.SetParam("fc.bias", latte.NewTensor(make([]float64, 3), 3)))
	ok(t, tr.SetParam("gain.weight", latte.NewTensor([]float64{gain, gain, gain}, 3)))
	x := []float64{0.5, -0.7, 0.2, -0.1, 0.9, -1.2}
	must(tr.Step(t.Context(), latte.Tensors{"x": latte.NewTensor(x, 2, 3)}))

	bias, gains := make([]float64, 3), []float64{gain, gain, gain}
	for i, h := range x {
		squashed := math.Tanh(h * h)
		slope := (gain*squashed - h) / 2
		gains[i%3] -= rate * slope * squashed
		bias[i%3] -= rate * slope * gain * (1 - squashed*squashed) * 2 * h
	}
	near(t, "gain", must(tr.Param("gain.weight")).Floats(), gains)
	near(t, "bias", must(tr.Param("fc.bias")).Floats(), bias)
}

// shareable has sums and scatters that are long enough for threads to share, and every source of chance.
const shareable = `
inputs: {word: {shape: [64], dtype: int64}, label: {shape: [], dtype: int64}}
layers:
  - {type: embedding, count: 11, units: 32, from: word}
  - {type: reshape, shape: [8, 16, 16]}
  - {type: conv, filters: 8, kernel: 3}
  - {type: batch_norm}
  - {type: dropout, rate: 0.2}
  - {name: y, type: dense, units: 11}
  - {type: softmax_loss, from: [y, label]}
solver: {lr: 0.01, batch: 64, steps: 6}
`

func TestTrainingTwiceGivesTheSameBits(t *testing.T) {
	const items = 200
	random, numbers := rand.New(rand.NewPCG(3, 4)), make([]int64, items*64)
	for i := range numbers {
		numbers[i] = random.Int64N(11)
	}
	data := latte.WithTrainingData(latte.Tensors{"word": latte.NewTensor(numbers, items, 64), "label": latte.NewTensor(numbers[:items], items)})
	train := func(seed uint64) []float64 {
		tr := trainer(t, shareable, data, latte.WithSeed(seed), latte.WithThreads(3))
		must(tr.Fit(t.Context()))
		return params(tr)
	}
	once := train(1)
	for range 3 {
		if !slices.Equal(train(1), once) {
			t.Fatal("the same seed gave other parameters")
		}
	}
	if slices.Equal(train(2), once) {
		t.Error("another seed gave the same parameters")
	}
}

// fromOne turns numbers that count from 1 into indices, so that not even a row of zeros is in range.
func fromOne(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return s.Map("index", in[0].Shape(), func(i []ir.Index) *ir.Expr { return in[0].At(i...).Sub(ir.Num(1).Cast(ir.I64)) }), nil
}

func TestAComputedIndexOutOfRange(t *testing.T) {
	var built ensemble.Net
	built.Input("x", ir.I64)
	built.Add("index", ensemble.LayerFunc(fromOne))
	built.Add("table", ensemble.Embedding{Count: 7, Units: 5})
	built.Add("loss", ensemble.SoftmaxLoss{}).From("table", "index")
	net := closed(t, must(latte.New(&built)))
	batch := func(index int64) latte.Tensors {
		return latte.Tensors{"x": latte.NewTensor([]int64{1, 2, index + 1}, 3)}
	}
	model := closed(t, must(net.Compile(t.Context())))
	for _, index := range []int64{7, -1, 1 << 32} {
		_, err := model.Run(t.Context(), batch(index))
		testenv.WantError(t, err, `layer "table"`, fmt.Sprintf(" %d is out of range", index), "0 to 6")
	}
	must(model.Run(t.Context(), batch(6)))

	tr := closed(t, must(net.NewTrainer(t.Context(), latte.WithBatch(3))))
	before := params(tr)
	_, err := tr.Step(t.Context(), batch(5))
	testenv.WantError(t, err, `layer "loss"`, " 5 is out of range", "0 to 4")
	if !slices.Equal(params(tr), before) {
		t.Error("the step that failed changed the parameters")
	}
	parts := closed(t, must(net.NewTrainer(t.Context(), latte.WithBatch(3))))
	must(tr.Step(t.Context(), batch(4)))
	must(parts.Forward(t.Context(), batch(4)))
	ok(t, errors.Join(parts.Backward(t.Context()), parts.Update(t.Context())))
	near(t, "the parameters after a good step", params(tr), params(parts))
	must(net.Evaluate(t.Context(), latte.WithBatch(2), latte.WithTestData(batch(4))))
}

func TestAHundredBatchSizesCompileAHandfulOfTimes(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", filepath.Join(t.TempDir(), "cache"))
	model := closed(t, must(load(t, "inputs: {x: [3]}\nlayers: [{name: y, type: relu}]", latte.WithBackend("c")).Compile(t.Context())))
	x := rows(100)["x"]
	want := x.Floats()
	for i := range want {
		want[i] = max(want[i], 0)
	}
	for n := 1; n <= 100; n++ {
		near(t, fmt.Sprint("batch ", n), must(model.Run(t.Context(), first(x, n)))["y"].Floats(), want[:3*n])
	}
	if libraries := len(must(runtime.ListCache("cpu"))); libraries < 2 || libraries > 8 {
		t.Errorf("%d libraries were compiled for a net of one kernel", libraries)
	}
}
