package ensemble

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// SoftmaxLoss is the cross-entropy of logits [N, C, ...] and integer labels [N, ...]:
//
//	the mean over the labels of -log(softmax(logits)[label])
//
// A label outside 0 to C-1 fails the run, unless it is Ignore, which the mean leaves out. Axis (0) is the
// item's axis that has the classes. LabelSmoothing spreads that share of each label evenly over all classes.
type SoftmaxLoss struct {
	Ignore         *int    `yaml:"ignore"`
	Axis           int     `yaml:"axis"`
	LabelSmoothing float64 `yaml:"label_smoothing" option:"min=0,max=1"`
}

// Build implements [Layer].
func (l SoftmaxLoss) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	s.MarkLoss()
	if l.Ignore != nil && len(in) == 2 {
		return l.ignoring(s, in)
	}
	losses, err := l.losses(s, in)
	if err != nil {
		return nil, err
	}
	return ops.MeanOfAll(s.builder, losses), nil
}

// losses returns the loss of each label.
func (l SoftmaxLoss) losses(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	logits, labels, axis, err := classified(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	losses, err := ops.CrossEntropy(s.builder, logits, labels, axis)
	if err != nil || l.LabelSmoothing == 0 {
		return losses, err
	}
	// The loss of the mean class exceeds that of the label by as much as the label's logit exceeds the mean one.
	own, ownErr := ops.Pick(s.builder, logits, labels, axis)
	mean, meanErr := ops.Mean(s.builder, logits, []int{axis}, false)
	if err := cmp.Or(ownErr, meanErr); err != nil {
		return nil, err
	}
	return s.builder.Map("smoothed", labels.Lengths(), func(i []ir.Index) *ir.Expr {
		return losses.At(i...).Add(own.At(i...).Sub(mean.At(i...)).Mul(ir.Num(l.LabelSmoothing)))
	}), nil
}

// ignoring is [SoftmaxLoss] over only the labels that differ from its Ignore.
func (l SoftmaxLoss) ignoring(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	given, ignored := in[1], ir.Num(float64(*l.Ignore))
	usable := ops.Apply(s.builder, given.Name(), given, func(label *ir.Expr) *ir.Expr { return ir.Select(label.Equal(ignored), ir.Num(0), label) })
	losses, err := l.losses(s, []*ir.Tensor{in[0], usable})
	if err == nil {
		given, err = ops.Reshape(s.builder, given, losses.Lengths())
	}
	if err != nil {
		return nil, err
	}
	mean := meanWhere(s, "counted", losses.Lengths(), func(i []ir.Index) (chosen, value *ir.Expr) {
		return given.At(i...).Equal(ignored).Not(), losses.At(i...)
	})
	return s.builder.Map("softmax_loss", nil, func([]ir.Index) *ir.Expr { return mean }), nil
}

// Accuracy is the fraction of labels [N, ...] whose score in [N, C, ...] is among
// the TopK (1) largest. Of equal scores, the first ranks highest. It is a metric, not a loss.
// Axis (0) is the item's axis that has the classes.
type Accuracy struct {
	TopK int `yaml:"top_k" option:"min=1"`
	Axis int `yaml:"axis"`
}

// Build implements [Layer].
func (l Accuracy) Build(s *Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	scores, labels, axis, err := classified(s, in, l.Axis)
	if err != nil {
		return nil, err
	}
	picked, err := ops.Pick(s.builder, scores, labels, axis)
	if err != nil {
		return nil, err
	}
	ahead := s.builder.Reduce("ahead", ir.Sum, labels.Lengths(), ir.Shape{scores.Length(axis)}, func(i, k []ir.Index) *ir.Expr {
		own, other := picked.At(i...), scores.At(slices.Insert(slices.Clone(i), axis, k[0])...)
		earlier := ir.Value(k[0]).Less(labels.At(i...))
		// Written with Not, so that a NaN on either side counts against the label.
		return ir.Select(earlier, other.Less(own), other.LessEq(own)).Not().Cast(s.Float())
	})
	s.MarkMetric()
	return ops.MeanOfAll(s.builder, ops.Apply(s.builder, "correct", ahead, func(count *ir.Expr) *ir.Expr {
		return count.Less(ir.Num(float64(cmp.Or(l.TopK, 1))))
	})), nil
}

// classified returns scores, their checked labels, and the axis of the scores that the given axis of an item is.
func classified(s *Scope, in []*ir.Tensor, classes int) (scores, labels *ir.Tensor, axis int, err error) {
	if err = takes(in, "prediction", "label"); err == nil {
		scores, err = sole(s, in[:1], "classes...")
	}
	if err == nil {
		axis, err = itemAxis(scores, classes)
	}
	if err == nil {
		err = checkIndices(s, in[1], scores.Dim(axis), "label")
	}
	if err == nil {
		labels, err = targets(s, scores, in[1], slices.Delete(scores.Lengths(), axis, axis+1))
	}
	return scores, labels, axis, err
}
