package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
)

// drawn returns the first output of a model that needs a seed.
func (tr *trial) drawn(t *testing.T) []float64 {
	t.Helper()
	values, err := ir.NewEvaluator(tr.graph.Program, func(t *ir.Tensor) []float64 {
		if t.Name() == ir.SeedInput {
			return []float64{1}
		}
		return tr.values[t]
	}).Values(tr.graph.Outputs[0].Tensor)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestRandomOperators(t *testing.T) {
	const count = 4000
	for _, c := range []struct {
		node           []byte
		mean, variance float64
	}{
		{node("y = RandomNormalLike x", floatAttr("mean", 3), floatAttr("scale", 2)), 3, 4},
		{node("y = RandomUniformLike x", floatAttr("low", -1), floatAttr("high", 5)), 2, 3},
		{node("y = Bernoulli x"), 0.25, 0.1875},
		// These have one number for the file's batch, so each part must draw its own.
		{node("y = RandomNormal", intsAttr("shape", 1, 1)), 0, 1},
		{node("y = RandomUniform", intsAttr("shape", 1, 1)), 0.5, 1.0 / 12},
	} {
		x := array.FromFloats(ir.F32, slices.Repeat([]float64{0.25}, count), count, 1)
		var mean, variance float64
		for _, v := range imported(t, model(17, input("x", onnx.TypeFloat, 1, 1), outputs("y"), c.node), x, false).drawn(t) {
			mean, variance = mean+v/count, variance+(v-c.mean)*(v-c.mean)/count
		}
		if math.Abs(mean-c.mean) > 0.1*math.Sqrt(c.variance) || math.Abs(variance/c.variance-1) > 0.1 {
			t.Errorf("mean %g and variance %g, want %g and %g", mean, variance, c.mean, c.variance)
		}
	}
}

func TestImportedDropout(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1, 1000), outputs("y"), initializer("on", onnx.TypeBool, nil, raw(true)), node("y = Dropout x _ on"))
	ones := slices.Repeat([]float64{1}, 1000)
	imported(t, content, array.FromFloats(ir.F32, ones, 1, 1000), false).wantOutputs(t, ones)
	values := imported(t, content, array.FromFloats(ir.F32, ones, 1, 1000), true).drawn(t)
	kept := slices.DeleteFunc(values, func(v float64) bool { return v == 0 })
	if math.Abs(float64(len(kept))-500) > 60 || slices.Min(kept) != 2 || slices.Max(kept) != 2 {
		t.Errorf("%d of 1000 are kept, from %g to %g", len(kept), slices.Min(kept), slices.Max(kept))
	}
}
