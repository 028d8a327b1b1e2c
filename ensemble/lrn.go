package ensemble

import (
	"cmp"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// LRN is local response normalisation across the channels of [N, C, ...]:
//
//	y = x / (K + Alpha/Size * sum of x² over Size channels around c)^Beta
//
// The defaults are Size 5, Alpha 1e-4, Beta 0.75 and K 1.
type LRN struct {
	Size  int      `yaml:"size" option:"min=1"`
	Alpha *float64 `yaml:"alpha" option:"min=0"`
	Beta  *float64 `yaml:"beta" option:"min=0"`
	K     *float64 `yaml:"k" option:"min=0"`
}

// Build implements [Layer].
func (l LRN) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels...")
	if err != nil {
		return nil, err
	}
	size := cmp.Or(l.Size, 5)
	return ops.LRN(s.builder, x, ops.Response{
		Size: size, Before: size / 2, Alpha: orDefault(l.Alpha, 1e-4), Beta: orDefault(l.Beta, 0.75), K: orDefault(l.K, 1),
	})
}

// SpatialLRN is local response normalisation within each channel of [N, C, spatial...]:
//
//	y = x / (1 + Alpha * mean of x² over Size positions along each spatial axis)^Beta
//
// Positions outside count as zeros. The defaults are those of [LRN].
type SpatialLRN struct {
	Size  int      `yaml:"size" option:"min=1"`
	Alpha *float64 `yaml:"alpha" option:"min=0"`
	Beta  *float64 `yaml:"beta" option:"min=0"`
}

// Build implements [Layer].
func (l SpatialLRN) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in, "channels", "spatial...")
	if err != nil {
		return nil, err
	}
	size := cmp.Or(l.Size, 5)
	around := ops.Window{Kernel: []int{size}, PadBefore: []int{size / 2}, PadAfter: []int{(size - 1) / 2}}
	power, err := ops.AvgPool(s.builder, ops.Apply(s.builder, "squares", x, ops.Square), around, ops.CountKernel)
	if err != nil {
		return nil, err
	}
	alpha, beta := orDefault(l.Alpha, 1e-4), orDefault(l.Beta, 0.75)
	return s.builder.Map("lrn", x.Lengths(), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Mul(ir.Num(1).Add(power.At(i...).Mul(ir.Num(alpha))).Pow(ir.Num(-beta)))
	}), nil
}
