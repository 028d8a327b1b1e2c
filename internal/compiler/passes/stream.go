package passes

import (
	"maps"
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// The fewest rows that fill a vector or a warp's tile, and the fewest keys that make a block.
const minStreamedRows, minStreamedKeys = 16, 16

// maxRecomputed is how often one stream may compute each score. One along the diagonals spans twice the square.
const maxRecomputed = 4

// Attention describes the reductions round one softmax, for a back end to judge whether streaming them pays.
type Attention struct {
	Layer  string
	DType  ir.DType
	Scores int     // elements
	Live   float64 // the share of them that masks are known to leave
	// Streams counts the passes over the scores. Stored and Streamed count the terms of sums for each score, either way.
	Streams, Stored, Streamed int
	Rows                      int // the fewest that a stream has, in a large call: only there is attention much of the work
	Keys                      int // the most that a row goes through
	// Needed says that the scores would be too large to store, or are a band of a much larger square.
	Needed bool
}

// Stream has the reductions over a softmax's scores compute those afresh, block by block, where pays says so.
//
//	s[i, j] = sum(d) q[i, d] * k[j, d]                 stream from 0 up to i+1:
//	m[i, j] = select(j <= i, s[i, j], -inf)              s[i, j] = sum(d) q[i, d] * k[j, d]
//	top[i] = max(j) m[i, j]                      =>      top[i] = max(j) select(j <= i, s[i, j], -inf)
//	e[i, j] = exp(m[i, j] - top[i])                      total[i] = sum(j) exp(select(...) - top[i])
//	total[i] = sum(j) e[i, j]                            y[i, c] = sum(j) exp(select(...) - top[i]) * v[j, c]
//	y[i, c] = sum(j) e[i, j] * v[j, c]
//
// A sum may share a stream with its maximum, since a back end can rescale it whenever that grows. The gradients of
// the queries, and of the keys and values, are two more streams, which read the maximum as it was stored.
// Memory is then linear in the length. If anything else reads the scores they are stored, and nothing changes.
func Stream(p *ir.Program, pays func(Attention) bool) {
	x, kept := indexOf(p), results(p)
	replacements := map[*ir.Stage][][]*ir.Stage{}
	for _, c := range x.allScores(p) {
		streams, samplers := x.streamsOf(c, p)
		if streams == nil || c.holdsAny(kept) || !pays(c.describe(streams)) {
			continue
		}
		for _, s := range slices.Concat(slices.Collect(maps.Values(c.inner)), slices.Collect(maps.Values(c.derived)), c.readers) {
			replacements[s] = nil
		}
		for _, s := range streams { // it stands where its last member did
			replacements[s.originals[len(s.originals)-1]] = x.inlineScales(s.stages())
		}
		for _, s := range samplers {
			replacements[s] = c.sample(s)
		}
	}
	if len(replacements) > 0 {
		splice(p, replacements)
	}
}

// inlineScales has the stages of a stream read through those that only multiply by a constant, as exporters put
// before the queries and the keys. A back end can apply that to each score, or while it packs an operand.
func (x index) inlineScales(runs [][]*ir.Stage) [][]*ir.Stage {
	rule := inlining(func(read *ir.Expr) *ir.Stage {
		s := x.definitions[read.Tensor()]
		if s == nil || s.Kind != ir.Map || s.Loop != nil || s.Body.Op() != ir.OpMul || !read.Tensor().Inside(read.Indices()).Is(1) ||
			!slices.ContainsFunc(s.Body.Args(), isRead) || !slices.ContainsFunc(s.Body.Args(), func(arg *ir.Expr) bool { return arg.Op() == ir.OpConst }) {
			return nil
		}
		return s
	})
	for _, s := range slices.Concat(runs...) {
		if s.Stream != nil {
			s.Body = s.Body.Rewrite(rule)
		}
	}
	return runs
}

// splice puts runs of stages in the place of some stages. A run that needs what is still to
// come waits for that, and so does any stage that needs it in turn. If they wait for one another, nothing changes.
func splice(p *ir.Program, replacements map[*ir.Stage][][]*ir.Stage) {
	var stages []*ir.Stage
	var waiting [][]*ir.Stage
	done := map[*ir.Tensor]bool{}
	isReady := func(run []*ir.Stage) bool {
		return run[0].Loop != nil || !slices.ContainsFunc(run, func(s *ir.Stage) bool {
			return slices.ContainsFunc(s.Operands(), func(t *ir.Tensor) bool {
				return t.Role() == ir.Computed && !done[t] && !slices.Contains(outputsOf(run), t)
			})
		})
	}
	for _, s := range p.Stages {
		runs, replaced := replacements[s]
		if waiting = append(waiting, runs...); !replaced {
			waiting = append(waiting, []*ir.Stage{s})
		}
		for n := slices.IndexFunc(waiting, isReady); n >= 0; n = slices.IndexFunc(waiting, isReady) {
			for _, ready := range waiting[n] {
				stages, done[ready.Out] = append(stages, ready), true
			}
			waiting = slices.Delete(waiting, n, n+1)
		}
	}
	if len(waiting) == 0 {
		p.Stages = stages
	}
}

// sample returns the stages that stand for one that reads only a few
// of the scores, as a loss does that of each label. They compute those by themselves.
func (c *scores) sample(s *ir.Stage) (runs [][]*ir.Stage) {
	sampler := *s
	sampler.Body = c.expand(s.Body)
	for _, read := range c.innerReads(sampler.Body) {
		inner := c.instance(read)
		inner.Axes, inner.Phase, inner.Out = s.Vars(), s.Phase, ir.NewShaped(ir.Computed, inner.Out.Name(), inner.Out.DType(), ir.ShapeOf(s.Vars()))
		sampler.Body, runs = sampler.Body.Rewrite(replacing(read, within(read, inner.Out.At(ir.Indices(inner.Axes)...)))), append(runs, []*ir.Stage{&inner})
	}
	return append(runs, []*ir.Stage{&sampler})
}

// within returns a value where a read is inside its tensor, and the read's fill elsewhere.
func within(read, value *ir.Expr) *ir.Expr {
	return ir.Select(read.Tensor().Inside(read.Indices()), value, ir.Const(read.DType(), read.Number()))
}

// describe sums up the streams of some scores.
func (c *scores) describe(streams []*stream) Attention {
	const maxStoredBytes, narrowBand = 128 << 20, 0.25
	first := streams[0].members[0]
	a := Attention{Layer: first.Layer, DType: first.Body.DType(), Scores: c.size, Streams: len(streams), Rows: math.MaxInt}
	for _, inner := range c.inner {
		a.Stored += ir.Volume(inner.Over)
	}
	for _, s := range streams {
		for _, read := range s.scored() {
			a.Streamed += ir.Volume(c.inner[read.Tensor()].Over)
		}
		for _, member := range s.members {
			if slices.Contains(member.Axes, s.Column) {
				a.Stored, a.Streamed = a.Stored+s.Column.Extent(), a.Streamed+s.Column.Extent()
			}
		}
		s.bound(nil)
		a.Keys = max(a.Keys, ir.Usual(s.Over...))
		a.Live, a.Rows = a.Live+s.Live()/float64(len(streams)), min(a.Rows, ir.LargeCall.Volume(s.Rows[len(s.Rows)-1]))
	}
	a.Needed = a.Scores*a.DType.Size() > maxStoredBytes || a.Live < narrowBand
	return a
}

// Streaming is the option to stream an attention's scores, or to store them.
type Streaming bool

func (s Streaming) String() string { return map[Streaming]string{true: "streamed", false: "stored"}[s] }
