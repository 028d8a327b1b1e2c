package ops

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Axis returns an axis of an array of the given rank, counted from 0.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("axis %d is out of range for %d axes", axis, rank)
	}
	return (axis + rank) % rank, nil
}

// Span returns the axes from first up to end.
func Span(first, end int) []int {
	axes := make([]int, 0, max(end-first, 0))
	for axis := first; axis < end; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// Reduction splits the axes of a shape into those that are reduced and those that are kept.
type Reduction struct {
	shape   ir.Shape
	reduced []bool
	keep    bool
}

// Over describes a reduction of a shape over axes. With keep, they stay in the result with size 1.
func Over(shape ir.Shape, axes []int, keep bool) (Reduction, error) {
	counted := make([]int, len(axes))
	for k, axis := range axes {
		var err error
		if counted[k], err = Axis(axis, len(shape)); err != nil {
			return Reduction{}, err
		}
		if slices.Contains(counted[:k], counted[k]) {
			return Reduction{}, fmt.Errorf("axes %v name one axis twice", axes)
		}
	}
	return over(shape, counted, keep), nil
}

// over is Over for axes that are known to be right.
func over(shape ir.Shape, axes []int, keep bool) Reduction {
	r := Reduction{shape: shape, reduced: make([]bool, len(shape)), keep: keep}
	for _, axis := range axes {
		r.reduced[axis] = true
	}
	return r
}

// Count returns how many elements go into each result, as a number of the given type.
func (r Reduction) Count(dtype ir.DType) *ir.Expr {
	_, inner := r.shapes()
	return ir.Value(inner.Len()).Cast(dtype)
}

func (r Reduction) shapes() (result, inner ir.Shape) {
	for d, size := range r.shape {
		if !r.reduced[d] {
			result = append(result, size)
			continue
		}
		inner = append(inner, size)
		if r.keep {
			result = append(result, ir.Fixed(1))
		}
	}
	return result, inner
}

// Apply adds the reduction of body, which gets subscripts of the whole shape.
func (r Reduction) Apply(b *ir.Builder, name string, reducer ir.Reducer, body func(at []ir.Index) *ir.Expr) *ir.Tensor {
	result, inner := r.shapes()
	return b.Reduce(name, reducer, result, inner, func(i, k []ir.Index) *ir.Expr {
		at := make([]ir.Index, len(r.shape))
		for d, reduced := range r.reduced {
			if !reduced || r.keep {
				at[d], i = i[0], i[1:]
			}
			if reduced {
				at[d], k = k[0], k[1:]
			}
		}
		return body(at)
	})
}

// Mean adds the mean of body.
func (r Reduction) Mean(b *ir.Builder, name string, body func(at []ir.Index) *ir.Expr) *ir.Tensor {
	return Apply(b, name, r.Apply(b, name+"_sum", ir.Sum, body), func(sum *ir.Expr) *ir.Expr {
		return sum.Div(r.Count(sum.DType()))
	})
}

// Read reads a result of the reduction at subscripts of the whole shape.
func (r Reduction) Read(result *ir.Tensor, at []ir.Index) *ir.Expr {
	var kept []ir.Index
	for d, i := range at {
		if !r.reduced[d] {
			kept = append(kept, i)
		} else if r.keep {
			kept = append(kept, ir.Fixed(0))
		}
	}
	return result.At(kept...)
}

// Reduce reduces x over axes. With keep, they stay with size 1.
func Reduce(b *ir.Builder, reducer ir.Reducer, x *ir.Tensor, axes []int, keep bool) (*ir.Tensor, error) {
	r, err := Over(x.Lengths(), axes, keep)
	if err != nil {
		return nil, err
	}
	return r.Apply(b, reducer.String(), reducer, ElementsOf(x)), nil
}

// Mean averages x over axes. With keep, they stay with size 1. The mean of integers is rounded towards zero.
func Mean(b *ir.Builder, x *ir.Tensor, axes []int, keep bool) (*ir.Tensor, error) {
	r, err := Over(x.Lengths(), axes, keep)
	if err != nil {
		return nil, err
	}
	return r.Mean(b, "mean", ElementsOf(x)), nil
}

// MeanOfAll returns the mean of all of x as a floating-point scalar.
func MeanOfAll(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
	x = Floating(b, x)
	if x.Rank() == 0 {
		return x
	}
	return over(x.Lengths(), Span(0, x.Rank()), false).Mean(b, "mean", ElementsOf(x))
}

// Floating returns x, converted to the builder's float type unless it is a float already.
func Floating(b *ir.Builder, x *ir.Tensor) *ir.Tensor {
	if x.DType().IsFloat() {
		return x
	}
	return Apply(b, "float", x, func(e *ir.Expr) *ir.Expr { return e.Cast(b.Float()) })
}

// ElementsOf returns the body of a stage that reads x as it is.
func ElementsOf(x *ir.Tensor) func([]ir.Index) *ir.Expr {
	return func(at []ir.Index) *ir.Expr { return x.At(at...) }
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// replaced returns a copy of list with one element changed.
func replaced[List ~[]T, T any](list List, at int, value T) List {
	list = slices.Clone(list)
	list[at] = value
	return list
}
