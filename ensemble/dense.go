package ensemble

import (
	"fmt"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Dense flattens each item to K elements, and gives [N, Units]:
//
//	y[n, u] = bias[u] + sum over k of weight[u, k] * x[n, k]
//
// With LastAxis it does not flatten, and takes [N, ..., K] to [N, ..., Units].
type Dense struct {
	Units    int   `yaml:"units" option:"required,min=1"`
	Bias     *bool `yaml:"bias"`
	LastAxis bool  `yaml:"last_axis"`
}

// Build implements [Layer].
func (l Dense) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in)
	if err == nil && (!l.LastAxis || x.Rank() == 1) {
		x, err = flatten(s, x)
	}
	if err != nil {
		return nil, err
	}
	init := ByInputs(x.Dim(-1))
	return ops.Linear(s.builder, x, s.Param("weight", init, l.Units, x.Dim(-1)), optionalParam(s, l.Bias, "bias", init, l.Units))
}

// MatMul multiplies the items of two sources: [N, ..., M, K] by [N, ..., K, P] gives [N, ..., M, P].
type MatMul struct{}

// Build implements [Layer].
func (MatMul) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "left", "right"); err != nil {
		return nil, err
	}
	if in[0].Rank() < 3 || in[1].Rank() < 3 {
		return nil, fmt.Errorf("it needs matrices, but the items have shapes %v and %v", item(in[0]), item(in[1]))
	}
	in, err := alignItems(s, in)
	if err != nil {
		return nil, err
	}
	return ops.MatMul(s.builder, ops.Floating(s.builder, in[0]), ops.Floating(s.builder, in[1]))
}

// Embedding looks up integers [N, ...] in a weight [Count, Units], and gives [N, ..., Units]:
//
//	y[n, ..., u] = weight[x[n, ...], u]
//
// An index outside the table fails the run.
type Embedding struct {
	Count int `yaml:"count" option:"required,min=1"`
	Units int `yaml:"units" option:"required,min=1"`
}

// Build implements [Layer].
func (l Embedding) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "indices"); err != nil {
		return nil, err
	}
	x, weight := in[0], s.Param("weight", Normal(0, 1), l.Count, l.Units)
	if err := checkIndices(s, x, l.Count, "embedding index"); err != nil {
		return nil, err
	}
	return s.builder.Map("embedding", append(x.Lengths(), ir.Fixed(l.Units)), func(i []ir.Index) *ir.Expr {
		return weight.At(x.At(i[:x.Rank()]...).Index(), i[x.Rank()])
	}), nil
}

// Positions adds to each step of [N, T, E] a learned vector for its place, from a weight [Count, E]:
//
//	y[n, t, e] = x[n, t, e] + weight[Start + t, e]
type Positions struct {
	Count int `yaml:"count" option:"required,min=1"`
	Start int `yaml:"start" option:"min=0"`
}

// Build implements [Layer].
func (l Positions) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x, err := sole(s, in)
	switch {
	case err != nil:
		return nil, err
	case x.Rank() != 3:
		return nil, misshapen(x, "steps", "features")
	case !s.builder.Require(ir.Fixed(l.Count-l.Start).Sub(x.Length(1)), "it has a position for each step"):
		return nil, fmt.Errorf("it has positions for %d steps, but is given %v", max(l.Count-l.Start, 0), x.Length(1))
	}
	weight := s.Param("weight", Normal(0, 0.02), l.Count, x.Dim(2))
	return s.builder.Map("placed", x.Lengths(), func(i []ir.Index) *ir.Expr { return x.At(i...).Add(weight.At(i[1].Plus(l.Start), i[2])) }), nil
}
