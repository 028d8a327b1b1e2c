package onnx_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/latte/latte/internal/array"
	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/onnx"
	"github.com/latte/latte/internal/onnx/pb"
	"github.com/latte/latte/internal/testenv"
)

var mutations = flag.Int("mutations", 20, "how many damaged copies to make of each of ONNX's test models")

// lowerAnything must end in a graph or an error, whatever the content.
func lowerAnything(content []byte, values inputs) {
	if m, err := onnx.Parse("model.onnx", content); err == nil {
		_, _ = m.Lower(graph.Request{Training: true})
		_, _ = m.Lower(graph.Request{Values: values})
	}
}

func FuzzModel(f *testing.F) {
	for _, c := range badModels() {
		if len(c.content) < 300 {
			f.Add(c.content)
		}
	}
	f.Add(normalising("y m v = BatchNormalization x scale bias mean var"))
	f.Fuzz(func(_ *testing.T, content []byte) { lowerAnything(content, inputs{"x": counting(2, 3)}) })
}

func FuzzTensor(f *testing.F) {
	f.Add(tensorFields("x", pb.Int8, []int{1, 2}, numbers(5, -3, 4)))
	f.Add(tensorFields("x", pb.Float, []int{2}, raw[float32](1, 2)))
	f.Fuzz(func(t *testing.T, content []byte) {
		tensor, err := pb.DecodeTensor(content)
		if err != nil {
			return
		}
		if a, err := tensor.Array(); err == nil && (len(a.Data) != a.Len()*a.DType.Size() || a.Len() > len(content)) {
			t.Errorf("%d bytes of %s for shape %v, from a file of %d", len(a.Data), a.DType, a.Shape, len(content))
		}
	})
}

// TestDamagedModels reaches every operator with attributes, shapes and values that are slightly off.
func TestDamagedModels(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.File(t, *testData), "node", "*", "model.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(4, 1))
	for _, path := range paths {
		content, values := modelAndInputs(path)
		if len(content) == 0 || len(content) > 1000 {
			continue
		}
		for range *mutations {
			content, values := damage(random, content, values)
			if caught := panicOf(func() { lowerAnything(content, values) }); caught != "" {
				t.Errorf("%s as %q: %s", path, content, caught)
				break
			}
		}
	}
}

func modelAndInputs(path string) ([]byte, inputs) {
	content, _ := os.ReadFile(path)
	m, err := onnx.Parse(path, content)
	if err != nil {
		return nil, nil
	}
	values := inputs{}
	for i, input := range m.Inputs() {
		if values[input.Name], err = onnx.ReadTensor(filepath.Join(filepath.Dir(path), "test_data_set_0", fmt.Sprintf("input_%d.pb", i))); err != nil {
			return nil, nil
		}
	}
	return content, values
}

var awkward = []float64{0, 1, 2, 3, 7, -1, -2, -7, 1 << 20, 1 << 31, 1 << 62, -1 << 63}

// damage changes a few of the small bytes, which are mostly numbers, or else an element of a short input.
func damage(random *rand.Rand, content []byte, values inputs) ([]byte, inputs) {
	content, changed := slices.Clone(content), maps.Clone(values)
	if names := slices.Sorted(maps.Keys(values)); len(names) > 0 && random.IntN(3) == 0 {
		name := names[random.IntN(len(names))]
		if a := values[name]; a.Len() > 0 && a.Len() <= 8 {
			changed[name] = array.FromFloats(a.DType, a.Floats(), a.Shape...)
			changed[name].Set(random.IntN(a.Len()), awkward[random.IntN(len(awkward))])
			return content, changed
		}
	}
	for range 12 {
		if at := 1 + random.IntN(len(content)-1); content[at-1]&7 == 0 && content[at] < 32 {
			content[at] = byte(random.IntN(10))
		}
	}
	return content, changed
}

func panicOf(f func()) (report string) {
	defer func() {
		if caught := recover(); caught != nil {
			report = fmt.Sprintf("panic: %v\n%s", caught, debug.Stack())
		}
	}()
	f()
	return ""
}
