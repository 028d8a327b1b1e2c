package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Norm holds what every normalisation takes: y = weight * (x - mean) / sqrt(variance + Eps) + bias.
type Norm struct {
	Weight, Bias *ir.Tensor // either may be nil
	Eps          float64
}

// Moments are a mean and a biased variance.
type Moments struct{ Mean, Variance *ir.Tensor }

func (n Norm) inverseDeviation(variance *ir.Expr) *ir.Expr {
	return ir.Num(1).Div(variance.Add(ir.Num(n.Eps)).Sqrt())
}

// perChannel checks that x has channels, and that the norm's vectors and any others have one number for each.
func (n Norm) perChannel(b *ir.Builder, x *ir.Tensor, others ...*ir.Tensor) error {
	if x.Rank() < 2 {
		return fmt.Errorf("the input has shape %v, but needs a batch axis and channels", x.Shape())
	}
	return haveShape(b, x.Lengths()[1:2], append(others, n.Weight, n.Bias)...)
}

func (n Norm) channelScale(b *ir.Builder, variance *ir.Tensor) *ir.Tensor {
	inverse := Apply(b, "inverse_deviation", variance, n.inverseDeviation)
	return b.Map("scale", variance.Lengths(), func(c []ir.Index) *ir.Expr { return inverse.At(c...).Mul(readOr(n.Weight, 1, c...)) })
}

// BatchNorm normalises each channel of x [N, C, ...] by given moments [C].
func BatchNorm(b *ir.Builder, x *ir.Tensor, n Norm, m Moments) (*ir.Tensor, error) {
	if err := n.perChannel(b, x, m.Mean, m.Variance); err != nil {
		return nil, err
	}
	scale := n.channelScale(b, m.Variance)
	shift := b.Map("shift", scale.Lengths(), func(c []ir.Index) *ir.Expr {
		return readOr(n.Bias, 0, c...).Sub(m.Mean.At(c...).Mul(scale.At(c...)))
	})
	return b.Map("batch_norm", x.Lengths(), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Mul(scale.At(i[1])).Add(shift.At(i[1]))
	}), nil
}

// BatchNormTraining normalises each channel of x [N, C, ...] by its own moments, which it also returns.
func BatchNormTraining(b *ir.Builder, x *ir.Tensor, n Norm) (*ir.Tensor, Moments, error) {
	if err := n.perChannel(b, x); err != nil {
		return nil, Moments{}, err
	}
	m := channelMoments(b, x)
	scale := n.channelScale(b, m.Variance)
	return b.Map("batch_norm", x.Lengths(), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Sub(m.Mean.At(i[1])).Mul(scale.At(i[1])).Add(readOr(n.Bias, 0, i[1]))
	}), m, nil
}

// channelMoments reads x once. It measures from each channel's first element,
// which lies near the mean, so that the variance does not cancel.
func channelMoments(b *ir.Builder, x *ir.Tensor) Moments {
	r := over(x.Lengths(), slices.Delete(Span(0, x.Rank()), 1, 2), false)
	origin := func(c ir.Index) *ir.Expr { return x.At(replaced(make([]ir.Index, x.Rank()), 1, c)...).StopGradient() }
	offset := func(i []ir.Index) *ir.Expr { return x.At(i...).Sub(origin(i[1])) }
	sum := r.Apply(b, "sum", ir.Sum, offset)
	squares := r.Apply(b, "squares", ir.Sum, func(i []ir.Index) *ir.Expr { return Square(offset(i)) })
	count := r.Count(sum.DType())
	return Moments{
		Mean: b.Map("mean", sum.Lengths(), func(c []ir.Index) *ir.Expr { return origin(c[0]).Add(sum.At(c...).Div(count)) }),
		Variance: b.Map("variance", sum.Lengths(), func(c []ir.Index) *ir.Expr {
			return squares.At(c...).Div(count).Sub(Square(sum.At(c...).Div(count))).Max(ir.Num(0))
		}),
	}
}

// Square returns x * x.
func Square(x *ir.Expr) *ir.Expr { return x.Mul(x) }

// Blend adds keep * running + take * batch: the next value of a running statistic. It has no gradient.
func Blend(b *ir.Builder, running, batch *ir.Tensor, keep, take float64) *ir.Tensor {
	return BlendBy(b, running, batch, ir.Num(keep), ir.Num(take))
}

// BlendBy is Blend with factors that the program computes.
func BlendBy(b *ir.Builder, running, batch *ir.Tensor, keep, take *ir.Expr) *ir.Tensor {
	return b.Map("running", running.Lengths(), func(i []ir.Index) *ir.Expr {
		return running.At(i...).Mul(keep).Add(batch.At(i...).StopGradient().Mul(take)).Cast(running.DType())
	})
}

// standardise returns (x - mean) / deviation over a reduction, with the mean and 1/deviation.
func (n Norm) standardise(b *ir.Builder, r Reduction, x *ir.Tensor) (y func([]ir.Index) *ir.Expr, mean, inverse *ir.Tensor) {
	mean = r.Mean(b, "mean", ElementsOf(x))
	centred := func(i []ir.Index) *ir.Expr { return x.At(i...).Sub(r.Read(mean, i)) }
	variance := r.Mean(b, "variance", func(i []ir.Index) *ir.Expr { return Square(centred(i)) })
	inverse = Apply(b, "inverse_deviation", variance, n.inverseDeviation)
	return func(i []ir.Index) *ir.Expr { return centred(i).Mul(r.Read(inverse, i)) }, mean, inverse
}

func (n Norm) affine(y *ir.Expr, at ...ir.Index) *ir.Expr {
	return y.Mul(readOr(n.Weight, 1, at...)).Add(readOr(n.Bias, 0, at...))
}

// trailing returns the reduction over x's axes from first on, and checks that the norm's tensors broadcast to x.
func (n Norm) trailing(b *ir.Builder, x *ir.Tensor, first int) (Reduction, error) {
	first, err := Axis(first, x.Rank())
	if err != nil {
		return Reduction{}, err
	}
	return over(x.Lengths(), Span(first, x.Rank()), false), broadcastsTo(b, x.Lengths(), n.Weight, n.Bias)
}

// LayerNorm normalises x over its axes from first on. Weight and bias broadcast to x.
// It also returns the mean and 1/sqrt(variance + Eps), in the shape of the axes before first.
func LayerNorm(b *ir.Builder, x *ir.Tensor, n Norm, first int) (y, mean, inverse *ir.Tensor, err error) {
	r, err := n.trailing(b, x, first)
	if err != nil {
		return nil, nil, nil, err
	}
	standard, mean, inverse := n.standardise(b, r, x)
	return b.Map("layer_norm", x.Lengths(), func(i []ir.Index) *ir.Expr { return n.affine(standard(i), i...) }), mean, inverse, nil
}

// RMSNorm is LayerNorm with the mean taken as 0.
func RMSNorm(b *ir.Builder, x *ir.Tensor, n Norm, first int) (*ir.Tensor, error) {
	r, err := n.trailing(b, x, first)
	if err != nil {
		return nil, err
	}
	power := r.Mean(b, "power", func(i []ir.Index) *ir.Expr { return Square(x.At(i...)) })
	inverse := Apply(b, "inverse_deviation", power, n.inverseDeviation)
	return b.Map("rms_norm", x.Lengths(), func(i []ir.Index) *ir.Expr { return n.affine(x.At(i...).Mul(r.Read(inverse, i)), i...) }), nil
}

// GroupNorm normalises each item of x [N, C, ...] within groups of channels. Weight and bias are [C].
func GroupNorm(b *ir.Builder, x *ir.Tensor, n Norm, groups int) (*ir.Tensor, error) {
	if err := n.perChannel(b, x); err != nil {
		return nil, err
	}
	if groups < 1 || x.Dim(1) < groups || x.Dim(1)%groups != 0 {
		return nil, fmt.Errorf("%d channels cannot be split into %d groups", x.Dim(1), groups)
	}
	size := x.Dim(1) / groups
	grouped := reshape(b, x, slices.Replace(x.Lengths(), 1, 2, ir.Dims(groups, size)...))
	standard, _, _ := n.standardise(b, over(grouped.Lengths(), Span(2, grouped.Rank()), false), grouped)
	y := b.Map("group_norm", grouped.Lengths(), func(i []ir.Index) *ir.Expr { return n.affine(standard(i), i[1].Times(size).Add(i[2])) })
	return reshape(b, y, x.Lengths()), nil
}

// InstanceNorm is GroupNorm with a group for each channel.
func InstanceNorm(b *ir.Builder, x *ir.Tensor, n Norm) (*ir.Tensor, error) {
	if err := n.perChannel(b, x); err != nil {
		return nil, err
	}
	return GroupNorm(b, x, n, x.Dim(1))
}

// Response holds the constants of LRN. The window has Size channels, Before of
// them below its own: Size/2 in PyTorch, and (Size-1)/2 in ONNX and Caffe.
type Response struct {
	Size, Before   int
	Alpha, Beta, K float64
}

// LRN adds x / (K + Alpha/Size * sum of x^2 over a window of channels)^Beta, for x [N, C, ...].
func LRN(b *ir.Builder, x *ir.Tensor, r Response) (*ir.Tensor, error) {
	if x.Rank() < 2 || r.Size < 1 || r.Size > maxExtent {
		return nil, fmt.Errorf("a window of %d channels does not suit an input of shape %v", r.Size, x.Shape())
	}
	squares := b.Reduce("squares", ir.Sum, x.Lengths(), ir.Dims(r.Size), func(i, k []ir.Index) *ir.Expr {
		return Square(x.At(replaced(i, 1, i[1].Add(k[0]).Plus(-r.Before))...))
	})
	return b.Map("lrn", x.Lengths(), func(i []ir.Index) *ir.Expr {
		return x.At(i...).Mul(ir.Num(r.K).Add(squares.At(i...).Mul(ir.Num(r.Alpha / float64(r.Size)))).Pow(ir.Num(-r.Beta)))
	}), nil
}
