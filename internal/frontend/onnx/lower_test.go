package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
)

func counting(shape ...int) array.Array {
	a := array.New(ir.F32, shape...)
	for i := range a.Len() {
		a.Set(i, float64(i))
	}
	return a
}

func TestShapeArithmeticLeavesNoStages(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, -1, 2, 3), outputs("y"), ints("first", 0), ints("two", 2), ints("rest", -1),
		node("shape = Shape x"), node("n = Gather shape first"), node("rows = Mul n two"),
		node("target = Concat rows rest", intAttr("axis", 0)), node("y = Reshape x target")))
	g, err := m.Lower(frontend.Request{Batch: 5})
	if err != nil {
		t.Fatal(err)
	}
	if shape := g.Outputs[0].Tensor.Shape(); !slices.Equal(shape, []int{10, 3}) || len(g.Program.Stages) != 1 || len(g.Specialised) > 0 {
		t.Errorf("shape %v from %d stages, specialised on %v", shape, len(g.Program.Stages), g.Specialised)
	}
}

func TestInt64FoldsExactly(t *testing.T) {
	const odd = 1<<40 + 1
	m := parse(t, model(17, outputs("below wide quotient least"),
		ints("top", math.MaxInt64), ints("one", 1), ints("odd", odd), ints("factor", 1<<20+1),
		node("below = Sub top one"), node("wide = Mul odd factor"), node("quotient = Div below one"),
		node("all = Concat top below", intAttr("axis", 0)), node("least = ReduceMin all")))
	g, err := m.Lower(frontend.Request{})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []int64{math.MaxInt64 - 1, odd * (1<<20 + 1), math.MaxInt64 - 1, math.MaxInt64 - 1} {
		if got := array.View[int64](array.Array{Data: g.Outputs[i].Tensor.Data()}); !slices.Equal(got, []int64{want}) {
			t.Errorf("%s is %v, want %d", g.Outputs[i].Name, got, want)
		}
	}
}

func TestSlicesToTheExtremes(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 4), outputs("tail backwards"),
		ints("top", math.MaxInt64), ints("bottom", math.MinInt64), ints("one", 1), ints("back", -1),
		node("tail = Slice x one top"), node("backwards = Slice x top bottom _ back")))
	wantOutputs(t, m, inputs{"x": counting(4)}, []float64{1, 2, 3}, []float64{3, 2, 1, 0})
}

func TestOnlyInputsThatDecideShapesAreSpecialised(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 1), input("times", onnx.TypeInt64, 1), outputs("y"),
		node("twice = Add times times"), node("y = Expand x twice")))
	tr := wantOutputs(t, m, inputs{"x": vector(7), "times": array.Of([]int64{2}, 1)}, []float64{7, 7, 7, 7})
	if !slices.Equal(tr.graph.Specialised, []string{"times"}) {
		t.Errorf("specialised on %v", tr.graph.Specialised)
	}
}

func TestNamedSizeCarriesOver(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 2, -1), input("mask", onnx.TypeFloat, 1, -1), outputs("y"), node("y = Mul x mask")))
	g, err := m.Lower(frontend.Request{Shapes: map[string][]int{"x": {2, 7}}, Float: ir.F64})
	if err != nil {
		t.Fatal(err)
	}
	if mask := g.Inputs[1]; !slices.Equal(mask.Shape(), []int{1, 7}) || mask.DType() != ir.F64 {
		t.Errorf("the mask is %s %v", mask.DType(), mask.Shape())
	}
}

func TestInitializerListedAsInput(t *testing.T) {
	m := parse(t, model(8, input("w", onnx.TypeFloat, 2), input("x", onnx.TypeFloat, 2), floats("w", 10, 20), outputs("y"), node("y = Add x w")))
	if got := m.Inputs(); len(got) != 1 || got[0].Name != "x" {
		t.Errorf("inputs %v, want only x", got)
	}
	wantOutputs(t, m, inputs{"x": vector(1, 2)}, []float64{11, 22})
}

func TestNodesOutOfOrder(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 2), outputs("y"), node("y = Relu a"), node("a = Neg x")))
	wantOutputs(t, m, inputs{"x": vector(1, -2)}, []float64{0, 2})
}

func TestFunctionsTakeAttributes(t *testing.T) {
	leaky := function("f", nodeFields("y = LeakyRelu x", attribute("alpha", onnx.FloatKind, words(21, "slope"))))
	m := parse(t, append(model(17, input("x", onnx.TypeFloat, 1), outputs("given default"),
		node("given = local:f x", floatAttr("slope", 0.5)), node("default = local:f x")), leaky...))
	tr := wantOutputs(t, m, inputs{"x": vector(-100)}, []float64{-50}, []float64{-1})
	if layers := tr.graph.Layers; len(layers) != 2 || layers[0].Name == layers[1].Name {
		t.Errorf("layers %v, want two with distinct names", layers)
	}
}

func TestBranchNotTakenMayBeUnsupported(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, -1), outputs("y"), ints("two", 2), node("n = Shape x"), node("pair = Equal n two"),
		node("y = If pair", graphAttr("then_branch", node("z = Neg x"), outputs("z")), graphAttr("else_branch", node("z = Det x"), outputs("z")))))
	wantOutputs(t, m, inputs{"x": vector(1, 2)}, []float64{-1, -2})
}

func TestNarrowIntegersWrap(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeInt8, 2), outputs("sum unsigned"),
		node("sum = Add x x"), node("unsigned = Cast x", intAttr("to", int(onnx.TypeUint16)))))
	wantOutputs(t, m, inputs{"x": array.Of([]int32{100, -100}, 2)}, []float64{-56, 56}, []float64{100, 65436})
}

func TestSoftmaxFollowsTheOpset(t *testing.T) {
	for opset, want := range map[int]float64{11: 0.25, 13: 0.5} {
		m := parse(t, model(opset, input("x", onnx.TypeFloat, 1, 2, 2), outputs("y"), node("y = Softmax x", intAttr("axis", 1))))
		wantOutputs(t, m, inputs{"x": array.New(ir.F32, 1, 2, 2)}, slices.Repeat([]float64{want}, 4))
	}
}

func TestLastScatterWins(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 3), outputs("y"), ints("k", 1, -2, 0), floats("u", 7, 8, 9), node("y = ScatterElements x k u")))
	wantOutputs(t, m, inputs{"x": counting(3)}, []float64{9, 8, 2})
}

func TestEinsumOfThree(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 2, 2), outputs("cube trace"),
		node("cube = Einsum x x x", stringAttr("equation", "ij,jk,kl")), node("trace = Einsum x", stringAttr("equation", "ii"))))
	wantOutputs(t, m, inputs{"x": counting(2, 2)}, []float64{6, 11, 22, 39}, []float64{3})
}

func TestSTFTOfASignalWithoutParts(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1, 4), outputs("y"), ints("two", 2), node("y = STFT x two _ two"))
	imported(t, content, array.Of([]float32{1, 2, 5, 3}, 1, 4), false).wantOutputs(t, []float64{3, 0, -1, 0, 8, 0, 2, 0})
}

// In float32, 1 / (2/14) is just below 7.
func TestNearestRoundsAsRuntimesDo(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 14), outputs("y"), ints("sizes", 2),
		node("y = Resize x _ _ sizes", stringAttr("nearest_mode", "floor"), stringAttr("coordinate_transformation_mode", "asymmetric")))
	x := counting(14)
	wantOutputs(t, parse(t, content), inputs{"x": x}, []float64{x.At(0), x.At(6)})
}
