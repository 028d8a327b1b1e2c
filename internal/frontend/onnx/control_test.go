package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// body is that of a Loop, whose turn is i, whose condition is go and whose one state is v.
func body(results string, nodes ...[]byte) []byte {
	return graphAttr("body", input("i", onnx.TypeInt64), input("go", onnx.TypeBool), input("v", onnx.TypeFloat), outputs(results), slices.Concat(nodes...))
}

func branches(then, otherwise string) []byte {
	return slices.Concat(graphAttr("then_branch", node("a = "+then), outputs("a")), graphAttr("else_branch", node("b = "+otherwise), outputs("b")))
}

func integer(v int64) array.Array { return array.Of([]int64{v}) }

// A controlCase is a model with its inputs and results. Its stages do not grow with its turns, nor depend on its inputs' values.
type controlCase struct {
	graph [][]byte
	given inputs
	want  [][]float64
}

func controlCases() map[string]controlCase {
	x, yes := input("x", onnx.TypeFloat, 1), initializer("yes", onnx.TypeBool, nil, raw(true))
	summing := body("go w", node("row = Gather rows i"), node("w = Add v row"))
	cases := map[string]controlCase{
		"long": {
			[][]byte{x, yes, input("rows", onnx.TypeFloat, 2000, 1), outputs("y"), ints("turns", 2000), node("y = Loop turns yes x", summing)},
			inputs{"x": vector(5), "rows": counting(2000, 1)}, [][]float64{{5 + 1000*1999}},
		},
		"late producer": {
			[][]byte{x, outputs("y z"), ints("turns", 3), node("y = Loop turns _ x", body("go w", node("w = Add v z"))), node("z = Neg x")},
			inputs{"x": vector(5)}, [][]float64{{-10}, {-5}},
		},
		"no turn": {
			[][]byte{x, outputs("y all"), ints("turns", 0), node("y all = Loop turns _ x", body("go w w", node("w = Neg v")))},
			inputs{"x": vector(5)}, [][]float64{{5}, {}},
		},
		"condition on the turn": {
			[][]byte{x, yes, outputs("y all"), ints("two", 2), node("y all = Loop _ yes x", body("more w v", node("w = Add v v"), node("more = Less i two")))},
			inputs{"x": vector(5)}, [][]float64{{40}, {5, 10, 20}},
		},
		"scan backwards": {
			[][]byte{x, input("rows", onnx.TypeFloat, 1, 3), outputs("y all"), node("y all = Scan x rows", intAttr("num_scan_inputs", 1),
				intsAttr("scan_input_axes", 1), intsAttr("scan_input_directions", 1), intsAttr("scan_output_axes", -1), intsAttr("scan_output_directions", 1),
				graphAttr("body", input("v", onnx.TypeFloat), input("row", onnx.TypeFloat), node("w = Add v row"), outputs("w w")))},
			inputs{"x": vector(5), "rows": counting(1, 3)}, [][]float64{{8}, {8, 8, 7}},
		},
	}
	for _, turns := range []int{0, 1, 3} { // The turns that are not taken would read past the rows.
		cases[fmt.Sprint("count ", turns)] = controlCase{
			[][]byte{x, input("turns", onnx.TypeInt64), floats("rows", 1, 2, 4), outputs("y"), node("y = Loop turns _ x", summing)},
			inputs{"x": vector(5), "turns": integer(int64(turns))}, [][]float64{{4 + math.Exp2(float64(turns))}},
		}
	}
	for start, end := range map[float64]float64{3: 192, 60: 120, 101: 101} {
		cases[fmt.Sprint("while ", start)] = controlCase{
			[][]byte{x, outputs("y"), floats("limit", 100), ints("turns", math.MaxInt64), node("low = Less x limit"),
				node("y = Loop turns low x", body("more w", node("w = Add v v"), node("more = Less w limit")))},
			inputs{"x": vector(start)}, [][]float64{{end}},
		}
	}
	for index, want := range map[int64]float64{1: 8, 9: -5} { // The branch that is not taken would read past the table.
		cases[fmt.Sprint("if ", index)] = controlCase{
			[][]byte{x, input("k", onnx.TypeInt64, 1), outputs("y"), floats("table", 7, 8), ints("two", 2), node("fits = Less k two"),
				node("y = If fits", branches("Gather table k", "Neg x"))},
			inputs{"x": vector(5), "k": array.Of([]int64{index}, 1)}, [][]float64{{want}},
		}
	}
	return cases
}

func TestControlFlow(t *testing.T) { runControlCases(t, controlCases()) }

// runControlCases holds the evaluator and compiled code to each case's results.
func runControlCases(t *testing.T, cases map[string]controlCase) {
	var trials []*trial
	var wanted [][][]float64
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			tr := wantOutputs(t, parse(t, model(17, c.graph...)), c.given, c.want...)
			if stages := len(tr.graph.Program.Stages); stages > 60 || len(tr.graph.Specialised) > 0 {
				t.Errorf("%d stages, specialised on %v", stages, tr.graph.Specialised)
			}
			tr.name, trials, wanted = name, append(trials, tr), append(wanted, c.want)
		})
	}
	for k, got := range compiled(t, trials) {
		if !slices.EqualFunc(got, wanted[k], slices.Equal) {
			t.Errorf("%s: compiled, it gives %v, want %v", trials[k].name, got, wanted[k])
		}
	}
}

func TestLoopThatOutrunsItsBound(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 1), input("turns", onnx.TypeInt64), outputs("y"), node("y = Loop turns _ x", body("go w", node("w = Neg v")))))
	wantOutputs(t, m, inputs{"x": vector(1), "turns": integer(1 << 14)}, []float64{1})
	tr, err := newTrial(m, inputs{"x": vector(1), "turns": integer(1 << 20)})
	if err == nil {
		_, err = tr.evaluate()
	}
	testenv.WantError(t, err, "number of turns", "out of range")
}

func TestLoopsThatAreUnrolled(t *testing.T) {
	inner := graphAttr("body", input("j", onnx.TypeInt64), input("on", onnx.TypeBool), input("u", onnx.TypeFloat), node("twice = Add u u"), outputs("on twice"))
	for name, c := range map[string]struct {
		node []byte
		want []float64
	}{
		"growing": {node("w = Concat v x", intAttr("axis", 0)), []float64{3, 3, 3}},
		"nested":  {node("w = Loop turns _ v", inner), []float64{48}},
	} {
		t.Run(name, func(t *testing.T) {
			m := parse(t, model(17, input("x", onnx.TypeFloat, 1), outputs("y"), ints("turns", 2), node("y = Loop turns _ x", body("go w", c.node))))
			wantOutputs(t, m, inputs{"x": vector(3)}, c.want)
		})
	}
}

func TestBranchNotTakenGivesNoGradient(t *testing.T) {
	content := model(17, input("x", onnx.TypeFloat, 1), outputs("y"), floats("zero", 0), node("positive = Less zero x"), node("y = If positive", branches("Sqrt x", "Neg x")))
	tr := imported(t, content, vector(-4), true)
	for x := range tr.values {
		if x.Role() != ir.Input {
			continue
		}
		if err := judge.Gradients(tr.graph.Program, tr.graph.Outputs[0].Tensor, []*ir.Tensor{x}, judge.Values{"x": vector(-4), "zero": vector(0)}); err != nil {
			t.Error(err)
		}
	}
}
