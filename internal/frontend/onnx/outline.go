package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/message"
)

// This file describes and cuts a graph as the file has it, without lowering it.

// Outline implements frontend.Outliner.
func (m *Model) Outline() frontend.Outline {
	o := frontend.Outline{Operators: map[string]int{}}
	for _, output := range m.proto.Graph.Outputs {
		o.Outputs = append(o.Outputs, output.describe())
	}
	eachNode(m.proto.Graph, func(n *nodeProto) { o.Operators[n.Op.String()]++ })
	for _, t := range m.proto.Graph.Initializers {
		size, _ := t.Size() // Open has checked it.
		o.Weights = append(o.Weights, frontend.Weight{Name: t.Name, Type: t.Type.String(), Shape: slices.Clone(t.Shape), Bytes: int64(size)})
	}
	return o
}

func (v valueInfoProto) describe() frontend.Input {
	dtype, _ := computedDType(v.Type, ir.F32) // Open checks an input's, and lowering an output's.
	port := frontend.Input{Name: v.Name, DType: dtype, Shape: declaredShape(v)}
	for d, dim := range v.Dims {
		if dim.Size < 0 && dim.Name != "" {
			if port.Axes == nil {
				port.Axes = make([]string, len(v.Dims))
			}
			port.Axes[d] = dim.Name
		}
	}
	return port
}

// eachNode visits the nodes of a graph, and of the graphs within them.
func eachNode(g *graphProto, visit func(*nodeProto)) {
	for _, n := range g.Nodes {
		visit(n)
		for _, a := range n.Attributes {
			if a.Graph != nil {
				eachNode(a.Graph, visit)
			}
		}
	}
}

// reads returns the names that a node takes, with all that its graphs do, since those see the values around them.
func (n *nodeProto) reads() (names []string) {
	eachNode(&graphProto{Nodes: []*nodeProto{n}}, func(inner *nodeProto) {
		names = append(names, inner.Inputs...)
		for _, a := range inner.Attributes {
			for i := 0; a.Graph != nil && i < len(a.Graph.Outputs); i++ {
				names = append(names, a.Graph.Outputs[i].Name)
			}
		}
	})
	return names
}

// cut makes the named values the outputs, and drops the nodes, inputs and initializers that they do not need.
func (m *modelProto) cut(outputs []string) error {
	if len(outputs) == 0 {
		return nil
	}
	g, producers := m.Graph, map[string]*nodeProto{}
	for _, n := range g.Nodes {
		for _, name := range n.Outputs {
			producers[name] = n
		}
	}
	delete(producers, "")
	declared := g.Outputs
	g.Outputs = nil
	for _, name := range outputs {
		if i := slices.IndexFunc(declared, func(v valueInfoProto) bool { return v.Name == name }); i >= 0 {
			g.Outputs = append(g.Outputs, declared[i])
		} else if producers[name] != nil {
			g.Outputs = append(g.Outputs, valueInfoProto{Name: name})
		} else {
			return fmt.Errorf("no node computes a value %q%s", name, message.DidYouMean(name, slices.Sorted(maps.Keys(producers))))
		}
	}
	needed, kept := map[string]bool{}, map[*nodeProto]bool{}
	for waiting := slices.Clone(outputs); len(waiting) > 0; waiting = waiting[1:] {
		needed[waiting[0]] = true
		if n := producers[waiting[0]]; n != nil && !kept[n] {
			kept[n], waiting = true, append(waiting, n.reads()...)
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *nodeProto) bool { return !kept[n] })
	g.Inputs = slices.DeleteFunc(g.Inputs, func(v valueInfoProto) bool { return !needed[v.Name] })
	g.Initializers = slices.DeleteFunc(g.Initializers, func(t *tensorProto) bool { return !needed[t.Name] })
	return nil
}
