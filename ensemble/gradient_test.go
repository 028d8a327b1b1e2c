package ensemble_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/latte/latte/internal/graph"
	"github.com/latte/latte/internal/option"
	"github.com/latte/latte/internal/passes"
	"github.com/latte/latte/ir"
)

// everyLayer returns a small net for each built-in layer and its main options.
func everyLayer(t *testing.T) []reference {
	return append(references(t),
		reference{Layer: "flow_warp", Net: oneLayer("a: [2, 3, 4], b: [2, 3, 4]", "flow_warp, from: [a, b]")},
		reference{Layer: "triplet_loss", Net: oneLayer("a: [3], "+intLabel, "triplet_loss, from: [a, b], mu: 0.7")},
		reference{Layer: "triplet_loss, sample", Net: oneLayer("a: [3], "+intLabel, "triplet_loss, from: [a, b], margin: 3, sample: true")},
		reference{Layer: "dropout, training", Net: oneLayer("a: [9]", "dropout"), Training: true},
	)
}

// randomFeed draws every input and parameter. Integers are 0 or 1.
func (l lowered) randomFeed() (given feed, floats []*ir.Tensor) {
	random, tensors := rand.New(rand.NewPCG(1, 2)), slices.Clone(l.Inputs)
	for _, p := range l.Params {
		if p.Trained {
			tensors = append(tensors, p.Tensor)
		}
	}
	given = feed{ir.SeedInput: {7}}
	for _, x := range tensors {
		for i := range x.Len() {
			value := float64(i % 2)
			if x.DType().IsFloat() {
				value = 2*random.Float64() - 1
			}
			given[x.Name()] = append(given[x.Name()], value)
		}
	}
	return given, slices.DeleteFunc(tensors, func(x *ir.Tensor) bool { return !x.DType().IsFloat() })
}

// probe adds a scalar that weighs each element of the output differently.
func (l lowered) probe() *ir.Tensor {
	y := l.Outputs[0].Tensor
	return ir.NewBuilder(l.Program, l.float).Reduce("probe", ir.Sum, nil, y.Shape(), func(_, k []ir.Index) *ir.Expr {
		return y.At(k...).Mul(ir.Unary(ir.OpCos, ir.Value(ir.Flatten(k, y.Shape())).Cast(l.float)))
	})
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const step = 1e-6
	untested := option.Layers.Names()
	for _, r := range everyLayer(t) {
		t.Run(r.Layer, func(t *testing.T) {
			l := lowerYAML(t, r.Net, graph.Request{Float: ir.F64, Batch: 4, Training: r.Training})
			untested = slices.DeleteFunc(untested, func(name string) bool { return name == l.Layers[0].Type })
			loss := l.probe()
			given, wrt := l.randomFeed()
			gradients, err := passes.Differentiate(l.Program, l.float, map[*ir.Tensor]*ir.Tensor{loss: nil}, wrt)
			succeed(t, err)
			succeed(t, l.Program.Verify())
			for _, x := range wrt {
				values, got, want := given[x.Name()], make([]float64, x.Len()), make([]float64, x.Len())
				if gradients[x] != nil {
					got = l.evaluate(gradients[x], given)
				}
				for i, v := range values {
					values[i] = v + step
					above := l.evaluate(loss, given)[0]
					values[i] = v - step
					want[i], values[i] = (above-l.evaluate(loss, given)[0])/(2*step), v
				}
				wantNear(t, "the gradient of "+x.Name(), got, want, 1e-7)
			}
		})
	}
	// These hold code or a model of the user's.
	if want := []string{"centre", "ensemble", "import"}; !slices.Equal(untested, want) {
		t.Errorf("the layers without a check are %v, want only %v", untested, want)
	}
}
