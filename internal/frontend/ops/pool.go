package ops

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Divisor says which positions of a window an average counts.
type Divisor uint8

// The divisors.
const (
	// CountPadded counts the input and its padding, but not what overhangs them, as PyTorch and Caffe do.
	CountPadded Divisor = iota
	// CountInput counts only the input.
	CountInput
	// CountKernel counts the whole window.
	CountKernel
)

// MaxPool takes the largest element of each window of x [N, C, spatial...]. Padding never wins.
func MaxPool(b *ir.Builder, x *ir.Tensor, w Window) (*ir.Tensor, error) {
	w, err := w.settle(b, x)
	if err != nil {
		return nil, err
	}
	return w.pool(b, "max_pool", ir.Max, x), nil
}

// MaxPoolIndices gives the int64 position in the whole of x of each element that MaxPool
// takes. Positions are row-major, but with columnMajor the spatial axes count in reverse.
func MaxPoolIndices(b *ir.Builder, x *ir.Tensor, w Window, columnMajor bool) (*ir.Tensor, error) {
	w, err := w.settle(b, x)
	if err != nil {
		return nil, err
	}
	best := w.pool(b, "argmax_pool", ir.ArgMax, x)
	return b.Map("pool_indices", best.Lengths(), func(i []ir.Index) *ir.Expr {
		at := channelsFirst(i[0], i[1], w.at(i[2:], ir.Unflatten(best.At(i...).Index(), w.Kernel)))
		shape := x.Lengths()
		if columnMajor {
			slices.Reverse(at[2:])
			slices.Reverse(shape[2:])
		}
		return ir.Value(shape.Flatten(at))
	}), nil
}

// SumPool adds up each window of x [N, C, spatial...].
func SumPool(b *ir.Builder, x *ir.Tensor, w Window) (*ir.Tensor, error) {
	w, err := w.settle(b, x)
	if err != nil {
		return nil, err
	}
	return w.pool(b, "sum_pool", ir.Sum, x), nil
}

// AvgPool averages each window of x [N, C, spatial...].
func AvgPool(b *ir.Builder, x *ir.Tensor, w Window, divisor Divisor) (*ir.Tensor, error) {
	w, err := w.settle(b, x)
	if err != nil {
		return nil, err
	}
	sum, count := w.pool(b, "sum_pool", ir.Sum, x), w.divisor(b, x, divisor)
	return b.Map("avg_pool", sum.Lengths(), func(i []ir.Index) *ir.Expr { return sum.At(i...).Div(count(i[2:])) }), nil
}

func (w Window) pool(b *ir.Builder, name string, reducer ir.Reducer, x *ir.Tensor) *ir.Tensor {
	fill := reducer.Identity(x.DType()).Number()
	return b.Reduce(name, reducer, channelsFirst(x.Length(0), x.Length(1), w.Output), ir.Dims(w.Kernel...), func(i, k []ir.Index) *ir.Expr {
		return x.AtOr(fill, channelsFirst(i[0], i[1], w.at(i[2:], k))...)
	})
}

// divisor returns the count of the window at a position: a constant, if no window reaches outside what is counted.
func (w Window) divisor(b *ir.Builder, x *ir.Tensor, divisor Divisor) func([]ir.Index) *ir.Expr {
	counted, whole := x.Lengths()[2:], true
	if divisor == CountPadded {
		for d := range counted {
			counted[d] = counted[d].Plus(w.PadBefore[d] + w.PadAfter[d])
		}
		w.PadBefore = make([]int, len(counted))
	}
	for d, size := range counted {
		end := w.Output[d].Plus(-1).Times(w.Stride[d]).Plus(w.reach(d) - w.PadBefore[d])
		whole = whole && w.PadBefore[d] <= 0 && size.Sub(end).IsNonNegative()
	}
	if whole || divisor == CountKernel {
		return func([]ir.Index) *ir.Expr { return ir.Num(float64(product(w.Kernel))) }
	}
	return ElementsOf(b.Reduce("pool_count", ir.Sum, w.Output, ir.Dims(w.Kernel...), func(i, k []ir.Index) *ir.Expr {
		return counted.Inside(w.at(i, k)).Cast(x.DType())
	}))
}
