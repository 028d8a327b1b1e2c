package ensemble

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/ops"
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
		if aligned[k], err = ops.Reshape(s.builder, x, slices.Insert(x.Shape(), 1, slices.Repeat([]int{1}, rank-x.Rank())...)); err != nil {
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
	y := s.Map("scale", x.Shape(), func(i []ir.Index) *ir.Expr { return x.At(i...).Mul(weight.At(i[1])) })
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
