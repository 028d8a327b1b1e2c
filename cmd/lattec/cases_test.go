package main

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
)

// The relative L2 errors allowed in an output, and in how far training moves a parameter.
const outputTolerance, updateTolerance = 1e-4, 2e-3

// TestCases runs folders that hold a model with the results of other software. LATTE_TEST_CASES is a
// pattern that picks some of them, such as "core/*". LATTE_TEST_BACKEND picks the back end.
func TestCases(t *testing.T) {
	testenv.Unoptimised(t)
	root := testenv.Shared(t, "cases")
	for _, model := range []string{"net.yaml", "model.onnx", "deploy.prototxt"} {
		for _, pattern := range strings.Fields(cmp.Or(os.Getenv("LATTE_TEST_CASES"), "*/*")) {
			for _, path := range glob(root, pattern, model) {
				t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { runCase(t, path) })
			}
		}
	}
}

func glob(elements ...string) []string {
	paths, _ := filepath.Glob(filepath.Join(elements...))
	return paths
}

func runCase(t *testing.T, model string) {
	dir, out, args := filepath.Dir(model), t.TempDir(), []string{model, "--precision", "fp32", "--backend", cmp.Or(os.Getenv("LATTE_TEST_BACKEND"), "c")}
	for _, weights := range glob(dir, "weights.*") {
		args = append(args, "--weights", weights)
	}
	run := slices.Concat([]string{"run", "-o", out}, args)
	for _, input := range glob(dir, "in", "*") {
		run = append(run, "--input", strings.TrimSuffix(filepath.Base(input), filepath.Ext(input))+"="+input)
	}
	lattec(t, 0, run...)
	for _, want := range glob(dir, "want", "*.npy") {
		expected := openArray(t, want, "")
		compare(t, want, openArray(t, filepath.Join(out, filepath.Base(want)), ""), expected, make([]float64, expected.Len()), outputTolerance)
	}
	for _, want := range glob(dir, "trained.safetensors") {
		got := filepath.Join(out, "trained.safetensors")
		lattec(t, 0, slices.Concat([]string{"train", "-o", got}, args)...)
		file, err := storage.OpenSafetensors(want)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range file.Names() {
			before := openArray(t, filepath.Join(dir, "weights.safetensors"), name).Floats()
			compare(t, name, openArray(t, got, name), openArray(t, want, name), before, updateTolerance)
		}
		_ = file.Close()
	}
}

func openArray(t *testing.T, path, key string) array.Array {
	t.Helper()
	file, err := format.Open(path, format.Options{Key: key})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file.Array
}

// compare measures the error against how far want lies from origin. NaN and infinity must match in place.
func compare(t *testing.T, name string, got, want array.Array, origin []float64, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape, want.Shape) {
		t.Fatalf("%s: shape %v, want %v", name, got.Shape, want.Shape)
	}
	var difference, size float64
	for i, w := range want.Floats() {
		if !math.IsNaN(w - w) {
			difference, size = math.Hypot(difference, got.At(i)-w), math.Hypot(size, w-origin[i])
		} else if cmp.Compare(got.At(i), w) != 0 {
			t.Fatalf("%s: element %d is %v, want %v", name, i, got.At(i), w)
		}
	}
	if !(difference <= tolerance*size+1e-6) {
		t.Errorf("%s: relative error %.2g", name, difference/size)
	}
}
