package onnx_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/judge/testenv"
)

func open(t *testing.T, path string) *onnx.Model {
	t.Helper()
	m, err := onnx.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	return m
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestWeightsAreNotCopied(t *testing.T) {
	const count = 1 << 20
	for _, name := range []string{"w", "ww", "www", "wwww"} { // one for each alignment
		path := testenv.Write(t, t.TempDir(), "model.onnx", model(17, floats(name, slices.Repeat([]float32{3}, count)...), outputs(name)))
		before := allocated()
		m := open(t, path)
		g, err := m.Lower(frontend.Request{})
		if err != nil {
			t.Fatal(err)
		}
		weights, err := g.Params[0].Initial(0)
		storage.Release(m.Files()...)
		if used := allocated() - before; err != nil || used > count || weights.At(count-1) != 3 {
			t.Errorf("%d bytes allocated, last weight %g, error %v", used, weights.At(count-1), err)
		}
	}
}

func externalModel(entries ...string) []byte {
	return model(17, initializer("w", onnx.TypeFloat, []int{2}, external(entries...)), floats("b", 10), outputs("y"), node("y = Add w b"))
}

func link(t *testing.T, target, path string) string {
	t.Helper()
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestExternalData(t *testing.T) {
	root := t.TempDir()
	dir, data := filepath.Join(root, "model"), array.Bytes([]float32{1, 2, 3})
	testenv.Write(t, dir, "parts/w.bin", data)
	outside := testenv.Write(t, root, "outside.bin", data)
	link(t, outside, filepath.Join(dir, "link.bin"))
	wantOutputs(t, open(t, testenv.Write(t, dir, "good.onnx", externalModel("location", "parts/w.bin", "offset", "4", "length", "8"))), nil, []float64{12, 13})
	for _, c := range []struct {
		entries []string
		want    string
	}{
		{[]string{"location", "../outside.bin"}, "outside the model's folder"},
		{[]string{"location", outside}, "outside the model's folder"},
		{[]string{"location", "link.bin"}, "outside the model's folder"},
		{[]string{"location", "missing.bin"}, "no such file"},
		{[]string{"location", "parts"}, "is a folder"},
		{[]string{"location", "parts/w.bin", "offset", "8"}, "truncated: it has 12 bytes, but 8 are wanted at offset 8"},
		{[]string{"location", "parts/w.bin", "offset", "-1"}, `offset "-1" is not a number of bytes`},
		{[]string{"location", "parts/w.bin", "length", "4"}, "needs 8 bytes of data, but there are 4"},
	} {
		_, err := onnx.Open(testenv.Write(t, dir, "bad.onnx", externalModel(c.entries...)))
		testenv.WantError(t, err, `bad.onnx: tensor "w": `, c.want)
	}
}

func TestExternalDataBesideALinkedModel(t *testing.T) {
	blobs, snapshot := t.TempDir(), t.TempDir()
	link(t, testenv.Write(t, blobs, "1", array.Bytes([]float32{1, 2})), filepath.Join(snapshot, "w.bin"))
	path := link(t, testenv.Write(t, blobs, "2", externalModel("location", "w.bin")), filepath.Join(snapshot, "model.onnx"))
	wantOutputs(t, open(t, path), nil, []float64{11, 12})
}

func TestWriteWeightsOverTheModel(t *testing.T) {
	withWeights := func(values ...float32) []byte {
		return append(model(17, floats("w", values...), floats("b", 10), outputs("y"), node("y = Add w b")), words(2, "producer")...)
	}
	path := testenv.Write(t, t.TempDir(), "model.onnx", withWeights(1, 2))
	m := open(t, path)
	testenv.WantError(t, m.WriteWeights(path, inputs{"w": vector(1)}), `initializer "w" has shape [2], but its new values have [1]`)
	testenv.WantError(t, m.WriteWeights(path, inputs{"head.weight": vector(1)}), "none of the 1 weights has the name of a float initializer")
	if err := m.WriteWeights(path, inputs{"w": vector(5, 6), "head.weight": vector(1)}); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(path); err != nil || !bytes.Equal(written, withWeights(5, 6)) {
		t.Errorf("the copy differs in more than its weights (error %v)", err)
	}
	wantOutputs(t, m, nil, []float64{11, 12})
}

func TestWrittenCopyNeedsNoExternalData(t *testing.T) {
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "copy.onnx")
	testenv.Write(t, dir, "w.bin", array.Bytes([]float32{1, 2}))
	m := open(t, testenv.Write(t, dir, "model.onnx", externalModel("location", "w.bin")))
	if err := m.WriteWeights(path, inputs{"b": vector(20)}); err != nil {
		t.Fatal(err)
	}
	wantOutputs(t, open(t, path), nil, []float64{21, 22})
}

func TestHalvesAreWrittenBackRounded(t *testing.T) {
	for _, c := range []struct {
		elem         onnx.DataType
		given, want  []float64
		storedForOne int
	}{
		{onnx.TypeFloat16, []float64{0, -1.5, 1 + 0x1p-11, 1 + 0x3p-11, 2 - 0x1p-12, 65519, 65520, 0x1.8p-24, 0x1p-26, math.Inf(-1)},
			[]float64{0, -1.5, 1, 1 + 0x1p-9, 2, 65504, math.Inf(1), 0x1p-23, 0, math.Inf(-1)}, 0x3c00},
		{onnx.TypeBFloat16, []float64{-1.5, 1 + 0x1p-8, 1 + 0x3p-8, 0x1p100}, []float64{-1.5, 1, 1 + 0x1p-6, 0x1p100}, 0x3f80},
	} {
		count, path := len(c.given), filepath.Join(t.TempDir(), "copy.onnx")
		m := parse(t, model(17, initializer("w", c.elem, []int{count}, numbers(5, slices.Repeat([]int{c.storedForOne}, count)...)), outputs("w")))
		wantOutputs(t, m, nil, slices.Repeat([]float64{1}, count))
		if err := m.WriteWeights(path, inputs{"w": vector(c.given...)}); err != nil {
			t.Fatal(err)
		}
		tr := wantOutputs(t, open(t, path), nil, c.want)
		if got := tr.values[tr.graph.Params[0].Tensor]; !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want exactly %v", c.elem, got, c.want)
		}
	}
}

func TestReadTensor(t *testing.T) {
	dir := t.TempDir()
	a, err := onnx.ReadTensor(testenv.Write(t, dir, "x.pb", tensorFields("x", onnx.TypeInt8, []int{1, 2}, numbers(5, -3, 4))))
	if err != nil || !slices.Equal(a.Shape, []int{1, 2}) || !slices.Equal(array.View[int32](a), []int32{-3, 4}) {
		t.Errorf("read %v, error %v", a, err)
	}
	for want, content := range map[string][]byte{
		"not an ONNX tensor":                   nil,
		"element type string is not supported": tensorFields("x", onnx.TypeString, nil),
		"truncated":                            tensorFields("x", onnx.TypeFloat, []int{3}, raw[float32](1)),
		"negative size":                        tensorFields("x", onnx.TypeFloat, []int{-3}),
	} {
		_, err := onnx.ReadTensor(testenv.Write(t, dir, "bad.pb", content))
		testenv.WantError(t, err, "bad.pb: ", want)
	}
}
