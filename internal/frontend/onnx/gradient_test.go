package onnx_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
)

// TestOperatorsAreDifferentiable holds the gradient of each small test model against finite differences.
func TestOperatorsAreDifferentiable(t *testing.T) {
	checked := 0
	for _, tr := range append(suiteTrials(t, "node"), suiteTrials(t, ownSuite)...) {
		if tr.uncounted != nil {
			tr.graph, tr.values = tr.uncounted.graph, tr.uncounted.values
		}
		values, wrt := tr.jittered()
		result := tr.graph.Outputs[0].Tensor
		if len(wrt) == 0 || !result.DType().IsFloat() || tr.work() > 3000 || slices.ContainsFunc(tr.want[0].Floats(), isExtreme) {
			continue
		}
		if strings.Contains(tr.name, "_to_FLOAT16") || strings.Contains(tr.name, "_to_BFLOAT16") {
			continue // The gradient passes through the rounding, as in PyTorch, where finite differences see only its steps.
		}
		checked++
		if err := judge.Gradients(tr.graph.Program, result, wrt, values); slices.ContainsFunc(tr.graph.Program.Stages, lacksGradient) {
			testenv.WantError(t, err, "has no gradient")
		} else if err != nil {
			t.Errorf("%s: %v", tr.name, err)
		}
	}
	if checked < 500 {
		t.Errorf("only %d models were checked", checked)
	}
}

func lacksGradient(s *ir.Stage) bool { return s.Reducer == ir.Product && s.Kind != ir.Reduce }

// isExtreme reports whether finite differences would drown in x.
func isExtreme(x float64) bool { return !(math.Abs(x) < 1e3) }

// jittered returns the trial's values, with the floats moved off ties and kinks, and lists those.
func (tr *trial) jittered() (values judge.Values, floats []*ir.Tensor) {
	random := rand.New(rand.NewPCG(4, 2))
	tensors := slices.Clone(tr.graph.Inputs)
	for _, p := range tr.graph.Params {
		tensors = append(tensors, p.Tensor)
	}
	values = judge.Values{}
	for _, t := range tensors {
		elements := slices.Clone(tr.values[t])
		if t.DType().IsFloat() && !slices.Contains(tr.graph.Specialised, t.Name()) {
			floats = append(floats, t)
			for k := range elements {
				elements[k] += 0.001 + 0.002*random.Float64()
			}
		}
		values[t.Name()] = array.Of(elements, t.Shape()...)
	}
	return values, floats
}
