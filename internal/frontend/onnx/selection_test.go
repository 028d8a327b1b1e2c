package onnx_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
)

func countedCases() map[string]controlCase {
	x, k := input("x", onnx.TypeFloat, 5), input("k", onnx.TypeInt64, 1)
	positive := slices.Concat(floats("zero", 0), node("mask = Greater x zero"), node("some = Compress x mask"))
	some, none, index := vector(-1, 4, 2, -3, 4), vector(-1, -1, -1, -1, -1), func(k int64) array.Array { return array.Of([]int64{k}, 1) }
	mean := [][]byte{x, positive, outputs("y n"), node("n = Size some"), node("sum = ReduceSum some"), node("f = CastLike n x"), node("y = Add sum f")}
	best := [][]byte{x, positive, outputs("y at"), ints("two", 2), node("n = Shape some"), node("most = Min n two"), node("y at = TopK some most")}
	guarded := [][]byte{x, positive, outputs("y"), ints("none", 0), initializer("empty", onnx.TypeFloat, []int{0}), node("n = Shape some"), node("nothing = Equal n none"),
		node("y = If nothing", branches("Identity empty", "Softmax some"))}
	stretched := [][]byte{x, k, outputs("y"), ints("top", 5), node("tail = Slice x k top"), node("y = Add x tail")}
	return map[string]controlCase{
		"sum": {mean, inputs{"x": some}, [][]float64{{13}, {3}}}, "sum of none": {mean, inputs{"x": none}, [][]float64{{0}, {0}}},
		"best": {best, inputs{"x": some}, [][]float64{{4, 4}, {0, 2}}}, "best of none": {best, inputs{"x": none}, [][]float64{{}, {}}},
		"branch": {guarded, inputs{"x": vector(1, 0, 0, 1, 0)}, [][]float64{{0.5, 0.5}}}, "empty branch": {guarded, inputs{"x": none}, [][]float64{{}}},
		"stretched":     {stretched, inputs{"x": some, "k": index(-1)}, [][]float64{{3, 8, 6, 1, 8}}},
		"not stretched": {stretched, inputs{"x": some, "k": index(0)}, [][]float64{{-2, 8, 4, -6, 8}}},
		"given k":       {[][]byte{x, k, outputs("y"), node("y = TopK x k")}, inputs{"x": some, "k": index(3)}, [][]float64{{4, 4, 2}}},
		"joined": {
			[][]byte{x, positive, outputs("y"), node("a = Unique x"), node("b = Unique some"), node("c = TopK x k"), k, node("y = Concat some a b c", intAttr("axis", 0))},
			inputs{"x": some, "k": index(1)}, [][]float64{{4, 2, 4, -3, -1, 2, 4, 2, 4, 4}},
		},
		"range to a sum": {
			[][]byte{x, positive, outputs("y"), ints("from", 0), ints("by", 1), node("flags = Cast mask", intAttr("to", int(onnx.TypeInt64))), node("n = ReduceSum flags"), node("y = Range from n by")},
			inputs{"x": some}, [][]float64{{0, 1, 2}},
		},
		"history": {
			[][]byte{input("x", onnx.TypeFloat, 1), outputs("y all"), floats("limit", 20), node("low = Less x limit"),
				node("y all = Loop _ low x", body("more w w", node("w = Add v v"), node("more = Less w limit")))},
			inputs{"x": vector(3)}, [][]float64{{24}, {6, 12, 24}},
		},
	}
}

func TestCountsFromData(t *testing.T) { runControlCases(t, countedCases()) }

func TestValuesServeWhereACountCannot(t *testing.T) {
	m := parse(t, model(17, input("x", onnx.TypeFloat, 3), outputs("y"), node("some = NonZero x"), node("y = Squeeze some")))
	if tr := wantOutputs(t, m, inputs{"x": vector(0, 0, 7)}, []float64{2}); tr.graph.Outputs[0].Tensor.Rank() != 0 || len(tr.graph.Specialised) != 1 {
		t.Errorf("shape %v, specialised on %v", tr.graph.Outputs[0].Tensor.Lengths(), tr.graph.Specialised)
	}
}

// suppress is NonMaxSuppression for one item and class, whose boxes have their low corners first.
func suppress(boxes, scores []float64, most int, least float64) (kept []int) {
	area := func(b []float64) float64 { return max(b[2]-b[0], 0) * max(b[3]-b[1], 0) }
	order := make([]int, len(scores))
	for k := range order {
		order[k] = k
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	for _, k := range order {
		if len(kept) < most && scores[k] > least && !slices.ContainsFunc(kept, func(j int) bool {
			a, b := boxes[4*k:], boxes[4*j:]
			shared := area([]float64{max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])})
			return shared/(area(a)+area(b)-shared) > 0.25
		}) {
			kept = append(kept, k)
		}
	}
	return kept
}

func suppressionCases() map[string]controlCase {
	const items, classes, count = 2, 3, 40
	random, cases := rand.New(rand.NewPCG(4, 3)), map[string]controlCase{}
	var boxes, scores []float64
	for range items * count {
		x, y := float64(random.IntN(12)), float64(random.IntN(12))
		boxes = append(boxes, x, y, x+float64(random.IntN(8)), y+float64(random.IntN(8)))
	}
	for range items * classes * count {
		scores = append(scores, float64(random.IntN(16))/16)
	}
	for _, c := range []struct {
		most  int
		least float32
	}{{6, 0.5}, {6, 0.875}, {12, -1}, {1 << 62, 0.25}, {1 << 62, 1}} {
		var want []float64
		for row := range items * classes {
			for _, k := range suppress(boxes[row/classes*count*4:], scores[row*count:][:count], c.most, float64(c.least)) {
				want = append(want, float64(row/classes), float64(row%classes), float64(k))
			}
		}
		cases[fmt.Sprint("suppress ", c)] = controlCase{
			[][]byte{input("boxes", onnx.TypeFloat, items, count, 4), input("scores", onnx.TypeFloat, items, classes, count), outputs("y"),
				ints("most", c.most), floats("overlap", 0.25), floats("least", c.least), node("y = NonMaxSuppression boxes scores most overlap least")},
			inputs{"boxes": array.FromFloats(ir.F32, boxes, items, count, 4), "scores": array.FromFloats(ir.F32, scores, items, classes, count)}, [][]float64{want},
		}
	}
	return cases
}

func TestSuppression(t *testing.T) { runControlCases(t, suppressionCases()) }
