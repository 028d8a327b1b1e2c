package ensemble_test

import (
	"math"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/compiler/passes"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
)

// feed gives inputs and parameters their values, by name.
type feed = map[string][]float64

// lowered is a net whose tensors can be evaluated.
type lowered struct {
	*frontend.Graph
	t     *testing.T
	float ir.DType
}

func tryNet(t *testing.T, net *ensemble.Net, request frontend.Request) (lowered, error) {
	t.Helper()
	source, err := ensemble.Source(net)
	if err != nil {
		return lowered{}, err
	}
	t.Cleanup(func() { succeed(t, source.Close()) })
	g, err := source.Lower(request)
	return lowered{g, t, request.Float}, err
}

func tryYAML(t *testing.T, text string, request frontend.Request) (lowered, error) {
	t.Helper()
	file, err := netfile.Parse("net.yaml", []byte(text))
	if err != nil {
		return lowered{}, err
	}
	return tryNet(t, file.Net, request)
}

func lowerYAML(t *testing.T, text string, request frontend.Request) lowered {
	t.Helper()
	l, err := tryYAML(t, text, request)
	succeed(t, err)
	return l
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// evaluate computes a tensor. Parameters that are not given have their initial values.
func (l lowered) evaluate(tensor *ir.Tensor, given feed) []float64 {
	l.t.Helper()
	values, err := ir.NewEvaluator(l.Program, func(t *ir.Tensor) []float64 {
		switch {
		case t.Role() == ir.Computed || t.Role() == ir.Constant:
			return nil
		case given[t.Name()] == nil && t.Role() == ir.Param:
			return l.initial(t.Name(), 0)
		}
		return given[t.Name()]
	}).Values(tensor)
	succeed(l.t, err)
	return values
}

func (l lowered) parameter(name string) *frontend.Param {
	l.t.Helper()
	for _, p := range l.Params {
		if p.Tensor.Name() == name {
			return p
		}
	}
	l.t.Fatalf("no parameter %q", name)
	return nil
}

func (l lowered) initial(name string, seed uint64) []float64 {
	l.t.Helper()
	values, err := l.parameter(name).Initial(seed)
	succeed(l.t, err)
	return values.Floats()
}

func (l lowered) output(given feed) []float64 { return l.evaluate(l.Outputs[0].Tensor, given) }

// differentiate adds the gradient of the sum of the first output.
func (l lowered) differentiate(wrt *ir.Tensor) *ir.Tensor {
	l.t.Helper()
	gradients, err := passes.Differentiate(l.Program, l.float, map[*ir.Tensor]*ir.Tensor{l.Outputs[0].Tensor: nil}, []*ir.Tensor{wrt})
	succeed(l.t, err)
	return gradients[wrt]
}

func wantNear(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		same := got[i] == want[i] || math.IsNaN(got[i]) && math.IsNaN(want[i])
		if !same && !(math.Abs(got[i]-want[i]) <= tolerance*(1+math.Abs(want[i])) && !math.IsInf(want[i], 0)) {
			t.Fatalf("%s[%d] = %v, want %v", what, i, got[i], want[i])
		}
	}
}
