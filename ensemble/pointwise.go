package ensemble

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ops"
	"github.com/latte/latte/ir"
)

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
	if gate.Rank() > x.Rank() || !slices.Equal(gate.Shape(), x.Shape()[:gate.Rank()]) {
		return nil, fmt.Errorf("the gate's items have shape %v, which is not the start of the values' %v", item(gate), item(x))
	}
	return s.Map("gate", x.Shape(), func(i []ir.Index) *ir.Expr { return x.At(i...).Mul(gate.At(i[:gate.Rank()]...)) }), nil
}
