package ensemble_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func TestNamesOrderAndDefaults(t *testing.T) {
	var net ensemble.Net
	net.Input("x", ir.F32, 2)
	net.Add("sum", ensemble.Add{}).From("x", "relu")
	net.Add("", ensemble.ReLU{})
	net.Add("", ensemble.ReLU{})
	net.Add("relu", ensemble.Tanh{}).From("x")
	net.Add("", ensemble.MSELoss{}).From("sum", "x")
	l, err := tryNet(t, &net, frontend.Request{})
	succeed(t, err)
	var got []string
	for _, layer := range l.Layers {
		got = append(got, layer.Name+"<"+strings.Join(layer.From, ","))
	}
	if want := "relu<x sum<x,relu relu_3<sum relu_2<relu_3 mse_loss<sum,x"; strings.Join(got, " ") != want {
		t.Errorf("the layers are %v, want %s", got, want)
	}
	if len(l.Outputs) != 1 || l.Outputs[0].Name != "relu_2" {
		t.Errorf("the outputs are %v, want the last layer that is no loss", l.Outputs)
	}
}

func TestLossIsTheWeightedSumOfMeans(t *testing.T) {
	l := lowerYAML(t, `
inputs: {a: [2], b: [2], label: {shape: [], dtype: int64}}
layers:
  - {type: relu, loss_weight: 10}
  - {type: mse_loss, from: [a, b]}
  - {type: mse_loss, from: [a, b], loss_weight: 0.5}
  - {type: softmax_loss, from: [a, label], loss_weight: 0}
  - {type: accuracy, from: [a, label]}`, frontend.Request{})
	given := feed{"a": {-1, 3}, "b": {0, 0}, "label": {1}}
	wantNear(t, "the loss", l.evaluate(l.Loss, given), []float64{10*1.5 + 1.5*5}, 0)
	if len(l.Metrics) != 4 || l.Metrics[0].Name != "accuracy" || l.Metrics[3].Name != "mse_loss_2" { // Each of the three losses is one too.
		t.Errorf("the metrics are %v", l.Metrics)
	}
}

func TestParameterRules(t *testing.T) {
	l := lowerYAML(t, `
inputs: {x: [2]}
layers:
  - {name: a, type: dense, units: 2, init: {weight: 2, bias: ones}, rate_factor: {bias: 2}, decay_factor: 0}
  - {name: b, type: dense, units: 2, tie: {weight: a.weight}, frozen: "b*", init: zeros}
  - {name: c, type: dense, units: 2, tie: b}
  - {name: n, type: batch_norm, frozen: true, init: 3}`, frontend.Request{Training: true})
	weight, bias := l.parameter("a.weight"), l.parameter("a.bias")
	if len(l.Params) != 7 || !weight.Trained || weight.Rate != 1 || weight.Decay != 0 || bias.Rate != 2 {
		t.Errorf("%d parameters, with a.weight %+v and a.bias %+v", len(l.Params), weight, bias)
	}
	if l.parameter("b.bias").Trained || l.parameter("n.weight").Trained || len(l.Program.Updates) != 0 {
		t.Error("training changes what is frozen")
	}
	wantNear(t, "c", l.evaluate(l.Layers[2].Value, feed{"x": {1, 0}}), []float64{48, 48}, 0)
	wantNear(t, "running_mean", l.initial("n.running_mean", 0), []float64{0, 0}, 0)
}

func TestInitialValues(t *testing.T) {
	for _, c := range []struct {
		init            string
		mean, deviation float64
	}{
		{"", 0, 0.1 / math.Sqrt(3)},
		{", init: xavier", 0, math.Sqrt(2.0 / 400)},
		{", init: kaiming", 0, math.Sqrt(2.0 / 100)},
		{", init: {type: normal, mean: 1, std: 0.5}", 1, 0.5},
		{", init: {weight: {type: uniform, low: 2, high: 4}}", 3, 1 / math.Sqrt(3)},
	} {
		l := lowerYAML(t, oneLayer("a: [4, 5, 5]", "conv, filters: 12, kernel: 5"+c.init), frontend.Request{})
		values, squares := l.initial("y.weight", 1), 0.0
		for _, v := range values {
			squares += (v - c.mean) * (v - c.mean)
		}
		if got := math.Sqrt(squares / float64(len(values))); math.Abs(got/c.deviation-1) > 0.08 {
			t.Errorf("%q: the deviation is %v, want %v", c.init, got, c.deviation)
		}
		if !slices.Equal(values, l.initial("y.weight", 1)) || slices.Equal(values, l.initial("y.weight", 2)) {
			t.Errorf("%q: the values do not follow the seed", c.init)
		}
	}
}

func TestShapesThatDoNotFit(t *testing.T) {
	for _, c := range []struct{ inputs, layer, want string }{
		{"a: [4]", "conv, filters: 2, kernel: 3", "items of shape [channels, spatial...], but they have shape [4]"},
		{"a: [1, 2, 2]", "conv, filters: 2, kernel: 3", "a window of [3 3]"},
		{"a: [1, 9, 9]", "conv, filters: 2, kernel: [3, 3, 3]", "has 3 sizes, but the input has 2 spatial axes"},
		{"a: [3, 9, 9]", "conv, filters: 2, kernel: 3, groups: 2", "must divide both the 3 channels and the 2 filters"},
		{"a: [1, 2]", "conv_transpose, filters: 2, kernel: 1, pad: 1", "leaves no output"},
		{"a: [1, 9, 9]", "max_pool", "kernel is required"},
		{"a: [1, 9, 9]", "max_pool, kernel: 2, pad: 2", "only padding"},
		{"a: [1, 9, 9]", "avg_pool, kernel: 2, global: true", "takes no kernel"},
		{"a: [4]", "batch_norm", "more than one value for each channel"},
		{"a: [4, 2]", "group_norm, groups: 3", "4 channels cannot be split into 3 groups"},
		{"a: [4], b: [5]", "add, from: [a, b]", "cannot be broadcast"},
		{"a: [4]", "add", "two or more sources"},
		{"a: [4], b: [4]", "relu, from: [a, b]", "from: [one source], but is given 2"},
		{"a: [4, 2], b: [4, 3]", "concat, from: [a, b]", "differ outside the axis"},
		{"a: [4]", "softmax, axis: 1", "items of shape [4] have no axis 1"},
		{"a: [4]", "reshape, shape: [3, -1]", "the 4 elements of shape [4] do not fit shape [3 -1]"},
		{"a: [4]", "reshape, shape: [4294967296, 4294967296]", "do not fit"},
		{"a: [4, 2]", "transpose, order: [1, 1]", "each axis"},
		{"a: [4]", "slice, start: 4", "takes nothing"},
		{"a: [2, 3], b: [2, 3]", "matmul, from: [a, b]", "cannot be multiplied"},
		{"a: [4]", "lstm, units: 2", "[steps, features]"},
		{"a: [3, 4]", "attention, heads: 3", "must divide the 4 features"},
		{"a: [4]", "embedding, count: 2, units: 2", "dtype: int64"},
		{"a: [4], b: []", "softmax_loss, from: [a, b]", "each label must be an integer"},
		{"a: [4]", "softmax_loss", "from: [prediction, label], but is given 1"},
		{"a: [4], b: [3]", "mse_loss, from: [a, b]", "needs a target of shape [4], not [3]"},
		{"a: [1, 2, 2], b: [2, 2, 3]", "flow_warp, from: [a, b]", "needs a flow of shape [2 2 2]"},
		{"a: [1, 2, 2]", "interpolate", "either size or scale"},
		{"a: [1, 2, 2]", "interpolate, size: 1e12", "more than the limit"},
		{"a: [1]", "reshape, shape: [1" + strings.Repeat(", 1", 40) + "]", "42 axes, more than the limit"},
		{"a: [1000000]", "dense, units: 1e7", "more than 2^40 elements"},
		{"a: [4]", "relu, from: y", "cycle: y reads y"},
		{"image: [4]", "relu, from: imag", `it reads "imag", which is no input or layer (did you mean "image"?)`},
		{"y: [4]", "relu", "the name is used already, at net.yaml:1"},
		{"a: [4]", "dense, units: 2, frozen: wieght", `no parameter matches "wieght" (did you mean "weight"?)`},
		{"a: [4]", "dense, units: 2, tie: other", "no earlier layer has a parameter"},
		{"a: [4]", "dense, units: 2, rate_factor: -1", "rate_factor is -1"},
		{"a: [4]", "relu, loss_weight: .nan", "must be finite"},
		{"a: [4]", "import, file: absent.onnx", "absent.onnx"},
	} {
		_, err := tryYAML(t, oneLayer(c.inputs, c.layer), frontend.Request{Training: true})
		testenv.WantError(t, err, `net.yaml:2: layer "y" (`, c.want)
	}
}

func TestInputShapes(t *testing.T) {
	net := oneLayer("a: [-1, 2]", "relu")
	_, err := tryYAML(t, net, frontend.Request{})
	testenv.WantError(t, err, `net.yaml:1: input "a"`, "sizes of its items open")
	_, err = tryYAML(t, net, frontend.Request{Shapes: map[string][]int{"a": {5, 3}}})
	testenv.WantError(t, err, "shape [5 3] is not a batch of items of shape [-1 2]")
	l := lowerYAML(t, net, frontend.Request{Shapes: map[string][]int{"a": {5, 3, 2}}})
	if got := l.Outputs[0].Tensor.Shape(); !slices.Equal(got, []int{5, 3, 2}) {
		t.Errorf("the output has shape %v", got)
	}
}

func TestMistakesInGoLayersNameTheLayer(t *testing.T) {
	using := func(build func(s *ensemble.Scope, x *ir.Tensor) *ir.Tensor) ensemble.Layer {
		return ensemble.LayerFunc(func(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) { return build(s, in[0]), nil })
	}
	for want, layer := range map[string]ensemble.Layer{
		"the layer is nil":     nil,
		"units is required":    ensemble.Dense{},
		"units is -1":          ensemble.Dense{Units: -1},
		"one of none, tanh":    ensemble.GELU{Approximate: "fast"},
		"its own words":        ensemble.LayerFunc(func(*ensemble.Scope, []*ir.Tensor) (*ir.Tensor, error) { return nil, errors.New("its own words") }),
		"returned no value":    using(func(*ensemble.Scope, *ir.Tensor) *ir.Tensor { return nil }),
		"index out of range":   using(func(s *ensemble.Scope, x *ir.Tensor) *ir.Tensor { return s.Param("w", nil, x.Dim(5)) }),
		"cannot have shape":    using(func(s *ensemble.Scope, _ *ir.Tensor) *ir.Tensor { return s.Param("w", nil, 0) }),
		`"mine.w" of its para`: using(func(s *ensemble.Scope, _ *ir.Tensor) *ir.Tensor { s.Param("w", nil); return s.Param("w", nil) }),
		"not one of the layer": using(func(s *ensemble.Scope, x *ir.Tensor) *ir.Tensor { s.Update(x, x); return x }),
		"1 subscripts for shape [1 2]": using(func(s *ensemble.Scope, x *ir.Tensor) *ir.Tensor {
			return s.Map("wrong", x.Shape(), func(i []ir.Index) *ir.Expr { return x.At(i[0]) })
		}),
	} {
		var net ensemble.Net
		net.Input("x", ir.F32, 2)
		net.At("main.go:7").Add("mine", layer)
		_, err := tryNet(t, &net, frontend.Request{})
		testenv.WantError(t, err, `main.go:7: layer "mine"`, want)
	}
}
