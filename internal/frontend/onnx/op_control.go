package onnx

import (
	"math"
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
	n.condition(condition)
	return n.knownValue(condition, "its condition").At(0) != 0
}

// condition returns the one truth value that v holds. It is a constant unless it may differ from run to run.
func (n *node) condition(v *value) *ir.Expr {
	n.require(v.tensor != nil, "its condition is a sequence, not a tensor")
	n.require(v.tensor.Len() == 1, "its condition has shape %v, but must be one value", v.tensor.Shape())
	if e := n.folder.resolve(only(v.tensor)); e.Op() == ir.OpConst {
		return e.Cast(ir.Bool)
	}
	if !n.folder.isGiven(v.tensor) {
		if a, err := n.folder.evaluate(v.tensor); err == nil {
			return ir.Const(ir.Bool, a.At(0))
		}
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
		a, unknown := n.folder.evaluate(n.in(0))
		n.require(unknown == nil, "its condition is computed, so both branches must run, but %w", err)
		condition = ir.Const(ir.Bool, a.At(0))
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
	stages, checks, updates := len(p.Stages), len(p.Checks), slices.Clone(p.Updates)
	results := n.enter(g, inputs...)
	n.require(slices.Equal(updates, p.Updates), "its graph updates running statistics")
	if condition.Is(1) {
		return results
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
		n.alike(v, otherwise[k])
		chosen[k] = &value{elem: v.elem, tensor: n.compute(a.Shape(), func(i []ir.Index) *ir.Expr { return ir.Select(condition, a.At(i...), b.At(i...)) })}
	}
	return chosen
}

// alike checks that one value can take the place of another.
func (n *node) alike(a, b *value) {
	n.require(a.tensor != nil && b.tensor != nil, "a value is a sequence")
	n.sameType(a.tensor, b.tensor)
	n.require(slices.Equal(a.tensor.Shape(), b.tensor.Shape()), "a value has shape %v or %v", a.tensor.Shape(), b.tensor.Shape())
}

func loop(n *node) *ir.Tensor {
	body := n.graphAttr("body")
	it := iteration{node: n, turns: math.MaxInt, conditional: n.has(1), state: []*value{n.truthValue(true)}}
	if n.has(0) && n.folder.isGiven(n.integers(0)) {
		n.require(n.in(0).Len() == 1, "its input 0 has %d elements, but must be one number", n.in(0).Len())
		it.count = n.in(0)
	} else if n.has(0) {
		it.turns = max(n.knownInt(0), 0)
	}
	if it.conditional {
		it.state[0] = n.inputs[1]
	}
	for i := 2; i < len(n.inputs); i++ {
		it.state = append(it.state, n.value(i))
	}
	it.body, it.arguments = body, func(turn ir.Index, state []*value) []*value {
		return slices.Concat([]*value{n.number(turn)}, state)
	}
	state, histories := it.run()
	copy(n.outputs, slices.Concat(state[1:], histories))
	return nil
}

// number returns an index as an int64 scalar.
func (n *node) number(i ir.Index) *value {
	if i.IsFixed() {
		return &value{tensor: intConstant(n.name, []int{i.Offset()}), elem: typeInt64}
	}
	return n.part(typeInt64, nil, func([]ir.Index) *ir.Expr { return ir.Value(i) })
}

// part adds a Map that is an input of one of the node's graphs.
func (n *node) part(elem dataType, shape []int, body element) *value {
	t := n.compute(shape, body)
	stages := n.b.Program().Stages
	n.folder.learn(stages[len(stages)-1:])
	return &value{tensor: t, elem: elem}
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
		n.require(k == 0 || x.Dim(axes[k]) == it.turns, "its scanned inputs have lengths %d and %d", it.turns, x.Dim(axes[k]))
		it.turns = x.Dim(axes[k])
	}
	it.arguments = func(turn ir.Index, state []*value) []*value {
		for k, axis := range axes {
			x := n.inputs[first+k]
			state = append(slices.Clip(state), n.part(x.elem, without(x.tensor.Shape(), axis), func(i []ir.Index) *ir.Expr {
				return x.tensor.At(slices.Insert(i, axis, mirrored(turn, it.turns, reversed[k] != 0))...)
			}))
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
		histories[k] = &value{elem: history.elem, tensor: n.compute(slices.Insert(x.Shape()[1:], axis, x.Dim(0)), func(i []ir.Index) *ir.Expr {
			return x.At(slices.Insert(without(i, axis), 0, mirrored(i[axis], x.Dim(0), reversed[k] != 0))...)
		})}
	}
	return histories
}
