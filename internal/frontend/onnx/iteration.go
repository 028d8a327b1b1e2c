package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

// The body of a Loop or Scan is lowered once, for any one turn. Its stages are then replicated for all turns, and
// each state reads what the turn before made of it. ir.Program.CloseCycles finds the loops among those stages:
//
//	sum[i] = old[i] + x[turn, i]            loop t:
//	new[i] = tanh(sum[i])            =>       old[t, i] = select(t > 0, new[t-1, i], first[i])
//	                                          sum[t, i] = old[t, i] + x[t, i]
//	                                          new[t, i] = tanh(sum[t, i])
//
// A condition is one more state, and once it fails all states stay as they are. A body that has no such
// form is unrolled: its shapes change from turn to turn, or it carries a sequence, or a loop of its own.

// endless stands for the turns of a loop that has no trip count.
const endless = maxElements

// Limits on loops.
const (
	maxUnrolled = 1 << 10 // turns that are unrolled, and items of a sequence, since each adds stages
	maxOpen     = 1 << 14 // turns of a loop whose end only the run knows
	maxKept     = 1 << 27 // elements of all turns together, unless the file leaves no choice
)

// iteration is a Loop or Scan.
type iteration struct {
	*node
	body        *graphProto
	arguments   func(turn ir.Index, state []*value) []*value // of the body
	state       []*value                                     // before the first turn
	turns       ir.Index                                     // at the most
	count       *ir.Tensor                                   // if not nil, one more limit on the turns
	conditional bool                                         // the first state says whether to go on
}

// run returns the last state, and the histories: the body's other results, with the turn as a new first axis.
func (it iteration) run() (state, histories []*value) {
	it.require(len(it.body.Outputs) >= len(it.state), "its body has %d outputs, but needs at least %d", len(it.body.Outputs), len(it.state))
	rolled := it.attempt(func() { state, histories = it.roll() })
	if rolled == nil {
		return state, histories
	}
	if unrolled := it.attempt(func() { state, histories = it.unroll() }); unrolled != nil {
		if unrolled.Error() == rolled.Error() {
			fail(unrolled)
		}
		it.failf("it can neither run as a loop (%w) nor be unrolled (%w)", rolled, unrolled)
	}
	return state, histories
}

func (it iteration) unroll() (state, histories []*value) {
	turns := it.turns.Int()
	if it.refusePinned(); it.count != nil {
		turns = it.knownInt(0)
	}
	state, results := it.state, make([][]*value, len(it.body.Outputs)-len(it.state))
	for turn := 0; turn < turns && (!it.conditional || it.holds(state[0])); turn++ {
		it.require(turn < maxUnrolled, "it takes more than %d turns", maxUnrolled)
		all := it.enter(it.body, it.arguments(ir.Fixed(turn), state)...)
		state = all[:len(state)]
		for k, v := range all[len(state):] {
			results[k] = append(results[k], v)
		}
	}
	for _, history := range results {
		histories = append(histories, it.stack(history, 0))
	}
	return state, histories
}

// turn is the body, lowered for any one turn.
type turn struct {
	number        *ir.Var
	before, after []*value // the state; no stage defines the first
	results       []*value
	running       *ir.Tensor // whether the turn is taken; nil if all are
	first         *ir.Expr   // whether the first is
	next          *ir.Expr   // whether the one after this is
}

func (it iteration) roll() (state, histories []*value) {
	p, undo := it.b.Program(), it.mark()
	stages, checks, layers := len(p.Stages), len(p.Checks), len(it.layers)
	t := it.lowerTurn(it.count != nil || it.conditional && !it.condition(it.state[0]).Is(1))
	if t.running == nil && !t.next.Is(1) {
		undo()
		t = it.lowerTurn(true)
	}
	room := it.room(t, p.Stages[stages:])
	if it.count != nil && it.counting { // A trip count from data becomes the limit.
		undo()
		it.b.Check(it.count, math.MinInt, room.Extent(), "number of turns")
		it.turns, it.count = it.node.count(room.Extent(), only(it.count)), nil
		return it.roll()
	}
	r := &replicator{parts: room, size: -1, part: t.number, stacks: map[*ir.Tensor]stack{}}
	it.replicate(r, t, stages)
	for k, c := range p.Checks[checks:] {
		p.Checks[checks+k].Tensor = it.history(r, c.Tensor)
	}
	for k, layer := range it.layers[layers:] {
		it.layers[layers+k].Value = r.whole(layer.Value)
	}
	taken := room
	if t.running != nil {
		turns := it.taken(r, t)
		if it.learn(); !it.folder.isGiven(turns) {
			known := int(it.knownValue(&value{tensor: turns}, "its number of turns").At(0))
			it.require(known <= room.Extent(), "it takes more than %d turns", room.Extent())
			undo()
			it.turns, it.count, it.conditional = ir.Fixed(known), nil, false
			return it.roll()
		}
		if it.b.Check(turns, 0, room.Extent(), "number of turns"); len(t.results) > 0 {
			taken = it.settle(it.index(turns.At()).Min(room).Max(ir.Fixed(0)), "its number of turns")
		}
	}
	return it.results(r, t, taken)
}

// results returns the state after the last turn, and the histories of those that were taken.
func (it iteration) results(r *replicator, t turn, taken ir.Index) (state, histories []*value) {
	for k, v := range t.after {
		all, last := it.history(r, v.tensor), r.parts.Plus(-1)
		state = append(state, &value{elem: v.elem, tensor: it.compute(v.tensor.Lengths(), func(i []ir.Index) *ir.Expr {
			return ir.Select(ir.Below(last, r.parts), all.At(slices.Insert(slices.Clone(i), 0, last)...), it.state[k].tensor.At(i...))
		})})
	}
	for _, v := range t.results {
		all := it.history(r, v.tensor)
		histories = append(histories, &value{elem: v.elem, tensor: it.compute(with(all.Lengths(), 0, taken), ops.ElementsOf(all))})
	}
	return state, histories
}

// lowerTurn lowers the body. If the loop is open, the turn may come after its end.
func (it iteration) lowerTurn(open bool) (t turn) {
	t.number, t.first, t.next = ir.NewVarBelow("turn", it.turns), ir.Const(ir.Bool, 1), ir.Const(ir.Bool, 1)
	running := ir.Const(ir.Bool, 1)
	if open {
		t.running = it.placeholder(ir.Bool, nil)
		running = t.running.At()
	}
	for _, v := range it.state {
		it.require(v.tensor != nil, "a state is a sequence")
		t.before = append(t.before, &value{tensor: it.placeholder(v.tensor.DType(), v.tensor.Lengths()), elem: v.elem})
	}
	seen := t.before
	if it.conditional {
		seen = with(seen, 0, it.truthValue(true))
	}
	all := it.enterIf(running, it.body, it.arguments(t.number.Index(), seen)...)
	t.after, t.results = all[:len(seen)], all[len(seen):]
	for k, v := range all {
		it.require(v.tensor != nil, "its body gives a sequence")
		if k < len(seen) && (k > 0 || !it.conditional) {
			it.require(v.tensor.Lengths().Equal(seen[k].tensor.Lengths()), "a state of shape %v gets shape %v", seen[k].tensor.Lengths(), v.tensor.Lengths())
		}
	}
	if it.conditional {
		t.first, t.next = it.condition(it.state[0]), it.condition(t.after[0])
		t.after[0] = t.before[0]
	}
	if it.count != nil {
		t.first, t.next = t.first.And(zero.Less(only(it.count))), t.next.And(ir.Value(t.number.Index().Plus(1)).Less(only(it.count)))
	}
	t.after, t.next = it.either(running, t.after, t.before), running.And(t.next)
	return t
}

func (it iteration) placeholder(dtype ir.DType, shape ir.Shape) *ir.Tensor {
	t := ir.NewShaped(ir.Computed, it.name, dtype, shape)
	it.folder.given[t] = true
	return t
}

// room returns for how many turns there is to be room.
func (it iteration) room(t turn, body []*ir.Stage) ir.Index {
	elements := 1
	for _, s := range body {
		elements = min(elements+s.Out.Room(), maxElements)
	}
	turns, most := it.turns, maxKept/elements
	if !turns.IsFixed() {
		return turns
	}
	if t.running != nil {
		turns = ir.Fixed(min(turns.Offset(), maxOpen, max(most, maxUnrolled)))
	}
	it.require(turns.Offset() < endless, "it never ends")
	it.require(turns.Offset() <= most || turns.Offset() > maxUnrolled, "%v turns of %d elements are too many to keep", turns, elements)
	return turns
}

// replicate makes the stages from first on, which are those of one turn, into those of all.
func (it iteration) replicate(r *replicator, t turn, first int) {
	type carried struct {
		before, after *ir.Tensor
		first         element
	}
	var states []carried
	for k, v := range t.before {
		initial := it.state[k].tensor
		states = append(states, carried{v.tensor, t.after[k].tensor, func(i []ir.Index) *ir.Expr { return initial.At(i...) }})
	}
	if t.running != nil {
		states = append(states, carried{t.running, it.scalarOf(t.next), func([]ir.Index) *ir.Expr { return t.first }})
	}
	for _, s := range states {
		r.stacks[s.before] = r.stackOf(&ir.Stage{Out: s.before})
	}
	p := it.b.Program()
	it.require(!slices.ContainsFunc(p.Stages[first:], isCount), "a shape in its body depends on data")
	it.require(!slices.ContainsFunc(p.Requirements, func(q ir.Requirement) bool { return q.Margin.Uses(t.number) }), "a shape in its body depends on the turn")
	r.replicate(p.Stages[first:])
	for _, s := range states {
		after := it.history(r, s.after)
		it.b.Define(r.whole(s.before), func(i []ir.Index) *ir.Expr {
			return ir.Select(ir.InRange(i[0].Plus(-1), r.parts.Extent()), after.At(with(i, 0, i[0].Plus(-1))...), s.first(i[1:]))
		})
	}
	it.check(p.CloseCycles(first))
	it.learned = first
}

func (n *node) scalarOf(e *ir.Expr) *ir.Tensor {
	return n.compute(nil, func([]ir.Index) *ir.Expr { return e })
}

// history returns a tensor's values in all turns.
func (it iteration) history(r *replicator, t *ir.Tensor) *ir.Tensor {
	if s, varies := r.stacks[t]; varies && s.axis == 0 {
		return s.tensor
	}
	return it.compute(slices.Insert(t.Lengths(), 0, r.parts), func(i []ir.Index) *ir.Expr { return r.read(t.At(i[1:]...), i[0]) })
}

// taken counts the turns of an open loop. It is one more than there is room for if the loop has not ended by then.
func (it iteration) taken(r *replicator, t turn) *ir.Tensor {
	running := r.whole(t.running)
	turns := it.sumOver(nil, ir.Shape{r.parts}, func(_, k []ir.Index) *ir.Expr { return running.At(k...) })
	if r.parts.Equal(it.turns) {
		return turns
	}
	last := r.parts.Plus(-1)
	more := t.next.Substitute(map[*ir.Var]ir.Index{t.number: last}).Rewrite(func(e *ir.Expr) *ir.Expr { return r.read(e, last) })
	return it.scalarOf(turns.At().Add(more.Cast(ir.I64)))
}
