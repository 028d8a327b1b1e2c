package ensemble

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/neuron"
	"github.com/latte/latte/internal/ir"
)

const stepBackAdvice = `to make it a recurrence, have an ensemble on it read an earlier step, as in connect: {last: "%s[t-1, d]"}`

// sort groups the layers into cycles and single layers, each after those that it reads, and otherwise keeps their order.
func (s *source) sort() error {
	layers, positions := s.layers, map[string]int{}
	for n, node := range layers {
		positions[node.name] = n
	}
	s.layers = nil
	for _, members := range ir.StronglyConnected(len(layers), func(n int) (sources []int) {
		for _, name := range layers[n].from {
			if position, isLayer := positions[name]; isLayer {
				sources = append(sources, position)
			}
		}
		return sources
	}) {
		var group []*Node
		for _, n := range members {
			group = append(group, layers[n])
		}
		if isCycle(group) && !slices.ContainsFunc(group, (*Node).isEnsemble) {
			return noStepBack(group[0], group)
		}
		s.layers, s.groups = append(s.layers, group...), append(s.groups, group)
	}
	return nil
}

func isCycle(group []*Node) bool {
	return len(group) > 1 || slices.Contains(group[0].from, group[0].name)
}

func (n *Node) isEnsemble() bool {
	_, ok := asEnsemble(n.layer)
	return ok
}

// noStepBack returns the error for a cycle among some layers, each of which reads one of them.
func noStepBack(node *Node, group []*Node) error {
	var path []string
	named := func(name string) int { return slices.IndexFunc(group, func(n *Node) bool { return n.name == name }) }
	for !slices.Contains(path, node.name) {
		path = append(path, node.name)
		node = group[named(node.from[slices.IndexFunc(node.from, func(name string) bool { return named(name) >= 0 })])]
	}
	path = append(path[slices.Index(path, node.name):], node.name)
	return node.errorf("it is part of a cycle: %s; "+stepBackAdvice, strings.Join(path, " reads "), path[1])
}

// cycle lowers layers that read one another. An ensemble's shape does not wait for its sources' values, so its tensor
// is promised first. Each layer is then built for all steps at once, as if there were no cycle, and the stages close into loops.
func (l *lowering) cycle(group []*Node) error {
	first, described, result, resultAt := len(l.graph.Program.Stages), len(l.graph.Layers), l.result, -1
	l.onCycle = map[*ir.Tensor]bool{}
	defer func() { l.onCycle = nil }()
	for pending := slices.Clone(group); len(pending) > 0; {
		promised := l.promise(pending, true)
		n := slices.IndexFunc(pending, func(node *Node) bool { return !slices.Contains(l.sources(node), nil) })
		if n < 0 && (promised || l.promise(pending, false)) {
			continue
		}
		if n < 0 {
			return l.stuck(pending)
		}
		node := pending[n]
		if err := l.layer(node); err != nil {
			return err
		}
		if at := slices.Index(group, node); l.result.Name == node.name && at > resultAt {
			result, resultAt = l.result, at
		}
		l.onCycle[l.values[node.name]], pending = true, slices.Delete(pending, n, n+1)
	}
	position := func(name string) int {
		return slices.IndexFunc(group, func(node *Node) bool { return node.name == name })
	}
	slices.SortFunc(l.graph.Layers[described:], func(a, b frontend.Layer) int { return position(a.Name) - position(b.Name) })
	l.result = result
	if flawed, ok := errors.AsType[*ir.CycleError](l.graph.Program.CloseCycles(first)); ok {
		return explainCycle(flawed, group[max(0, position(flawed.Layer))], group)
	}
	return nil
}

// promise makes the tensors of the ensembles whose shapes can be told by now, and reports whether there was one.
// If patient, it passes over one that has its written shape, but may yet have to follow a source that is not known.
func (l *lowering) promise(nodes []*Node, patient bool) (promised bool) {
	for _, node := range nodes {
		if e, ok := asEnsemble(node.layer); ok && l.values[node.name] == nil {
			if shape, err := e.itemShape(l, node); err == nil {
				if patient && l.written != nil && shape.Equal(item(l.written.values[node.name])) && slices.Contains(l.sources(node), nil) {
					continue
				}
				t := ir.NewShaped(ir.Computed, node.name, l.builder.Float(), append(ir.Shape{l.batch(l.sources(node))}, shape...))
				l.values[node.name], l.onCycle[t], promised = t, true, true
			}
		}
	}
	return promised
}

// stuck explains why none of the layers can be built.
func (l *lowering) stuck(pending []*Node) error {
	pending = slices.DeleteFunc(pending, func(node *Node) bool { return l.values[node.name] != nil })
	n := slices.IndexFunc(pending, (*Node).isEnsemble)
	if n < 0 {
		return noStepBack(pending[0], pending)
	}
	e, _ := asEnsemble(pending[n].layer)
	_, err := e.itemShape(l, pending[n])
	return pending[n].errorf("%w", err)
}

func explainCycle(flawed *ir.CycleError, node *Node, group []*Node) error {
	advice := map[ir.CycleFlaw]string{
		ir.NoStepBack: fmt.Sprintf(stepBackAdvice, node.name),
		ir.MixesSteps: "each layer on a cycle must have that axis, of the same size, and read it a constant distance away; " +
			"dense does with last_axis: true",
		ir.BothWays:   "step only back, as t-1 does, or only forward, and give each direction an ensemble of its own",
		ir.NestedLoop: "move it off the cycle, or write its step as ensembles",
	}[flawed.Flaw]
	var names []string
	for _, member := range group {
		names = append(names, member.name)
		if e, ok := asEnsemble(member.layer); ok && borders[e.Border] != neuron.Fill && flawed.Flaw != ir.NestedLoop {
			advice = fmt.Sprintf("the border of %s is %s, so a read before the first step would give a step that has not run; use border: fill", member.name, e.Border)
		}
	}
	return node.errorf("it is on a cycle through %s, but %w: %s", strings.Join(names, ", "), flawed, advice)
}
