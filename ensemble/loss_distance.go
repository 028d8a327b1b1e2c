package ensemble

import (
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// TripletLoss draws features [N, ...] of equal label [N] together, and others apart.
// D is the squared distance of two items, and P holds the pairs i ≠ j of equal
// label. With each k of another label, a pair has h = Margin + D[i,j] - D[i,k].
// S holds the triplets with h > 0, and with Sample only those where D[i,k] > D[i,j]:
//
//	Mu * mean(h over S) + (1 - Mu) * mean(D over P)
//
// An empty mean is 0. Margin and Mu are 1 by default.
type TripletLoss struct {
	Margin *float64 `yaml:"margin" option:"min=0"`
	Mu     *float64 `yaml:"mu" option:"min=0,max=1"`
	Sample bool     `yaml:"sample"`
}

// Build implements [Layer].
func (l TripletLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "features", "label"); err != nil {
		return nil, err
	}
	x, err := flatten(s, ops.Floating(s.builder, in[0]))
	if err != nil {
		return nil, err
	}
	n := x.Length(0)
	labels, err := targets(s, in[0], in[1], ir.Shape{n})
	if err != nil {
		return nil, err
	}
	distance := s.builder.Reduce("distance", ir.Sum, ir.Shape{n, n}, item(x), func(i, k []ir.Index) *ir.Expr {
		return ops.Square(x.At(i[0], k[0]).Sub(x.At(i[1], k[0])))
	})
	alike := func(i, j ir.Index) *ir.Expr { return labels.At(i).Equal(labels.At(j)) }
	paired := func(i, j ir.Index) *ir.Expr { return alike(i, j).And(ir.InRange(i.Sub(j), 1).Not()) }
	pairs := meanWhere(s, "pairs", ir.Shape{n, n}, func(i []ir.Index) (chosen, value *ir.Expr) { return paired(i[0], i[1]), distance.At(i...) })
	triplets := meanWhere(s, "triplets", ir.Shape{n, n, n}, func(i []ir.Index) (chosen, value *ir.Expr) {
		near, far := distance.At(i[0], i[1]), distance.At(i[0], i[2])
		h := ir.Num(orDefault(l.Margin, 1)).Add(near).Sub(far)
		chosen = paired(i[0], i[1]).And(alike(i[0], i[2]).Not()).And(h.LessEq(ir.Num(0)).Not()) // NaN is chosen, and so shows.
		if l.Sample {
			chosen = chosen.And(far.LessEq(near).Not())
		}
		return chosen, h
	})
	mu := orDefault(l.Mu, 1)
	s.MarkLoss()
	return s.builder.Map("triplet_loss", nil, func([]ir.Index) *ir.Expr { return triplets.Mul(ir.Num(mu)).Add(pairs.Mul(ir.Num(1 - mu))) }), nil
}

// ContrastiveLoss draws two items' features together where their label [N] is not 0, and
// otherwise pushes them apart. With d their distance, it is half the mean over the batch of
//
//	d² if they are similar, or else max(Margin - d, 0)²
//
// Margin is 1. With Squared the second term is max(Margin - d², 0).
type ContrastiveLoss struct {
	Margin  *float64 `yaml:"margin" option:"min=0"`
	Squared bool     `yaml:"squared"`
}

// Build implements [Layer].
func (l ContrastiveLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "features", "features", "similar"); err != nil {
		return nil, err
	}
	squares, err := sumOverItem(s, "distance", in[0], in[1], func(x, y *ir.Expr) *ir.Expr { return ops.Square(x.Sub(y)) })
	if err != nil {
		return nil, err
	}
	similar, err := targets(s, in[0], in[2], squares.Lengths())
	if err != nil {
		return nil, err
	}
	margin, zero := ir.Num(orDefault(l.Margin, 1)), ir.Num(0)
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, s.builder.Map("contrast", squares.Lengths(), func(i []ir.Index) *ir.Expr {
		square := squares.At(i...)
		apart := ops.ReLU(margin.Sub(square))
		if !l.Squared { // The root has no gradient at 0, where the features are equal.
			apart = ops.Square(ops.ReLU(margin.Sub(ir.Select(square.Equal(zero), zero, square.Sqrt()))))
		}
		return ir.Select(similar.At(i...).Equal(zero), apart, square).Mul(ir.Num(0.5))
	})), nil
}
