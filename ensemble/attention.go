package ensemble

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// Attention is multi-head attention from queries [N, T, E] to [N, T, E]. It
// reads one source, which attends to itself; or queries and a memory [N, S, E];
// or queries, keys and values. Each is projected and split into heads of D = E / Heads elements:
//
//	y = projection of softmax(q kᵀ / sqrt D + bias) v
//
// Dropout applies to the softmax. A query that sees no key mixes zeros. With F = KeyHeads * D, the
// parameters are in_proj_weight [E + 2F, E], in_proj_bias, out_proj.weight [E, E] and out_proj.bias.
type Attention struct {
	Heads int `yaml:"heads" option:"required,min=1"`
	// KeyHeads (Heads) is how many heads keys and values have. Each serves a run of the queries' heads.
	KeyHeads int `yaml:"key_heads" option:"min=1"`
	// With Causal, step t sees only steps up to t. With Window, it sees only those less than so many away.
	Causal bool `yaml:"causal"`
	Window int  `yaml:"window" option:"min=1"`
	// Rotary turns the elements j and j + D/2 of each head of queries and keys by the angle t / RotaryBase^(2j/D). The base is 10,000.
	Rotary     bool    `yaml:"rotary"`
	RotaryBase float64 `yaml:"rotary_base" option:"min=1"`
	// RotaryScale divides the angles, by one number or by one for each pair, which stretches a model's context.
	RotaryScale []float64 `yaml:"rotary_scale" option:"min=1"`
	// Mask and ScoreBias each take one more source, in that order, whose items broadcast to [Heads, T, S].
	// A key is seen only where the mask is not 0.
	Mask      bool    `yaml:"mask"`
	ScoreBias bool    `yaml:"score_bias"`
	Dropout   float64 `yaml:"dropout" option:"min=0,max=1"`
	Bias      *bool   `yaml:"bias"`
	// OutBias (Bias) says whether the last projection has one.
	OutBias *bool `yaml:"out_bias"`
}

// Build implements [Layer].
func (l Attention) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	l.KeyHeads = cmp.Or(l.KeyHeads, l.Heads)
	sources, extras, err := l.sources(s, in)
	if err != nil {
		return nil, err
	}
	scores, err := l.scores(s, extras, ir.Shape{ir.Fixed(l.Heads), sources[0].Length(1), sources[1].Length(1)})
	if err != nil {
		return nil, err
	}
	width := in[0].Dim(2)
	depth := width / l.Heads
	rows, first := width+2*l.KeyHeads*depth, 0
	weight, bias := s.Param("in_proj_weight", Xavier(FanMean), rows, width), optionalParam(s, l.Bias, "in_proj_bias", nil, rows)
	for part, heads := range []int{l.Heads, l.KeyHeads, l.KeyHeads} {
		sources[part], first = project(s, ops.Floating(s.builder, sources[part]), weight, bias, first, heads, depth), first+heads*depth
		if l.Rotary && part < 2 {
			if sources[part], err = l.rotate(s, sources[part]); err != nil {
				return nil, err
			}
		}
	}
	mixed, err := ops.Attend(s.builder, sources[0], sources[1], sources[2], scores)
	if err != nil {
		return nil, err
	}
	joined := s.builder.Map("heads", in[0].Lengths(), func(i []ir.Index) *ir.Expr { return mixed.Output.At(i[0], i[2].Div(depth), i[1], i[2].Mod(depth)) })
	return ops.Linear(s.builder, joined, s.Param("out_proj.weight", ByInputs(width), width, width), optionalParam(s, cmp.Or(l.OutBias, l.Bias), "out_proj.bias", nil, width))
}

// sources returns the queries, keys and values, and then the mask and the bias as far as there are any.
func (l Attention) sources(s *Scope, in []*ir.Tensor) (sources, extras []*ir.Tensor, err error) {
	roles := []string{"queries", "keys", "values"}
	if l.Mask {
		roles = append(roles, "mask")
	}
	if l.ScoreBias {
		roles = append(roles, "bias")
	}
	if given := len(in) + 3 - len(roles); given == 1 || given == 2 {
		in = slices.Concat([]*ir.Tensor{in[0], in[given-1], in[given-1]}, in[given:])
	}
	if err := takes(in, roles...); err != nil {
		return nil, nil, err
	}
	for _, x := range in[:3] {
		if x.Rank() != 3 {
			return nil, nil, misshapen(x, "steps", "features")
		}
	}
	switch q, k, v := in[0], in[1], in[2]; {
	case k.Dim(2) != q.Dim(2) || v.Dim(2) != q.Dim(2) || !s.builder.Same(k.Length(1), v.Length(1)):
		err = fmt.Errorf("queries %v, keys %v and values %v do not fit together", item(q), item(k), item(v))
	case q.Dim(2)%l.Heads != 0:
		err = fmt.Errorf("heads is %d, but must divide the %d features", l.Heads, q.Dim(2))
	case l.Heads%l.KeyHeads != 0:
		err = fmt.Errorf("key_heads is %d, but must divide the %d heads", l.KeyHeads, l.Heads)
	case l.Rotary && q.Dim(2)/l.Heads%2 != 0:
		err = fmt.Errorf("rotary turns pairs of elements, but a head has %d", q.Dim(2)/l.Heads)
	case !l.Rotary && l.RotaryBase != 0:
		err = errors.New("rotary_base needs rotary: true")
	case l.RotaryScale != nil && (!l.Rotary || len(l.RotaryScale) != 1 && len(l.RotaryScale) != q.Dim(2)/l.Heads/2):
		err = fmt.Errorf("rotary_scale needs rotary: true, and one number or one for each of a head's %d pairs", q.Dim(2)/l.Heads/2)
	}
	return slices.Clone(in[:3]), in[3:], err
}

// scores says how the queries of an item weigh its keys, in an array of the given shape.
func (l Attention) scores(s *Scope, extras []*ir.Tensor, shape ir.Shape) (a ops.Attention, err error) {
	if s.Training() {
		a.Dropout = l.Dropout
	}
	if l.Causal || l.Window > 0 {
		ahead := l.Window - 1
		if l.Causal {
			ahead = 0
		}
		a.Seen = append(a.Seen, ops.Band(func(ir.Index) ir.Index { return ir.Index{} }, l.Window-1, ahead))
	}
	for n, x := range extras {
		if both, err := ops.BroadcastShape(s.builder, shape, item(x)); err != nil || !s.builder.SameShape(both, shape) {
			return a, fmt.Errorf("a mask or bias must broadcast to [heads, queries, keys], which is %v, but its items have shape %v", shape, item(x))
		}
		read := func(at []ir.Index) *ir.Expr {
			return ops.Broadcast(x, slices.Concat(at[:1], at[len(at)+1-x.Rank():]))
		}
		if n == 0 && l.Mask {
			a.Seen = append(a.Seen, func(at []ir.Index) *ir.Expr { return read(at).Cast(ir.Bool) })
		} else {
			a.Bias = append(a.Bias, read)
		}
	}
	return a, nil
}

// project applies the rows of the weights from first on, and gives [N, heads, T, depth].
func project(s *Scope, x, weight, bias *ir.Tensor, first, heads, depth int) *ir.Tensor {
	y := s.builder.Reduce("projection", ir.Sum, ir.Shape{x.Length(0), x.Length(1), ir.Fixed(heads * depth)}, x.Lengths()[2:], func(i, k []ir.Index) *ir.Expr {
		return x.At(i[0], i[1], k[0]).Mul(weight.At(i[2].Plus(first), k[0]))
	})
	return s.builder.Map("head", ir.Shape{x.Length(0), ir.Fixed(heads), x.Length(1), ir.Fixed(depth)}, func(i []ir.Index) *ir.Expr {
		feature := i[1].Times(depth).Add(i[3])
		if bias == nil {
			return y.At(i[0], i[2], feature)
		}
		return y.At(i[0], i[2], feature).Add(bias.At(feature.Plus(first)))
	})
}

// rotate gives heads [N, H, T, D] their rotary positions.
func (l Attention) rotate(s *Scope, x *ir.Tensor) (*ir.Tensor, error) {
	pairs := x.Dim(3) / 2
	decay := ir.Num(-math.Log(cmp.Or(l.RotaryBase, 10000)) / float64(pairs))
	rates := s.builder.Map("rate", ir.Dims(pairs), func(i []ir.Index) *ir.Expr {
		full := ir.Value(i[0]).Cast(x.DType()).Mul(decay).Exp()
		rate := full
		for j, scale := range l.RotaryScale { // Each number holds from its pair on.
			rate = ir.Select(ir.InRange(i[0].Plus(-j), pairs), full.Div(ir.Num(scale)), rate)
		}
		return rate
	})
	angles := s.builder.Map("angle", ir.Shape{x.Length(2), ir.Fixed(pairs)}, func(i []ir.Index) *ir.Expr { return rates.At(i[1]).Mul(ir.Value(i[0])) })
	cos, sin := ops.Apply(s.builder, "cos", angles, (*ir.Expr).Cos), ops.Apply(s.builder, "sin", angles, (*ir.Expr).Sin)
	return ops.Rotate(s.builder, x, pairs, false, func(_, step, pair ir.Index) (*ir.Expr, *ir.Expr) { return cos.At(step, pair), sin.At(step, pair) })
}
