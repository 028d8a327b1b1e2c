package passes

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// minSeparableGain is how many times fewer terms must be left, to pay for storing the partial results.
const minSeparableGain = 2

// Separate reduces a window over several axes, as in pooling, one axis at a time, so that overlapping windows share their work.
//
//	y[i, j] = max(r<5, s<5) x[i+r, j+s]    =>    part[h, j] = max(s<5) x[h, j+s]
//	                                             y[i, j] = max(r<5) part[i+r, j]
//
// The last axis goes first, so that of equal maxima the first still takes the gradient.
func Separate(p *ir.Program) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		taps := windowOf(s)
		if len(taps) < 2 || !isPlain(p, s) {
			return false
		}
		read, shape, terms := s.Body, s.Body.Tensor().Lengths(), 0
		for _, d := range slices.Backward(taps) {
			shape[d] = s.Out.Length(d)
			terms += ir.Volume(ir.NewVars("", shape)) * keep(s.Over, read.Indices()[d].Uses)[0].Extent()
		}
		if terms*minSeparableGain > ir.Volume(s.Vars()) {
			return false
		}
		source := read.Tensor()
		for n, d := range slices.Backward(taps) {
			axes := ir.NewVars("i", source.Lengths())
			axes[d] = s.Axes[d]
			at := ir.Indices(axes)
			at[d] = read.Indices()[d]
			stage := ir.Stage{Kind: ir.Reduce, Reducer: s.Reducer, Axes: axes, Over: keep(s.Over, at[d].Uses), Body: source.AtOr(read.Number(), at...)}
			if n == 0 {
				stage.Out = s.Out
			}
			source = b.Add(s.Out.Name()+".part", ir.ShapeOf(axes), stage)
		}
		return true
	})
}

// windowOf returns the axes along which a stage slides a window over one tensor, if that is all it does. They are in the order of its variables.
func windowOf(s *ir.Stage) (axes []int) {
	read := s.Body
	if s.Kind != ir.Reduce || s.Reducer.IsArg() || !isRead(read) || read.Tensor().Rank() != len(s.Axes) {
		return nil
	}
	if identity := s.Reducer.Identity(read.DType()).Number(); read.Number() != identity && !read.Tensor().Inside(read.Indices()).Is(1) {
		return nil
	}
	taps := keep(s.Over, func(v *ir.Var) bool { return v.Extent() != 1 })
	for d, i := range read.Indices() {
		switch others := keep(i.Vars(), func(v *ir.Var) bool { return v != s.Axes[d] }); {
		case len(others) == 1 && len(axes) < len(taps) && others[0] == taps[len(axes)]:
			axes = append(axes, d)
		case !i.Equal(s.Axes[d].Index()) || !s.Out.Length(d).Equal(read.Tensor().Length(d)):
			return nil
		}
	}
	if len(axes) < len(taps) {
		return nil
	}
	return axes
}
