package passes

import (
	"fmt"
	"math"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// This file proves that no position of a program's outputs depends on a later one, and finds how far back each tensor is read.
// It starts at the outputs, which are needed at the present position t, and follows the reads back:
//
//	k[t, d] = ...                                    needed at t, and back to t-3
//	s[t, j] = sum(d) q[t, d] * k[j, d]               a square: needed at t, for the keys j from t-3 on
//	y[t] = sum(j) select(0 <= t-j < 4, s[t, j], 0)   its terms vanish unless j is from t-3 to t

// LookAheadError says why a program cannot run as a stream.
type LookAheadError struct{ Layer, Why string }

func (e *LookAheadError) Error() string { return fmt.Sprintf("layer %q %s", e.Layer, e.Why) }

const (
	looksAhead = "looks ahead: a position depends on a later one"
	needsAll   = "looks ahead: it depends on the length of the whole input"
	// wholePast stands for a lag that has no bound.
	wholePast = math.MaxInt32
	// hopeless is a score whose weight is taken for 0, as exporters mean it.
	hopeless = -1e9
)

// need is what the present position needs of a tensor that has the streamed axis.
type need struct {
	time, key int // axes; key is -1 but in a square
	window    int // the most that a square's keys lag behind
	// history is the most that any read lags behind, and carried the most within the tensor's own loop.
	history, carried int
}

// present is a stage at the present position.
type present struct {
	*ir.Stage
	time, key *ir.Var // either may be nil
	window    int
}

type causality struct {
	length      *ir.Size
	definitions map[*ir.Tensor]*ir.Stage
	static      map[*ir.Tensor]bool // made of no streamed input
	needs       map[*ir.Tensor]*need
	stages      map[*ir.Stage]*present
	pending     []*ir.Tensor
}

func newCausality(p *ir.Program, length *ir.Size) *causality {
	c := &causality{length: length, definitions: p.Definitions(), static: map[*ir.Tensor]bool{}, needs: map[*ir.Tensor]*need{}, stages: map[*ir.Stage]*present{}}
	for _, s := range p.Stages {
		c.static[s.Out] = s.Loop == nil && !slices.ContainsFunc(s.Reads(), func(read *ir.Expr) bool {
			t := read.Tensor()
			return !c.static[t] && (t.Role() == ir.Computed || len(c.streamedAxes(t)) > 0)
		})
	}
	return c
}

func (c *causality) isStreamed(n ir.Index) bool { return slices.Contains(n.Sizes(), c.length) }

// usesLength reports whether an index has the length itself in it. What an index computes from data is a node of its own.
func (c *causality) usesLength(i ir.Index) bool {
	return slices.ContainsFunc(i.Terms(), func(term ir.Term) bool {
		if kind := term.Atom.Kind(); kind == ir.AtomDiv || kind == ir.AtomMod {
			inner, _ := term.Atom.Division()
			return c.usesLength(inner)
		}
		return term.Atom.Size() == c.length
	})
}

func (c *causality) streamedAxes(t *ir.Tensor) (axes []int) {
	for d, n := range t.Lengths() {
		if c.isStreamed(n) {
			axes = append(axes, d)
		}
	}
	return axes
}

// demand notes a need, and has the tensor's stage looked at, or again if more of its keys are needed.
func (c *causality) demand(t *ir.Tensor, n need) bool {
	known := c.needs[t]
	if known == nil || n.window > known.window {
		c.pending = append(c.pending, t)
	}
	if known == nil {
		c.needs[t] = &n
		return true
	}
	known.window, known.history, known.carried = max(known.window, n.window), max(known.history, n.history), max(known.carried, n.carried)
	return known.time == n.time && known.key == n.key
}

// follow finds all that the results need.
func (c *causality) follow(results []*ir.Tensor) error {
	for _, t := range results {
		axes, n := c.streamedAxes(t), need{time: -1, key: -1}
		if len(axes) == 1 && t.Length(axes[0]).Equal(c.length.Index()) {
			n.time = axes[0]
		} else if len(axes) > 0 {
			return &LookAheadError{c.layerOf(t), "does not give one result for each position"}
		}
		c.demand(t, n)
	}
	for ; len(c.pending) > 0; c.pending = c.pending[1:] {
		t := c.pending[0]
		if s := c.definitions[t]; s != nil {
			if why := c.visit(s, *c.needs[t]); why != "" {
				return &LookAheadError{s.Layer, why}
			}
		} else if n := c.needs[t]; n.time >= 0 && (n.key >= 0 || !t.Length(n.time).Equal(c.length.Index())) {
			return &LookAheadError{t.Name(), "is an input that does not have one row for each position"}
		}
	}
	return nil
}

func (c *causality) layerOf(t *ir.Tensor) string {
	if s := c.definitions[t]; s != nil {
		return s.Layer
	}
	return t.Name()
}

// visit demands what a stage reads, or returns why it cannot be streamed.
func (c *causality) visit(s *ir.Stage, n need) (why string) {
	at, why := c.atPresent(s, n)
	if why != "" {
		return why
	}
	c.stages[s] = at
	for _, e := range ir.Nodes(at.Body) {
		if slices.ContainsFunc(e.Indices(), c.usesLength) {
			return needsAll
		}
	}
	for _, t := range at.Operands()[len(at.Reads()):] { // the counts
		c.demand(t, need{time: -1, key: -1})
	}
	for _, read := range at.Reads() {
		n, ok := c.needOf(at, read)
		if !ok || !c.demand(read.Tensor(), n) {
			return looksAhead
		}
	}
	return ""
}

// atPresent returns s with variables for the position and the key, and with the views inlined that would seem to look ahead.
func (c *causality) atPresent(s *ir.Stage, n need) (at *present, why string) {
	at = &present{Stage: s, window: n.window}
	keys := keep(s.Over, func(v *ir.Var) bool { return c.isStreamed(v.Size()) })
	switch alongKeys := s.Kind.IsOrdered() && s.Along == n.key; {
	case n.time < 0 && len(keys) == 0:
		return at, ""
	case n.time < 0 || s.Kind == ir.Sort && s.Along == n.time || alongKeys || len(keys) > 1 || len(keys) == 1 && n.key >= 0:
		return nil, looksAhead
	case s.Loop != nil && c.isStreamed(s.Loop.Step.Size()) && (s.Loop.Reverse || n.time != 0):
		return nil, looksAhead
	case s.Kind == ir.Scatter || s.Reducer.IsArg() && len(keys) > 0:
		return nil, "scatters or searches along the streamed axis, which a stream cannot do"
	}
	// A tensor may be longer than the input, as a convolution with padding at both ends is. Its last rows are not needed.
	at.time = ir.NewVarBelow("t", c.length.Index())
	at.Stage = s.Substitute(map[*ir.Var]ir.Index{s.Axes[n.time]: at.time.Index()})
	at.Axes = slices.Replace(slices.Clone(s.Axes), n.time, n.time+1, at.time)
	if n.key >= 0 {
		at.key = s.Axes[n.key]
	} else if len(keys) > 0 {
		at.key = keys[0]
		least, most := c.lags(at)
		if at.window = most; least < 0 {
			return nil, looksAhead
		}
	}
	if at.key != nil && !at.key.Size().Equal(c.length.Index()) {
		return nil, needsAll
	}
	at.Body = at.Body.Rewrite(inlining(func(read *ir.Expr) *ir.Stage {
		n, ok := c.needOf(at, read)
		if source := c.mapOf(read); source != nil && (!ok && c.isView(source) || c.static[source.Out] && (!ok || n.history > 0)) {
			return source
		}
		return nil
	})).Rewrite(simplifyNode)
	return at, ""
}

// mapOf returns the element-wise stage that a read is of, or nil.
func (c *causality) mapOf(read *ir.Expr) *ir.Stage {
	if s := c.definitions[read.Tensor()]; s != nil && s.Kind == ir.Map && s.Loop == nil {
		return s
	}
	return nil
}

// isView reports whether a map's rows may be others than those of the input, as after padding.
func (c *causality) isView(s *ir.Stage) bool {
	axes := c.streamedAxes(s.Out)
	return len(axes) != 1 || !s.Out.Length(axes[0]).Equal(c.length.Index())
}

// lags returns the least and the most that a key can lie behind the position, in a term of a reduction that counts.
func (c *causality) lags(at *present) (least, most int) {
	member := *at.Stage
	member.Body = at.Body.Rewrite(inlining(func(read *ir.Expr) *ir.Stage {
		if source := c.mapOf(read); source != nil && (c.static[source.Out] || read.Uses(at.time) && read.Uses(at.key)) {
			return source
		}
		return nil
	})).Rewrite(asRangeTest).Rewrite(func(e *ir.Expr) *ir.Expr {
		args := e.Args()
		if e.Op() != ir.OpSelect {
			return e
		}
		never := func(x *ir.Expr) *ir.Expr {
			if x.Op() == ir.OpConst && x.DType().IsFloat() && x.Number() <= hopeless {
				return ir.Const(x.DType(), math.Inf(-1))
			}
			return x
		}
		return ir.Select(args[0], never(args[1]), never(args[2]))
	})
	least, most = -wholePast, wholePast
	lag := at.time.Index().Sub(at.key.Index())
	for _, test := range liveTests([]*ir.Stage{&member}, func(*ir.Expr) bool { return false }) {
		if test.Op() != ir.OpInRange {
			continue
		}
		i, limit := test.Indices()[0], int(test.Number())
		if rest := i.Sub(lag); rest.IsFixed() {
			least, most = max(least, -rest.Offset()), min(most, limit-1-rest.Offset())
		} else if rest := i.Add(lag); rest.IsFixed() {
			least, most = max(least, rest.Offset()+1-limit), min(most, rest.Offset())
		}
	}
	if most >= at.time.Extent()-1 {
		most = wholePast
	}
	return least, max(most, 0)
}

// needOf returns what a read needs of its tensor, unless it may be of a later position.
func (c *causality) needOf(at *present, read *ir.Expr) (n need, ok bool) {
	t, subscripts := read.Tensor(), read.Indices()
	axes := c.streamedAxes(t)
	if len(axes) == 0 {
		return need{time: -1, key: -1}, true
	}
	if at.time == nil || len(axes) > 2 {
		return n, false
	}
	if len(axes) == 2 {
		if subscripts[axes[1]].Equal(at.time.Index()) {
			slices.Reverse(axes)
		}
		ok = at.key != nil && subscripts[axes[0]].Equal(at.time.Index()) && subscripts[axes[1]].Equal(at.key.Index()) && ir.Below(at.time.Index(), t.Length(axes[0])).Is(1)
		return need{time: axes[0], key: axes[1], window: at.window}, ok
	}
	n = need{time: axes[0], key: -1}
	row, from := subscripts[n.time], at.time
	if at.key != nil && row.Uses(at.key) {
		from, n.history = at.key, at.window
	}
	least, most := from.Index().Sub(row).Bounds()
	if n.history = min(n.history+most, wholePast); n.history >= at.time.Extent()-1 {
		n.history = wholePast
	}
	if from == at.key {
		n.history = max(n.history, 1)
	}
	if source := c.definitions[t]; at.Loop != nil && source != nil && source.Loop == at.Loop && n.history > 0 {
		n.history, n.carried = 0, n.history
		if n.carried == wholePast || n.time != 0 || from == at.key {
			return n, false
		}
	}
	return n, least >= 0 && ir.Below(at.time.Index(), t.Length(n.time)).Is(1)
}
