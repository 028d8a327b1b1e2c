package ensemble

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// MSELoss is the mean over all elements of (prediction - target)².
type MSELoss struct{}

// Build implements [Layer].
func (MSELoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "prediction", "target"); err != nil {
		return nil, err
	}
	prediction := ops.Floating(s.builder, in[0])
	target, err := targets(s, prediction, in[1], prediction.Lengths())
	if err != nil {
		return nil, err
	}
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, s.builder.Map("squared_error", target.Lengths(), func(i []ir.Index) *ir.Expr {
		return ops.Square(prediction.At(i...).Sub(target.At(i...)))
	})), nil
}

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

// sumOverItem returns [N]: the sum of a term over the elements of each item of x, paired with those of y.
func sumOverItem(s *Scope, name string, x, y *ir.Tensor, term func(x, y *ir.Expr) *ir.Expr) (*ir.Tensor, error) {
	left, err := flatten(s, ops.Floating(s.builder, x))
	if err != nil {
		return nil, err
	}
	right, err := flatten(s, ops.Floating(s.builder, y))
	if err == nil {
		right, err = targets(s, x, right, left.Lengths())
	}
	if err != nil {
		return nil, err
	}
	return s.builder.Reduce(name, ir.Sum, left.Lengths()[:1], item(left), func(i, k []ir.Index) *ir.Expr {
		return term(left.At(i[0], k[0]), right.At(i[0], k[0]))
	}), nil
}

// targets gives target the wanted shape, from which it may differ only by axes of size 1.
func targets(s *Scope, prediction, target *ir.Tensor, want ir.Shape) (*ir.Tensor, error) {
	isOne := ir.Fixed(1).Equal
	if !s.builder.Same(target.Length(0), want[0]) {
		return nil, fmt.Errorf("a batch of %v predictions has %v targets", want[0], target.Length(0))
	}
	if !s.builder.SameShape(slices.DeleteFunc(item(target), isOne), slices.DeleteFunc(slices.Clone(want[1:]), isOne)) {
		return nil, fmt.Errorf("a prediction of shape %v needs a target of shape %v, not %v", item(prediction), want[1:], item(target))
	}
	return ops.Reshape(s.builder, target, want)
}

// meanWhere returns the mean of the chosen terms of an array, or 0 if there are none.
func meanWhere(s *Scope, name string, shape ir.Shape, term func(i []ir.Index) (chosen, value *ir.Expr)) *ir.Expr {
	// Summing each row first keeps sums short, and lets threads share the rows.
	total := func(name string, of func(chosen, value *ir.Expr) *ir.Expr) *ir.Expr {
		rows := s.builder.Reduce(name+"_rows", ir.Sum, shape[:1], shape[1:], func(i, k []ir.Index) *ir.Expr { return of(term(slices.Concat(i, k))) })
		return s.builder.Reduce(name, ir.Sum, nil, shape[:1], func(_, k []ir.Index) *ir.Expr { return rows.At(k...) }).At()
	}
	sum := total(name, func(chosen, value *ir.Expr) *ir.Expr { return ir.Select(chosen, value, ir.Num(0)) })
	count := total(name+"_count", func(chosen, _ *ir.Expr) *ir.Expr { return chosen.Cast(s.Float()) })
	return sum.Div(count.Max(ir.Num(1)))
}
