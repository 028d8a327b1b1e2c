package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Chain is a run of kernels that can be taken through a few rows at a time: at each value of some of their
// axes, a kernel touches only what the others write at that value. In a softmax that holds for i, but not for j:
//
//	top[i] = max(k) x[i, k]
//	total[i] = sum(k) exp(x[i, k] - top[i])
//	y[i, j] = exp(x[i, j] - top[i]) / total[i]
//
// A CPU makes a pipeline of a chain, and a GPU one launch.
type Chain struct {
	Kernels []*Kernel
	Axes    [][]*ir.Var // that pick the row: for each kernel, with the same extents
}

// NewChain returns the chain of one kernel, whose rows are the values of some of its axes.
func NewChain(k *Kernel, axes []*ir.Var) Chain { return Chain{[]*Kernel{k}, [][]*ir.Var{axes}} }

// Length returns how many rows the chain has, at the most.
func (c Chain) Length() int { return ir.Volume(c.Axes[0]) }

// IsLimited reports whether the number of rows is known only at run time.
func (c Chain) IsLimited() bool { return !ir.ShapeOf(c.Axes[0]).IsFixed() }

// Extend returns the chain with k at its end. An axis that goes on as none of the candidates becomes part of each row.
func (c Chain) Extend(k *Kernel, candidates []*ir.Var) Chain {
	var kept []int
	var own []*ir.Var
	for position, v := range c.follow(k) {
		if slices.Contains(candidates, v) && !slices.Contains(own, v) {
			kept, own = append(kept, position), append(own, v)
		}
	}
	return Chain{append(slices.Clip(c.Kernels), k), append(c.only(kept).Axes, own)}
}

// only returns the chain with the axes at some positions.
func (c Chain) only(positions []int) Chain {
	axes := make([][]*ir.Var, len(c.Axes))
	for n := range axes {
		for _, position := range positions {
			axes[n] = append(axes[n], c.Axes[n][position])
		}
	}
	return Chain{c.Kernels, axes}
}

// follow returns, for each of the chain's axes, the axis of k that keeps in step with
// it wherever either writes what the other touches. That is nil if there is none.
func (c Chain) follow(k *Kernel) []*ir.Var {
	axes, accesses, first := make([]*ir.Var, len(c.Axes[0])), k.Accesses(), true
	for n, earlier := range c.Kernels {
		for i, theirs := range earlier.Accesses() {
			for j, own := range accesses {
				if theirs.Tensor != own.Tensor || i >= len(earlier.Stores) && j >= len(k.Stores) {
					continue
				}
				for position, row := range c.Axes[n] {
					if v := k.axisAt(own, slices.IndexFunc(theirs.At, row.Index().Equal), row.Size()); first {
						axes[position] = v
					} else if v != axes[position] {
						axes[position] = nil
					}
				}
				first = false
			}
		}
	}
	return axes
}

// axisAt returns the axis of k, of the given size, that is subscript d of an access and no other, or nil. d may be -1.
func (k *Kernel) axisAt(a Access, d int, size ir.Index) *ir.Var {
	for _, v := range k.Axes {
		if d >= 0 && v.Size().Equal(size) && slices.IndexFunc(a.At, v.Index().Equal) == d && !slices.ContainsFunc(a.At[d+1:], v.Index().Equal) {
			return v
		}
	}
	return nil
}
