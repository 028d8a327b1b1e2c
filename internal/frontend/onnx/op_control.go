package onnx

import (
	"math"
	"slices"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/ir"
)

// maxUnrolled limits the turns of a loop and the items of a sequence, since each adds stages.
const maxUnrolled = 1 << 10

var controlOperators = []operator{
	{"If", 1, 1, 1, branch, "The condition must be known when the model is compiled."},
	{"Loop", 1, 0, many, loop, "Unrolled: the number of turns must be known when the model is compiled."},
	{"Scan", 9, 1, many, scan, "Unrolled."},
}

func (n *node) holds(condition *value) bool {
	a := n.knownValue(condition, "its condition")
	n.require(a.Len() == 1, "its condition has shape %v, but must be one value", a.Shape)
	return a.At(0) != 0
}

func branch(n *node) *ir.Tensor {
	taken, otherwise := n.graphAttr("then_branch"), n.graphAttr("else_branch")
	if !n.holds(n.inputs[0]) {
		taken = otherwise
	}
	copy(n.outputs, n.enter(taken))
	return nil
}

func loop(n *node) *ir.Tensor {
	body, turns := n.graphAttr("body"), math.MaxInt
	if n.has(0) {
		turns = n.knownInt(0)
	}
	state := []*value{{tensor: constant(n.name, array.Of([]bool{true})), elem: typeBool}}
	if n.has(1) {
		state[0] = n.inputs[1]
	}
	for i := 2; i < len(n.inputs); i++ {
		state = append(state, n.value(i))
	}
	histories := n.histories(body, len(state))
	for turn := 0; turn < turns && (!n.has(1) || n.holds(state[0])); turn++ {
		n.require(turn < maxUnrolled, "it takes more than %d turns", maxUnrolled)
		counter := &value{tensor: intConstant(n.name, []int{turn}), elem: typeInt64}
		state = record(histories, n.enter(body, slices.Concat([]*value{counter}, state)...))
	}
	results := state[1:]
	for _, history := range histories {
		results = append(results, n.stack(history, 0))
	}
	copy(n.outputs, results)
	return nil
}

// histories returns an empty list for each output of a body that follows its state.
func (n *node) histories(body *graphProto, states int) [][]*value {
	n.require(len(body.Outputs) >= states, "its body has %d outputs, but needs at least %d", len(body.Outputs), states)
	return make([][]*value, len(body.Outputs)-states)
}

// record adds one turn's results to their histories, and returns the state.
func record(histories [][]*value, results []*value) (state []*value) {
	states := len(results) - len(histories)
	for k, v := range results[states:] {
		histories[k] = append(histories[k], v)
	}
	return results[:states:states]
}

func scan(n *node) *ir.Tensor {
	body, scanned := n.graphAttr("body"), n.intAttr("num_scan_inputs", 0)
	n.require(scanned > 0 && scanned <= len(n.inputs), "num_scan_inputs is %d, but it has %d inputs", scanned, len(n.inputs))
	var state []*value
	for i := range len(n.inputs) - scanned {
		state = append(state, n.value(i))
	}
	lists, histories := n.scannedLists(len(state), scanned), n.histories(body, len(state))
	for turn := range lists[0] {
		for _, list := range lists {
			state = append(state, list[turn])
		}
		state = record(histories, n.enter(body, state...))
	}
	axes, reversed := n.sizesAttr("scan_output_axes", len(histories), -maxSize, 0), n.sizesAttr("scan_output_directions", len(histories), 0, 0)
	for k, history := range histories {
		if reversed[k] != 0 {
			slices.Reverse(history)
		}
		state = append(state, n.stack(history, axes[k]))
	}
	copy(n.outputs, state)
	return nil
}

// scannedLists cuts each scanned input into its turns.
func (n *node) scannedLists(first, count int) [][]*value {
	axes, reversed := n.sizesAttr("scan_input_axes", count, -maxSize, 0), n.sizesAttr("scan_input_directions", count, 0, 0)
	lists := make([][]*value, count)
	for k := range lists {
		if lists[k] = n.unstack(first+k, axes[k]); reversed[k] != 0 {
			slices.Reverse(lists[k])
		}
		n.require(len(lists[k]) == len(lists[0]), "its scanned inputs have lengths %d and %d", len(lists[0]), len(lists[k]))
	}
	return lists
}
