package onnx_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestACutLeavesOutWhatIsNotNeeded(t *testing.T) {
	const float, boolean = 1, 9
	branch := func(name string) []byte { return graphAttr(name, node("inner = Neg a"), nested(12, words(1, "inner"))) }
	files := fstest.MapFS{"m.onnx": {Data: model(17,
		input("x", float, -1, 2), input("c", boolean), input("late", float, -2, -2), node("a = Relu x"),
		node("b = If c", branch("then_branch"), branch("else_branch")), node("y = Unheard b late"), nested(12, words(1, "y")))}}
	_, err := onnx.OpenIn(files, "m.onnx")
	testenv.WantError(t, err, "Unheard")
	_, err = onnx.OpenIn(files, "m.onnx", "B")
	testenv.WantError(t, err, "m.onnx", `no node computes a value "B"`, `did you mean "b"`)
	m, err := onnx.OpenIn(files, "m.onnx", "b")
	if err != nil {
		t.Fatal(err)
	}
	x := m.Inputs()[0]
	if got := fmt.Sprintln(x.Name, x.DType, x.Shape, x.Axes, len(m.Inputs()), m.Outline().Operators); got != "x float32 [-1 2] [n ] 2 map[If:1 Neg:2 Relu:1]\n" {
		t.Error(got)
	}
	if m, err = onnx.OpenIn(files, "m.onnx", "a"); err != nil {
		t.Fatal(err)
	}
	if g, err := m.Lower(frontend.Request{Float: ir.F32}); err != nil || len(g.Inputs) != 1 || g.Outputs[0].Name != "a" {
		t.Errorf("got %v, %v", g, err)
	}
}
