package latte_test

import (
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/ir"
)

// cube is x^3, with the gradient factor*x^2 written by hand.
func cube(factor float64) ensemble.LayerFunc {
	return func(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
		x := in[0]
		y := s.Map("cube", x.Shape(), func(i []ir.Index) *ir.Expr { return x.At(i...).Pow(ir.Num(3)) })
		s.SetGradient(y, in, func(b *ir.Builder, grad *ir.Tensor) []*ir.Tensor {
			return []*ir.Tensor{b.Map("slope", x.Shape(), func(i []ir.Index) *ir.Expr {
				return grad.At(i...).Mul(ir.Num(factor)).Mul(x.At(i...).Pow(ir.Num(2)))
			})}
		})
		return y, nil
	}
}

func TestCheckFindsAWrongGradient(t *testing.T) {
	for factor, want := range map[float64][]string{3: nil, 3.01: {"gradient of x against finite differences"}} {
		var built ensemble.Net
		built.Input("x", ir.F32, 4)
		built.Add("y", cube(factor))
		findings := must(closed(t, must(latte.New(&built))).Check(t.Context()))
		var failed []string
		for _, f := range findings {
			if !f.Passed() {
				failed = append(failed, f.Subject+" against "+f.Against)
			}
		}
		if len(findings) != 4 || !slices.Equal(failed, want) {
			t.Errorf("factor %v: %q failed among %v", factor, failed, findings)
		}
	}
}

func TestCheckSaysThatAGradientIsASurrogate(t *testing.T) {
	const neurons = "class Sign(Neuron):\n  surrogate = True\n  def forward(self):\n    self.value = sign(self.input) + self.input - stop_gradient(self.input)\n"
	var built ensemble.Net
	built.Input("x", ir.F32, 4)
	built.Add("spike", ensemble.Ensemble{
		Neuron: must(ensemble.Python("neurons.py", []byte(neurons), "Sign")), Elementwise: true, Connect: []ensemble.Connection{{Field: "input", To: "x"}},
	})
	built.Add("y", ensemble.Dense{Units: 2, Bias: new(false)})
	against := map[string]string{}
	for _, f := range must(closed(t, must(latte.New(&built))).Check(t.Context())) {
		if against[f.Subject] = f.Against; !f.Passed() {
			t.Errorf("%v has failed", f)
		}
	}
	if against["gradient of x"] != `nothing: layer "spike" has a surrogate gradient` || against["gradient of y.weight"] != "finite differences" {
		t.Errorf("the last comparisons were %q", against)
	}
}
