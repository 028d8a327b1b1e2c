package onnx

import (
	"strings"

	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
)

var recurrentOperators = []operator{
	{"GRU", 1, 3, 6, gru, ""},
	{"LSTM", 1, 3, 8, lstm, ""},
	{"RNN", 1, 3, 6, rnn, ""},
}

func rnn(n *node) *ir.Tensor { return n.recur(ops.Recurrence{Cell: ops.RNN}, 1) }

func gru(n *node) *ir.Tensor {
	return n.recur(ops.Recurrence{Cell: ops.GRU, Order: []int{1, 0, 2}, LinearBeforeReset: n.flag("linear_before_reset")}, 2)
}

func lstm(n *node) *ir.Tensor { return n.longShortTerm(nil) }

func (n *node) longShortTerm(recall func(hidden *ir.Tensor) *ir.Tensor) *ir.Tensor {
	return n.recur(ops.Recurrence{Cell: ops.LSTM, Order: []int{0, 2, 3, 1}, CoupleForget: n.flag("input_forget"), Recall: recall}, 3)
}

// The inputs of the recurrent operators.
const (
	sequenceInput = iota
	inputWeights
	hiddenWeights
	gateBiases
	sequenceLengths
	initialHidden
	initialCell
	peepholes
)

// recur runs each direction of a cell that takes so many activation functions.
func (n *node) recur(r ops.Recurrence, functions int) *ir.Tensor {
	n.ignore("output_sequence")
	direction, directions := n.choice("direction", "forward", "reverse", "bidirectional"), 1
	if direction == "bidirectional" {
		directions = 2
	}
	r.BatchFirst, r.Clip = n.flag("layout"), n.floatAttr("clip", 0)
	layout := int(truth(r.BatchFirst))
	n.checkRecurrence(r.Cell, directions, layout)
	chosen := n.gateFunctions(directions * functions)
	var results [3][]*ir.Tensor
	for d := range directions {
		r.Reverse, r.Activations = direction == "reverse" || d == 1, chosen[d*functions:][:functions]
		states, err := ops.Recur(n.b, n.in(sequenceInput), n.oneDirection(r, d, layout))
		n.check(err)
		for k, t := range []*ir.Tensor{states.Sequence, states.Hidden, states.Cell} {
			results[k] = append(results[k], t)
		}
	}
	for k, axis := range []int{1 + layout, layout, layout} {
		if n.wants(k) && results[k][0] != nil {
			n.set(k, n.stackTensors(results[k], axis))
		}
	}
	return nil
}

// checkRecurrence checks every input. The layout is the axis of time in the sequence, and of direction in a state.
func (n *node) checkRecurrence(cell ops.Cell, directions, layout int) {
	x, hidden := n.floats(sequenceInput, 3), n.floats(hiddenWeights, 3)
	units, batch := n.intAttr("hidden_size", hidden.Dim(2)), x.Length(1-layout)
	n.require(units > 0 && units == hidden.Dim(2), "hidden_size %d does not suit weights of shape %v", units, hidden.Lengths())
	ways, width := ir.Fixed(directions), ir.Fixed(units)
	rows, state := width.Times(cell.Gates()), with(ir.Shape{batch, batch, width}, layout, ways)
	n.sameType(x, n.shaped(inputWeights, ways, rows, x.Length(2)), n.shaped(hiddenWeights, ways, rows, width),
		n.shaped(gateBiases, ways, rows.Times(2)), n.shaped(initialHidden, state...), n.shaped(initialCell, state...),
		n.shaped(peepholes, ways, width.Times(3)))
	if n.shaped(sequenceLengths, batch) != nil {
		n.checkRange(n.integers(sequenceLengths), ir.Fixed(0), x.Length(layout), "sequence length")
	}
}

func (n *node) oneDirection(r ops.Recurrence, d, layout int) ops.Recurrence {
	own := func(i, axis int) *ir.Tensor {
		if !n.has(i) {
			return nil
		}
		return n.pick(n.in(i), axis, ir.Fixed(d))
	}
	r.InputWeight, r.HiddenWeight, r.Peepholes = own(inputWeights, 0), own(hiddenWeights, 0), own(peepholes, 0)
	r.InitialHidden, r.InitialCell, r.Lengths = own(initialHidden, layout), own(initialCell, layout), n.optional(sequenceLengths)
	if biases := own(gateBiases, 0); biases != nil {
		rows := biases.Length(0).Div(2)
		r.InputBias, r.HiddenBias = n.section(biases, 0, ir.Fixed(0), rows), n.section(biases, 0, rows, rows)
	}
	return r
}

// gateFunctions returns count activations, nil for the usual ones. Each takes the next alpha and beta, if it has them.
func (n *node) gateFunctions(count int) []ops.Activation {
	lists := map[string][]float64{"alpha": n.floatsAttr("activation_alpha"), "beta": n.floatsAttr("activation_beta")}
	next := func(name string, otherwise float64) *ir.Expr {
		if list := lists[name]; len(list) > 0 {
			otherwise, lists[name] = list[0], list[1:]
		}
		return ir.Num(otherwise)
	}
	functions := make([]ops.Activation, count)
	if a := n.attribute("activations", stringsKind); a != nil {
		n.require(len(a.Strings) >= count, "it names %d activations, but needs %d", len(a.Strings), count)
		for k, asked := range a.Strings[:count] {
			for name, build := range activations {
				if strings.EqualFold(name, asked) {
					functions[k] = build(next)
				}
			}
			n.require(functions[k] != nil, "activation %q is not supported", asked)
		}
	}
	return functions
}
