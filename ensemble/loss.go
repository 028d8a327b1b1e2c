package ensemble

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ops"
	"github.com/latte/latte/ir"
)

// SoftmaxLoss is the cross-entropy of logits [N, C, ...] and integer labels [N, ...]:
//
//	the mean over the labels of -log(softmax(logits)[label])
//
// A label outside 0 to C-1 fails the run, unless it is Ignore, which the mean leaves out.
type SoftmaxLoss struct {
	Ignore *int `yaml:"ignore"`
}

// Build implements [Layer].
func (l SoftmaxLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if l.Ignore != nil && len(in) == 2 {
		return l.ignoring(s, in)
	}
	logits, labels, err := classified(s, in)
	if err != nil {
		return nil, err
	}
	losses, err := ops.CrossEntropy(s.builder, logits, labels, 1)
	if err != nil {
		return nil, err
	}
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, losses), nil
}

// Accuracy is the fraction of labels [N, ...] whose score in [N, C, ...] is among
// the TopK (1) largest. Of equal scores, the first ranks highest. It is a metric, not a loss.
type Accuracy struct {
	TopK int `yaml:"top_k" option:"min=1"`
}

// Build implements [Layer].
func (l Accuracy) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	scores, labels, err := classified(s, in)
	if err != nil {
		return nil, err
	}
	picked, err := ops.Pick(s.builder, scores, labels, 1)
	if err != nil {
		return nil, err
	}
	ahead := s.Reduce("ahead", ir.Sum, labels.Shape(), []int{scores.Dim(1)}, func(i, k []ir.Index) *ir.Expr {
		own, other := picked.At(i...), scores.At(slices.Insert(slices.Clone(i), 1, k[0])...)
		earlier := ir.Value(k[0]).Less(labels.At(i...))
		// Written with Not, so that a NaN on either side counts against the label.
		return ir.Select(earlier, other.Less(own), other.LessEq(own)).Not().Cast(s.Float())
	})
	s.MarkMetric()
	return ops.MeanOfAll(s.builder, ops.Apply(s.builder, "correct", ahead, func(count *ir.Expr) *ir.Expr {
		return count.Less(ir.Num(float64(cmp.Or(l.TopK, 1))))
	})), nil
}

// classified returns scores [N, C, ...] and their checked labels [N, ...].
func classified(s *Scope, in []*ir.Tensor) (scores, labels *ir.Tensor, err error) {
	if err := takes(in, "prediction", "label"); err != nil {
		return nil, nil, err
	}
	if scores, err = sole(s, in[:1], "classes..."); err != nil {
		return nil, nil, err
	}
	if err := checkIndices(s, in[1], scores.Dim(1), "label"); err != nil {
		return nil, nil, err
	}
	labels, err = targets(s, scores, in[1], slices.Delete(scores.Shape(), 1, 2))
	return scores, labels, err
}

// targets gives target the wanted shape, from which it may differ only by axes of size 1.
func targets(s *Scope, prediction, target *ir.Tensor, want []int) (*ir.Tensor, error) {
	isOne := func(size int) bool { return size == 1 }
	if target.Dim(0) != want[0] {
		return nil, fmt.Errorf("a batch of %d predictions has %d targets", want[0], target.Dim(0))
	}
	if !slices.Equal(slices.DeleteFunc(item(target), isOne), slices.DeleteFunc(slices.Clone(want[1:]), isOne)) {
		return nil, fmt.Errorf("a prediction of shape %v needs a target of shape %v, not %v", item(prediction), want[1:], item(target))
	}
	return ops.Reshape(s.builder, target, want)
}

// MSELoss is the mean over all elements of (prediction - target)².
type MSELoss struct{}

// Build implements [Layer].
func (MSELoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	if err := takes(in, "prediction", "target"); err != nil {
		return nil, err
	}
	prediction := ops.Floating(s.builder, in[0])
	target, err := targets(s, prediction, in[1], prediction.Shape())
	if err != nil {
		return nil, err
	}
	s.MarkLoss()
	return ops.MeanOfAll(s.builder, s.Map("squared_error", target.Shape(), func(i []ir.Index) *ir.Expr {
		return ops.Square(prediction.At(i...).Sub(target.At(i...)))
	})), nil
}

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
	n := x.Dim(0)
	labels, err := targets(s, in[0], in[1], []int{n})
	if err != nil {
		return nil, err
	}
	distance := s.Reduce("distance", ir.Sum, []int{n, n}, []int{x.Dim(1)}, func(i, k []ir.Index) *ir.Expr {
		return ops.Square(x.At(i[0], k[0]).Sub(x.At(i[1], k[0])))
	})
	alike := func(i, j ir.Index) *ir.Expr { return labels.At(i).Equal(labels.At(j)) }
	paired := func(i, j ir.Index) *ir.Expr { return alike(i, j).And(ir.InRange(i.Sub(j), 1).Not()) }
	pairs := meanWhere(s, "pairs", []int{n, n}, func(i []ir.Index) (chosen, value *ir.Expr) { return paired(i[0], i[1]), distance.At(i...) })
	triplets := meanWhere(s, "triplets", []int{n, n, n}, func(i []ir.Index) (chosen, value *ir.Expr) {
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
	return s.Map("triplet_loss", nil, func([]ir.Index) *ir.Expr { return triplets.Mul(ir.Num(mu)).Add(pairs.Mul(ir.Num(1 - mu))) }), nil
}

// meanWhere returns the mean of the chosen terms of an array, or 0 if there are none.
func meanWhere(s *Scope, name string, shape []int, term func(i []ir.Index) (chosen, value *ir.Expr)) *ir.Expr {
	// Summing each row first keeps sums short, and lets threads share the rows.
	total := func(name string, of func(chosen, value *ir.Expr) *ir.Expr) *ir.Expr {
		rows := s.Reduce(name+"_rows", ir.Sum, shape[:1], shape[1:], func(i, k []ir.Index) *ir.Expr { return of(term(slices.Concat(i, k))) })
		return s.Reduce(name, ir.Sum, nil, shape[:1], func(_, k []ir.Index) *ir.Expr { return rows.At(k...) }).At()
	}
	sum := total(name, func(chosen, value *ir.Expr) *ir.Expr { return ir.Select(chosen, value, ir.Num(0)) })
	count := total(name+"_count", func(chosen, _ *ir.Expr) *ir.Expr { return chosen.Cast(s.Float()) })
	return sum.Div(count.Max(ir.Num(1)))
}
