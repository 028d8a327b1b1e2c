package onnx_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

func tryImport(m *onnx.Model, x array.Array, training bool) (*trial, error) {
	b, in := ir.NewBuilder(&ir.Program{}, ir.F32), ir.NewTensor(ir.Input, "x", x.DType, x.Shape...)
	b.SetLayer("backbone")
	outputs, params, err := m.Import(b, []*ir.Tensor{in}, training)
	if err != nil {
		return nil, err
	}
	g := &frontend.Graph{Program: b.Program(), Outputs: outputs, Params: params}
	return &trial{graph: g, values: map[*ir.Tensor][]float64{in: x.Floats()}}, g.Program.Verify()
}

func imported(t *testing.T, content []byte, x array.Array, training bool) *trial {
	t.Helper()
	tr, err := tryImport(parse(t, content), x, training)
	if err == nil {
		err = tr.loadWeights()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range tr.graph.Program.Stages {
		if s.Layer != "backbone" {
			t.Errorf("a stage is in layer %q", s.Layer)
		}
	}
	return tr
}

func (tr *trial) wantParams(t *testing.T, trained map[string]bool) {
	t.Helper()
	got := map[string]bool{}
	for _, p := range tr.graph.Params {
		got[p.Tensor.Name()] = p.Trained
	}
	if !maps.Equal(got, trained) || len(tr.graph.Params) != len(trained) {
		t.Errorf("%d parameters, trained as in %v; want %v", len(tr.graph.Params), got, trained)
	}
}

func (tr *trial) wantUpdates(t *testing.T, want map[string]float64) {
	t.Helper()
	got := map[string]float64{}
	for _, u := range tr.graph.Program.Updates {
		values, err := tr.evaluator().Values(u.Value)
		if err != nil {
			t.Fatal(err)
		}
		got[u.Target.Name()] = values[0]
	}
	if !maps.EqualFunc(got, want, isClose) {
		t.Errorf("updates %v, want %v", got, want)
	}
}

func normalising(nodes ...string) []byte {
	graph := slices.Concat(input("x", onnx.TypeFloat, 8, 1), outputs("y"), floats("scale", 2), floats("bias", 1), floats("mean", 10), floats("var", 4))
	for _, text := range nodes {
		graph = append(graph, node(text, intAttr("training_mode", 1), floatAttr("momentum", 0.5), floatAttr("epsilon", 0))...)
	}
	return model(17, graph)
}

func TestImportedBatchNormalization(t *testing.T) {
	content, x := normalising("y m v = BatchNormalization x scale bias mean var"), array.Of([]float32{0, 6}, 2, 1)
	training := imported(t, content, x, true)
	training.wantOutputs(t, []float64{-1, 3})
	training.wantUpdates(t, map[string]float64{"mean": (10 + 3) / 2.0, "var": (4 + 18) / 2.0})
	training.wantParams(t, map[string]bool{"scale": true, "bias": true, "mean": false, "var": false})
	inference := imported(t, content, x, false)
	inference.wantOutputs(t, []float64{-9, -3})
	inference.wantUpdates(t, nil)
}

func TestSharedStatisticsMoveTwice(t *testing.T) {
	content := normalising("h = BatchNormalization x scale bias mean var", "y = BatchNormalization h scale bias mean var")
	imported(t, content, array.Of([]float32{0, 6}, 2, 1), true).wantUpdates(t, map[string]float64{"mean": (6.5 + 1) / 2, "var": (11 + 8) / 2.0})
}

func TestWhichInitializersAreTrained(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1, 1), outputs("y"),
		floats("w", 3), floats("unused", 1), floats("exponent", 2), floats("scales", 1, 2),
		node("alias = Identity w"), node("a = Mul x w"), node("b = Add a alias"), node("c = Pow b exponent"), node("y = Resize c _ scales"))
	tr := imported(t, content, array.Of([]float32{1}, 1, 1), true)
	tr.wantOutputs(t, []float64{36, 36})
	tr.wantParams(t, map[string]bool{"w": true})
}

func TestAMaskIsNotTrained(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1, 2), outputs("y"), floats("mask", 0, float32(math.Inf(-1))), floats("w", 1, 2), node("y = Sum x mask w"))
	imported(t, content, counting(1, 2), true).wantParams(t, map[string]bool{"mask": false, "w": true})
}

func TestImportErrors(t *testing.T) {
	m := parse(t, xToY(17, node("y = Relu x")))
	_, err := tryImport(m, counting(5, 4), false)
	testenv.WantError(t, err, `model.onnx: input "x" has shape [5 4], but the model takes [2 3]`)
	_, _, err = m.Import(ir.NewBuilder(&ir.Program{}, ir.F32), nil, false)
	testenv.WantError(t, err, `the model takes 1 inputs ("x"), but is given 0`)
	_, err = tryImport(parse(t, model(17, input("x", onnx.TypeInt64, 1), outputs("x"))), counting(1), false)
	testenv.WantError(t, err, `input "x" is float32, but the model takes int64`)
}
