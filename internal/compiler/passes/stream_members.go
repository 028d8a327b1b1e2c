package passes

import (
	"cmp"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// stream is a Stream that is being put together. Its members read the scores' own contractions.
type stream struct {
	ir.Stream
	scores             *scores
	anchor             *ir.Expr // a read of a contraction, by which other stages' variables are matched
	originals, members []*ir.Stage
	corrections        []ir.Stage // that follow it
}

// streamsOf sorts the readers of some scores into streams and samplers. It returns no stream if a reader is neither.
func (x index) streamsOf(c *scores, p *ir.Program) (streams []*stream, samplers []*ir.Stage) {
	for _, original := range c.readers {
		if !original.Kind.IsOrdered() && original.Loop == nil && ir.Volume(original.Vars()) <= c.size/minStreamedKeys {
			samplers = append(samplers, original)
			continue
		}
		own := x.asStream(c, original)
		if own == nil {
			return nil, nil
		}
		if !slices.ContainsFunc(streams, func(s *stream) bool { return x.join(s, own, p) }) {
			streams = append(streams, own)
		}
	}
	return streams, samplers
}

// asStream returns the stream of one reduction over scores, or nil if it has too few rows or keys.
func (x index) asStream(c *scores, original *ir.Stage) *stream {
	if original.Kind != ir.Reduce || original.Reducer.IsArg() || original.Loop != nil || !original.Body.DType().IsFloat() {
		return nil
	}
	member := *original
	member.Body = c.expand(original.Body)
	scored := c.innerReads(member.Body)
	if len(scored) == 0 {
		return nil
	}
	s := &stream{scores: c, originals: []*ir.Stage{original}, members: []*ir.Stage{&member}}
	s.splitHeads(&member, scored[0])
	scored = c.innerReads(member.Body)
	s.anchor = scored[0]
	s.Rows, s.Over = keep(member.Axes, s.anchor.Uses), loops(member.Over)
	columns := keep(loops(member.Axes), func(v *ir.Var) bool { return !s.anchor.Uses(v) })
	var operands []*ir.Expr
	for _, read := range scored {
		if usesAny(read, columns) || read.DType() != member.Body.DType() {
			return nil
		}
		operands = append(operands, keep(ir.Nodes(c.instance(read).Body), isRead)...)
	}
	// The contractions should keep rows and keys apart. They do not in the gradient of a bias for each distance.
	var row, key *ir.Var
	most := 0
	for _, i := range s.Rows {
		for _, j := range keep(s.Over, s.anchor.Uses) {
			worth := i.Extent() * j.Extent()
			if !slices.ContainsFunc(operands, func(read *ir.Expr) bool { return read.Uses(i) && read.Uses(j) }) {
				worth *= minStreamedRows
			}
			if i.Extent() >= minStreamedRows && j.Extent() >= minStreamedKeys && worth >= most {
				row, key, most = i, j, worth
			}
		}
	}
	if row == nil || ir.Volume(s.Rows)*ir.Volume(s.Over) > maxRecomputed*c.size || len(columns) > 1 ||
		ir.Volume(columns) > maxStreamedDepth || !ir.ShapeOf(columns).IsFixed() {
		return nil
	}
	if s.Rows, s.Over = last(s.Rows, row), last(s.Over, key); len(columns) > 0 {
		s.Column = columns[0]
	}
	// Masks and biases that are made for each row and key are not stored either.
	member.Body = member.Body.Rewrite(inlining(func(read *ir.Expr) *ir.Stage {
		if source := x.definitions[read.Tensor()]; source != nil && source.Kind == ir.Map && source.Loop == nil && read.Uses(row) && read.Uses(key) {
			return source
		}
		return nil
	})).Rewrite(asRangeTest)
	if s.Column != nil && member.Reducer == ir.Sum { // a term is one weight for all columns, times the rest
		f := factorsOf(member.Body, columns, false)
		member.Body = guarded(f.guard, f.above.Div(f.below)).Mul(f.inner)
	}
	return s
}

// splitHeads gives a member that has heads and their columns as one axis, as a neuron's gradient has, an axis for each.
func (s *stream) splitHeads(member *ir.Stage, scored *ir.Expr) {
	for _, i := range scored.Indices() {
		v, columns := dividedVar(i)
		d := slices.Index(member.Axes, v)
		if d < 0 || v.IsLimited() || v.Extent()%columns != 0 {
			continue
		}
		joined, head, column := *member, ir.NewVar("head", v.Extent()/columns), ir.NewVar("column", columns)
		member.Axes = slices.Replace(slices.Clone(member.Axes), d, d+1, head, column)
		member.Out = ir.NewShaped(ir.Computed, joined.Out.Name(), joined.Out.DType(), ir.ShapeOf(member.Axes))
		member.Body = member.Body.Substitute(map[*ir.Var]ir.Index{v: head.Index().Times(columns).Add(column.Index())})
		view := member.Out.At(slices.Replace(ir.Indices(joined.Axes), d, d+1, v.Index().Div(columns), v.Index().Mod(columns))...)
		s.corrections = append(s.corrections, ir.Stage{Out: joined.Out, Axes: joined.Axes, Body: view, Layer: joined.Layer, Phase: joined.Phase})
		return
	}
}

// last returns vars with one of them moved to the end.
func last(vars []*ir.Var, v *ir.Var) []*ir.Var {
	return append(keep(vars, func(other *ir.Var) bool { return other != v }), v)
}

// instance returns the contraction that a read is of, over the reader's variables and a depth of its own.
func (c *scores) instance(read *ir.Expr) ir.Stage {
	s := *c.inner[read.Tensor()]
	depth := ir.NewVar("d", ir.Volume(s.Over))
	values := ir.Bind(slices.Concat(s.Axes, s.Over), slices.Concat(read.Indices(), ir.Unflatten(depth.Index(), ir.Extents(s.Over))))
	s.Over, s.Body = []*ir.Var{depth}, s.Body.Substitute(values)
	return s
}

// join adds the one member of another stream to s, if it runs over the same rows and keys, and needs none of s's results.
func (x index) join(s, other *stream, p *ir.Program) bool {
	member, original := *other.members[0], other.originals[0]
	if original.Phase != s.originals[0].Phase || !ir.ShapeOf(s.Over).Equal(ir.ShapeOf(other.Over)) ||
		!ir.ShapeOf(s.Rows).Equal(ir.ShapeOf(other.Rows)) || s.Column != nil && other.Column != nil && s.Column.Extent() != other.Column.Extent() {
		return false
	}
	from, to := slices.Concat(other.Rows, other.Over), slices.Concat(s.Rows, s.Over)
	column := cmp.Or(s.Column, other.Column)
	if other.Column != nil {
		from, to = append(from, other.Column), append(to, column)
	}
	member.Over, member.Axes, member.Body = s.Over, slices.Clone(member.Axes), member.Body.Substitute(ir.Bind(from, ir.Indices(to)))
	for d, v := range member.Axes {
		if n := slices.Index(from, v); n >= 0 {
			member.Axes[d] = to[n]
		}
	}
	if !member.Body.Contains(func(e *ir.Expr) bool { return e.Key() == s.anchor.Key() }) {
		return false
	}
	// Stages between its first member and this one will wait for the stream. Those of a loop cannot.
	later := map[*ir.Tensor]bool{}
	for _, stage := range p.Stages[x.position[s.originals[0]]:x.position[original]] {
		later[stage.Out] = slices.Contains(s.originals, stage) || slices.ContainsFunc(stage.Operands(), func(t *ir.Tensor) bool { return later[t] })
		if later[stage.Out] && (stage.Loop != nil || slices.Contains(s.scores.readers, stage) && !slices.Contains(s.originals, stage)) {
			return false
		}
	}
	isLater := func(e *ir.Expr) bool {
		if inner := s.scores.inner[e.Tensor()]; inner != nil {
			return later[inner.Out]
		}
		return later[e.Tensor()]
	}
	if member.Body.Contains(isLater) && !s.rescale(&member, isLater) {
		return false
	}
	s.Column, s.members, s.originals = column, append(s.members, &member), append(s.originals, original)
	s.corrections = append(s.corrections, other.corrections...)
	return true
}

// rescale has a sum of exp(score - shift) * rest take the stream's own maximum of that score for its shift, or 0 while
// that is -inf. A stage after the stream makes up the difference. It fails if anything but the shift isLater.
func (s *stream) rescale(member *ir.Stage, isLater func(*ir.Expr) bool) bool {
	peak, power := s.members[0], shifted(member.Body, member.Over)
	if peak.Reducer != ir.Max || member.Reducer != ir.Sum || power == nil || !isLinearIn(member.Body, power) {
		return false
	}
	score, shift := power.Args()[0].Args()[0], power.Args()[0].Args()[1]
	top, never := peak.Out.At(ir.Indices(peak.Axes)...), ir.Max.Identity(power.DType())
	guard := factorsOf(member.Body, keep(member.Axes, func(v *ir.Var) bool { return !s.anchor.Uses(v) }), false).above
	guard, _, _ = splitGuard(guard)
	if score.Key() != peak.Body.Key() && ir.Select(guard, score, never).Key() != peak.Body.Key() ||
		member.Body.Rewrite(replacing(power, score)).Contains(isLater) {
		return false
	}
	isEmpty := top.Equal(never)
	member.Body = member.Body.Rewrite(replacing(power, score.Sub(ir.Select(isEmpty, ir.Num(0), top)).Exp()))
	sum := ir.NewShaped(ir.Computed, member.Out.Name()+".running", member.Out.DType(), member.Out.Lengths())
	// With no live term the plain sum is of exp(-inf - shift): 0, or NaN if the shift is -inf too.
	corrected := ir.Select(isEmpty, ir.Num(1), sum.At(ir.Indices(member.Axes)...)).Mul(top.Sub(shift).Exp())
	s.corrections = append(s.corrections, ir.Stage{Out: member.Out, Axes: member.Axes, Body: corrected, Layer: member.Layer, Phase: member.Phase})
	member.Out = sum
	return true
}

// scored returns the distinct reads of contractions in the members.
func (s *stream) scored() (reads []*ir.Expr) {
	for _, member := range s.members {
		for _, read := range s.scores.innerReads(member.Body) {
			if !slices.ContainsFunc(reads, func(known *ir.Expr) bool { return known.Key() == read.Key() }) {
				reads = append(reads, read)
			}
		}
	}
	return reads
}

// stages returns the stream as one run of stages, after those that find its keys and before its corrections.
func (s *stream) stages() (runs [][]*ir.Stage) {
	like := s.members[0]
	define := func(name string, stage *ir.Stage) *ir.Expr {
		stage.Out, stage.Layer, stage.Phase = ir.NewShaped(ir.Computed, name, stage.Body.DType(), ir.ShapeOf(stage.Axes)), like.Layer, like.Phase
		return stage.Out.At(ir.Indices(stage.Axes)...)
	}
	s.bound(func(search ir.Stage) *ir.Expr {
		runs = append(runs, []*ir.Stage{&search})
		return define(like.Out.Name()+".keys", &search)
	})
	var run []*ir.Stage
	for _, read := range s.scored() {
		inner := s.scores.instance(read)
		inner.Axes, run = slices.Concat(s.Rows, s.Over), append(run, &inner)
		own := within(read, define(inner.Out.Name(), &inner))
		for _, member := range s.members {
			member.Body = member.Body.Rewrite(replacing(read, own))
		}
	}
	run = append(run, s.members...)
	for _, stage := range run {
		stage.Stream = &s.Stream
	}
	runs = append(runs, run)
	for _, correction := range s.corrections {
		runs = append(runs, []*ir.Stage{&correction})
	}
	return runs
}

// bound sets the range of keys that each row needs. An affine test gives it outright. Any other
// is searched by stages that add makes, unless it takes data for each score, which would cost as much as it saves.
func (s *stream) bound(add func(ir.Stage) *ir.Expr) {
	key := s.Over[len(s.Over)-1]
	spansAll := func(e *ir.Expr) bool { return e.Uses(key) && len(keep(loops(s.Rows), e.Uses)) == len(loops(s.Rows)) }
	s.First, s.End = ir.Value(ir.Index{}), ir.Value(key.Size())
	searched := always
	for _, test := range liveTests(s.members, func(e *ir.Expr) bool { return s.scores.inner[e.Tensor()] != nil }) {
		isData := func(e *ir.Expr) bool {
			return isRandom(e) || isRead(e) && e.Tensor().Role() != ir.Constant && (spansAll(e) || e.Tensor() == s.members[0].Out)
		}
		if !test.Uses(key) || len(keep(s.Rows, test.Uses))+1 != len(test.Vars()) {
			continue
		}
		if test.Op() == ir.OpInRange {
			i, limit := test.Indices()[0], int(test.Number())
			if rest := i.Sub(key.Index()); !rest.Uses(key) { // 0 <= key + rest < limit
				s.First, s.End = s.First.Max(ir.Value(rest.Times(-1))), s.End.Min(ir.Value(rest.Times(-1).Plus(limit)))
				continue
			}
			if rest := i.Add(key.Index()); !rest.Uses(key) { // 0 <= rest - key < limit
				s.First, s.End = s.First.Max(ir.Value(rest.Plus(1-limit))), s.End.Min(ir.Value(rest.Plus(1)))
				continue
			}
		}
		if !test.Contains(isData) {
			searched = searched.And(test)
		}
	}
	if add != nil && !searched.Is(1) {
		search := func(reducer ir.Reducer, found ir.Index, otherwise int) *ir.Expr {
			body := ir.Select(searched, ir.Value(found).Cast(ir.I32), ir.Const(ir.I32, float64(otherwise)))
			return add(ir.Stage{Kind: ir.Reduce, Reducer: reducer, Axes: keep(s.Rows, searched.Uses), Over: []*ir.Var{key}, Body: body})
		}
		s.First, s.End = s.First.Max(search(ir.Min, key.Index(), key.Extent())), s.End.Min(search(ir.Max, key.Index().Plus(1), 0))
	}
}
