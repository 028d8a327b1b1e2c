package onnx

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// replicator rewrites the stages that compute one part of something, so that they compute all its parts at once.
// A part is a turn of a loop, or some items of a batch.
//
//	y[i] = x[part, i] + h[i]    =>    y[p, i] = x[p, i] + h[p, i]
type replicator struct {
	parts  ir.Index
	size   int                  // of an axis on which parts may follow one another; -1 gives them an axis of their own
	part   *ir.Var              // if not nil, stands for the part's number in the stages
	stacks map[*ir.Tensor]stack // for each tensor that differs from part to part
}

// stack holds a tensor's values in all parts, one after another along an axis.
type stack struct {
	tensor *ir.Tensor
	axis   int
	extent int  // of one part on the axis
	added  bool // the part's own tensor lacks the axis
}

// replicate replaces each stage that differs from part to part. Stacks come first, since a loop reads its later stages.
func (r *replicator) replicate(stages []*ir.Stage) {
	for _, run := range ir.Runs(stages) {
		if slices.ContainsFunc(run, r.differs) {
			for _, s := range run {
				r.stacks[s.Out] = r.stackOf(s)
			}
		}
	}
	for k, s := range stages {
		if out, varies := r.stacks[s.Out]; varies {
			stages[k] = r.stage(s, out)
		}
	}
}

// whole returns the stack of a tensor, or the tensor itself if all parts share it.
func (r *replicator) whole(t *ir.Tensor) *ir.Tensor { return cmp.Or(r.stacks[t].tensor, t) }

func (r *replicator) differs(s *ir.Stage) bool {
	return slices.Contains(freeVars(s), r.part) || s.Body.Contains(isRandom) || slices.ContainsFunc(s.Reads(), r.varies)
}

// isCount reports whether a stage computes a size, of which all parts would have to share one.
func isCount(s *ir.Stage) bool { return s.Out.Holds() != nil }

func isRandom(e *ir.Expr) bool { return e.Op() == ir.OpRandom }

func (r *replicator) varies(e *ir.Expr) bool { return r.stacks[e.Tensor()].tensor != nil }

// stackOf takes the first axis that may be the batch's, so that the stage keeps the form that the compiler knows. Failing that, it adds one.
func (r *replicator) stackOf(s *ir.Stage) stack {
	shape, first := s.Out.Lengths(), int(truth(s.Loop != nil))
	out := stack{axis: first, extent: 1, added: true}
	for d := first; d < len(shape) && out.added; d++ {
		if ordered := (s.Kind == ir.Scan || s.Kind == ir.Sort) && s.Along == d; shape[d].Equal(ir.Fixed(r.size)) && !ordered {
			out = stack{axis: d, extent: r.size}
		}
	}
	out.tensor = ir.NewShaped(ir.Computed, s.Out.Name(), s.Out.DType(), put(out, shape, r.parts.Times(out.extent)))
	return out
}

// put returns a part's shape or subscripts with the entry for a stack's axis.
func put[T any](s stack, list []T, entry T) []T {
	if s.added {
		return slices.Insert(slices.Clone(list), s.axis, entry)
	}
	return with(list, s.axis, entry)
}

// locate returns where a part's element is in the stack, and whether its subscript stays within that part.
func (s stack) locate(at []ir.Index, part ir.Index) ([]ir.Index, *ir.Expr) {
	var own ir.Index
	if !s.added {
		own = at[s.axis]
	}
	return put(s, at, part.Times(s.extent).Add(own)), ir.InRange(own, s.extent)
}

// read returns any expression but the read of a stacked tensor as it is.
func (r *replicator) read(e *ir.Expr, part ir.Index) *ir.Expr {
	if !r.varies(e) {
		return e
	}
	from := r.stacks[e.Tensor()]
	at, inside := from.locate(e.Indices(), part)
	return ir.Select(inside, from.tensor.AtOr(e.Number(), at...), ir.Const(e.DType(), e.Number()))
}

func (r *replicator) stage(s *ir.Stage, out stack) *ir.Stage {
	if s.Kind == ir.Scatter {
		part := ir.NewVarBelow("part", r.parts)
		s = r.inPart(s, part.Index())
		target, inside := out.locate(s.Target, part.Index())
		s.Out, s.Over, s.Target = out.tensor, slices.Concat([]*ir.Var{part}, s.Over), target
		s.Body = ir.Select(inside, s.Body, s.Reducer.Identity(s.Body.DType()))
		return s
	}
	whole := ir.NewVarBelow("i", out.tensor.Length(out.axis))
	s = r.inPart(s, whole.Index().Div(out.extent))
	if !out.added {
		s = s.Substitute(map[*ir.Var]ir.Index{s.Axes[out.axis]: whole.Index().Mod(out.extent)})
	} else if s.Kind == ir.Scan || s.Kind == ir.Sort {
		s.Along++
	}
	s.Out, s.Axes = out.tensor, put(out, s.Axes, whole)
	return s
}

// inPart returns a copy of s that reads the values of a part, and draws the random numbers that follow the last part's.
func (r *replicator) inPart(s *ir.Stage, part ir.Index) *ir.Stage {
	return s.Substitute(map[*ir.Var]ir.Index{r.part: part}).Rewrite(func(e *ir.Expr) *ir.Expr {
		if isRandom(e) {
			counter := e.Args()[1].Index()
			_, last := counter.Bounds()
			return e.WithCounter(ir.Value(counter.AddTimes(part, last+1)))
		}
		return r.read(e, part)
	})
}
