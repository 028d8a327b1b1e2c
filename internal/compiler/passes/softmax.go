package passes

import (
	"maps"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Softmax brings a softmax of scores, and the sums that it weighs, to one normal form, however they were written.
//
//	p[i, j] = e[i, j] / total[i]                  core[i, c] = sum(j) e[i, j] * v[j, c]
//	y[i, c] = sum(j) p[i, j] * v[j, c]     =>     y[i, c] = core[i, c] / total[i]
//
// The division comes last, so the sums need not wait for the total, and the total's gradient is a sum over c and not over j.
// Equal scores are one stage, a window is a band of the whole square, and no gradient flows through a maximum that cancels.
func Softmax(p *ir.Program) { softmax(p, results(p)) }

// softmax is Softmax, but leaves some tensors as they are, with all that they are to the rest.
func softmax(p *ir.Program, stay []*ir.Tensor) {
	layers, stays := map[string]bool{}, setOf(stay)
	for _, s := range keep(p.Stages, isPeak) {
		layers[s.Layer] = true
	}
	if len(layers) == 0 {
		return
	}
	cse(p, func(s *ir.Stage) bool { return layers[s.Layer] && isScore(s) && isPlain(p, s) && !stays[s.Out] })
	for t, rule := range p.Gradients {
		stay = append(append(slices.Clip(stay), t), rule.Inputs...)
	}
	for _, step := range []func(index, *scores, map[*ir.Stage]replacement){hideMasked, testTotals, holdPeak, unskew, deferDivision} {
		x, replacements := indexOf(p), map[*ir.Stage]replacement{}
		for _, c := range x.allScores(p) {
			if !c.holdsAny(stay) && !slices.ContainsFunc(c.readers, func(s *ir.Stage) bool { return !isPlain(p, s) }) {
				step(x, c, replacements)
			}
		}
		rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool { return replacements[s] != nil && replacements[s](b) })
	}
}

// replacement adds the stages that stand for one, and reports whether it did.
type replacement func(*ir.Builder) bool

func replaceBy(stages ...ir.Stage) replacement {
	return func(b *ir.Builder) bool {
		for _, s := range stages {
			b.Add("", nil, s)
		}
		return true
	}
}

// deferDivision moves a divisor of each row out of the sums that read the scores.
func deferDivision(_ index, c *scores, replacements map[*ir.Stage]replacement) {
	for _, s := range c.readers {
		if s.Kind != ir.Reduce || s.Reducer != ir.Sum {
			continue
		}
		// Only what follows the exponential is inlined, so that it stays one stage with one gradient.
		isPower := func(e *ir.Expr) bool { return e.Op() == ir.OpExp }
		inlined := s.Rewrite(inlining(func(read *ir.Expr) *ir.Stage {
			if source := c.derived[read.Tensor()]; source != nil && source.Body.Op() != ir.OpExp && c.expand(source.Body).Contains(isPower) {
				return source
			}
			return nil
		}))
		if f := factorsOf(inlined.Body, s.Over, true); f.below.Contains(isRead) && !f.above.Contains(isRead) {
			replacements[s] = func(b *ir.Builder) bool { return factor(b, inlined, true) }
		}
	}
}

// holdPeak stops the gradient at a maximum that only shifts the exponentials of sums which are only divided by one another.
func holdPeak(x index, c *scores, replacements map[*ir.Stage]replacement) {
	for _, peak := range keep(c.readers, isPeak) {
		sums := map[*ir.Tensor]use{}
		for _, u := range x.uses[peak.Out] {
			sums[u.stage.Out] = u
		}
		if len(sums) != len(x.uses[peak.Out]) || slices.ContainsFunc(x.uses[peak.Out], func(u use) bool { return !x.cancels(u, sums) }) {
			continue
		}
		for _, u := range sums {
			replacements[u.stage] = replaceBy(*u.stage.Rewrite(replacing(u.read, u.read.StopGradient())))
		}
	}
}

// cancels reports whether a use of a maximum scales a sum, which is read only in ratios with others that it scales alike.
func (x index) cancels(u use, sums map[*ir.Tensor]use) bool {
	s, unknown := u.stage, ir.NewTensor(ir.Input, "", u.read.DType()).At()
	power := shifted(s.Body, s.Over)
	if s.Kind != ir.Reduce || s.Reducer != ir.Sum || power == nil || power.Args()[0].Args()[1].Key() != u.read.Key() ||
		!isLinearIn(s.Body, power) || reads(s.Body.Rewrite(replacing(power, unknown)), u.read.Tensor()) || reads(power.Args()[0].Args()[0], u.read.Tensor()) {
		return false
	}
	peakOf := func(sum *ir.Expr) ir.Key {
		u := sums[sum.Tensor()]
		return u.read.Substitute(ir.Bind(u.stage.Axes, sum.Indices())).Key()
	}
	dropRatios := func(e *ir.Expr) *ir.Expr {
		if args := e.Args(); e.Op() == ir.OpDiv && sums[args[0].Tensor()].read != nil && sums[args[1].Tensor()].read != nil && peakOf(args[0]) == peakOf(args[1]) {
			return unknown
		}
		return e
	}
	return len(x.uses[s.Out]) > 0 && !slices.ContainsFunc(x.uses[s.Out], func(reader use) bool { return reads(reader.stage.Body.Rewrite(dropRatios), s.Out) })
}

func reads(e *ir.Expr, t *ir.Tensor) bool {
	return e.Contains(func(node *ir.Expr) bool { return node.Tensor() == t })
}

// skew says that a score's key is at a query's position plus a place in its window.
type skew struct{ query, place int } // axes of the stage

// skewOf returns the skew of a stage whose reads use one of its axes only when added to another, or nil.
func skewOf(s *ir.Stage) *skew {
	if s.Reducer.IsArg() || ir.Volume(s.Over) > maxStreamedDepth || ir.Volume(s.Over) < 2 || !ir.ShapeOf(s.Over).IsFixed() || len(s.Reads()) < 2 {
		return nil
	}
	for _, read := range s.Reads() {
		for _, i := range read.Indices() {
			if vars := i.Vars(); len(vars) == 2 && i.Scale(vars[0]) == 1 && i.Scale(vars[1]) == 1 {
				slices.SortFunc(vars, func(a, b *ir.Var) int { return b.Extent() - a.Extent() })
				found := skew{slices.Index(s.Axes, vars[0]), slices.Index(s.Axes, vars[1])}
				if min(found.query, found.place) >= 0 && vars[1].Extent() >= minStreamedKeys {
					return &found
				}
			}
		}
	}
	return nil
}

// unskew has the scores of a sliding window name their key, and not its place in the window. They then are a
// contraction, of which a band is needed:
//
//	s[i, w<128] = sum(d) q[i, d] * k[i+w, d]          s[i, j] = sum(d) q[i, d] * k[j, d]
//	top[i] = max(w<128) s[i, w]                =>     top[i] = max(j) select(0 <= j-i < 128, s[i, j], -inf)
func unskew(_ index, c *scores, replacements map[*ir.Stage]replacement) {
	if len(c.inner) != 1 {
		return
	}
	inner := slices.Collect(maps.Values(c.inner))[0]
	by := skewOf(inner)
	if by == nil {
		return
	}
	query, place := inner.Axes[by.query], inner.Axes[by.place]
	square, keys := *inner, query.Size().Add(place.Size()).Plus(-1)
	square.Axes = slices.Clone(inner.Axes)
	square.Axes[by.place] = ir.NewVarBelow("key", keys)
	square.Body = inner.Body.Substitute(map[*ir.Var]ir.Index{place: square.Axes[by.place].Index().Sub(query.Index())})
	square.Out = ir.NewShaped(ir.Computed, inner.Out.Name(), inner.Out.DType(), ir.ShapeOf(square.Axes))
	found := map[*ir.Stage]replacement{inner: replaceBy(*inner, square)}
	for _, s := range c.readers {
		body, over := c.expand(s.Body), loops(s.Over)
		scored := c.innerReads(body)
		if s.Kind != ir.Reduce || s.Reducer.IsArg() || len(over) != 1 || len(scored) != 1 || !over[0].Size().Equal(place.Size()) ||
			!scored[0].Indices()[by.place].Equal(over[0].Index()) || !inner.Out.Inside(scored[0].Indices()).Is(1) {
			return
		}
		at, key := slices.Clone(scored[0].Indices()), ir.NewVarBelow("key", keys)
		within := key.Index().Sub(at[by.query])
		at[by.place] = key.Index()
		body = body.Rewrite(replacing(scored[0], square.Out.At(at...))).Substitute(map[*ir.Var]ir.Index{over[0]: within})
		// The gradient of a weight for each place would need the whole square.
		if body.Contains(func(e *ir.Expr) bool {
			return isRead(e) && e.Tensor() != square.Out && e.Tensor().Role() != ir.Constant && e.Uses(key) && usesAny(e, at[by.query].Vars())
		}) {
			return
		}
		banded := *s
		banded.Over, banded.Body = []*ir.Var{key}, ir.Select(ir.Below(within, place.Size()), body, s.Reducer.Identity(body.DType()))
		found[s] = replaceBy(banded)
	}
	if isScore(&square) && query.Extent() >= minStreamedRows {
		maps.Copy(replacements, found)
	}
}
