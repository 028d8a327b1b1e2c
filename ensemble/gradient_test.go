package ensemble_test

import (
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// everyLayer returns a small net for each built-in layer and its main options.
func everyLayer(t *testing.T) []reference {
	return append(references(t),
		reference{Layer: "flow_warp", Net: oneLayer("a: [2, 3, 4], b: [2, 3, 4]", "flow_warp, from: [a, b]")},
		reference{Layer: "triplet_loss", Net: oneLayer("a: [3], "+intLabel, "triplet_loss, from: [a, b], mu: 0.7")},
		reference{Layer: "triplet_loss, sample", Net: oneLayer("a: [3], "+intLabel, "triplet_loss, from: [a, b], margin: 3, sample: true")},
		reference{Layer: "positions", Net: oneLayer("a: [3, 2]", "positions, count: 5, start: 1")},
		reference{Layer: "dropout, training", Net: oneLayer("a: [9]", "dropout"), Training: true},
	)
}

// randomValues draws the inputs and weights, and lists those that have gradients. Integers alternate between 0 and 1.
func (l lowered) randomValues() (values judge.Values, floats []*ir.Tensor) {
	tensors, statistics := slices.Clone(l.Inputs), []*ir.Tensor{}
	for _, p := range l.Params {
		if p.Trained {
			tensors = append(tensors, p.Tensor)
		} else {
			statistics = append(statistics, p.Tensor)
		}
	}
	values = judge.Random(1, tensors...)
	values[ir.SeedInput] = array.Of([]int64{7})
	for _, x := range statistics {
		values[x.Name()] = array.Of(l.initial(x.Name(), 0), x.Shape()...)
	}
	for _, x := range tensors {
		if x.DType().IsFloat() {
			floats = append(floats, x)
			continue
		}
		for i := range x.Len() {
			values[x.Name()].Set(i, float64(i%2))
		}
	}
	return values, floats
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	untested := frontend.LayerTypes.Names()
	for _, r := range everyLayer(t) {
		l := lowerYAML(t, r.Net, frontend.Request{Float: ir.F64, Batch: 4, Training: r.Training})
		untested = slices.DeleteFunc(untested, func(name string) bool { return name == l.Layers[0].Type })
		values, wrt := l.randomValues()
		if err := judge.Gradients(l.Program, l.Outputs[0].Tensor, wrt, values); err != nil {
			t.Errorf("%s: %v", r.Layer, err)
		}
	}
	// These hold code or a model of the user's, or differ from their derivative on purpose.
	if want := []string{"centre", "ensemble", "import", "stop_gradient"}; !slices.Equal(untested, want) {
		t.Errorf("the layers without a check are %v, want only %v", untested, want)
	}
}

func TestCompiledLayersMatchTheEvaluator(t *testing.T) {
	testenv.Long(t)
	host, err := judge.CPU(cpu.Options{})
	succeed(t, err)
	for _, r := range everyLayer(t) {
		t.Run(r.Layer, func(t *testing.T) {
			t.Parallel()
			l := lowerYAML(t, r.Net, frontend.Request{Batch: 5, Training: r.Training})
			l.Program.Outputs = l.Outputs
			values, wrt := l.randomValues()
			both, err := judge.WithGradients(l.Program, l.Outputs[0].Tensor, wrt)
			succeed(t, err)
			succeed(t, host.Agree(both, values, 1e-4))
		})
	}
}

func TestCompiledWorkedCases(t *testing.T) {
	for _, c := range workedCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			l := lowerYAML(t, oneLayer(c.inputs, c.layer), frontend.Request{Batch: c.batch, Training: true})
			values := judge.Values{"a": array.Of(c.a, len(c.a)), "b": array.Of(c.b, len(c.b))}
			for _, p := range l.Params {
				values[p.Tensor.Name()] = array.Of(l.initial(p.Tensor.Name(), 0), p.Tensor.Shape()...)
			}
			l.Program.Outputs, l.Program.Checks = l.Outputs, nil
			if c.gradient != nil {
				l.Program.Outputs = append(l.Program.Outputs, ir.Output{Name: "gradient", Tensor: l.differentiate(l.Inputs[0])})
			}
			results, err := judge.Run(l.Program, values)
			succeed(t, err)
			wantNear(t, "y", results["y"].Floats(), c.want, 1e-5)
			if c.gradient != nil {
				wantNear(t, "the gradient", results["gradient"].Floats(), c.gradient, 1e-5)
			}
		})
	}
}
