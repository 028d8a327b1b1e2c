package onnx_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestImportAtAnotherBatch(t *testing.T) {
	for _, target := range [][]int{{1, -1}, {1, 4}, {-1, 4}, {0, 4}} {
		content := model(17, input("x", onnx.TypeFloat, 1, 2, 2), outputs("y"), ints("target", target...), node("y = Reshape x target"))
		if shape := imported(t, content, counting(3, 2, 2), false).graph.Outputs[0].Tensor.Shape(); !slices.Equal(shape, []int{3, 4}) {
			t.Errorf("reshaping to %v gives %v", target, shape)
		}
	}
	mixing := parse(t, model(17, input("x", onnx.TypeFloat, 2, 2), outputs("y"), ints("target", 4), node("y = Reshape x target")))
	_, err := tryImport(mixing, counting(3, 2), false)
	testenv.WantError(t, err, "do not fit shape [4]", "made for a batch of 2, not 3")
}

// Each model has the file's batch in its nodes, and must give an item what it gives it in a batch of that size.
func TestImportInParts(t *testing.T) {
	for _, size := range []int{1, 2} {
		for name, nodes := range map[string][][]byte{
			"token": {initializer("token", onnx.TypeFloat, []int{size, 1, 2}, raw(slices.Repeat([]float32{7, 8}, size)...)),
				node("y = Concat token h", intAttr("axis", 1))},
			"ordered": {ints("axis", 0), ints("k", 2), node("sums = CumSum rows axis"), node("top at = TopK sums k", intAttr("axis", 1)),
				node("y = Reshape top back")},
			"padded": {ints("pads", 1, 0, -1, 0), floats("fill", 9), node("moved = Pad rows pads fill"), node("y = Reshape moved back")},
			"scattered": {node("at = ArgMax h", intAttr("axis", 1)), node("top = ReduceMin h", intsAttr("axes", 1)),
				node("y = ScatterElements h at top", intAttr("axis", 1))},
			"recurrent": {initializer("w", onnx.TypeFloat, []int{1, 2, 2}, raw[float32](0.1, -0.2, 0.3, 0.4)),
				node("steps = Transpose h", intsAttr("perm", 1, 0, 2)), node("_ last = RNN steps w w"), node("y = Transpose last", intsAttr("perm", 1, 0, 2))},
			"scalar": {node("total = ReduceSum h", intAttr("keepdims", 0)), node("y = Mul h total")},
		} {
			content := model(17, input("x", onnx.TypeFloat, size, 3, 2), outputs("y"), ints("flat", 3*size, 2), ints("back", size, 3, 2),
				node("waves = Sin x"), node("rows = Reshape waves flat"), node("h = Reshape rows back"), slices.Concat(nodes...))
			x := counting(5, 3, 2)
			var want []float64
			filled := slices.Concat(x.Floats(), x.Floats()[:6*(size-1)])
			for part := range slices.Chunk(filled, 6*size) {
				got, err := imported(t, content, array.FromFloats(ir.F32, part, size, 3, 2), false).evaluate()
				if err != nil {
					t.Fatal(err)
				}
				want = append(want, got[0]...)
			}
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				imported(t, content, x, false).wantOutputs(t, want[:len(want)/(len(filled)/6)*5])
			})
		}
	}
}

// These would lower at the new batch with no error, and with outputs of the right shape.
func TestImportKeepsItemsApart(t *testing.T) {
	for name, nodes := range map[string][][]byte{
		"all axes": {node("total = ReduceSum x", intAttr("keepdims", 0))},
		"free size": {ints("flat", -1, 2), ints("back", 1, -1), ints("axis", 1),
			node("rows = Reshape x flat"), node("line = Reshape rows back"), node("total = ReduceSum line axis")},
	} {
		t.Run(name, func(t *testing.T) {
			content := model(17, input("x", onnx.TypeFloat, 1, 2, 2), outputs("y"), slices.Concat(nodes...), node("y = Add x total"))
			imported(t, content, counting(2, 2, 2), false).wantOutputs(t, []float64{6, 7, 8, 9, 26, 27, 28, 29})
		})
	}
}

func TestImportAfterAnotherLayer(t *testing.T) {
	b := ir.NewBuilder(&ir.Program{}, ir.F32)
	x := b.Map("earlier", ir.Dims(3, 2), func([]ir.Index) *ir.Expr { return ir.Const(ir.F32, 1) })
	m := parse(t, model(17, input("x", onnx.TypeFloat, 1, 2), outputs("y"), node("y = Relu x")))
	if got, _, err := m.Import(b, []*ir.Tensor{x}, false); err != nil || !slices.Equal(got[0].Tensor.Shape(), x.Shape()) {
		t.Errorf("got %v and the error %v", got, err)
	}
}

// Ranks that share a batch rely on this to draw what one process would.
func TestPartsDrawInTheOrderOfTheirItems(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1, 3), outputs("y"), node("y = RandomUniform", intsAttr("shape", 1, 3)))
	few, more := imported(t, content, counting(2, 3), false).drawn(t), imported(t, content, counting(5, 3), false).drawn(t)
	if !slices.Equal(few, more[:len(few)]) {
		t.Errorf("two items draw %v, but the first two of five %v", few, more[:len(few)])
	}
}

func TestStatisticsAreNotTakenFromParts(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 8, 1), outputs("y"), floats("scale", 2), floats("bias", 1), floats("mean", 10), floats("var", 4),
		node("h = BatchNormalization x scale bias mean var", intAttr("training_mode", 1)),
		initializer("rows", onnx.TypeFloat, []int{8, 1}, raw(make([]float32, 8)...)), node("y = Add h rows")))
	_, err := tryImport(m, counting(16, 1), true)
	testenv.WantError(t, err, "made for a batch of 8, not 16", "dynamic first axis")
	if _, err := tryImport(m, counting(16, 1), false); err != nil {
		t.Error(err)
	}
}

func TestStatisticsDoNotHideThatItemsMix(t *testing.T) {
	normalised := func(nodes ...[]byte) []byte {
		return model(17, input("x", onnx.TypeFloat, 1, 1, 2), outputs("y"), floats("scale", 2), floats("bias", 1), floats("mean", 10), floats("var", 4),
			node("h = BatchNormalization x scale bias mean var", intAttr("training_mode", 1)), slices.Concat(nodes...))
	}
	mixing := normalised(node("total = ReduceSum h", intAttr("keepdims", 0)), node("y = Add h total"))
	_, err := tryImport(parse(t, mixing), counting(4, 1, 2), true)
	testenv.WantError(t, err, "stay apart", "dynamic first axis")
	if _, err := tryImport(parse(t, normalised(node("y = Relu h"))), counting(4, 1, 2), true); err != nil {
		t.Error(err)
	}
}

func TestOutputThatMissesTheBatch(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 4, 1), outputs("y fixed"), floats("scale", 2), floats("bias", 1), floats("mean", 10), floats("var", 4),
		node("y = BatchNormalization x scale bias mean var", intAttr("training_mode", 1)), floats("fixed", 1, 2, 3, 4)))
	_, err := tryImport(m, counting(6, 1), true)
	testenv.WantError(t, err, `output "fixed" would have shape [4] in place of [6]`)
}
