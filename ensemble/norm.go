package ensemble

import (
	"fmt"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// newNorm declares a normalisation's weight and bias, unless affine is false.
func newNorm(s *Scope, eps *float64, affine *bool, size int) ops.Norm {
	return ops.Norm{
		Weight: optionalParam(s, affine, "weight", Constant(1), size),
		Bias:   optionalParam(s, affine, "bias", nil, size),
		Eps:    orDefault(eps, 1e-5),
	}
}

// BatchNorm normalises each channel of [N, C, ...]:
//
//	y = weight[c] * (x - mean[c]) / sqrt(variance[c] + Eps) + bias[c]
//
// Training takes the moments from the batch, and moves running_mean and
// running_var a fraction Momentum (0.1) of the way to them, the variance
// unbiased. Inference uses the running ones. Eps is 1e-5. With Affine false there is no weight or bias.
//
// Debias is Caffe's rule, in which the first values count for nothing: running_count becomes
// (1 - Momentum) * running_count + 1, and the fraction is its inverse. With BatchMoments inference too uses the batch's.
type BatchNorm struct {
	Eps      *float64 `yaml:"eps" option:"min=0"`
	Momentum *float64 `yaml:"momentum" option:"min=0,max=1"`
	Affine   *bool    `yaml:"affine"`

	Debias       bool `yaml:"debias"`
	BatchMoments bool `yaml:"batch_moments"`
}

// Build implements [Layer].
func (l BatchNorm) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels...")
	if err != nil {
		return nil, err
	}
	channels := x.Dim(1)
	norm := newNorm(s, l.Eps, l.Affine, channels)
	running := ops.Moments{Mean: s.Statistic("running_mean", nil, channels), Variance: s.Statistic("running_var", Constant(1), channels)}
	fraction := l.fraction(s)
	if !s.Training() && !l.BatchMoments {
		return ops.BatchNorm(s.builder, x, norm, running)
	}
	count := float64(x.Room() / channels)
	if count < 2 && s.Training() {
		return nil, fmt.Errorf("training needs more than one value for each channel, but the batch has shape %v", x.Lengths())
	}
	y, batch, err := ops.BatchNormTraining(s.builder, x, norm)
	if err != nil || !s.Training() {
		return y, err
	}
	keep := ir.Num(1).Sub(fraction)
	s.Update(running.Mean, ops.BlendBy(s.builder, running.Mean, batch.Mean, keep, fraction))
	s.Update(running.Variance, ops.BlendBy(s.builder, running.Variance, batch.Variance, keep, fraction.Mul(ir.Num(count/(count-1)))))
	return y, nil
}

// fraction returns how far a step moves the running statistics.
func (l BatchNorm) fraction(s *Scope) *ir.Expr {
	momentum := orDefault(l.Momentum, 0.1)
	if !l.Debias {
		return ir.Num(momentum)
	}
	count := s.Statistic("running_count", nil, 1)
	next := ops.Apply(s.builder, "count", count, func(n *ir.Expr) *ir.Expr { return n.Mul(ir.Num(1 - momentum)).Add(ir.Num(1)) })
	s.Update(count, next)
	return ir.Num(1).Div(next.At(ir.Index{}))
}

// LayerNorm normalises [N, ..., K] by the moments of its last axis:
//
//	y = weight[k] * (x - mean) / sqrt(variance + Eps) + bias[k]
//
// Eps is 1e-5. With Affine false there is no weight or bias.
type LayerNorm struct {
	Eps    *float64 `yaml:"eps" option:"min=0"`
	Affine *bool    `yaml:"affine"`
}

// Build implements [Layer].
func (l LayerNorm) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "...features")
	if err != nil {
		return nil, err
	}
	y, _, _, err := ops.LayerNorm(s.builder, x, newNorm(s, l.Eps, l.Affine, x.Dim(-1)), -1)
	return y, err
}

// RMSNorm scales [N, ..., K] by the root of the mean square along its last axis:
//
//	y = weight[k] * x / sqrt(mean(x²) + Eps)
//
// Eps is 1e-6, as in Llama. With Affine false there is no weight.
type RMSNorm struct {
	Eps    *float64 `yaml:"eps" option:"min=0"`
	Affine *bool    `yaml:"affine"`
}

// Build implements [Layer].
func (l RMSNorm) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "...features")
	if err != nil {
		return nil, err
	}
	return ops.RMSNorm(s.builder, x, ops.Norm{Weight: optionalParam(s, l.Affine, "weight", Constant(1), x.Dim(-1)), Eps: orDefault(l.Eps, 1e-6)}, -1)
}

// GroupNorm is [BatchNorm]'s equation with moments taken from one item of
// [N, C, ...] and one of Groups groups of channels, in training and inference alike.
type GroupNorm struct {
	Groups int      `yaml:"groups" option:"required,min=1"`
	Eps    *float64 `yaml:"eps" option:"min=0"`
	Affine *bool    `yaml:"affine"`
}

// Build implements [Layer].
func (l GroupNorm) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels...")
	if err != nil {
		return nil, err
	}
	return ops.GroupNorm(s.builder, x, newNorm(s, l.Eps, l.Affine, x.Dim(1)), l.Groups)
}
