package pb

import "github.com/latte/latte/internal/format/wire"

// Model is a ModelProto.
type Model struct {
	Opset     int // of the default domain; 0 if none is named
	Graph     *Graph
	Functions map[FunctionID]*Function
	Producer  string    // the tool that wrote the file
	Tensors   []*Tensor // all of them, wherever they occur
}

// Graph is a GraphProto, or the body of a function.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []Value
}

// FunctionID names an operator or a local function. The default domain is "".
type FunctionID struct {
	Domain, Name, Overload string
}

// String returns the name, after its domain if it has one.
func (id FunctionID) String() string {
	if id.Domain == "" {
		return id.Name
	}
	return id.Domain + "." + id.Name
}

// Function is a FunctionProto.
type Function struct {
	Opset    int
	Body     Graph
	Defaults []*Attribute
}

// Node is a NodeProto. An empty name stands for an omitted input or output.
type Node struct {
	Name            string
	Op              FunctionID
	Inputs, Outputs []string
	Attributes      []*Attribute
}

// Label returns the node's name, or else that of its first output.
func (n *Node) Label() string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return n.Outputs[0]
	}
	return n.Name
}

// Value is a ValueInfoProto.
type Value struct {
	Name string
	Type Type  // Undefined for anything but a tensor
	Dims []Dim // nil if even the rank is unknown
}

// Dim is the size of an axis: a number, or -1 and perhaps a name.
type Dim struct {
	Size int
	Name string
}

// Decode decodes a ModelProto.
func Decode(message []byte) (*Model, error) {
	d := newDecoder()
	m := &Model{Functions: map[FunctionID]*Function{}}
	for f := range d.Fields(message) {
		switch f.Number {
		case 2:
			m.Producer = d.Text(f)
		case modelGraph:
			m.Graph = d.graph(d.Bytes(f))
		case 8:
			d.opset(d.Bytes(f), &m.Opset)
		case modelFunction:
			id, function := d.function(d.Bytes(f))
			m.Functions[id] = function
		}
	}
	if m.Graph == nil {
		d.Failf("not an ONNX model: it has no graph")
	}
	m.Tensors = d.tensors
	return m, d.Err()
}

// The numbers of the fields that lead to tensors.
const (
	modelGraph       = 7
	modelFunction    = 25
	functionNode     = 7
	graphNode        = 1
	graphInitializer = 5
	nodeAttribute    = 5
	attributeTensor  = 5
	attributeGraph   = 6
)

func (d *decoder) domain(f wire.Field) string {
	if name := d.Text(f); name != "ai.onnx" {
		return name
	}
	return ""
}

// opset stores the version of an OperatorSetIdProto, if it is the default domain's.
func (d *decoder) opset(message []byte, into *int) {
	domain, version := "", 0
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			domain = d.domain(f)
		case 2:
			version = d.Integer(f)
		}
	}
	if domain == "" {
		*into = version
	}
}

func (d *decoder) function(message []byte) (id FunctionID, function *Function) {
	function = &Function{}
	body := &function.Body
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			id.Name = d.Text(f)
		case 4:
			body.Inputs = append(body.Inputs, Value{Name: d.Text(f)})
		case 5:
			body.Outputs = append(body.Outputs, Value{Name: d.Text(f)})
		case functionNode:
			body.Nodes = append(body.Nodes, d.node(d.Bytes(f)))
		case 9:
			d.opset(d.Bytes(f), &function.Opset)
		case 10:
			id.Domain = d.domain(f)
		case 11:
			function.Defaults = append(function.Defaults, d.attribute(d.Bytes(f)))
		case 13:
			id.Overload = d.Text(f)
		}
	}
	return id, function
}

func (d *decoder) graph(message []byte) *Graph {
	if d.depth++; d.depth > maxNesting {
		d.Failf("graphs are nested more than %d deep", maxNesting)
	}
	g := &Graph{}
	for f := range d.Fields(message) {
		switch f.Number {
		case graphNode:
			g.Nodes = append(g.Nodes, d.node(d.Bytes(f)))
		case graphInitializer:
			g.Initializers = append(g.Initializers, d.tensor(d.Bytes(f)))
		case 11:
			g.Inputs = append(g.Inputs, d.value(d.Bytes(f)))
		case 12:
			g.Outputs = append(g.Outputs, d.value(d.Bytes(f)))
		case 15:
			d.Failf("sparse initializers are not supported")
		}
	}
	d.depth--
	return g
}

func (d *decoder) node(message []byte) *Node {
	n := &Node{}
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			n.Inputs = append(n.Inputs, d.Text(f))
		case 2:
			n.Outputs = append(n.Outputs, d.Text(f))
		case 3:
			n.Name = d.Text(f)
		case 4:
			n.Op.Name = d.Text(f)
		case nodeAttribute:
			n.Attributes = append(n.Attributes, d.attribute(d.Bytes(f)))
		case 7:
			n.Op.Domain = d.domain(f)
		case 8:
			n.Op.Overload = d.Text(f)
		}
	}
	return n
}

func (d *decoder) value(message []byte) (v Value) {
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			v.Name = d.Text(f)
		case 2:
			for kind := range d.Fields(d.Bytes(f)) {
				if kind.Number == 1 {
					d.tensorType(d.Bytes(kind), &v)
				}
			}
		}
	}
	return v
}

func (d *decoder) tensorType(message []byte, v *Value) {
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			v.Type = Type(d.Integer(f))
		case 2:
			v.Dims = []Dim{}
			for dim := range d.Fields(d.Bytes(f)) {
				v.Dims = append(v.Dims, d.dim(d.Bytes(dim)))
			}
		}
	}
}

func (d *decoder) dim(message []byte) Dim {
	dim := Dim{Size: -1}
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			dim.Size = max(d.Integer(f), -1)
		case 2:
			dim.Name = d.Text(f)
		}
	}
	return dim
}
