package passes

import (
	"math"
	"math/bits"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// ScatterMethod is a way to compute a scatter whose targets come from data.
type ScatterMethod uint8

// The methods.
const (
	// InOrder leaves the scatter as it is: its updates are made one after another.
	InOrder ScatterMethod = iota
	// Masked has each target look at every update.
	Masked
	// Sorted sorts the updates by target, and has each target reduce its own segment of them.
	Sorted
)

// String returns the method's name.
func (m ScatterMethod) String() string { return [...]string{"in order", "masked", "sorted"}[m] }

// ScatterForm describes a scatter as independent problems. In the gradient of an embedding,
//
//	table = scatter sum(n, f) to [word[n], f] d[n, f]
//
// n runs over the updates and f over the features, and the words are the targets. If each item of a batch had its own table, the items would be lines.
type ScatterForm struct {
	Stage *ir.Stage
	// Lines and Features are each a whole subscript. The other subscripts, which pick among the Targets, depend only on lines and updates.
	Lines, Features, Updates []*ir.Var
	Targets                  int
	picking                  []int // the axes of those subscripts
}

// Segment turns scatters into reductions, for devices on which many threads share the work. By the method Sorted,
//
//	y = scatter sum(e) to [to[e]] x[e]    =>    order[e] = sort to[e]
//	                                            start[n] = how many to[e] are below n, by bisection
//	                                            y[n] = sum(k) x[order[start[n]+k]] if k < start[n+1] - start[n]
//
// A back end stops such a sum at its limit, so the work is about linear in the updates and the targets. The sort is stable, so sums have a fixed order.
func Segment(p *ir.Program, choose func(ScatterForm) ScatterMethod) {
	rewriteStages(p, func(b *ir.Builder, s *ir.Stage) bool {
		if s.Kind != ir.Scatter || s.Out.Len() == 0 || len(s.Sizes()) > 0 {
			return false
		}
		c := asScatter(s)
		if updates := ir.Volume(c.Updates); updates < 2 || max(updates, c.Targets) >= math.MaxInt32 {
			return false
		}
		switch choose(c) {
		case Masked:
			c.mask(b)
		case Sorted:
			c.sort(b)
		default:
			return false
		}
		return true
	})
}

func asScatter(s *ir.Stage) ScatterForm {
	c := ScatterForm{Stage: s, Targets: 1, Updates: s.Over}
	var whole []*ir.Var
	for d, i := range s.Target {
		n := slices.IndexFunc(c.Updates, func(v *ir.Var) bool { return v.Extent() == s.Out.Dim(d) && v.Index().Equal(i) })
		switch {
		case d == 0 && s.Loop != nil:
			c.Lines = []*ir.Var{s.Loop.Step}
		case n >= 0 && s.Out.Dim(d) > 1:
			whole, c.Updates = append(whole, c.Updates[n]), slices.Delete(slices.Clone(c.Updates), n, n+1)
		default:
			c.picking, c.Targets = append(c.picking, d), c.Targets*s.Out.Dim(d)
		}
	}
	for _, v := range whole {
		if slices.ContainsFunc(c.picking, func(d int) bool { return s.Target[d].Uses(v) }) {
			c.Lines = append(c.Lines, v)
		} else {
			c.Features = append(c.Features, v)
		}
	}
	return c
}

// axes returns the variables of a stage that defines the scatter's tensor, and those of them that pick the target.
func (c ScatterForm) axes() (all, picking []*ir.Var) {
	all = ir.NewAxes(c.Stage.Out.Lengths(), c.Stage.Loop)
	for d, i := range c.Stage.Target {
		if slices.Contains(c.picking, d) {
			picking = append(picking, all[d])
		} else if vars := i.Vars(); len(vars) > 0 {
			all[d] = vars[0]
		}
	}
	return all, picking
}

// reduction returns a stage with the scatter's reducer, whose terms count only where a condition holds.
func (c ScatterForm) reduction(out *ir.Tensor, axes, over []*ir.Var, counts, term *ir.Expr) ir.Stage {
	s := c.Stage
	body := ir.Select(counts, term, s.Reducer.Identity(term.DType()))
	return ir.Stage{Kind: ir.Reduce, Out: out, Reducer: s.Reducer, Axes: axes, Over: over, Body: body, Loop: s.Loop}
}

func (c ScatterForm) mask(b *ir.Builder) {
	axes, _ := c.axes()
	hits := always
	for _, d := range c.picking {
		hits = hits.And(ir.Value(c.Stage.Target[d]).Equal(ir.Value(axes[d].Index())))
	}
	b.Add("", nil, c.reduction(c.Stage.Out, axes, c.Updates, hits, c.Stage.Body))
}

// line is a tensor that has the scatter's lines as its first axes.
type line func(at ...ir.Index) *ir.Expr

// add adds a stage whose axes are the lines and then its own.
func (c ScatterForm) add(b *ir.Builder, suffix string, dtype ir.DType, s ir.Stage) line {
	s.Axes, s.Along, s.Loop = slices.Concat(c.Lines, s.Axes), len(c.Lines), c.Stage.Loop
	s.Out = ir.NewTensor(ir.Computed, c.Stage.Out.Name()+"."+suffix, dtype, ir.Extents(s.Axes)...)
	b.Add("", nil, s)
	return func(at ...ir.Index) *ir.Expr { return s.Out.At(slices.Concat(ir.Indices(c.Lines), at)...) }
}

// atUpdate returns what e is for the update at a row-major position.
func (c ScatterForm) atUpdate(e *ir.Expr, position ir.Index) *ir.Expr {
	return e.Substitute(ir.Bind(c.Updates, ir.Unflatten(position, ir.Extents(c.Updates))))
}

// key returns the number of an update's target, or Targets if it lies outside.
func (c ScatterForm) key() *ir.Expr {
	var at []ir.Index
	var shape []int
	for _, d := range c.picking {
		at, shape = append(at, c.Stage.Target[d]), append(shape, c.Stage.Out.Dim(d))
	}
	return ir.Select(ir.Inside(at, shape), ir.Value(ir.Flatten(at, shape)), ir.Num(float64(c.Targets))).Cast(ir.I32)
}

// sort adds the stages of the method Sorted. One target may get all the updates, so they are also cut into about as many
// chunks as a chunk is long. Those that lie within one segment are reduced first, and each is then a single term:
//
//	targets   0 1 | 1 1 | 1 1 | 1 2    =>    y[1] = chunk 1 + chunk 2 + update 1 + update 6
func (c ScatterForm) sort(b *ir.Builder) {
	s, updates := c.Stage, ir.Volume(c.Updates)
	u := ir.NewVar("u", updates)
	keys := c.add(b, "keys", ir.I32, ir.Stage{Axes: []*ir.Var{u}, Body: c.atUpdate(c.key(), u.Index())})
	order := c.add(b, "order", ir.I32, ir.Stage{Kind: ir.Sort, Reducer: ir.ArgMin, Axes: []*ir.Var{u}, Body: keys(u.Index())})
	sorted := func(position ir.Index) ir.Index { return clamped(order(position), updates) }
	keyAt := func(position ir.Index) *ir.Expr { return keys(sorted(position)) }

	target := ir.NewVar("target", c.Targets+1)
	below := func(position ir.Index) *ir.Expr { return keyAt(position).Less(ir.Value(target.Index())) }
	starts := c.add(b, "starts", ir.I32, ir.Stage{Axes: []*ir.Var{target}, Body: bisect(updates, below).Cast(ir.I32)})

	length := 1 << (bits.Len(uint(updates)) / 2)
	chunk, within := ir.NewVar("chunk", updates/length), ir.NewVar("k", length)
	first := chunk.Index().Times(length)
	limit := ir.Select(keyAt(first).Equal(keyAt(first.Plus(length-1))), ir.Const(ir.I64, float64(length)), ir.Num(0))
	chunks := c.add(b, "chunks", s.Out.DType(), c.reduction(nil, append([]*ir.Var{chunk}, c.Features...), []*ir.Var{within},
		ir.Value(within.Index()).Less(limit), c.atUpdate(s.Body, sorted(first.Add(within.Index())))))

	axes, picking := c.axes()
	own, k := ir.Flatten(ir.Indices(picking), ir.Extents(picking)), ir.NewVar("k", 2*length+chunk.Extent())
	start, end, term := clamped(starts(own), updates+1), clamped(starts(own.Plus(1)), updates+1), ir.Value(k.Index())
	firstChunk := start.Plus(length - 1).Div(length)
	whole := ir.Value(end.Div(length).Sub(firstChunk)).Max(ir.Num(0)).Index()
	loose := start.Add(k.Index()).Sub(whole)
	loose = ir.Select(ir.Value(loose).Less(ir.Value(firstChunk.Times(length))), ir.Value(loose), ir.Value(loose.Add(whole.Times(length)))).Index()
	isChunk := term.Less(ir.Value(whole))
	chunkAt := clamped(ir.Select(isChunk, ir.Value(firstChunk.Add(k.Index())), ir.Num(0)), chunk.Extent())
	value := ir.Select(isChunk, chunks(append([]ir.Index{chunkAt}, ir.Indices(c.Features)...)...), c.atUpdate(s.Body, sorted(clamped(ir.Value(loose), updates))))
	b.Add("", nil, c.reduction(s.Out, axes, []*ir.Var{k}, term.Less(ir.Value(end.Sub(start).Sub(whole.Times(length-1)))), value))
}

// clamped returns e as a subscript that is known to be below n, and so needs no guard.
func clamped(e *ir.Expr, n int) ir.Index {
	return e.Cast(ir.I64).Max(ir.Num(0)).Min(ir.Num(float64(n - 1))).Index()
}

// bisect returns how many of n positions pass a test, if those that do come first.
func bisect(n int, passes func(position ir.Index) *ir.Expr) *ir.Expr {
	count := ir.Const(ir.I64, 0)
	for step := 1 << (bits.Len(uint(n)) - 1); step > 0; step /= 2 {
		last := clamped(count.Add(ir.Num(float64(step-1))), n)
		count = ir.Select(passes(last), ir.Value(last.Plus(1)), count)
	}
	return count
}
