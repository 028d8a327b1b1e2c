package ensemble

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Add is the sum of two or more sources, each times its number in Weights if
// there are any. Their items are broadcast together as in NumPy.
type Add struct {
	Weights []float64 `yaml:"weights"`
}

// Build implements [Layer].
func (l Add) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if len(l.Weights) != 0 && len(l.Weights) != len(in) {
		return nil, fmt.Errorf("weights has %d numbers for %d sources", len(l.Weights), len(in))
	}
	terms := slices.Clone(in)
	for k, weight := range l.Weights {
		terms[k] = ops.Apply(s.builder, "weighted", ops.Floating(s.builder, in[k]), func(x *ir.Expr) *ir.Expr { return x.Mul(ir.Num(weight)) })
	}
	return combine(s, terms, "add", ir.OpAdd)
}

// Mul is the product of two or more sources, element by element. Their items are broadcast together.
type Mul struct{}

// Build implements [Layer].
func (Mul) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return combine(s, in, "mul", ir.OpMul)
}

// Max is the largest of two or more sources, element by element. Their items are broadcast together.
type Max struct{}

// Build implements [Layer].
func (Max) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return combine(s, in, "max", ir.OpMax)
}

func combine(s *Scope, in []*ir.Tensor, name string, op ir.Op) (*ir.Tensor, error) {
	if len(in) < 2 {
		return nil, fmt.Errorf("it takes from: [two or more sources], but is given %d", len(in))
	}
	in, err := alignItems(s, in)
	if err != nil {
		return nil, err
	}
	for k, x := range in {
		in[k] = ops.Floating(s.builder, x)
	}
	return ops.Fold(s.builder, name, op, in...)
}

// alignItems adds axes of size 1 after the batch, so that broadcasting matches batch with batch.
func alignItems(s *Scope, in []*ir.Tensor) ([]*ir.Tensor, error) {
	rank := 0
	for _, x := range in {
		rank = max(rank, x.Rank())
	}
	aligned := slices.Clone(in)
	for k, x := range in {
		if x.Rank() == 0 {
			continue
		}
		var err error
		if aligned[k], err = ops.Reshape(s.builder, x, slices.Insert(x.Lengths(), 1, slices.Repeat(ir.Dims(1), rank-x.Rank())...)); err != nil {
			return nil, err
		}
	}
	return aligned, nil
}

// Scale is y = weight[c] * x + bias[c] on [N, C, ...]. It starts as the identity.
type Scale struct {
	Bias *bool `yaml:"bias"`
}

// Build implements [Layer].
func (l Scale) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels...")
	if err != nil {
		return nil, err
	}
	weight := s.Param("weight", Constant(1), x.Dim(1))
	y := s.builder.Map("scale", x.Lengths(), func(i []ir.Index) *ir.Expr { return x.At(i...).Mul(weight.At(i[1])) })
	return ops.AddBias(s.builder, y, optionalParam(s, l.Bias, "bias", nil, x.Dim(1)), 1)
}

// Identity is y = x. It gives a value another name, at no cost.
type Identity struct{}

// Build implements [Layer].
func (Identity) Build(_ *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if len(in) != 1 {
		return nil, takes(in, "one source")
	}
	return in[0], nil
}

// Dropout zeroes each element with probability Rate (0.5) in training, and
// divides the others by 1 - Rate. In inference it changes nothing.
type Dropout struct {
	Rate *float64 `yaml:"rate" option:"min=0,max=1"`
}

// Build implements [Layer].
func (l Dropout) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in)
	if rate := orDefault(l.Rate, 0.5); err == nil && s.Training() && rate > 0 {
		x, _ = ops.Dropout(s.builder, x, rate)
	}
	return x, err
}

// StopGradient is y = x, through which no gradient goes back.
type StopGradient struct{}

// Build implements [Layer].
func (StopGradient) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if len(in) == 1 && !in[0].DType().IsFloat() {
		return in[0], nil
	}
	return activate(s, in, "stop_gradient", (*ir.Expr).StopGradient)
}

// Gate multiplies x by a second source that has only its first axes, as squeeze-and-excitation does:
//
//	y[n, c, ...] = x[n, c, ...] * gate[n, c]
type Gate struct{}

// Build implements [Layer].
func (Gate) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "values", "gate"); err != nil {
		return nil, err
	}
	x, gate := ops.Floating(s.builder, in[0]), in[1]
	if gate.Rank() > x.Rank() || !s.builder.SameShape(gate.Lengths(), x.Lengths()[:gate.Rank()]) {
		return nil, fmt.Errorf("the gate's items have shape %v, which is not the start of the values' %v", item(gate), item(x))
	}
	return s.builder.Map("gate", x.Lengths(), func(i []ir.Index) *ir.Expr { return x.At(i...).Mul(gate.At(i[:gate.Rank()]...)) }), nil
}
