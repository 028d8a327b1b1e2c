package onnx

import (
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

var controlOperators = []operator{
	{"If", 1, 1, 1, branch, "With a computed condition, both branches run."},
	{"Loop", 1, 0, many, loop, "Unrolled if shapes change from turn to turn."},
	{"Scan", 9, 1, many, scan, ""},
}

func (n *node) holds(condition *value) bool {
	if e := n.guess(n.condition(condition)); e.Op() == ir.OpConst {
		return e.Is(1)
	}
	return n.knownValue(condition, "its condition").At(0) != 0
}

// condition returns the one truth value that v holds. It is a constant unless it may differ from run to run.
func (n *node) condition(v *value) *ir.Expr {
	n.require(v.tensor != nil, "its condition is a sequence, not a tensor")
	n.require(isSingle(v.tensor), "its condition has shape %v, but must be one value", v.tensor.Lengths())
	n.learn()
	e := n.folder.resolve(only(v.tensor))
	if !n.folder.isGiven(v.tensor) {
		e, _ = n.folder.inform(e, false)
	}
	if e.Op() == ir.OpConst {
		return e.Cast(ir.Bool)
	}
	return only(v.tensor).Cast(ir.Bool)
}

func (n *node) truthValue(holds bool) *value {
	return &value{tensor: constant(n.name, array.Of([]bool{holds})), elem: typeBool}
}

func branch(n *node) *ir.Tensor {
	taken, otherwise, condition := n.graphAttr("then_branch"), n.graphAttr("else_branch"), n.condition(n.value(0))
	if condition.Op() != ir.OpConst {
		err := n.attempt(func() {
			copy(n.outputs, n.either(condition, n.enterIf(condition, taken), n.enterIf(condition.Not(), otherwise)))
		})
		if err == nil {
			return nil
		}
		unknown := n.attempt(func() { condition = ir.Const(ir.Bool, float64(truth(n.holds(n.inputs[0])))) })
		n.require(unknown == nil, "its condition is computed, so both branches must run, but %w", err)
	}
	if condition.Is(0) {
		taken = otherwise
	}
	copy(n.outputs, n.enter(taken))
	return nil
}

// enterIf lowers a graph that always runs, but whose checks and gradients count only where the condition holds.
func (n *node) enterIf(condition *ir.Expr, g *graphProto, inputs ...*value) []*value {
	p := n.b.Program()
	stages, checks, requirements, updates := len(p.Stages), len(p.Checks), len(p.Requirements), slices.Clone(p.Updates)
	results := n.enter(g, inputs...)
	n.require(slices.Equal(updates, p.Updates), "its graph updates running statistics")
	if condition.Is(1) {
		return results
	}
	for _, r := range p.Requirements[requirements:] { // They hold whatever the condition, so it may be there to avoid them.
		n.require(len(r.Margin.Vars()) > 0 || r.Margin.Typical().IsNonNegative(), "its graph needs sizes at which %s", r.What)
	}
	if own := (&ir.Program{Stages: p.Stages[stages:]}).Definitions(); n.Training {
		for k, s := range p.Stages[stages:] {
			p.Stages[stages+k] = s.Rewrite(func(e *ir.Expr) *ir.Expr {
				if e.Op() == ir.OpRead && own[e.Tensor()] == nil {
					return ir.Select(condition, e, e.StopGradient()) // A gradient of 0 times a NaN would be NaN.
				}
				return e
			})
		}
	}
	defer n.b.SetLayer(n.b.Layer())
	for k, c := range p.Checks[checks:] {
		n.b.SetLayer(c.Layer)
		p.Checks[checks+k].Tensor = n.each(c.Tensor, func(e *ir.Expr) *ir.Expr { return ir.Select(condition, e, ir.Num(float64(c.Low))) })
	}
	return results
}

// either returns the first values where the condition holds, and else the second.
func (n *node) either(condition *ir.Expr, then, otherwise []*value) []*value {
	n.require(len(then) == len(otherwise), "its branches give %d and %d values", len(then), len(otherwise))
	chosen := make([]*value, len(then))
	for k, v := range then {
		a, b := v.tensor, otherwise[k].tensor
		if a == nil && b == nil {
			chosen[k] = &value{items: n.either(condition, v.items, otherwise[k].items)}
			continue
		}
		n.require(a != nil && b != nil, "a value is a tensor or a sequence")
		n.sameType(a, b)
		shape := a.Lengths()
		n.require(shape.Equal(b.Lengths()) || a.Rank() == b.Rank() && n.counting, "a value has shape %v or %v", shape, b.Lengths())
		for d, length := range b.Lengths() {
			if !length.Equal(shape[d]) {
				shape[d] = n.count(max(length.Extent(), shape[d].Extent()), ir.Select(condition, ir.Value(shape[d]), ir.Value(length)))
			}
		}
		chosen[k] = &value{elem: v.elem, tensor: n.compute(shape, func(i []ir.Index) *ir.Expr { return ir.Select(condition, a.At(i...), b.At(i...)) })}
	}
	return chosen
}

func loop(n *node) *ir.Tensor {
	body := n.graphAttr("body")
	it := iteration{node: n, turns: ir.Fixed(endless), conditional: n.has(1), state: []*value{n.truthValue(true)}}
	if n.has(0) {
		n.require(isSingle(n.integers(0)), "its input 0 has shape %v, but must be one number", n.in(0).Lengths())
		count, _ := n.folder.inform(only(n.in(0)).Cast(ir.I64), false)
		if turns := linear(count); turns.IsFixed() {
			it.turns = ir.Fixed(clamp(turns.Offset(), 0, endless))
		} else if isFormula(turns) && len(turns.Vars()) == 0 {
			it.turns = turns.Max(ir.Fixed(0))
		} else {
			it.count = n.in(0)
		}
	}
	if it.conditional {
		it.state[0] = n.inputs[1]
	}
	for i := 2; i < len(n.inputs); i++ {
		it.state = append(it.state, n.value(i))
	}
	it.body, it.arguments = body, func(turn ir.Index, state []*value) []*value {
		return slices.Concat([]*value{{tensor: n.list(ir.Shape{turn}), elem: typeInt64}}, state)
	}
	state, histories := it.run()
	copy(n.outputs, slices.Concat(state[1:], histories))
	return nil
}

func scan(n *node) *ir.Tensor {
	body, scanned := n.graphAttr("body"), n.intAttr("num_scan_inputs", 0)
	n.require(scanned > 0 && scanned <= len(n.inputs), "num_scan_inputs is %d, but it has %d inputs", scanned, len(n.inputs))
	first := len(n.inputs) - scanned
	axes, reversed := n.sizesAttr("scan_input_axes", scanned, -maxSize, 0), n.sizesAttr("scan_input_directions", scanned, 0, 0)
	it := iteration{node: n, body: body}
	for i := range first {
		it.state = append(it.state, n.value(i))
	}
	for k, axis := range axes {
		x := n.in(first + k)
		axes[k] = n.axis(axis, x.Rank())
		n.require(k == 0 || n.b.Same(x.Length(axes[k]), it.turns), "its scanned inputs have lengths %v and %v", it.turns, x.Length(axes[k]))
		it.turns = x.Length(axes[k])
	}
	it.arguments = func(turn ir.Index, state []*value) []*value {
		for k, axis := range axes {
			x := n.inputs[first+k]
			state = append(slices.Clip(state), &value{elem: x.elem, tensor: n.compute(without(x.tensor.Lengths(), axis), func(i []ir.Index) *ir.Expr {
				return x.tensor.At(slices.Insert(i, axis, mirrored(turn, it.turns, reversed[k] != 0))...)
			})})
		}
		return state
	}
	state, histories := it.run()
	copy(n.outputs, slices.Concat(state, n.laidOut(histories)))
	return nil
}

// laidOut moves the turns of each of a Scan's histories to the axis, and into the direction, that the node asks for.
func (n *node) laidOut(histories []*value) []*value {
	axes, reversed := n.sizesAttr("scan_output_axes", len(histories), -maxSize, 0), n.sizesAttr("scan_output_directions", len(histories), 0, 0)
	for k, history := range histories {
		x := history.tensor
		axis := n.axis(axes[k], x.Rank())
		histories[k] = &value{elem: history.elem, tensor: n.compute(slices.Insert(x.Lengths()[1:], axis, x.Length(0)), func(i []ir.Index) *ir.Expr {
			return x.At(slices.Insert(without(i, axis), 0, mirrored(i[axis], x.Length(0), reversed[k] != 0))...)
		})}
	}
	return histories
}
