package ensemble

import (
	"fmt"
	"math"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/ir"
)

// Attention is multi-head attention from queries [N, T, E] to [N, T, E]. It
// reads one source, which attends to itself; or queries and a memory [N, S, E];
// or queries, keys and values. Each is projected and split into Heads parts of D elements:
//
//	y = projection of softmax(q kᵀ / sqrt D) v
//
// With Causal, step t sees only steps up to t. Dropout applies to the softmax.
// The parameters are in_proj_weight [3E, E], in_proj_bias, out_proj.weight [E, E] and out_proj.bias.
type Attention struct {
	Heads   int     `yaml:"heads" option:"required,min=1"`
	Causal  bool    `yaml:"causal"`
	Dropout float64 `yaml:"dropout" option:"min=0,max=1"`
	Bias    *bool   `yaml:"bias"`
}

// Build implements [Layer].
func (l Attention) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	sources, err := l.sources(in)
	if err != nil {
		return nil, err
	}
	width := in[0].Dim(2)
	weight, bias := s.Param("in_proj_weight", Xavier(FanMean), 3*width, width), optionalParam(s, l.Bias, "in_proj_bias", nil, 3*width)
	var projected [3]*ir.Tensor
	for part, x := range sources {
		projected[part] = l.project(s, ops.Floating(s.builder, x), weight, bias, part*width)
	}
	shares, err := l.shares(s, projected[0], projected[1])
	if err != nil {
		return nil, err
	}
	mixed, err := ops.MatMul(s.builder, shares, projected[2])
	if err != nil {
		return nil, err
	}
	joined := s.Map("heads", in[0].Shape(), func(i []ir.Index) *ir.Expr {
		return mixed.At(i[0], i[2].Div(mixed.Dim(3)), i[1], i[2].Mod(mixed.Dim(3)))
	})
	return ops.Linear(s.builder, joined, s.Param("out_proj.weight", ByInputs(width), width, width), optionalParam(s, l.Bias, "out_proj.bias", nil, width))
}

// sources returns the queries, keys and values.
func (l Attention) sources(in []*ir.Tensor) ([]*ir.Tensor, error) {
	if len(in) == 1 || len(in) == 2 {
		in = []*ir.Tensor{in[0], in[len(in)-1], in[len(in)-1]}
	}
	if err := takes(in, "queries", "keys", "values"); err != nil {
		return nil, err
	}
	for _, x := range in {
		if x.Rank() != 3 {
			return nil, misshapen(x, "steps", "features")
		}
	}
	switch q, k, v := in[0], in[1], in[2]; {
	case k.Dim(2) != q.Dim(2) || v.Dim(2) != q.Dim(2) || k.Dim(1) != v.Dim(1):
		return nil, fmt.Errorf("queries %v, keys %v and values %v do not fit together", item(q), item(k), item(v))
	case q.Dim(2)%l.Heads != 0:
		return nil, fmt.Errorf("heads is %d, but must divide the %d features", l.Heads, q.Dim(2))
	}
	return in, nil
}

// project applies the rows of the weights from first on, and gives [N, Heads, T, D].
func (l Attention) project(s *Scope, x, weight, bias *ir.Tensor, first int) *ir.Tensor {
	depth := x.Dim(2) / l.Heads
	y := s.Reduce("projection", ir.Sum, x.Shape(), []int{x.Dim(2)}, func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0], i[1], k[0]).Mul(weight.At(i[2].Plus(first), k[0]))
	})
	return s.Map("head", []int{x.Dim(0), l.Heads, x.Dim(1), depth}, func(i []ir.Index) *ir.Expr {
		feature := i[1].Times(depth).Add(i[3])
		if bias == nil {
			return y.At(i[0], i[2], feature)
		}
		return y.At(i[0], i[2], feature).Add(bias.At(feature.Plus(first)))
	})
}

// shares gives how much each query attends to each key: [N, Heads, T, S].
func (l Attention) shares(s *Scope, q, k *ir.Tensor) (*ir.Tensor, error) {
	shape := []int{q.Dim(0), l.Heads, q.Dim(2), k.Dim(2)}
	products := s.Reduce("products", ir.Sum, shape, []int{q.Dim(3)}, func(i, d []ir.Index) *ir.Expr {
		return q.At(i[0], i[1], i[2], d[0]).Mul(k.At(i[0], i[1], i[3], d[0]))
	})
	scores := s.Map("scores", shape, func(i []ir.Index) *ir.Expr {
		score := products.At(i...).Mul(ir.Num(1 / math.Sqrt(float64(q.Dim(3)))))
		if !l.Causal {
			return score
		}
		return ir.Select(ir.InRange(i[2].Sub(i[3]), q.Dim(2)), score, ir.Num(math.Inf(-1)))
	})
	shares, err := ops.Softmax(s.builder, scores, -1)
	if err != nil {
		return nil, err
	}
	return Dropout{Rate: &l.Dropout}.Build(s, []*ir.Tensor{shares})
}
