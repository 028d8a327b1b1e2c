package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/serve"
)

func withNoCompiler(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
}

func TestBundleOfMNIST(t *testing.T) {
	const output = "Plus214_Output_0"
	from, dir := testenv.Shared(t, "cases", "onnx", "mnist"), filepath.Join(t.TempDir(), "mnist")
	input, want := filepath.Join(from, "in", "Input3.npy"), openArray(t, filepath.Join(from, "want", output+".npy"), "").Floats()
	agree := func(way string, got []float64) {
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*slices.Max(want) }) {
			t.Errorf("%s gives %v, want %v", way, got, want)
		}
	}
	stdout, _ := lattec(t, 0, "build", filepath.Join(from, "model.onnx"), "-o", dir)
	wantText(t, stdout, "Convolution28", "mnist.h")

	inC := exec.Command("sh", "-c", `cc -Wall -Wextra -Werror *.c example/main.c -lm -lpthread -o example/run && example/run weights.safetensors "$0"`, input)
	inC.Dir = dir
	printed, err := inC.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	var got []float64
	for word := range strings.FieldsSeq(strings.TrimPrefix(string(printed), output)) {
		value, _ := strconv.ParseFloat(word, 64)
		got = append(got, value)
	}
	agree("C", got)

	withNoCompiler(t)
	model, err := bundle.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = model.Close() }()
	outputs, err := model.Run(t.Context(), bundle.Tensors{"Input3": serve.Tensor(openArray(t, input, ""))})
	if err != nil {
		t.Fatal(err)
	}
	agree("Go", outputs[output].Floats())

	out := t.TempDir()
	lattec(t, 0, "run", dir, "--input", "Input3="+input, "-o", out)
	agree("lattec run", openArray(t, filepath.Join(out, output+".npy"), "").Floats())
}

// labelled has a last batch that is short, and label names and scaling that only the weights hold.
const labelled = `
inputs: {x: [2], kind: {shape: [], dtype: int64}}
layers:
  - {name: y, type: dense, units: 2}
  - {name: loss, type: softmax_loss, from: [y, kind]}
  - {name: hits, type: accuracy, from: [y, kind]}
outputs: [y]
solver: {lr: 0.1, batch: 4, steps: 3}
data:
  train: &rows
    x: {file: rows.csv, columns: [a, b], standardize: true}
    kind: {file: rows.csv, columns: kind}
  test: *rows
`

func TestCommandsOnABundle(t *testing.T) {
	for loss, shape := range map[string]string{"softmax_loss": "x=1x2", "triplet_loss": "x=1..8x2"} {
		t.Run(loss, func(t *testing.T) {
			home := t.TempDir()
			net, rows := testenv.Write(t, home, "net.yaml", strings.Replace(labelled, "softmax_loss", loss, 1)),
				testenv.Write(t, home, "rows.csv", "a,b,kind\n1,9,cat\n7,2,dog\n2,7,cat\n9,1,dog\n3,3,cat\n4,4,dog\n5,2,cat\n")
			weights, dir := filepath.Join(home, "w.safetensors"), filepath.Join(home, "out", "pets")
			lattec(t, 0, "train", net, "-o", weights)
			scores := lattecJSON(t, "eval", net, "--weights", weights)
			classes, _ := lattec(t, 0, "run", net, "--weights", weights, "-i", rows)
			lattec(t, 0, "build", net, "--weights", weights, "-o", dir, "--shape", shape)

			withNoCompiler(t)
			for key, got := range lattecJSON(t, "eval", dir) {
				if value, is := got.(float64); is && !(math.Abs(value-scores[key].(float64)) < 1e-5) {
					t.Errorf("%s is %v, want %v", key, got, scores[key])
				}
			}
			if got, _ := lattec(t, 0, "run", dir, "-i", rows); got != classes || !strings.Contains(got, "dog") {
				t.Errorf("got\n%s\nwant\n%s", got, classes)
			}
			_, stderr := lattec(t, exitFailure, "eval", dir, "--data-dir", t.TempDir())
			wantText(t, stderr, "rows.csv", "does not hold its test data")
			wantPositive(t, lattecJSON(t, "bench", dir, "--time", "1ms", "--profile"), "median_ms", "gflops")
		})
	}
}

func TestABundleTellsHowItsInputsWereScaled(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "net.yaml", labelled)
	testenv.Write(t, ".", "rows.csv", "a,b,kind\n1,10,cat\n1,10,dog\n2,30,cat\n2,30,dog\n")
	lattec(t, 0, "train", ".", "-o", "w.safetensors")
	lattec(t, 0, "build", ".", "--weights", "w.safetensors", "-o", "pets")
	model, err := bundle.Open("pets")
	noError(t, err)
	defer func() { _ = model.Close() }()
	want := bundle.Scaling{Scale: []float64{1}, Mean: []float64{1.5, 20}, Std: []float64{0.5, 10}}
	if got, scaled := model.Scaling("x"); !scaled || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, scaled := model.Scaling("kind"); scaled {
		t.Error("the labels have a scaling")
	}
	header, err := os.ReadFile("pets/pets.h")
	noError(t, err)
	wantText(t, string(header), "PETS_IN_X_SCALE {1}\n", "PETS_IN_X_MEAN {1.5, 20}\n", "PETS_IN_X_STD {0.5, 10}\n")

	testenv.Write(t, ".", "names.txt", "\ufeff pet \rpet\r\r")
	stdout, _ := lattec(t, 0, "run", "pets", "--input", "rows.csv", "--labels", "names.txt", "--json")
	wantText(t, stdout, `"label":"pet"`)
}

func TestABundleOfWeightsFromElsewhereTellsTheNetsScaling(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "net.yaml", `
inputs: {x: [2, 2, 3]}
layers: [{type: relu}]
data: {test: {x: {file: pictures, scale: 0.5, mean: [1, 2, 3]}}}
`)
	lattec(t, 0, "build", ".", "-o", "out")
	model, err := bundle.Open("out")
	noError(t, err)
	defer func() { _ = model.Close() }()
	want := bundle.Scaling{Scale: []float64{0.5}, Mean: []float64{1, 2, 3}, Std: []float64{1}, ChannelsLast: true}
	if got, _ := model.Scaling("x"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatABundleRefuses(t *testing.T) {
	home := t.TempDir()
	net, dir := testenv.Write(t, home, "net.yaml", "inputs: {x: [2]}\nlayers: [{type: relu}]\n"), filepath.Join(home, "b")
	lattec(t, 2, "build", net, "--target", "avx2")
	lattec(t, 2, "build", net, "-o", dir, "--mode", "train")
	lattec(t, 0, "build", net, "-o", dir)
	for line, want := range map[string]string{
		"build": "is a bundle", "train": "", "check": "is a bundle", "bench --mode train": "is a bundle",
		"build -o " + dir + "2": "is a bundle", "explain -o " + dir + ".html": "is a bundle",
		"eval": "cannot be evaluated", "bench --batch 2": "batches of [1], and not of 2",
		"bench --weights w": "has its own weights", "bench --precision fp64": "precision fp32, not fp64",
	} {
		_, stderr := lattec(t, 1, append(strings.Fields(line), dir)...)
		wantText(t, stderr, dir, want)
	}
	if err := os.Truncate(filepath.Join(dir, "weights.safetensors"), 9); err != nil {
		t.Fatal(err)
	}
	_, stderr := lattec(t, 1, "bench", dir)
	wantText(t, stderr, "the bundle is damaged", "weights.safetensors has 9 bytes")
}

func TestRunAsAStream(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "net.yaml", `
inputs: {x: [3, 1]}
layers: [{type: transpose}, {type: conv, filters: 1, kernel: 2, pad: 1}, {type: slice, axis: 1, end: 3}, {name: y, type: transpose}]`)
	testenv.Write(t, ".", "x.csv", "1,2,3\n4,5,7\n")
	whole, _ := lattec(t, 0, "run", "net.yaml", "-i", "x.csv")
	lattec(t, 0, "build", "net.yaml", "-o", "b", "--streams", "--batch", "2")
	for _, model := range []string{"net.yaml", "b"} {
		if got, _ := lattec(t, 0, "run", model, "-i", "x.csv", "--stream", "2"); got != whole {
			t.Errorf("%s gives\n%s\nbut a whole run\n%s", model, got, whole)
		}
	}
	testenv.Write(t, ".", "ahead.yaml", "inputs: {x: [3, 1]}\nlayers: [{name: all, type: softmax}]")
	_, stderr := lattec(t, 1, "run", "ahead.yaml", "-i", "x.csv", "--stream", "1")
	wantText(t, stderr, `layer "all" looks ahead`)
}
