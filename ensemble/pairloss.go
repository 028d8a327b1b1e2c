package ensemble

import (
	"github.com/latte/latte/internal/ops"
	"github.com/latte/latte/ir"
)

// EuclideanLoss is half the squared distance of a prediction from its target, as a mean over
// the batch. Each item is flattened first, so that only their counts of elements must agree.
type EuclideanLoss struct{}

// Build implements [Layer].
func (EuclideanLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "prediction", "target"); err != nil {
		return nil, err
	}
	halves, err := sumOverItem(s, "distance", in[0], in[1], func(x, y *ir.Expr) *ir.Expr { return ops.Square(x.Sub(y)).Mul(ir.Num(0.5)) })
	if err != nil {
		return nil, err
	}
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, halves), nil
}

// SigmoidLoss is the cross-entropy of logits x and targets t from 0 to 1:
//
//	the mean over all elements of -t * log(sigmoid(x)) - (1 - t) * log(1 - sigmoid(x))
//
// With Sum it adds up the elements of each item, and is a mean only over the batch.
type SigmoidLoss struct {
	Sum bool `yaml:"sum"`
}

// Build implements [Layer].
func (l SigmoidLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "prediction", "target"); err != nil {
		return nil, err
	}
	share := 1.0
	if !l.Sum {
		share = float64(in[0].Dim(0)) / float64(in[0].Len())
	}
	losses, err := sumOverItem(s, "cross_entropy", in[0], in[1], func(x, t *ir.Expr) *ir.Expr {
		return ops.Softplus(x).Sub(x.Mul(t)).Mul(ir.Num(share))
	})
	if err != nil {
		return nil, err
	}
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, losses), nil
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
	similar, err := targets(s, in[0], in[2], squares.Shape())
	if err != nil {
		return nil, err
	}
	margin, zero := ir.Num(orDefault(l.Margin, 1)), ir.Num(0)
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, s.Map("contrast", squares.Shape(), func(i []ir.Index) *ir.Expr {
		square := squares.At(i...)
		apart := ops.ReLU(margin.Sub(square))
		if !l.Squared { // The root has no gradient at 0, where the features are equal.
			apart = ops.Square(ops.ReLU(margin.Sub(ir.Select(square.Equal(zero), zero, square.Sqrt()))))
		}
		return ir.Select(similar.At(i...).Equal(zero), apart, square).Mul(ir.Num(0.5))
	})), nil
}

// sumOverItem returns [N]: the sum of a term over the elements of each item of x, paired with those of y.
func sumOverItem(s *Scope, name string, x, y *ir.Tensor, term func(x, y *ir.Expr) *ir.Expr) (*ir.Tensor, error) {
	left, err := flatten(s, ops.Floating(s.builder, x))
	if err != nil {
		return nil, err
	}
	right, err := flatten(s, ops.Floating(s.builder, y))
	if err == nil {
		right, err = targets(s, x, right, left.Shape())
	}
	if err != nil {
		return nil, err
	}
	return s.Reduce(name, ir.Sum, left.Shape()[:1], item(left), func(i, k []ir.Index) *ir.Expr {
		return term(left.At(i[0], k[0]), right.At(i[0], k[0]))
	}), nil
}

// ignoring is [SoftmaxLoss] over only the labels that differ from its Ignore.
func (l SoftmaxLoss) ignoring(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	given, ignored := in[1], ir.Num(float64(*l.Ignore))
	usable := ops.Apply(s.builder, "label", given, func(label *ir.Expr) *ir.Expr { return ir.Select(label.Equal(ignored), ir.Num(0), label) })
	logits, labels, err := classified(s, []*ir.Tensor{in[0], usable})
	if err != nil {
		return nil, err
	}
	losses, err := ops.CrossEntropy(s.builder, logits, labels, 1)
	if err == nil {
		given, err = ops.Reshape(s.builder, given, labels.Shape())
	}
	if err != nil {
		return nil, err
	}
	mean := meanWhere(s, "counted", labels.Shape(), func(i []ir.Index) (chosen, value *ir.Expr) {
		return given.At(i...).Equal(ignored).Not(), losses.At(i...)
	})
	s.MarkLoss()
	return s.Map("softmax_loss", nil, func([]ir.Index) *ir.Expr { return mean }), nil
}
