package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
)

func TestACastToSixteenBitsRounds(t *testing.T) {
	infinity := math.Inf(1)
	x := []float32{1 + 0x1p-11, 1 + 0x3p-11, -1 - 0x3p-8, 65519, 65520, 0x3p-25, 0x1.ffp127, float32(-infinity)}
	m := parse(t, model(17, input("x", onnx.TypeFloat, len(x)), outputs("half brain"),
		node("half = Cast x", intAttr("to", int(onnx.TypeFloat16))), node("brain = Cast x", intAttr("to", int(onnx.TypeBFloat16)))))
	want := [][]float64{
		{1, 1 + 0x1p-9, -1 - 0x3p-8, 65504, infinity, 0x1p-23, infinity, -infinity},
		{1, 1, -1 - 0x1p-6, 65536, 65536, 0x3p-25, infinity, -infinity},
	}
	tr, err := newTrial(m, inputs{"x": array.Of(x, len(x))})
	if err != nil {
		t.Fatal(err)
	}
	for name, run := range map[string]runner{"evaluated": evaluated, "compiled": compiled} {
		if got := run(t, []*trial{tr})[0]; !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: %v, want %v", name, got, want)
		}
	}
}
