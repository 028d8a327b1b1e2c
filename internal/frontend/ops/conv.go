package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Conv correlates x [N, C, spatial...] with weight [F, C/groups, kernel...], and adds bias [F] unless it is nil.
func Conv(b *ir.Builder, x, weight, bias *ir.Tensor, w Window, groups int) (*ir.Tensor, error) {
	if x.Rank() < 3 || weight.Rank() != x.Rank() || groups < 1 || groups > x.Dim(1) ||
		weight.Dim(1)*groups != x.Dim(1) || weight.Dim(0)%groups != 0 || weight.Dim(0) == 0 {
		return nil, weightsMisfit(x, weight, groups)
	}
	w.Kernel = weight.Shape()[2:]
	w, err := w.settle(b, x)
	if err != nil {
		return nil, err
	}
	filters, channels := weight.Dim(0), weight.Dim(1)
	y := b.Reduce("conv", ir.Sum, channelsFirst(x.Length(0), weight.Length(0), w.Output), weight.Lengths()[1:], func(i, k []ir.Index) *ir.Expr {
		channel := i[1].Div(filters / groups).Times(channels).Add(k[0])
		return x.At(channelsFirst(i[0], channel, w.at(i[2:], k[1:]))...).Mul(weight.At(channelsFirst(i[1], k[0], k[1:])...))
	})
	return AddBias(b, y, bias, 1)
}

// ConvTranspose is the transpose of Conv, with weight [C, F/groups, kernel...].
// An axis of the result has (size-1)*stride + (kernel-1)*dilation + 1 elements,
// less both pads; so an output padding is subtracted from PadAfter.
func ConvTranspose(b *ir.Builder, x, weight, bias *ir.Tensor, w Window, groups int) (*ir.Tensor, error) {
	if x.Rank() < 3 || weight.Rank() != x.Rank() || groups < 1 || groups > x.Dim(1) || weight.Dim(0) != x.Dim(1) || x.Dim(1)%groups != 0 {
		return nil, weightsMisfit(x, weight, groups)
	}
	w.Kernel = weight.Shape()[2:]
	w, err := w.expand(x)
	if err != nil {
		return nil, err
	}
	spatial := x.Lengths()[2:]
	for d, size := range spatial {
		if w.Output[d].Equal(Open) {
			w.Output[d] = size.Plus(-1).Times(w.Stride[d]).Plus(w.reach(d) - w.PadBefore[d] - w.PadAfter[d])
		}
		if !b.Require(w.Output[d].Plus(-1), "its padding leaves an output") {
			return nil, fmt.Errorf("pad %v leaves no output for an input of shape %v", w.PadBefore, x.Shape())
		}
	}
	channels, filters := x.Dim(1)/groups, weight.Dim(1)
	domain := slices.Concat(x.Lengths()[:1], ir.Dims(groups, filters, channels), spatial, ir.Dims(w.Kernel...))
	y := b.Scatter("conv_transpose", ir.Sum, channelsFirst(x.Length(0), ir.Fixed(groups*filters), w.Output), domain, func(k []ir.Index) ([]ir.Index, *ir.Expr) {
		n, group, filter, position, tap := k[0], k[1], k[2], k[4:][:len(spatial)], k[4+len(spatial):]
		channel := group.Times(channels).Add(k[3])
		return channelsFirst(n, group.Times(filters).Add(filter), w.at(position, tap)),
			x.At(channelsFirst(n, channel, position)...).Mul(weight.At(channelsFirst(channel, filter, tap)...))
	})
	return AddBias(b, y, bias, 1)
}

func weightsMisfit(x, weight *ir.Tensor, groups int) error {
	return fmt.Errorf("weights of shape %v in %d groups do not fit an input of shape %v", weight.Shape(), groups, x.Shape())
}
