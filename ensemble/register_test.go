package ensemble_test

import (
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

// centre subtracts the batch's mean from vectors, and multiplies them by a learned gain.
type centre struct {
	Gain float64 `yaml:"gain" option:"required,min=0.1"`
}

func (l centre) Build(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, gain := in[0], s.Param("gain", ensemble.Constant(l.Gain))
	s.SetFactors(gain, 0.5, 0)
	mean := s.Reduce("mean", ir.Sum, x.Shape()[1:], x.Shape()[:1], func(i, n []ir.Index) *ir.Expr {
		return x.At(n[0], i[0]).Div(ir.Num(float64(x.Dim(0))))
	})
	return s.Map("centre", x.Shape(), func(i []ir.Index) *ir.Expr { return x.At(i...).Sub(mean.At(i[1])).Mul(gain.At()) }), nil
}

func init() { ensemble.Register("centre", centre{}) }

func TestRegisteredLayer(t *testing.T) {
	l := lowerYAML(t, oneLayer("a: [1]", "centre, gain: 3"), frontend.Request{Batch: 2})
	wantNear(t, "y", l.output(feed{"a": {1, 5}}), []float64{-6, 6}, 0)
	if p := l.parameter("y.gain"); p.Rate != 0.5 || p.Decay != 0 {
		t.Errorf("the gain's factors are %v and %v", p.Rate, p.Decay)
	}
	_, err := tryYAML(t, oneLayer("a: [1]", "centre, gian: 3"), frontend.Request{})
	testenv.WantError(t, err, `net.yaml:2: layer "y" (centre): unknown key "gian" (did you mean "gain"?)`)
}

func TestRegisterRefusesATakenName(t *testing.T) {
	type other struct{ centre }
	defer func() {
		if recover() == nil {
			t.Error("a second max_pool was registered")
		}
	}()
	ensemble.Register("MaxPool", other{})
}
