package passes

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// maskLevel is the highest constant that is taken for a mask. Models use -1e9, or the lowest number of their type.
	maskLevel = -1e9
	// maskGap is more than any two scores differ by: at a tenth of it, float32 has no digit left for their weights.
	maskGap = 1e8
)

// hideMasked gives a score of -inf to each key that a large finite mask leaves no weight, so that a stream can skip it.
// A row in which all keys are masked keeps them all.
//
//	m[i, j] = select(seen[i, j], 0, -1e9)          best[i] = max(j) m[i, j]
//	y[i, j] = s[i, j] + m[i, j]              =>    y[i, j] = select(m[i, j] < best[i] - 1e8, -inf, s[i, j] + m[i, j])
func hideMasked(x index, c *scores, replacements map[*ir.Stage]replacement) {
	for _, peak := range keep(c.readers, isPeak) {
		s, key := x.softmaxOperand(c, peak)
		if s == nil || s.Body.Op() == ir.OpSelect && s.Body.Args()[1].Is(math.Inf(-1)) {
			continue
		}
		mask := c.maskOf(s.Body.Rewrite(inlining(func(read *ir.Expr) *ir.Stage {
			if source := x.definitions[read.Tensor()]; source != nil && source.Kind == ir.Map && source.Loop == nil && read.Uses(key) {
				return source
			}
			return nil
		})))
		// Data for each score would cost as much to search as it saves.
		if mask == nil || !mask.Contains(isFiniteMask) || !mask.Uses(key) || mask.Contains(isRandom) ||
			mask.Contains(isRead) && len(mask.Vars()) == len(loops(s.Axes)) {
			continue
		}
		rows, stages := keep(s.Axes, func(v *ir.Var) bool { return v != key && mask.Uses(v) }), []ir.Stage{}
		best := unmaskedDiagonal(mask, rows, key)
		if best == nil {
			out := ir.NewShaped(ir.Computed, s.Out.Name()+".best", mask.DType(), ir.ShapeOf(rows))
			best, stages = out.At(ir.Indices(rows)...), append(stages, ir.Stage{Kind: ir.Reduce, Reducer: ir.Max, Out: out, Axes: rows, Over: []*ir.Var{key}, Body: mask})
		}
		hidden := mask.Less(best.Sub(ir.Num(maskGap))).Rewrite(asRangeTest)
		replacements[s] = replaceBy(append(stages, asMap(s, ir.Select(hidden, ir.Num(math.Inf(-1)), s.Body)))...)
	}
}

func isFiniteMask(e *ir.Expr) bool {
	return e.Op() == ir.OpConst && e.Number() <= maskLevel && !math.IsInf(e.Number(), 0)
}

func isRandom(e *ir.Expr) bool { return e.Op() == ir.OpRandom }

// softmaxOperand returns the stage that a peak is of, and its axis of keys, if nothing reads it but that and the exponentials.
func (x index) softmaxOperand(c *scores, peak *ir.Stage) (s *ir.Stage, key *ir.Var) {
	s = c.derived[peak.Body.Tensor()]
	if s == nil || len(x.uses[s.Out]) != 2 || !s.Out.Inside(peak.Body.Indices()).Is(1) {
		return nil, nil
	}
	axis, other := slices.IndexFunc(peak.Body.Indices(), loops(peak.Over)[0].Index().Equal), x.uses[s.Out][1]
	if power := other.stage.Body; axis < 0 || power.Op() != ir.OpExp || power.Args()[0].Op() != ir.OpSub || power.Args()[0].Args()[0].Key() != other.read.Key() {
		return nil, nil
	}
	return s, s.Axes[axis]
}

// maskOf returns a masked score with 0 for the terms that depend on the contractions, or nil if one of those holds a mask.
func (c *scores) maskOf(e *ir.Expr) *ir.Expr {
	args := e.Args()
	switch {
	case len(c.innerReads(e)) == 0:
		return e
	case e.Op() == ir.OpAdd || e.Op() == ir.OpSelect && len(c.innerReads(args[0])) == 0:
		a, b := c.maskOf(args[len(args)-2]), c.maskOf(args[len(args)-1])
		if a == nil || b == nil {
			return nil
		} else if e.Op() == ir.OpAdd {
			return a.Add(b)
		}
		return ir.Select(args[0], a, b)
	case e.Contains(func(node *ir.Expr) bool { return node.Op() == ir.OpConst && node.Number() <= maskLevel }):
		return nil
	}
	return ir.Const(e.DType(), 0)
}

// unmaskedDiagonal returns the constant that a mask has where each query meets its own key, if it lets that key through.
func unmaskedDiagonal(mask *ir.Expr, rows []*ir.Var, key *ir.Var) *ir.Expr {
	for _, row := range keep(rows, func(v *ir.Var) bool { return v.Size().Equal(key.Size()) }) {
		if own := mask.Rewrite(asRangeTest).Substitute(map[*ir.Var]ir.Index{key: row.Index()}); own.Op() == ir.OpConst && own.Number() > maskLevel {
			return own
		}
	}
	return nil
}

// testTotals has a test of each weight for NaN test its row's total. PyTorch's exporter finds the rows with no key in that way.
// Their exponentials become 0, as those of ops.Attend are, so that their gradients are finite.
//
//	e[i, j] = exp(s[i, j] - top[i])                        e[i, j] = exp(s[i, j] - select(top[i] == -inf, 0, top[i]))
//	p[i, j] = e[i, j] / total[i]                     =>    p[i, j] = e[i, j] / total[i]
//	w[i, j] = select(p[i, j] == p[i, j], p[i, j], 0)       w[i, j] = select(0 < total[i], p[i, j], 0)
func testTotals(x index, c *scores, replacements map[*ir.Stage]replacement) {
	power, share := x.weightsOf(c)
	if share == nil {
		return
	}
	inlineTests := inlining(func(read *ir.Expr) *ir.Stage {
		if read.DType() != ir.Bool {
			return nil
		}
		return c.derived[read.Tensor()]
	})
	isTest := func(e *ir.Expr) bool {
		return e.Op() == ir.OpEqual && e.Args()[0].Tensor() == share.Out && e.Args()[0].Key() == e.Args()[1].Key() && share.Out.Inside(e.Args()[0].Indices()).Is(1)
	}
	for _, s := range c.derived {
		if body := s.Body.Rewrite(inlineTests); body.Contains(isTest) {
			replacements[s] = replaceBy(asMap(s, body.Rewrite(func(e *ir.Expr) *ir.Expr {
				if !isTest(e) {
					return e
				}
				return ir.Num(0).Less(share.Body.Args()[1].Substitute(ir.Bind(share.Axes, e.Args()[0].Indices())))
			})))
			score, top := power.Body.Args()[0].Args()[0], power.Body.Args()[0].Args()[1]
			replacements[power] = replaceBy(asMap(power, score.Sub(ir.Select(top.Equal(ir.Num(math.Inf(-1))), ir.Num(0), top)).Exp()))
		}
	}
}

// weightsOf returns two stages of a softmax in its usual form, if nothing else reads the first, or its total.
//
//	power[i, j] = exp(s[i, j] - max(k) s[i, k])    share[i, j] = power[i, j] / sum(k) power[i, k]
func (x index) weightsOf(c *scores) (power, share *ir.Stage) {
	// isOverRow reports whether the second operand of e reduces the first along the one axis of s that it lacks.
	isOverRow := func(s *ir.Stage, e *ir.Expr, op ir.Op, reducer ir.Reducer) bool {
		if e.Op() != op {
			return false
		}
		read := e.Args()[1]
		if read.Op() == ir.OpStopGradient {
			read = read.Args()[0]
		}
		r, keys := x.definitions[read.Tensor()], keep(loops(s.Axes), func(v *ir.Var) bool { return !read.Uses(v) })
		return r != nil && r.Kind == ir.Reduce && r.Reducer == reducer && ir.ShapeOf(r.Over).Equal(ir.ShapeOf(keys)) &&
			r.Body.Substitute(ir.Bind(r.Vars(), slices.Concat(read.Indices(), ir.Indices(keys)))).Key() == e.Args()[0].Key()
	}
	for _, total := range c.readers {
		power = c.derived[total.Body.Tensor()]
		if power == nil || power.Body.Op() != ir.OpExp || len(x.uses[power.Out]) != 2 || len(x.uses[total.Out]) != 1 {
			continue
		}
		share = c.derived[x.uses[total.Out][0].stage.Out]
		if share != nil && isOverRow(power, power.Body.Args()[0], ir.OpSub, ir.Max) && isOverRow(share, share.Body, ir.OpDiv, ir.Sum) && share.Body.Args()[1].Tensor() == total.Out {
			return power, share
		}
	}
	return nil, nil
}
