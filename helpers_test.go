package latte_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// must returns a result, or panics: for calls whose failure is not what a test is about.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// closed has c closed when the test ends.
func closed[T interface{ Close() error }](t testing.TB, c T) T {
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}

func load(t testing.TB, yaml string, options ...latte.Option) *latte.Net {
	t.Helper()
	return closed(t, must(latte.Load(testenv.Write(t, t.TempDir(), "net.yaml", yaml), options...)))
}

func trainer(t testing.TB, yaml string, options ...latte.Option) *latte.Trainer {
	t.Helper()
	return closed(t, must(load(t, yaml, options...).NewTrainer(t.Context())))
}

// classifier is shared by most tests, so that they also share its kernels.
const classifier = `
inputs: {x: [3], label: {shape: [], dtype: int64}}
layers:
  - {name: hidden, type: dense, units: 5}
  - {name: active, type: tanh}
  - {name: y, type: dense, units: 2}
  - {type: softmax_loss, from: [y, label]}
  - {name: hits, type: accuracy, from: [y, label]}
outputs: [y]
solver: {lr: 0.1, momentum: 0.9, batch: 4}
`

// rows returns seeded items for the classifier. Their label says whether x0 is above x1.
func rows(n int) latte.Tensors {
	random, x, labels := rand.New(rand.NewPCG(1, 2)), make([]float32, 3*n), make([]int64, n)
	for i := range x {
		if x[i] = float32(random.NormFloat64()); i%3 == 1 && x[i-1] > x[i] {
			labels[i/3] = 1
		}
	}
	return latte.Tensors{"x": latte.NewTensor(x, n, 3), "label": latte.NewTensor(labels, n)}
}

// dense computes a dense layer in Go, with the trainer's parameters.
func dense(tr *latte.Trainer, layer string, x []float64) (y []float64) {
	w, bias := must(tr.Param(layer+".weight")), must(tr.Param(layer+".bias")).Floats()
	weights, width := w.Floats(), w.Shape()[1]
	for ; len(x) > 0; x = x[width:] {
		for unit, sum := range bias {
			for k := range width {
				sum += weights[unit*width+k] * x[k]
			}
			y = append(y, sum)
		}
	}
	return y
}

// classify computes the classifier in Go.
func classify(tr *latte.Trainer, x latte.Tensor) []float64 {
	hidden := dense(tr, "hidden", x.Floats())
	for i := range hidden {
		hidden[i] = math.Tanh(hidden[i])
	}
	return dense(tr, "y", hidden)
}

func near(t testing.TB, what string, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s: got %d values, want %d", what, len(got), len(want))
		return
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= 1e-5*(1+math.Abs(want[i]))) {
			t.Errorf("%s: element %d is %v, want %v", what, i, got[i], want[i])
			return
		}
	}
}

func params(tr *latte.Trainer) (all []float64) {
	for _, name := range tr.Params() {
		all = append(all, must(tr.Param(name)).Floats()...)
	}
	return all
}
