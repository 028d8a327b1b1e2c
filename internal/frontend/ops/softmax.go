package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Softmax adds exp(x) / sum(exp(x)), with the sum over axes.
func Softmax(b *ir.Builder, x *ir.Tensor, axes ...int) (*ir.Tensor, error) {
	r, err := Over(x.Lengths(), axes, false)
	if err != nil {
		return nil, err
	}
	shifted := belowMaximum(b, r, x)
	exp := b.Map("exp", x.Lengths(), func(i []ir.Index) *ir.Expr { return shifted(i).Exp() })
	sum := r.Apply(b, "exp_sum", ir.Sum, ElementsOf(exp))
	return b.Map("softmax", x.Lengths(), func(i []ir.Index) *ir.Expr { return exp.At(i...).Div(r.Read(sum, i)) }), nil
}

// LogSoftmax adds x - log(sum(exp(x))), with the sum over axes.
func LogSoftmax(b *ir.Builder, x *ir.Tensor, axes ...int) (*ir.Tensor, error) {
	r, err := Over(x.Lengths(), axes, false)
	if err != nil {
		return nil, err
	}
	shifted := belowMaximum(b, r, x)
	sum := r.Apply(b, "exp_sum", ir.Sum, func(i []ir.Index) *ir.Expr { return shifted(i).Exp() })
	log := Apply(b, "log_sum", sum, (*ir.Expr).Log)
	return b.Map("log_softmax", x.Lengths(), func(i []ir.Index) *ir.Expr { return shifted(i).Sub(r.Read(log, i)) }), nil
}

// belowMaximum returns x less its maximum, whose exponential cannot overflow.
func belowMaximum(b *ir.Builder, r Reduction, x *ir.Tensor) func([]ir.Index) *ir.Expr {
	peak := r.Apply(b, "max", ir.Max, ElementsOf(x))
	return func(i []ir.Index) *ir.Expr { return x.At(i...).Sub(r.Read(peak, i).StopGradient()) }
}

// Pick takes from scores, along an axis, the element that each integer label
// names. Labels have the shape of scores without that axis. One that is out of
// range gives 0, so the caller adds the Check that it wants.
func Pick(b *ir.Builder, scores, labels *ir.Tensor, axis int) (*ir.Tensor, error) {
	axis, err := Axis(axis, scores.Rank())
	if err != nil {
		return nil, err
	}
	if want := slices.Delete(scores.Lengths(), axis, axis+1); !b.SameShape(labels.Lengths(), want) {
		return nil, fmt.Errorf("scores of shape %v need labels of shape %v, not %v", scores.Shape(), want, labels.Shape())
	}
	// A sum over the classes, unlike a gather, has a gradient that does not scatter.
	r := over(scores.Lengths(), []int{axis}, false)
	return r.Apply(b, "picked", ir.Sum, func(i []ir.Index) *ir.Expr {
		return ir.Select(r.Read(labels, i).Equal(ir.Value(i[axis])), scores.At(i...), ir.Num(0))
	}), nil
}

// CrossEntropy adds -log(softmax(logits)[label]) for each label, with the classes along an axis. See Pick.
func CrossEntropy(b *ir.Builder, logits, labels *ir.Tensor, axis int) (*ir.Tensor, error) {
	logs, err := LogSoftmax(b, logits, axis)
	if err != nil {
		return nil, err
	}
	picked, err := Pick(b, logs, labels, axis)
	if err != nil {
		return nil, err
	}
	return Apply(b, "cross_entropy", picked, (*ir.Expr).Neg), nil
}
