package ensemble_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

const neuronFile = `
class Weighted(Neuron):
    weight = Param(like="inputs")
    bias = Param()

    def forward(self):
        self.value = self.bias
        for i in indices(self.inputs):
            self.value += self.weight[i] * self.inputs[i]


class Leaky(Neuron):
    leak = 0.5

    def forward(self):
        for v in self.inputs:
            self.value = tanh(self.leak * self.value + v)


class Sign(Neuron):
    def forward(self):
        self.value = 1 if self.input >= 0 else -1

    def backward(self):
        self.grad_input += self.grad * self.value * self.c


class Cubed(Neuron):
    def forward(self):
        self.value = self.input**3
`

func weightedNeuron(c *ensemble.Cell) *ir.Expr {
	x := c.Field("inputs")
	w, b := c.Param("weight", nil, x.Shape()...), c.Param("bias", nil)
	return b.At().Add(c.Sum(x.Shape(), func(k []ir.Index) *ir.Expr { return w.At(k...).Mul(x.At(k...)) }))
}

func leakyNeuron(c *ensemble.Cell) *ir.Expr {
	x := c.Field("inputs")
	leak, _ := c.Arg("leak")
	return c.Fold(x.Shape(), []*ir.Expr{ir.Num(0)}, func(k []ir.Index, h []*ir.Expr) []*ir.Expr {
		return []*ir.Expr{h[0].Mul(ir.Num(leak)).Add(x.At(k...)).Tanh()}
	})[0]
}

func signNeuron(c *ensemble.Cell) *ir.Expr {
	x := c.Field("input")
	c.Backward(func(value, grad *ir.Expr) { x.AddGrad(grad.Mul(value).Mul(ir.Value(c.Index("c")))) })
	return ir.Select(x.At().Less(ir.Num(0)), ir.Num(-1), ir.Num(1))
}

func lowerNeuronNet(net *ensemble.Net) (*frontend.Graph, error) {
	source, err := ensemble.Source(net)
	if err != nil {
		return nil, err
	}
	return source.Lower(frontend.Request{Float: ir.F64, Batch: 2, Training: true})
}

func neuronNetInGo(e ensemble.Ensemble) (*frontend.Graph, error) {
	var net ensemble.Net
	net.Input("x", ir.F32, 3, 5, 20)
	net.Add("out", e)
	return lowerNeuronNet(&net)
}

func neuronNetInYAML(t *testing.T, layers ...string) (*frontend.Graph, error) {
	dir := t.TempDir()
	testenv.Write(t, dir, "neurons.py", neuronFile)
	file, err := netfile.Read(testenv.Write(t, dir, "net.yaml",
		"neurons: neurons.py\ninputs: {x: [3, 5, 20]}\nlayers:\n  - "+strings.Join(layers, "\n  - ")))
	if err != nil {
		return nil, err
	}
	return lowerNeuronNet(file.Net)
}

// valuesAndGradients evaluates the output or loss, and its gradients, on numbers that depend only on the tensors' sizes.
func valuesAndGradients(t *testing.T, g *frontend.Graph) []float64 {
	t.Helper()
	out, wrt := g.Loss, slices.Clone(g.Inputs)
	if out == nil {
		out = g.Outputs[0].Tensor
	}
	for _, p := range g.Params {
		wrt = append(wrt, p.Tensor)
	}
	seed := ir.NewTensor(ir.Input, "seed", ir.F64, out.Shape()...)
	gradients, err := passes.Differentiate(g.Program, ir.F64, map[*ir.Tensor]*ir.Tensor{out: seed}, wrt)
	if err != nil {
		t.Fatal(err)
	}
	evaluator := ir.NewEvaluator(g.Program, func(tensor *ir.Tensor) (values []float64) {
		random := rand.New(rand.NewPCG(uint64(tensor.Len()), 1))
		for tensor.Role() != ir.Computed && len(values) < tensor.Len() {
			values = append(values, random.NormFloat64())
		}
		return values
	})
	results := []*ir.Tensor{out}
	for _, tensor := range wrt {
		results = append(results, gradients[tensor])
	}
	var all []float64
	for _, tensor := range results {
		values, err := evaluator.Values(tensor)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, values...)
	}
	return all
}

func wantSameNets(t *testing.T, a, b *frontend.Graph) {
	t.Helper()
	near := func(x, y float64) bool { return math.Abs(x-y) <= 1e-12*(1+math.Abs(y)) }
	if !slices.EqualFunc(valuesAndGradients(t, a), valuesAndGradients(t, b), near) {
		t.Errorf("these differ:\n%v\n%v", a.Program, b.Program)
	}
}

func mustLowerYAML(t *testing.T, layers ...string) *frontend.Graph {
	t.Helper()
	g, err := neuronNetInYAML(t, layers...)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

const weightedAsConv = `{name: out, type: ensemble, neuron: Weighted, shape: {o: 4, y: "x.shape[1]", x: "x.shape[2]"},
     connect: {inputs: "x[:, y-1:y+2, x-1:x+2]"}, share: {weight: [y, x], bias: [y, x]}}`

func TestWeightedIsAConvolution(t *testing.T) {
	g := mustLowerYAML(t, weightedAsConv)
	product := g.Program.Stages[0]
	form := fmt.Sprint(len(g.Program.Stages), ir.Extents(product.Axes), ir.Extents(product.Over), product.Body.Op(),
		product.Body.Args()[0].Op(), product.Body.Args()[1].Op())
	if want := "2 [2 4 5 20] [3 3 3] * read read"; form != want {
		t.Errorf("the stages have the form %s, want %s", form, want)
	}
	wantSameNets(t, g, mustLowerYAML(t, "{type: conv, filters: 4, kernel: 3, pad: 1}"))
}

func TestNeuronsInGoMatchThoseInPython(t *testing.T) {
	axes := []ensemble.Axis{{Name: "c", Size: 3}, {Name: "y", Formula: "x.shape[1]"}}
	for layer, e := range map[string]ensemble.Ensemble{
		`neuron: Weighted, connect: {inputs: "x[:, y-k:y+k]"}, share: {weight: [y]}, args: {k: 2}, border: reflect`: {
			Neuron: weightedNeuron, Connect: []ensemble.Connection{{Field: "inputs", To: "x[:, y-2:y+2]"}},
			Share: map[string][]string{"weight": {"y"}}, Border: "reflect",
		},
		`neuron: Leaky, connect: {inputs: "x[c, y]"}, args: {leak: 0.25}`: {
			Neuron: leakyNeuron, Connect: []ensemble.Connection{{Field: "inputs", To: "x[c, y]"}}, Args: map[string]float64{"leak": 0.25},
		},
		`neuron: Sign, connect: {input: "x[c, y, y-1]"}, fill: -.inf`: {
			Neuron: signNeuron, Connect: []ensemble.Connection{{Field: "input", To: "x[c, y, y-1]"}}, Fill: math.Inf(-1),
		},
	} {
		e.Shape = axes
		g, err := neuronNetInGo(e)
		if err != nil {
			t.Fatal(err)
		}
		python := mustLowerYAML(t, "{type: ensemble, shape: {c: 3, y: 5}, "+layer+"}")
		wantSameNets(t, g, python)
		if inGo, inPython := g.Layers[len(g.Layers)-1].Neuron, python.Layers[len(python.Layers)-1].Neuron; !strings.Contains(inGo, "_test.go:") || !strings.Contains(inPython, ".py:") {
			t.Errorf("the neurons are at %q and %q", inGo, inPython)
		}
	}
}

func TestAnEnsembleTiesItsWeights(t *testing.T) {
	conv := "{name: first, type: conv, filters: 4, kernel: 3, pad: 1}"
	sum := "{type: mul, from: [first, out]}"
	wantSameNets(t,
		mustLowerYAML(t, conv, strings.Replace(weightedAsConv, "{name: out,", "{name: out, tie: first,", 1), sum),
		mustLowerYAML(t, conv, "{name: out, type: identity}", sum))
}

func TestAnEnsembleIsALoss(t *testing.T) {
	wantSameNets(t,
		mustLowerYAML(t, `{type: ensemble, neuron: Cubed, shape: {c: 3, y: 5, z: 20}, connect: {input: "x[c, y, z]"}, loss_weight: 2}`),
		mustLowerYAML(t, "{type: mul, from: [x, x, x], loss_weight: 2}"))
}

func TestRefusedEnsembles(t *testing.T) {
	const valid = `{type: ensemble, neuron: Weighted, shape: {o: 4}, connect: {inputs: "x[0]"}}`
	for _, c := range []struct{ old, new, want string }{
		{"Weighted", "Weighed", `did you mean "Weighted"`},
		{"shape: {o: 4}, ", "", "shape is required"},
		{"{o: 4}", "[4]", "as in shape: {o: 8, y: 28}"},
		{"{o: 4}", "{o: 0}", "at least 1"},
		{"{o: 4}", "{o: 2.5}", "expected an integer"},
		{"{o: 4}", "{o: 99999999, p: 99999999}", "2^40"},
		{"{o: 4}", "{in: 4}", "no keyword"},
		{"{o: 4}", "{value: 4}", "meaning of its own"},
		{"{o: 4}", "{inputs: 4}", "names two"},
		{`"x[0]"`, `"z[0]"`, `"z"`},
		{`"x[0]"`, "[x]", "in quotes"},
		{"{inputs:", "{input:", `neurons.py:3:25: like must name a field that the layer connects (did you mean "input"?)`},
		{"{o: 4}", "{o: 4}, share: {wieght: [o]}", `share: there is no parameter "wieght" (did you mean "weight"?)`},
		{"{o: 4}", "{o: 4}, share: {weight: [p]}", `share: weight: there is no axis "p"`},
		{"{o: 4}", "{o: 4}, args: {gain: 1}", `args: there is no constant "gain"`},
		{"{o: 4}", "{o: 4}, border: wrap", "fill, clamp, reflect"},
	} {
		_, err := neuronNetInYAML(t, strings.Replace(valid, c.old, c.new, 1))
		testenv.WantError(t, err, "net.yaml:4", c.want)
	}
}

func TestRefusedNeuronsInGo(t *testing.T) {
	for want, neuron := range map[string]ensemble.Neuron{
		"Neuron is nil":    nil,
		"no value":         func(*ensemble.Cell) *ir.Expr { return nil },
		`no field "input"`: func(c *ensemble.Cell) *ir.Expr { return c.Field("input").At() },
		"0 subscripts":     func(c *ensemble.Cell) *ir.Expr { return c.Field("inputs").At() },
		`"w" once`:         func(c *ensemble.Cell) *ir.Expr { return c.Param("w", nil).At().Add(c.Param("w", nil).At()) },
		"AddGrad belongs":  func(c *ensemble.Cell) *ir.Expr { c.Param("w", nil).AddGrad(ir.Num(1)); return ir.Num(0) },
		`no axis "c"`: func(c *ensemble.Cell) *ir.Expr {
			c.Backward(func(_, _ *ir.Expr) { c.Index("c") })
			return ir.Num(0)
		},
	} {
		_, err := neuronNetInGo(ensemble.Ensemble{Neuron: neuron, Connect: []ensemble.Connection{{Field: "inputs", To: "x"}}})
		testenv.WantError(t, err, `layer "out"`, want)
	}
}
