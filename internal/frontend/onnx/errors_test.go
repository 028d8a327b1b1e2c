package onnx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/judge/testenv"
)

// xToY is a model from a 2 x 3 matrix x to y.
func xToY(opset int, graph ...[]byte) []byte {
	return model(opset, input("x", onnx.TypeFloat, 2, 3), outputs("y"), slices.Concat(graph...))
}

// function defines local:name, from x to y, as a field of a model.
func function(name string, nodes ...[]byte) []byte {
	fields := slices.Concat(words(1, name), words(10, "local"), words(4, "x"), words(5, "y"), nested(9, numbers(2, 17)))
	for _, n := range nodes {
		fields = append(fields, nested(7, n)...)
	}
	return nested(25, fields)
}

// doubling defines functions f, ff, fff and so on, each of which calls the next twice.
func doubling(depth int) (functions []byte) {
	name := "f"
	for range depth {
		functions = append(functions, function(name, nodeFields("h = local:f"+name+" x"), nodeFields("y = local:f"+name+" h"))...)
		name += "f"
	}
	return append(functions, function(name, nodeFields("y = Identity x"))...)
}

func nestedIfs(depth int) []byte {
	inner := node("y = Relu x")
	for range depth {
		inner = node("y = If x", graphAttr("then_branch", inner))
	}
	return inner
}

func badModels() map[string]struct {
	content []byte
	want    string
} {
	relu, yes := xToY(17, node("y = Relu x")), initializer("yes", onnx.TypeBool, nil, raw(true))
	return map[string]struct {
		content []byte
		want    string
	}{
		"empty":          {nil, "not an ONNX model: it has no graph"},
		"text":           {[]byte("<!DOCTYPE html><html>404</html>"), "not ONNX"},
		"large file":     {[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "is a Git LFS pointer"},
		"truncated":      {relu[:len(relu)/2], "truncated"},
		"no opset":       {relu[:len(relu)-4], "names no version"},
		"future opset":   {xToY(99, node("y = Relu x")), "opset 99 is not supported"},
		"early operator": {xToY(13, node("y = Gelu x")), `node "y" (Gelu): the operator needs opset 20, but the model has 13`},
		"no outputs":     {model(17, node("y = Relu x")), "the graph has no outputs"},
		"unsupported": {
			xToY(17, node("a = Det x"), node("b = com.example:Twist a"), node("y = Det b")),
			`unsupported operators: Det (2 nodes, first "a"), com.example.Twist (1 node, "b")`,
		},
		"unsupported in a function": {
			append(xToY(17, node("y = local:f x")), function("f", nodeFields("y = Det x"))...), `unsupported operators: Det (1 node, "y")`,
		},
		"unsupported in the branch taken": {
			xToY(17, yes, node("y = If yes", graphAttr("then_branch", node("z = Det x"), outputs("z")), graphAttr("else_branch", outputs("x")))),
			`unsupported operators: Det (1 node, "z")`,
		},
		"one processor's layout": {xToY(17, node("y = com.microsoft.nchwc:ReorderInput x")), "save it again with graph_optimization_level = ORT_ENABLE_EXTENDED"},
		"cycle":                  {xToY(17, node("a = Add x y"), node("y = Relu a")), `the graph has a cycle through "a"`},
		"recursion":              {append(xToY(17, node("y = local:f x")), function("f", nodeFields("y = local:f x"))...), "a function calls itself"},
		"exponential calls":      {append(xToY(17, node("y = local:f x")), doubling(60)...), "once its functions and loops are expanded"},
		"deep graphs":            {xToY(17, nestedIfs(100)), "nested more than 32 deep"},
		"undefined input":        {xToY(17, node("y = Add x z")), `node "y" (Add): nothing defines its input "z"`},
		"undefined output":       {xToY(17, node("z = Relu x")), `nothing defines output "y"`},
		"defined twice":          {xToY(17, node("y = Relu x"), node("y = Neg x")), `value "y" is defined twice`},
		"missing input":          {xToY(17, node("y = Add x")), "its input 1 is missing"},
		"extra input":            {xToY(17, node("y = Relu x x")), "it has 2 inputs, but takes no more than 1"},
		"extra output":           {xToY(17, node("y z = Relu x")), `its output 1, "z", is not supported`},
		"unknown attribute":      {xToY(17, node("y = Relu x", intAttr("leak", 1))), `attribute "leak" is not supported in opset 17`},
		"attribute of before":    {xToY(13, node("y = ReduceSum x", intsAttr("axes", 1))), `attribute "axes" is not supported in opset 13`},
		"attribute's kind":       {xToY(17, node("y = Softmax x", floatAttr("axis", 1))), `attribute "axis" is a float, but must be an integer`},
		"axis":                   {xToY(17, node("y = Softmax x", intAttr("axis", 2))), "axis 2 is out of range for 2 axes"},
		"mixed types":            {xToY(17, ints("k", 1), node("y = Add x k")), "it mixes float32 and int64"},
		"broadcast":              {xToY(17, floats("k", 1, 2), node("y = Add x k")), "cannot be broadcast together"},
		"reshape":                {xToY(17, ints("k", 4, -1), node("y = Reshape x k")), "do not fit shape [4 -1]"},
		"constant index":         {xToY(17, ints("k", 0, 2), node("y = Gather x k")), "index 2 is out of range: it must be from -2 to 1"},
		"huge result":            {xToY(17, ints("k", 1<<30, 1<<15), node("y = ConstantOfShape k")), "more than 2^40 elements"},
		"overflowing result":     {xToY(17, ints("k", math.MaxInt, math.MaxInt), node("y = Tile x k")), "past the limit"},
		"huge shape arithmetic": {
			xToY(17, ints("k", 1<<35), node("a = ConstantOfShape k"), node("y = Expand x a")), "working it out takes more than",
		},
		"endless loop": {
			xToY(17, node("y = Loop _ _ x", graphAttr("body", input("i", onnx.TypeInt64), input("c", onnx.TypeBool), input("v", onnx.TypeFloat), outputs("c v")))),
			"it never ends",
		},
		"huge initializer": {
			xToY(17, initializer("w", onnx.TypeFloat, []int{1 << 20, 1 << 20}, raw[float32](1)), node("y = Relu w")),
			`tensor "w": truncated: shape [1048576 1048576] needs 4398046511104 bytes of data, but there are 4`,
		},
		"string input":        {model(17, input("x", onnx.TypeString, 1), outputs("x")), `input "x": element type string is not supported`},
		"open shape":          {model(17, input("x", onnx.TypeFloat, -1, 3, -2), outputs("x")), `input "x" has the open shape [n 3 ?]: settle it, as in --shape x=1x3xN`},
		"values not given":    {xToY(17, input("k", onnx.TypeInt64, 2), node("y = Reshape x k")), `it depends on the values of input "k", which were not given`},
		"uint64 arithmetic":   {model(17, input("x", onnx.TypeUint64, 1), outputs("y"), node("y = Sub x x")), "a uint64 result is not supported"},
		"external, in memory": {xToY(17, initializer("y", onnx.TypeFloat, nil, external("location", "w.bin"))), "it has external data"},
	}
}

func TestBadModels(t *testing.T) {
	for name, c := range badModels() {
		t.Run(name, func(t *testing.T) {
			m, err := onnx.Parse("model.onnx", c.content)
			if err == nil {
				_, err = m.Lower(frontend.Request{})
			}
			testenv.WantError(t, err, "model.onnx: ", c.want)
		})
	}
}

func TestBadShapes(t *testing.T) {
	m := parse(t, xToY(17, node("y = Relu x")))
	_, err := m.Lower(frontend.Request{Shapes: map[string][]int{"x": {2, 4}}})
	testenv.WantError(t, err, `input "x" has shape [2 4], but the model takes [2 3]`)
	_, err = m.Lower(frontend.Request{Shapes: map[string][]int{"X": {2, 3}}})
	testenv.WantError(t, err, `no input is named "X": the inputs are "x"`)
}

func TestIndicesAreCheckedAtRunTime(t *testing.T) {
	for _, op := range []string{"Gather x k", "GatherElements x k", "ScatterElements x k u", "GatherND x k"} {
		m := parse(t, model(17, floats("x", 1, 2, 3), floats("u", 9), input("k", onnx.TypeInt64, 1), outputs("y"), node("y = "+op)))
		for index, wrong := range map[int64]bool{-4: true, -3: false, 2: false, 3: true} {
			tr, err := newTrial(m, inputs{"k": array.Of([]int64{index}, 1)})
			if err != nil {
				t.Fatal(err)
			}
			if _, err := tr.evaluate(); (err != nil) != wrong || len(tr.graph.Specialised) > 0 {
				t.Errorf("%s at %d: error %v, specialised on %v", op, index, err, tr.graph.Specialised)
			}
		}
	}
}

func TestCacheLengthsAreCheckedAtRunTime(t *testing.T) {
	m := parse(t, model(24, input("x", onnx.TypeFloat, 1, 1, 2, 1), input("filled", onnx.TypeInt64, 1), outputs("y"), node("y = Attention x x x _ _ _ filled")))
	tr, err := newTrial(m, inputs{"x": counting(1, 1, 2, 1), "filled": array.Of([]int64{3}, 1)})
	if err == nil {
		_, err = tr.evaluate()
	}
	testenv.WantError(t, err, "nonpad_kv_seqlen 3 is out of range")
}
