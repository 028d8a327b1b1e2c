package ensemble

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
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

// ignoring is [SoftmaxLoss] over only the labels that differ from its Ignore.
func (l SoftmaxLoss) ignoring(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	given, ignored := in[1], ir.Num(float64(*l.Ignore))
	usable := ops.Apply(s.builder, given.Name(), given, func(label *ir.Expr) *ir.Expr { return ir.Select(label.Equal(ignored), ir.Num(0), label) })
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
