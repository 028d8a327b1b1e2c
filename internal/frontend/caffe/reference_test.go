package caffe_test

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/frontend/caffe"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func TestMain(m *testing.M) { testenv.MainUnoptimised(m) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// record is a file that testdata/reference.py writes.
type record struct {
	Inputs, Outputs map[string]struct {
		Shape  []int
		Values []float32
	}
}

// wantNear compares each value with Caffe's.
func wantNear(t *testing.T, what string, got, want []float32) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w float32) bool { return math.Abs(float64(g-w)) <= 2e-5*(1+math.Abs(float64(w))) }) {
		t.Errorf("%s is\n%v, want\n%v", what, got, want)
	}
}

func TestTrainingAndOutputsMatchCaffe(t *testing.T) {
	for _, name := range []string{"vision", "siamese", "segments"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stem, dir := filepath.Join("testdata", name), t.TempDir()
			files := latte.Conversion{Prototxt: stem + ".prototxt", Net: filepath.Join(dir, "net.yaml"), Weights: filepath.Join(dir, "w.safetensors")}
			must(0, latte.ConvertCaffe(files, latte.WithWeights(stem+".0.caffemodel")))(t)
			matchCaffe(t, stem, files.Prototxt, stem+".0.caffemodel")
			matchCaffe(t, stem, files.Net, files.Weights)
		})
	}
}

func matchCaffe(t *testing.T, stem, model, weights string) {
	var r record
	must(0, json.Unmarshal(must(os.ReadFile(stem+".json"))(t), &r))(t)
	net := must(latte.Load(model, latte.WithWeights(weights), latte.WithThreads(1)))(t)
	defer func() { must(0, net.Close())(t) }()
	batch := r.batch(net)
	trainer := must(net.NewTrainer(t.Context()))(t)
	defer func() { must(0, trainer.Close())(t) }()
	for range 3 {
		must(trainer.Step(t.Context(), batch))(t)
	}
	after := must(caffe.DecodeWeights(must(os.ReadFile(stem + ".3.caffemodel"))(t)))(t)
	for _, name := range trainer.Params() {
		want := make([]float32, after[name].Len())
		must(binary.Decode(after[name].Data, binary.LittleEndian, want))(t)
		wantNear(t, name, latte.Values[float32](must(trainer.Param(name))(t)), want)
	}

	trained := must(trainer.Model(t.Context()))(t)
	defer func() { must(0, trained.Close())(t) }()
	outputs := must(trained.Run(t.Context(), batch))(t)
	if got, want := slices.Sorted(maps.Keys(outputs)), slices.Sorted(maps.Keys(r.Outputs)); !slices.Equal(got, want) {
		t.Fatalf("the outputs are %q, want %q", got, want)
	}
	for name, want := range r.Outputs {
		if got := outputs[name].Shape(); !slices.Equal(got, want.Shape) {
			t.Errorf("%s has shape %v, want %v", name, got, want.Shape)
		}
		wantNear(t, name, latte.Values[float32](outputs[name]), want.Values)
	}
}

func (r record) batch(net *latte.Net) latte.Tensors {
	batch := latte.Tensors{}
	for _, input := range net.Inputs() {
		given := r.Inputs[input.Name]
		batch[input.Name] = latte.NewTensor(given.Values, given.Shape...)
		if input.DType == ir.I64 {
			labels := make([]int64, len(given.Values))
			for i, label := range given.Values {
				labels[i] = int64(label)
			}
			batch[input.Name] = latte.NewTensor(labels, given.Shape...)
		}
	}
	return batch
}
