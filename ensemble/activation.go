package ensemble

import (
	"github.com/latte/latte/internal/ops"
	"github.com/latte/latte/ir"
)

// activate applies f to each element of a layer's only source.
func activate(s *Scope, in []*ir.Tensor, name string, f func(*ir.Expr) *ir.Expr) (*ir.Tensor, error) {
	if len(in) != 1 {
		return nil, takes(in, "one source")
	}
	return ops.Apply(s.builder, name, ops.Floating(s.builder, in[0]), f), nil
}

// ReLU is y = max(0, x), or Slope * x where x is negative. NaN comes through.
type ReLU struct {
	Slope float64 `yaml:"slope"`
}

// Build implements [Layer].
func (l ReLU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if l.Slope == 0 {
		return activate(s, in, "relu", ops.ReLU)
	}
	return activate(s, in, "relu", func(x *ir.Expr) *ir.Expr { return ops.LeakyReLU(x, ir.Num(l.Slope)) })
}

// PReLU is [ReLU] on [N, C, ...] with a learned slope that starts at 0.25: weight [1], or with PerChannel [C].
type PReLU struct {
	PerChannel bool `yaml:"per_channel"`
}

// Build implements [Layer].
func (l PReLU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels...")
	if err != nil {
		return nil, err
	}
	slopes := 1
	if l.PerChannel {
		slopes = x.Dim(1)
	}
	weight := s.Param("weight", Constant(0.25), slopes)
	return s.Map("prelu", x.Shape(), func(i []ir.Index) *ir.Expr { return ops.LeakyReLU(x.At(i...), ops.Broadcast(weight, i[:2])) }), nil
}

// Tanh is y = tanh(x).
type Tanh struct{}

// Build implements [Layer].
func (Tanh) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "tanh", (*ir.Expr).Tanh)
}

// Sigmoid is y = 1 / (1 + exp(-x)).
type Sigmoid struct{}

// Build implements [Layer].
func (Sigmoid) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "sigmoid", (*ir.Expr).Sigmoid)
}

// SiLU is y = x * sigmoid(x).
type SiLU struct{}

// Build implements [Layer].
func (SiLU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "silu", func(x *ir.Expr) *ir.Expr { return x.Mul(x.Sigmoid()) })
}

// GELU is y = x/2 * (1 + erf(x / sqrt 2)), or its approximation if Approximate is "tanh".
type GELU struct {
	Approximate string `yaml:"approximate" option:"oneof=none|tanh"`
}

// Build implements [Layer].
func (l GELU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if l.Approximate == "tanh" {
		return activate(s, in, "gelu", ops.GELUTanh)
	}
	return activate(s, in, "gelu", ops.GELU)
}

// Softmax is y = exp(x) / sum of exp(x) along an Axis of the item.
type Softmax struct {
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l Softmax) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, axis, err := soleAlong(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	return ops.Softmax(s.builder, x, axis)
}

// LogSoftmax is y = x - log(sum of exp(x)) along an Axis of the item.
type LogSoftmax struct {
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l LogSoftmax) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, axis, err := soleAlong(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	return ops.LogSoftmax(s.builder, x, axis)
}

// soleAlong is sole, and itemAxis of its result.
func soleAlong(s *Scope, in []*ir.Tensor, axis int) (*ir.Tensor, int, error) {
	x, err := sole(s, in)
	if err != nil {
		return nil, 0, err
	}
	axis, err = itemAxis(x, axis)
	return x, axis, err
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
