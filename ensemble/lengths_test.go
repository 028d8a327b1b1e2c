package ensemble_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// sized is a net that has been lowered with the size n on some axes.
type sized struct {
	*frontend.Graph
	n int
}

func (s sized) size(*ir.Size) int { return s.n }

func (s sized) admits() bool {
	return !slices.ContainsFunc(s.Program.Requirements, func(r ir.Requirement) bool { return r.Margin.Given(s.size).Offset() < 0 })
}

// output evaluates the net on values that depend only on each tensor's name and shape.
func (s sized) output(t *testing.T) (shape []int, values []float64) {
	t.Helper()
	ev := ir.NewEvaluator(s.Program, func(x *ir.Tensor) (values []float64) {
		switch {
		case x.Role() == ir.Computed || x.Role() == ir.Constant:
			return nil
		case x.Holds() != nil:
			return []float64{float64(s.n)}
		}
		for i := range x.Lengths().Len().Given(s.size).Offset() {
			value := math.Sin(float64(i*i + 7*int(x.Name()[0]) + len(x.Name())))
			if !x.DType().IsFloat() {
				value = float64(i % 2)
			} else if strings.HasSuffix(x.Name(), "_var") {
				value += 2
			}
			values = append(values, value)
		}
		return values
	})
	values, err := ev.Values(s.Outputs[0].Tensor)
	succeed(t, err)
	return s.Outputs[0].Tensor.Lengths().Given(s.size), values
}

// agree compares a graph with limits with those of fixed sizes. It returns the sizes that it served.
func agree(t *testing.T, general *frontend.Graph, fixed func(n int) (lowered, error), sizes ...int) (served []int) {
	t.Helper()
	for _, n := range sizes {
		if !(sized{general, n}).admits() {
			continue
		}
		l, err := fixed(n)
		succeed(t, err)
		shape, got := sized{general, n}.output(t)
		wantShape, want := sized{l.Graph, n}.output(t)
		if !slices.Equal(shape, wantShape) {
			t.Fatalf("at size %d the shape is %v, want %v", n, shape, wantShape)
		}
		wantNear(t, fmt.Sprint("at size ", n, ", y"), got, want, 1e-6)
		served = append(served, n)
	}
	return served
}

// varying asks for the length n on an axis of the first input, and of the others that are as long there.
func varying(inputs []*ir.Tensor, axis int, n ir.Index) frontend.Request {
	r := frontend.Request{Float: ir.F64, Lengths: map[string]ir.Shape{}}
	for _, x := range inputs {
		shape := x.Lengths()
		if axis < x.Rank() && x.Dim(axis) == inputs[0].Dim(axis) {
			shape[axis] = n
		}
		r.Lengths[x.Name()] = shape
	}
	return r
}

func TestLayersWithLimitsMatchFixedSizes(t *testing.T) {
	general := map[string]bool{} // for each type, whether an axis of the item could vary
	for _, r := range everyLayer(t) {
		own := lowerYAML(t, r.Net, frontend.Request{Float: ir.F64, Batch: 2})
		for axis, written := range own.Inputs[0].Shape() {
			t.Run(fmt.Sprint(r.Layer, "/", axis), func(t *testing.T) {
				l, err := tryYAML(t, r.Net, varying(own.Inputs, axis, ir.NewSize("n", 1, written+3, written)))
				kind := own.Layers[0].Type
				if err != nil {
					if axis == 0 && !strings.HasSuffix(kind, "_loss") {
						t.Fatal(err)
					}
					return
				}
				fixed := func(n int) (lowered, error) { return tryYAML(t, r.Net, varying(own.Inputs, axis, ir.Fixed(n))) }
				served := agree(t, l.Graph, fixed, 1, 2, written, written+1, written+3)
				if len(served) == 0 {
					t.Error("it serves not even its own size")
				}
				general[kind] = general[kind] || axis > 0 && slices.ContainsFunc(served, func(n int) bool { return n != written })
			})
		}
	}
	for kind, varies := range general {
		if !varies && !strings.HasSuffix(kind, "_loss") {
			t.Errorf("no axis of an item could vary in %s", kind)
		}
	}
}

const sequenceNeurons = recurrentNeurons + `
class Attend(Neuron):
    def score(self, s):
        return sum(self.q[i] * self.k[s, i] for i in range(len(self.q)))

    def forward(self):
        top = max(self.score(s) for s in range(len(self.k)))
        self.value = sum(exp(self.score(s) - top) * self.k[s, self.d] for s in range(len(self.k)))
        self.value /= sum(exp(self.score(s) - top) for s in range(len(self.k)))

class Causal(Neuron):
    def forward(self):
        for s in range(len(self.input)):
            if s <= self.t:
                self.value += self.input[s] / (1 + self.t - s)

class Mean(Neuron):
    def forward(self):
        self.value = sum(self.input[i] for i in indices(self.input)) / len(indices(self.input))

class Steps(Neuron):
    def forward(self):
        last = 7.0
        for s in range(1, len(self.input)):
            self.value += abs(self.input[s] - self.input[s - 1]) + 1
            last = self.input[s]
        self.value += last + sum(2 for s in range(len(self.input) - 2))

class Backwards(Neuron):
    def forward(self):
        for s, (a, b) in enumerate(zip(reversed(self.input), self.input)):
            self.value = tanh(self.value + s * a - b)

class Listed(Neuron):
    def forward(self):
        self.value = [2 * x for x in self.input][-1]

class Noisy(Neuron):
    def forward(self):
        self.value = self.input + sum(random() for s in range(self.t + 1))
`

// sequenceNet is lowered from layers in which @ stands for the written length.
func sequenceNet(t *testing.T, written int, layers string, length ir.Index) (lowered, error) {
	t.Helper()
	dir := t.TempDir()
	testenv.Write(t, dir, "neurons.py", sequenceNeurons)
	text := "neurons: neurons.py\ninputs: {x: [@, 3], target: [@, 3]}\noutputs: y\nlayers:\n- " + strings.ReplaceAll(layers, "\n", "\n- ")
	text = strings.NewReplacer("@", fmt.Sprint(written), "neuron: ", "type: ensemble, neuron: ").Replace(text)
	file, err := netfile.Read(testenv.Write(t, dir, "net.yaml", text))
	succeed(t, err)
	return tryNet(t, file.Net, frontend.Request{Float: ir.F64, Lengths: map[string]ir.Shape{"x": {ir.Fixed(2), length, ir.Fixed(3)}}})
}

func TestEnsemblesFollowTheirSources(t *testing.T) {
	const y = "{name: y, shape: {t: @, d: 3}, neuron: "
	for _, layers := range []string{
		y + `Gated, connect: {input: "x[t, d]", last: "y[t-1, d]"}, share: {rate: [t]}}` + "\n{type: mse_loss, from: [y, target]}",
		y + `Gated, connect: {input: "x[t, d]", last: "y[t+2, d]"}, share: {rate: [t]}}`,
		`{name: y, neuron: ByHand, connect: {input: "x[t, d]", last: "y[t-1, d]"}}`,
		y + `Mean, connect: {input: "n[t, d:d+1]"}}
			{name: h, shape: {t: @, d: 3}, neuron: Mixed, connect: {input: "x[t, d]", last: "y[t-2:t, :]"}, share: {weight: [t]}}
			{name: n, type: layer_norm}`,
		y + `Attend, connect: {q: "x[t, :]", k: "x[0:t+1, :]"}}`,
		y + `Attend, connect: {q: "x[t, :]", k: "x[:, :]"}}`,
		y + `Attend, connect: {q: "x[t, :]", k: "x[t-3:t+1]"}}`,
		y + `Causal, connect: {input: "x[:, d]"}}`,
		y + `Replay, connect: {input: "x[:, d]"}}`,
		y + `Mean, connect: {input: "x[t:, :]"}}`,
		y + `Mean, connect: {input: "x[:t:2, :]"}, fill: 3}` + "\n{type: relu}",
		y + `Mean, connect: {input: "x[t-3:t+3, d]"}, border: reflect}`,
		y + `Mean, connect: {input: "x[t-3:t+3, d]"}, border: clamp}`,
		y + `Noisy, connect: {input: "x[t, d]"}}`,
		`{name: y, shape: {d: 3}, neuron: Steps, connect: {input: "x[:, d]"}}`,
		`{name: y, shape: {d: 3}, neuron: Backwards, connect: {input: "x[::-1, d]"}}`,
		`{name: y, shape: {t: "(x.shape[0] + 1) // 2"}, neuron: Mean, connect: {input: "x[2*t:2*t+2]"}}`,
		`{name: y, shape: {d: 3}, neuron: Mean, connect: {input: "x[x.shape[0]-1, d:d+1]"}}`,
		`{name: y, shape: {o: 8}, neuron: Mixed, connect: {input: "p[0]", last: "x[x.shape[0]-1, :]", all: x}}
			{name: p, shape: {d: 3}, neuron: Mean, connect: {input: "x[:, d]"}}`,
		`{name: y, type: reshape, shape: [@, 1, 3]}`,
	} {
		layers = strings.ReplaceAll(layers, "\t", "")
		t.Run(layers, func(t *testing.T) {
			general, err := sequenceNet(t, 8, layers, ir.NewSize("n", 1, 20, 8))
			succeed(t, err)
			sizes := []int{2, 5, 8, 20}
			if !strings.Contains(layers, ":t:2") { // whose every window is empty then
				sizes = append(sizes, 1)
			}
			// The reference has each length written out.
			if served := agree(t, general.Graph, func(n int) (lowered, error) { return sequenceNet(t, n, layers, ir.Fixed(n)) }, sizes...); len(served) < len(sizes) {
				t.Errorf("it serves only the sizes %v: %v", served, general.Program.Requirements)
			}
		})
	}
}

func TestAWindowThatGrows(t *testing.T) {
	l, err := sequenceNet(t, 3, `{name: y, shape: {t: @}, neuron: Mean, connect: {input: "x[:t+1, 1:]"}}`, ir.Fixed(3))
	succeed(t, err)
	x := []float64{9, 1, 3, 9, 5, 7, 9, 0, 2}
	wantNear(t, "y", l.output(feed{"x": slices.Concat(x, x)}), []float64{2, 4, 3, 2, 4, 3}, 1e-12)
}

func TestParametersKeepTheirWrittenLength(t *testing.T) {
	const layers = `{name: y, shape: {t: @, d: 3}, neuron: Gated, connect: {input: "x[t, d]", last: "y[t-1, d]"}}`
	general, err := sequenceNet(t, 8, layers, ir.NewSize("n", 1, 20, 8))
	succeed(t, err)
	served := agree(t, general.Graph, func(n int) (lowered, error) { return sequenceNet(t, n, layers, ir.Fixed(n)) }, 1, 8, 9)
	if shape := general.parameter("y.rate").Tensor.Shape(); !slices.Equal(shape, []int{8, 3}) || !slices.Equal(served, []int{1, 8}) {
		t.Errorf("the parameter has shape %v, and the net serves %v", shape, served)
	}
}

func TestNetsThatNeedTheirWrittenLength(t *testing.T) {
	for layers, cause := range map[string]string{
		`{name: y, type: dense, units: 2}`:                                                     `the parameter "y.weight"`,
		`{name: y, shape: {t: 6}, neuron: Mean, connect: {input: "x[t:t+3]"}}`:                 "use x.shape[0]",
		`{name: y, shape: {d: 3}, neuron: Mean, connect: {input: "x[7, d:d+1]"}}`:              "use x.shape[0]",
		`{name: y, shape: {d: 3}, neuron: Mean, connect: {input: "x[0:8, d]"}}`:                "use x.shape[0]",
		`{name: y, shape: {t: 8}, neuron: Mean, connect: {input: "x[7-t, :]"}}`:                "use x.shape[0]",
		`{name: y, shape: {t: 8}, neuron: Gated, connect: {input: "x[t, 0]", last: "y[t-1]"}}`: "only 8 positions",
	} {
		_, err := sequenceNet(t, 8, layers, ir.Fixed(9))
		testenv.WantError(t, err, cause)
	}
}

func TestALayerThatNeedsANumberIsNamed(t *testing.T) {
	_, listed := sequenceNet(t, 8, `{name: y, shape: {d: 3}, neuron: Listed, connect: {input: "x[:, d]"}}`, ir.NewSize("n", 1, 20, 8))
	var net ensemble.Net
	net.Input("x", ir.F32, -1)
	net.Add("before", ensemble.ReLU{})
	net.Add("y", ensemble.LayerFunc(func(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
		return s.Map("last", []int{in[0].Dim(0)}, func(i []ir.Index) *ir.Expr { return in[0].At(i[0], ir.Fixed(in[0].Dim(1)-1)) }), nil
	}))
	_, own := tryNet(t, &net, frontend.Request{Lengths: map[string]ir.Shape{"x": {ir.Fixed(2), ir.NewSize("n", 1, 9, 4)}}})
	for _, err := range []error{listed, own} {
		if fixed, ok := errors.AsType[*frontend.FixedError](err); !ok || fixed.Layer != "y" {
			t.Errorf("got %v, want a FixedError of the layer y", err)
		}
	}
}
