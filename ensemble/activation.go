package ensemble

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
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
	return s.builder.Map("prelu", x.Lengths(), func(i []ir.Index) *ir.Expr { return ops.LeakyReLU(x.At(i...), ops.Broadcast(weight, i[:2])) }), nil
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

// ELU is y = x, or Alpha * (exp(x) - 1) where x is not positive. Alpha is 1.
type ELU struct {
	Alpha *float64 `yaml:"alpha"`
}

// Build implements [Layer].
func (l ELU) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "elu", func(x *ir.Expr) *ir.Expr { return ops.ELU(x, ir.Num(orDefault(l.Alpha, 1))) })
}

// Softplus is y = log(1 + exp(x)).
type Softplus struct{}

// Build implements [Layer].
func (Softplus) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "softplus", ops.Softplus)
}

// Abs is y = |x|.
type Abs struct{}

// Build implements [Layer].
func (Abs) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "abs", (*ir.Expr).Abs)
}

// Power is y = (Scale * x + Shift)^Exponent. Scale and Exponent are 1.
type Power struct {
	Exponent *float64 `yaml:"exponent"`
	Scale    *float64 `yaml:"scale"`
	Shift    float64  `yaml:"shift"`
}

// Build implements [Layer].
func (l Power) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	return activate(s, in, "power", func(x *ir.Expr) *ir.Expr {
		return x.Mul(ir.Num(orDefault(l.Scale, 1))).Add(ir.Num(l.Shift)).Pow(ir.Num(orDefault(l.Exponent, 1)))
	})
}
