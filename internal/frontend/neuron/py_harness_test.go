package neuron_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

const batch = 3

// standard is the ensemble that the neurons under test live in.
func standard() ensemble.Ensemble {
	return ensemble.Ensemble{
		Shape: []ensemble.Axis{{Name: "o", Size: 5}},
		Connect: []ensemble.Connection{
			{Field: "x", To: "x"}, {Field: "own", To: "x[o]"}, {Field: "long", To: "long[:]"}, {Field: "grid", To: "grid[:, :]"},
		},
	}
}

func lower(source, class string, e ensemble.Ensemble, request frontend.Request) (_ *frontend.Graph, err error) {
	if e.Neuron, err = ensemble.Python("neurons.py", []byte(source), class); err != nil {
		return nil, err
	}
	var net ensemble.Net
	net.Input("x", ir.F32, 5)
	net.Input("long", ir.F32, 20)
	net.Input("grid", ir.F32, 3, 4)
	net.Input("label", ir.U8)
	net.Add("y", e)
	model, err := ensemble.Source(&net)
	if err != nil {
		return nil, err
	}
	return model.Lower(request)
}

// forward returns the class N, whose forward method has the given lines.
func forward(lines ...string) string {
	return "class N(Neuron):\n    def forward(self):\n        " + strings.Join(lines, "\n        ") + "\n"
}

// model is a lowered ensemble, with values for its inputs and parameters.
type model struct {
	*frontend.Graph
	t      *testing.T
	out    *ir.Tensor
	values map[string][]float64
}

func build(t *testing.T, source, class string, e ensemble.Ensemble) *model {
	t.Helper()
	g, err := lower(source, class, e, frontend.Request{Float: ir.F64, Batch: batch, Training: true})
	if err != nil {
		t.Fatal(err)
	}
	m := &model{g, t, g.Outputs[0].Tensor, map[string][]float64{ir.SeedInput: {1}, "label": {0, 2, 200}}}
	random := rand.New(rand.NewPCG(1, 2))
	for _, tensor := range m.variables() {
		for range tensor.Len() {
			m.values[tensor.Name()] = append(m.values[tensor.Name()], 2*random.Float64()-1)
		}
	}
	return m
}

func (m *model) variables() []*ir.Tensor {
	tensors := []*ir.Tensor{m.Inputs[0], m.Inputs[1], m.Inputs[2]}
	for _, p := range m.Params {
		tensors = append(tensors, p.Tensor)
	}
	return tensors
}

func (m *model) evaluate(tensor *ir.Tensor) []float64 {
	m.t.Helper()
	values, err := ir.NewEvaluator(m.Program, func(t *ir.Tensor) []float64 {
		if t.Role() == ir.Computed {
			return nil
		}
		return m.values[t.Name()]
	}).Values(tensor)
	if err != nil {
		m.t.Fatal(err)
	}
	return values
}

// gradients returns those of the sum of the ensemble's values, by name.
func (m *model) gradients() map[string][]float64 {
	m.t.Helper()
	derived, err := passes.Differentiate(m.Program, ir.F64, map[*ir.Tensor]*ir.Tensor{m.out: nil}, m.variables())
	if err == nil {
		err = m.Program.Verify()
	}
	if err != nil {
		m.t.Fatal(err)
	}
	byName := map[string][]float64{}
	for _, tensor := range m.variables() {
		if byName[tensor.Name()] = make([]float64, tensor.Len()); derived[tensor] != nil {
			byName[tensor.Name()] = m.evaluate(derived[tensor])
		}
	}
	return byName
}

func (m *model) stages(kind ir.Kind) []*ir.Stage {
	var stages []*ir.Stage
	for _, s := range m.Program.Stages {
		if s.Kind == kind {
			stages = append(stages, s)
		}
	}
	return stages
}

func wantClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance*(1+math.Abs(want[i]))) {
			t.Fatalf("%s[%d] = %v, want %v", what, i, got[i], want[i])
		}
	}
}
