package latte_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
)

const wideLayer = `
inputs: {x: [64]}
layers:
  - {name: y, type: dense, units: 256, bias: false}
`

func normalRows(rows, width int) []float32 {
	random, x := rand.New(rand.NewPCG(3, 4)), make([]float32, rows*width)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	return x
}

func TestRoundingKeepsRowsApart(t *testing.T) {
	testenv.Unoptimised(t)
	const width, units = 64, 256
	model := closed(t, must(load(t, wideLayer).Compile(t.Context(), latte.WithPrecision("int8"), latte.WithBatch(4))))
	run := func(x []float32) [][]float64 {
		return slices.Collect(slices.Chunk(must(model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor(x, 4, width)}))["y"].Floats(), units))
	}
	x := normalRows(4, width)
	before := run(x)
	clear(x[:width])
	x[width+5], x[2*width+40] = 1e30, float32(math.NaN())
	after := run(x)
	for row, holds := range []func(y float64) bool{
		func(y float64) bool { return y == 0 }, func(y float64) bool { return math.Abs(y) < 1e30 }, math.IsNaN,
	} {
		if wrong := slices.IndexFunc(after[row], func(y float64) bool { return !holds(y) }); wrong >= 0 {
			t.Errorf("row %d has %g", row, after[row][wrong])
		}
	}
	if slices.Max(after[1]) < 1e28 || !slices.Equal(before[3], after[3]) {
		t.Errorf("the huge value gave at most %g, or a row changed with its neighbours", slices.Max(after[1]))
	}
}

func TestABundleStoresRoundedWeights(t *testing.T) {
	testenv.Unoptimised(t)
	const floatBytes = 4 * 64 * 256
	net, x := load(t, wideLayer, latte.WithBatch(1)), latte.Tensors{"x": latte.NewTensor(normalRows(1, 64), 1, 64)}
	for precision, share := range map[string]float64{"int8": 0.3, "int4": 0.2, "bf16": 0.55} {
		if precision != "int4" && !testenv.IsThorough() {
			continue
		}
		dir := filepath.Join(t.TempDir(), "bundle")
		must(net.WriteBundle(t.Context(), dir, latte.WithPrecision(precision)))
		if size := must(os.Stat(filepath.Join(dir, "weights.safetensors"))).Size(); float64(size) > share*floatBytes {
			t.Errorf("%s: the weights take %d bytes", precision, size)
		}
		want := must(closed(t, must(net.Compile(t.Context(), latte.WithPrecision(precision)))).Run(t.Context(), x))["y"]
		got := must(closed(t, must(bundle.Open(dir))).Run(t.Context(), x))["y"]
		if distance, _ := array.Distance(got.Floats(), want.Floats()); !(distance < 1e-6) {
			t.Errorf("%s: the bundle is off by %g", precision, distance)
		}
	}
}

func TestRoundingOneLayerAfterAnotherReusesMemory(t *testing.T) {
	testenv.Unoptimised(t)
	const layers, codeBytes = 8, 256 * 256
	net := load(t, "inputs: {x: [256]}\nlayers:\n"+strings.Repeat("  - {type: dense, units: 256}\n", layers), latte.WithBatch(1))
	summary := must(net.Build(t.Context(), latte.Infer, latte.WithPrecision("int8")))
	if work := summary.Memory.Work; work > 3*codeBytes {
		t.Errorf("its temporaries take %d bytes", work)
	}
}

func TestCheckReportsEachRoundedLayer(t *testing.T) {
	testenv.Unoptimised(t)
	net := load(t, `
inputs: {word: {shape: [], dtype: int64}}
layers:
  - {name: embed, type: embedding, count: 2048, units: 32}
  - {name: kept.0, type: dense, units: 32}
  - {name: y, type: dense, units: 2048, bias: false, tie: embed}
`, latte.WithPrecision("int8"))
	var subjects []string
	for _, f := range must(net.Check(t.Context(), latte.WithFloatLayers("kept*"))) {
		if subjects = append(subjects, f.Subject); f.Error < 1e-4 || f.Error > 3e-2 {
			t.Errorf("%s is off by %g", f.Subject, f.Error)
		}
	}
	if got := strings.Join(subjects, ", "); got != "output y, layer embed, layer y" {
		t.Errorf("it checked %s", got)
	}
	_, err := net.Check(t.Context(), latte.WithFloatLayers("embd"))
	testenv.WantError(t, err, `no layer "embd"`, `"embed"`)
}

func TestIntegersCannotTrain(t *testing.T) {
	_, err := load(t, classifier).NewTrainer(t.Context(), latte.WithPrecision("int4"))
	testenv.WantError(t, err, "int4 is for inference only")
}
