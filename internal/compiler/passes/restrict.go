package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Restrict computes only one slice of a tensor if its readers take no other, and so on back through what that needs.
//
//	h[t<n, c] = sum(k) x[t, k] * w[c, k]          h[0, c] = sum(k) x[n-1, k] * w[c, k]
//	y[c] = tanh(h[n-1, c])                  =>    y[c] = tanh(h[0, c])
//
// So a classifier's last block works on one token, and a prompt gets the logits of its last.
func Restrict(p *ir.Program) {
	reads, kept := map[*ir.Tensor][]*ir.Expr{}, setOf(results(p))
	type slice struct {
		tensor *ir.Tensor
		axes   []int
	}
	taken := map[*ir.Tensor]slice{}
	for n, s := range slices.Backward(p.Stages) {
		if axes := slicedAxes(s, reads[s.Out]); len(axes) > 0 && !kept[s.Out] {
			at, vars := reads[s.Out][0].Indices(), slices.Clone(s.Axes)
			for _, d := range axes {
				s, vars[d] = s.Substitute(map[*ir.Var]ir.Index{vars[d]: at[d]}), ir.NewVar(vars[d].Name(), 1)
			}
			taken[s.Out] = slice{ir.NewShaped(ir.Computed, s.Out.Name(), s.Out.DType(), ir.ShapeOf(vars)), axes}
			s.Out, s.Axes, p.Stages[n] = taken[s.Out].tensor, vars, s
		}
		for _, read := range s.Reads() {
			reads[read.Tensor()] = append(reads[read.Tensor()], read)
		}
	}
	for n, s := range p.Stages {
		if !slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool { return taken[read.Tensor()].tensor != nil }) {
			continue
		}
		p.Stages[n] = s.Rewrite(func(e *ir.Expr) *ir.Expr {
			part, ok := taken[e.Tensor()]
			if !ok {
				return e
			}
			at := slices.Clone(e.Indices())
			for _, d := range part.axes {
				at[d] = ir.Index{}
			}
			return part.tensor.AtOr(e.Number(), at...)
		})
	}
}

// slicedAxes returns the axes of a stage on which all the reads are at one position, that is sure to be there.
func slicedAxes(s *ir.Stage, reads []*ir.Expr) (axes []int) {
	if s.Kind.IsOrdered() || s.Loop != nil || len(reads) == 0 {
		return nil
	}
	for d, i := range reads[0].Indices() {
		differs := func(read *ir.Expr) bool { return !read.Indices()[d].Equal(i) }
		if s.Axes[d].Extent() > 1 && len(i.Vars()) == 0 && !ir.Value(i).Contains(isRead) && ir.Below(i, s.Axes[d].Size()).Is(1) && !slices.ContainsFunc(reads, differs) {
			axes = append(axes, d)
		}
	}
	return axes
}
