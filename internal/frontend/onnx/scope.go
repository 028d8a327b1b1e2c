package onnx

import (
	"fmt"
	"slices"
)

// scope holds the values of one graph, or of one call of a function.
type scope struct {
	*lowering
	graph     *graphProto
	outer     *scope
	opset     int
	arguments map[string]*attributeProto // of the enclosing call
	values    map[string]*value          // nil for an argument that the call omits
	producers map[string]*nodeProto
	started   map[*nodeProto]bool
}

func (l *lowering) newScope(g *graphProto, outer *scope) *scope {
	l.spend(1 + len(g.Inputs) + len(g.Outputs) + len(g.Initializers))
	s := &scope{
		lowering: l, graph: g, outer: outer,
		values: map[string]*value{}, producers: map[string]*nodeProto{}, started: map[*nodeProto]bool{},
	}
	if outer != nil {
		s.opset, s.arguments = outer.opset, outer.arguments
	}
	for _, n := range g.Nodes {
		l.spend(1 + len(n.Inputs) + len(n.Outputs) + len(n.Attributes))
		for _, name := range n.Outputs {
			s.producers[name] = n
		}
	}
	return s
}

func (s *scope) define(name string, v *value) {
	if _, taken := s.values[name]; taken {
		fail(fmt.Errorf("value %q is defined twice", name))
	}
	s.values[name] = v
}

// run lowers the graph's nodes and returns its outputs.
func (s *scope) run() []*value {
	for _, n := range s.graph.Nodes {
		if !s.started[n] {
			s.lowerNode(n)
		}
	}
	outputs := make([]*value, len(s.graph.Outputs))
	for i, output := range s.graph.Outputs {
		v, err := s.find(output.Name)
		if err != nil || v == nil {
			fail(fmt.Errorf("nothing defines output %q", output.Name))
		}
		outputs[i] = v
	}
	return outputs
}

// find returns a value. It lowers the producer first, if the file lists that too late.
func (s *scope) find(name string) (*value, error) {
	if v, defined := s.values[name]; defined || name == "" {
		return v, nil
	}
	switch producer := s.producers[name]; {
	case producer != nil && s.started[producer]:
		return nil, fmt.Errorf("the graph has a cycle through %q", name)
	case producer != nil:
		s.lowerNode(producer)
		return s.values[name], nil
	case s.outer != nil:
		return s.outer.find(name)
	}
	return nil, fmt.Errorf("nothing defines its input %q", name)
}

func (s *scope) lowerNode(proto *nodeProto) {
	s.started[proto] = true
	n := &node{scope: s, proto: proto, name: proto.label(), outputs: make([]*value, len(proto.Outputs))}
	s.depth++
	n.require(s.depth <= maxDepth, "more than %d nodes wait for each other: a function calls itself, or the nodes are far out of order", maxDepth)
	n.bindAttributes()
	for _, name := range proto.Inputs {
		v, err := s.find(name)
		n.check(err)
		n.inputs = append(n.inputs, v)
	}
	for _, a := range proto.Attributes {
		s.capture(a.Graph)
	}
	if op, known := table[proto.Op]; known {
		n.apply(op)
	} else if function := s.model.Functions[proto.Op]; function != nil {
		n.call(function)
	} else {
		fail(surveyOf(s.model).report())
	}
	for i, name := range proto.Outputs {
		if name != "" {
			n.require(n.outputs[i] != nil, "its output %d, %q, is not supported", i, name)
			s.define(name, n.outputs[i])
		}
	}
	s.depth--
}

// capture lowers the late producers of what an inner graph, which may be nil, uses. Otherwise their stages would count as the graph's own.
func (s *scope) capture(g *graphProto) {
	if g == nil {
		return
	}
	wake := func(name string) {
		if producer := s.producers[name]; name != "" && producer != nil && !s.started[producer] && !g.defines(name) {
			s.lowerNode(producer)
		}
	}
	for _, n := range g.Nodes {
		s.spend(1 + len(n.Inputs))
		for _, name := range n.Inputs {
			wake(name)
		}
		for _, a := range n.Attributes {
			s.capture(a.Graph)
		}
	}
	for _, output := range g.Outputs {
		wake(output.Name)
	}
}

func (g *graphProto) defines(name string) bool {
	return slices.ContainsFunc(g.Inputs, func(input valueInfoProto) bool { return input.Name == name }) ||
		slices.ContainsFunc(g.Initializers, func(t *tensorProto) bool { return t.Name == name }) ||
		slices.ContainsFunc(g.Nodes, func(n *nodeProto) bool { return slices.Contains(n.Outputs, name) })
}

// call expands a local function in place.
func (n *node) call(function *functionProto) {
	body := n.newScope(&function.Body, nil)
	n.check(checkOpset(function.Opset))
	body.opset, body.arguments = function.Opset, n.attributes
	if body.opset == 0 {
		body.opset = n.opset
	}
	n.spend(len(function.Defaults))
	for _, a := range function.Defaults {
		if body.arguments[a.Name] == nil {
			body.arguments[a.Name] = a
		}
	}
	n.require(len(n.inputs) <= len(function.Body.Inputs), "it has %d inputs, but the function takes %d", len(n.inputs), len(function.Body.Inputs))
	for i, input := range function.Body.Inputs {
		body.define(input.Name, n.optionalValue(i))
	}
	copy(n.outputs, body.run())
}

// enter lowers a graph that is an attribute of n, and sees n's scope.
func (n *node) enter(g *graphProto, inputs ...*value) []*value {
	n.require(len(inputs) == len(g.Inputs), "its graph takes %d inputs, but is given %d", len(g.Inputs), len(inputs))
	inner := n.newScope(g, n.scope)
	for i, input := range g.Inputs {
		inner.define(input.Name, inputs[i])
	}
	for _, t := range g.Initializers {
		inner.define(t.Name, n.constantOf(t, t.Name))
	}
	return inner.run()
}
