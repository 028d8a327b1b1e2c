package onnx_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// general is a model that is lowered once for ranges of sizes. Its lowering for each fixed size is the judge.
type general struct {
	model   *onnx.Model
	lengths map[string]ir.Shape
	sample  inputs // whose elements are repeated to fill the inputs of a call
	graph   *frontend.Graph
}

var errNotServed = errors.New("a requirement fails")

func (g *general) lower() (err error) {
	g.graph, err = g.model.Lower(frontend.Request{Lengths: g.lengths, Values: g.sample})
	return err
}

// compare runs the model at the sizes that at gives. Where the general program runs, the fixed one must give the same.
func (g *general) compare(at func(*ir.Size) int) error {
	for _, r := range g.graph.Program.Requirements {
		if r.Margin.Given(at).Offset() < 0 {
			return fmt.Errorf("%w: %s", errNotServed, r.What)
		}
	}
	given, tr := maps.Clone(g.sample), &trial{graph: g.graph, values: map[*ir.Tensor][]float64{}}
	for _, t := range g.graph.Inputs {
		a, sample := array.New(t.DType(), t.Lengths().Given(at)...), g.sample[t.Name()]
		for k := range a.Len() {
			a.Set(k, sample.At(k%sample.Len()))
		}
		if t.IsLimited() {
			given[t.Name()] = a
		}
		tr.values[t] = a.Floats()
		for _, size := range t.Sizes() {
			tr.values[size.Tensor()] = []float64{float64(at(size))}
		}
	}
	if err := tr.loadWeights(); err != nil {
		return err
	}
	got, refusal := tr.evaluate()
	fixed, err := newTrial(g.model, given)
	var want [][]float64
	if err == nil {
		want, err = fixed.evaluate()
	}
	switch {
	case refusal != nil && err != nil:
		return fmt.Errorf("%w: %w", errNotServed, err)
	case refusal != nil || err != nil:
		return fmt.Errorf("only one of the general program and the fixed one fails (the general: %t): %w", refusal != nil, errors.Join(refusal, err))
	}
	for i, output := range fixed.graph.Outputs {
		tr.want = append(tr.want, array.FromFloats(output.Tensor.DType(), want[i], fixed.shapeOf(output.Tensor)...))
	}
	return tr.compare(got)
}

// TestOperatorsOnAxesThatVary lets each length in the inputs of each small test model vary in turn.
func TestOperatorsOnAxesThatVary(t *testing.T) {
	served := 0
	for _, path := range modelPaths(t) {
		content, values := smallCase(path)
		var lengths []int
		for _, a := range values {
			lengths = append(lengths, a.Shape...)
		}
		if slices.Sort(lengths); leftOut.MatchString(path) || slices.ContainsFunc(values, func(a array.Array) bool { return a.Len() > 400 }) {
			continue
		}
		for _, length := range slices.Compact(lengths) {
			g := varying(parse(t, content), values, length)
			if length == 0 || g.lower() != nil {
				continue
			}
			for _, size := range []int{0, 1, length, length + 1, length + 4} {
				if err := g.compare(func(*ir.Size) int { return size }); err == nil {
					served++
				} else if !errors.Is(err, errNotServed) && size > 0 {
					t.Errorf("%s, with %d for %d: %v", filepath.Base(filepath.Dir(path)), size, length, err)
				}
			}
		}
	}
	if t.Logf("%d calls are served", served); served < 6000 {
		t.Errorf("only %d calls are served", served)
	}
}

// varying has one size stand for every axis of the given length.
func varying(m *onnx.Model, values []array.Array, length int) *general {
	m.OpenShapes()
	g, size := &general{model: m, lengths: map[string]ir.Shape{}, sample: inputs{}}, ir.NewSize("n", 0, length+4, length)
	for i, input := range m.Inputs() {
		shape := ir.Dims(values[i].Shape...)
		for d := range shape {
			if shape[d].Offset() == length {
				shape[d] = size
			}
		}
		g.lengths[input.Name], g.sample[input.Name] = shape, values[i]
	}
	return g
}

// Each graph takes x [rows, columns, 4], and is what exporters write. It must serve every size, with no count.
func TestShapeArithmeticOnSizes(t *testing.T) {
	axis := func(d int) []byte { return intAttr("axis", d) }
	to := func(elem onnx.DataType) []byte { return intAttr("to", int(elem)) }
	for name, nodes := range map[string][][]byte{
		"merged and split": {node("flat = Concat rest four", axis(0)), node("m = Reshape x flat"), node("h = Sin m"), node("y = Reshape h shape")},
		"product":          {node("all = Mul rows columns"), node("target = Concat all rest", axis(0)), node("y = Reshape x target")},
		"expanded": {node("asked = Concat rows rest columns four", axis(0)), node("free = Equal asked rest"), node("target = Where free one asked"),
			node("h = Unsqueeze x one"), node("y = Expand h target")},
		"table":     {floats("table", 1, 2, 3, 4, 5, 6, 7, 8, 9), node("some = Slice table zero columns"), node("h = Unsqueeze some one"), node("y = Add x h")},
		"last rows": {node("back = Neg rows"), node("y = Slice x back top one")},
		"halves": {floats("half", 0.5), node("f = Cast columns", to(onnx.TypeFloat)), node("g = Mul f half"), node("up = Ceil g"),
			node("end = Cast up", to(onnx.TypeInt64)), node("y = Slice x zero end one")},
		"mean":    {node("sum = ReduceSum x one"), node("f = Cast columns", to(onnx.TypeFloat)), node("y = Div sum f")},
		"counted": {node("end = Add rows columns"), node("places = Range rows end one"), node("h = ConstantOfShape end"), node("y = Gather h places")},
		"causal":  {node("square = Concat rows columns", axis(0)), node("h = Expand one square"), node("k = Sub columns rows"), node("y = Trilu h k")},
		"padded to windows": {node("over = Mod columns four"), node("short = Sub four over"), node("more = Mod short four"),
			node("pads = Concat zero zero zero zero more zero", axis(0)), node("h = Pad x pads"), node("target = Concat rows rest four four", axis(0)), node("y = Reshape h target")},
		"same padding": {node("h = Transpose x", intsAttr("perm", 0, 2, 1)),
			node("y = MaxPool h", intsAttr("kernel_shape", 3), intsAttr("strides", 2), stringAttr("auto_pad", "SAME_LOWER"))},
		"loop": {node("y = Loop columns _ x", body("go w", node("row = Gather x i", axis(1)), node("h = Unsqueeze row one"), node("w = Add v h")))},
	} {
		t.Run(name, func(t *testing.T) {
			rows, columns := ir.NewSize("r", 1, 3, 2), ir.NewSize("c", 1, 9, 5)
			g := &general{model: sized(t, nodes...), lengths: map[string]ir.Shape{"x": {rows, columns, ir.Fixed(4)}}, sample: inputs{"x": counting(3, 9, 4)}}
			if err := g.lower(); err != nil {
				t.Fatal(err)
			}
			if slices.ContainsFunc(g.graph.Program.Stages, isCount) {
				t.Errorf("a size is counted:\n%s", g.graph.Program)
			}
			for k := range 27 {
				if err := g.compare(func(s *ir.Size) int { return map[string]int{"r": 1 + k/9, "c": 1 + k%9}[s.Name()] }); err != nil {
					t.Errorf("at %d x %d: %v", 1+k/9, 1+k%9, err)
				}
			}
		})
	}
}

func sized(t *testing.T, nodes ...[]byte) *onnx.Model {
	t.Helper()
	return parse(t, model(17, input("x", onnx.TypeFloat, -1, -2, 4), outputs("y"), ints("zero", 0), ints("one", 1), ints("four", 4), ints("rest", -1), ints("top", 1<<62),
		node("shape = Shape x"), node("rows = Gather shape zero"), node("columns = Gather shape one"), slices.Concat(nodes...)))
}

func TestWhatCannotBeGeneralSaysWhy(t *testing.T) {
	for want, nodes := range map[string][][]byte{
		`"items" (SplitToSequence) needs a fixed length`:        {node("items = SplitToSequence x"), node("y = SequenceAt items zero")},
		`"y" (ReduceSum) needs a constant for its input "rows"`: {node("y = ReduceSum x rows")},
	} {
		_, err := sized(t, nodes...).Lower(frontend.Request{Lengths: map[string]ir.Shape{"x": {ir.NewSize("r", 1, 2, 2), ir.Fixed(3), ir.Fixed(4)}}})
		if testenv.WantError(t, err, want); !errors.As(err, new(*frontend.FixedError)) {
			t.Errorf("%v is no FixedError", err)
		}
	}
}

func TestBranchOnASizeBecomesARequirement(t *testing.T) {
	g := &general{
		model:   sized(t, node("single = Equal rows one"), node("y = If single", branches("Squeeze x zero", "Neg x"))),
		lengths: map[string]ir.Shape{"x": {ir.NewSize("r", 1, 5, 3), ir.Fixed(3), ir.Fixed(4)}}, sample: inputs{"x": counting(5, 3, 4)},
	}
	if err := g.lower(); err != nil {
		t.Fatal(err)
	}
	for rows := 1; rows <= 5; rows++ {
		if err := g.compare(func(*ir.Size) int { return rows }); (rows == 1) != errors.Is(err, errNotServed) || rows > 1 && err != nil {
			t.Errorf("at %d rows: %v", rows, err)
		}
	}
}
