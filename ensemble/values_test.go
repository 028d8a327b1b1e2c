package ensemble_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

var notANumber, infinity = math.NaN(), math.Inf(1)

const (
	intLabel = "b: {shape: [], dtype: int64}"
	warpNet  = "a: [1, 2, 2], b: [2, 2, 2]"
)

// oneLayer returns a net whose output is its only layer.
func oneLayer(inputs, layer string) string {
	return fmt.Sprintf("inputs: {%s}\nlayers: [{name: y, type: %s}]\noutputs: y", inputs, layer)
}

// workedCases have results that were worked out from the definitions.
var workedCases = []struct {
	name, inputs, layer string
	batch               int
	a, b                []float64
	want                []float64
	gradient            []float64 // of the sum of the result, for a
}{
	{name: "softmax of large logits", inputs: "a: [2]", layer: "softmax", a: []float64{1000, 1001}, want: []float64{1 / (1 + math.E), math.E / (1 + math.E)}, gradient: []float64{0, 0}},
	{name: "sigmoid of large logits", inputs: "a: [2]", layer: "sigmoid", a: []float64{-1000, 100}, want: []float64{0, 1}, gradient: []float64{0, 0}},
	{name: "tanh of large logits", inputs: "a: [2]", layer: "tanh", a: []float64{-100, 1000}, want: []float64{-1, 1}, gradient: []float64{0, 0}},
	{
		name: "loss of large logits", inputs: "a: [2], " + intLabel, layer: "softmax_loss, from: [a, b]",
		a: []float64{100, -100}, b: []float64{1}, want: []float64{200}, gradient: []float64{1, -1},
	},
	{
		name: "loss beside an impossible class", inputs: "a: [2], " + intLabel, layer: "softmax_loss, from: [a, b]",
		a: []float64{-infinity, 3}, b: []float64{1}, want: []float64{0}, gradient: []float64{0, 0},
	},
	{name: "NaN through relu", inputs: "a: [3]", layer: "relu", a: []float64{notANumber, infinity, -infinity}, want: []float64{notANumber, infinity, 0}},
	{
		name: "a scale for each axis", inputs: "a: [1, 2, 2]", layer: "interpolate, scale: [0.5, 2]",
		a: []float64{1, 2, 3, 4}, want: []float64{1, 1, 2, 2}, gradient: []float64{2, 2, 0, 0},
	},
	{ // In float32, 41 * (2/82) is just below 1.
		name: "nearest rounds as PyTorch does", inputs: "a: [1, 2]", layer: "interpolate, size: 82",
		a: []float64{1, 2}, want: slices.Concat(slices.Repeat([]float64{1}, 42), slices.Repeat([]float64{2}, 40)),
	},
	{name: "a scale that keeps the size", inputs: "a: [1, 3]", layer: "interpolate, scale: 1.2, mode: linear", a: []float64{1, 2, 4}, want: []float64{1, 2, 4}},
	{name: "relu at 0", inputs: "a: [2]", layer: "relu", a: []float64{0, 2}, want: []float64{0, 2}, gradient: []float64{0, 1}},
	{
		name: "NaN through max", inputs: "a: [2], b: [2]", layer: "max, from: [a, b]",
		a: []float64{notANumber, 1}, b: []float64{1, notANumber}, want: []float64{notANumber, notANumber},
	},
	{
		name: "NaN through pooling", inputs: "a: [1, 6]", layer: "max_pool, kernel: 2",
		a: []float64{notANumber, 1, 1, notANumber, -infinity, -infinity}, want: []float64{notANumber, notANumber, -infinity},
	},
	{name: "tied maxima", inputs: "a: [1, 2, 2]", layer: "max_pool, kernel: 2", a: []float64{1, 5, 5, 5}, want: []float64{5}, gradient: []float64{0, 1, 0, 0}},
	{
		name: "layer norm of a large mean", inputs: "a: [4]", layer: "layer_norm",
		a: []float64{30000, 30001, 30002, 30003}, want: []float64{-1.341635, -0.447212, 0.447212, 1.341635},
	},
	{
		name: "batch norm of a large mean", inputs: "a: [1]", layer: "batch_norm", batch: 4,
		a: []float64{30000, 30001, 30002, 30003}, want: []float64{-1.341635, -0.447212, 0.447212, 1.341635},
	},
	{
		name: "gradient of a broadcast", inputs: "a: [1, 4], b: [3, 4]", layer: "add, from: [b, a]",
		a: make([]float64, 4), b: make([]float64, 12), want: make([]float64, 12), gradient: []float64{3, 3, 3, 3},
	},
	{
		// The points are: amid all four pixels, past the last column but inside, left of the image, and NaN.
		name: "flow warp", inputs: warpNet, layer: "flow_warp, from: [a, b]",
		a: []float64{1, 2, 3, 4}, b: []float64{0.5, 0.5, -0.1, notANumber, 0.5, 0, 0, 0},
		want: []float64{2.5, 2, 0, 0}, gradient: []float64{0.25, 1.25, 0.25, 0.25},
	},
	{
		name: "flow warp filled with NaN", inputs: warpNet, layer: "flow_warp, from: [a, b], fill: nan",
		a: []float64{1, 2, 3, 4}, b: []float64{0, 1, 1e30, 0, 0, 0, 0, -1}, want: []float64{1, notANumber, notANumber, 2},
	},
	{
		// D is 4 for the pair, and 9 and 1 to the third item: h is 1 and 9.
		name: "triplets", inputs: "a: [1], " + intLabel, layer: "triplet_loss, from: [a, b], margin: 6, mu: 0.25", batch: 3,
		a: []float64{0, 2, 3}, b: []float64{7, 7, 1}, want: []float64{0.25*5 + 0.75*4},
	},
	{
		name: "sampled triplets", inputs: "a: [1], " + intLabel, layer: "triplet_loss, from: [a, b], margin: 6, sample: true", batch: 3,
		a: []float64{0, 2, 3}, b: []float64{7, 7, 1}, want: []float64{1}, gradient: []float64{2, 4, -6},
	},
	{
		name: "no triplets", inputs: "a: [1], " + intLabel, layer: "triplet_loss, from: [a, b], mu: 0.5", batch: 2,
		a: []float64{0, 2}, b: []float64{0, 1}, want: []float64{0}, gradient: []float64{0, 0},
	},
	{
		name: "accuracy with ties and NaN", inputs: "a: [2], " + intLabel, layer: "accuracy, from: [a, b]", batch: 4,
		a: []float64{1, 1, 1, 1, notANumber, 0, 0, 1}, b: []float64{0, 1, 0, 1}, want: []float64{0.5},
	},
	{
		name: "top two", inputs: "a: [3], " + intLabel, layer: "accuracy, from: [a, b], top_k: 2", batch: 2,
		a: []float64{1, 2, 3, 1, 2, 3}, b: []float64{1, 0}, want: []float64{0.5},
	},
	{name: "bytes do not wrap round", inputs: "a: {shape: [1], dtype: uint8}", layer: "add, from: [a, a]", a: []float64{200}, want: []float64{400}},
}

func TestWorkedCases(t *testing.T) {
	for _, c := range workedCases {
		t.Run(c.name, func(t *testing.T) {
			l, given := lowerYAML(t, oneLayer(c.inputs, c.layer), frontend.Request{Batch: c.batch, Training: true}), feed{"a": c.a, "b": c.b}
			wantNear(t, "y", l.output(given), c.want, 1e-5)
			if c.gradient != nil {
				wantNear(t, "the gradient", l.evaluate(l.differentiate(l.Inputs[0]), given), c.gradient, 1e-5)
			}
		})
	}
}

func TestDropoutIsSeededAndKeepsTheMean(t *testing.T) {
	const size = 4000
	l := lowerYAML(t, oneLayer(fmt.Sprintf("a: [%d]", size), "dropout, rate: 0.75"), frontend.Request{Training: true})
	given := feed{"a": slices.Repeat([]float64{1}, size), ir.SeedInput: {1}}
	y := l.output(given)
	kept := slices.DeleteFunc(slices.Clone(y), func(v float64) bool { return v == 0 })
	if len(kept) < 900 || len(kept) > 1100 || slices.Min(kept) != 4 || slices.Max(kept) != 4 {
		t.Errorf("%d of %d are kept, from %v to %v; want about a quarter, each 4", len(kept), size, slices.Min(kept), slices.Max(kept))
	}
	wantNear(t, "the gradient", l.evaluate(l.differentiate(l.Inputs[0]), given), y, 0)
	if given[ir.SeedInput][0]++; slices.Equal(l.output(given), y) {
		t.Error("another seed gives the same mask")
	}
}

func TestRecurrentStagesDoNotGrowWithSteps(t *testing.T) {
	stages := func(steps int) int {
		return len(lowerYAML(t, oneLayer(fmt.Sprintf("a: [%d, 3]", steps), "lstm, units: 2"), frontend.Request{}).Program.Stages)
	}
	if short, long := stages(2), stages(2000); short != long {
		t.Errorf("%d stages for 2 steps, but %d for 2000", short, long)
	}
}

func TestIndicesAreChecked(t *testing.T) {
	l := lowerYAML(t, `
inputs: {word: {shape: [2], dtype: int32}, label: {shape: [1], dtype: uint8}}
layers: [{name: e, type: embedding, count: 11, units: 3}, {name: d, type: dense, units: 4}, {name: loss, type: softmax_loss, from: [d, label]}]`, frontend.Request{})
	want := []ir.Check{{Tensor: l.Inputs[0], High: 10, What: "embedding index", Layer: "e"}, {Tensor: l.Inputs[1], High: 3, What: "label", Layer: "loss"}}
	if !slices.Equal(l.Program.Checks, want) {
		t.Errorf("the checks are %v, want %v", l.Program.Checks, want)
	}
}
