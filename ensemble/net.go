package ensemble

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/ir"
)

// Net is a graph of named inputs and layers. The zero Net is empty and ready to
// use. Its methods never fail: mistakes are reported when the net is compiled.
type Net struct {
	nodes    []*Node
	outputs  []output
	named    map[string]*Node
	unnamed  map[string]int // how many names have been made for each type
	position string
}

// output gives the value of the node named from under a name of its own.
type output struct{ name, from, position string }

// Node is an input or a layer of a Net. Its methods return the node, so that calls can be chained.
type Node struct {
	name, kind string
	position   string
	automatic  bool // the name was made up

	dtype ir.DType // of an input
	shape []int

	layer      Layer // nil for an input
	from       []string
	lossWeight *float64
	rules      []rule
}

const inputKind = "input"

// At gives a source position, such as "net.yaml:12", to whatever is added next. Errors and reports show it.
func (n *Net) At(position string) *Net {
	n.position = position
	return n
}

// Input adds an input whose items have the given shape. A size of -1 is settled by the data.
func (n *Net) Input(name string, dtype ir.DType, shape ...int) *Node {
	return n.add(&Node{name: name, kind: inputKind, dtype: dtype, shape: slices.Clone(shape)})
}

// Add adds a layer. It reads the layer added before it, or else the first input,
// unless [Node.From] says otherwise. An empty name gives one such as relu or relu_2.
func (n *Net) Add(name string, layer Layer) *Node {
	if layer == nil {
		layer = LayerFunc(func(*Scope, []*ir.Tensor) (*ir.Tensor, error) { return nil, errNilLayer })
	}
	return n.add(&Node{name: name, kind: kindOf(layer), layer: layer})
}

// kindOf returns a layer's type as net.yaml names it.
func kindOf(layer Layer) string {
	if _, ok := asEnsemble(layer); ok {
		return "ensemble"
	}
	return cmp.Or(frontend.LayerTypes.Name(layer), "layer")
}

// Output names values that inference gives. With no outputs, it gives the last
// layer that is neither a loss nor a metric.
func (n *Net) Output(names ...string) {
	for _, name := range names {
		n.outputs = append(n.outputs, output{name, name, n.position})
	}
	n.position = ""
}

// OutputAs has inference give the value of an input or layer under another name, which may be a layer's too.
func (n *Net) OutputAs(name, from string) {
	n.outputs, n.position = append(n.outputs, output{name, from, n.position}), ""
}

func (n *Net) add(node *Node) *Node {
	if n.named == nil {
		n.named, n.unnamed = map[string]*Node{}, map[string]int{}
	}
	node.position, n.position = n.position, ""
	n.nodes = append(n.nodes, node)
	switch holder := n.named[node.name]; {
	case node.name == "":
		n.makeName(node)
	case holder == nil:
		n.named[node.name] = node
	case holder.automatic:
		n.named[node.name] = node
		n.makeName(holder)
	}
	return node
}

func (n *Net) makeName(node *Node) {
	node.name, node.automatic = node.kind, true
	for n.named[node.name] != nil {
		n.unnamed[node.kind]++
		node.name = fmt.Sprintf("%s_%d", node.kind, n.unnamed[node.kind]+1)
	}
	n.named[node.name] = node
}

// Name returns the node's name. One that Add made up changes if a later node claims it.
func (n *Node) Name() string { return n.name }

// From names the inputs and layers that the layer reads. For an [Ensemble] they stand in for its Sources.
func (n *Node) From(names ...string) *Node {
	n.from = slices.Clone(names)
	return n
}

// LossWeight adds the mean of the layer's value, times weight, to the loss. Loss layers start with a weight of 1.
func (n *Node) LossWeight(weight float64) *Node {
	n.lossWeight = &weight
	return n
}

// errorf returns an error that says where the node is.
func (n *Node) errorf(format string, args ...any) error {
	what := fmt.Sprintf("layer %q", n.name)
	switch {
	case n.layer == nil:
		what = fmt.Sprintf("input %q", n.name)
	case n.name != n.kind:
		what += " (" + n.kind + ")"
	}
	return located(n.position, fmt.Errorf("%s: %w", what, fmt.Errorf(format, args...)))
}

func located(position string, err error) error {
	if position == "" {
		return err
	}
	return fmt.Errorf("%s: %w", position, err)
}
