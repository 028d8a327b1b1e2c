package onnx

import "github.com/latte/latte/internal/frontend"

// Limits on a file, which bound the memory and the stack that decoding takes.
const (
	maxEntries = 1 << 21
	maxNesting = 32 // of graphs within graphs
)

type decoder struct {
	frontend.WireDecoder
	depth   int
	tensors []*tensorProto
}

func newDecoder() *decoder {
	return &decoder{WireDecoder: frontend.WireDecoder{Format: "ONNX", Limit: maxEntries, Entries: "nodes, attributes, tensors, names and axes"}}
}

// modelProto is a ModelProto.
type modelProto struct {
	Opset     int // of the default domain; 0 if none is named
	Graph     *graphProto
	Functions map[functionID]*functionProto
	Tensors   []*tensorProto // all of them, wherever they occur
}

// graphProto is a GraphProto, or the body of a function.
type graphProto struct {
	Nodes           []*nodeProto
	Initializers    []*tensorProto
	Inputs, Outputs []valueInfoProto
}

// functionID names an operator or a local function. The default domain is "".
type functionID struct {
	Domain, Name, Overload string
}

// String returns the name, after its domain if it has one.
func (id functionID) String() string {
	if id.Domain == "" {
		return id.Name
	}
	return id.Domain + "." + id.Name
}

// functionProto is a FunctionProto.
type functionProto struct {
	Opset    int
	Body     graphProto
	Defaults []*attributeProto
}

// nodeProto is a NodeProto. An empty name stands for an omitted input or output.
type nodeProto struct {
	Name            string
	Op              functionID
	Inputs, Outputs []string
	Attributes      []*attributeProto
}

// label returns the node's name, or else that of its first output.
func (n *nodeProto) label() string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return n.Outputs[0]
	}
	return n.Name
}

// valueInfoProto is a ValueInfoProto.
type valueInfoProto struct {
	Name string
	Type dataType   // Undefined for anything but a tensor
	Dims []dimProto // nil if even the rank is unknown
}

// dimProto is the size of an axis: a number, or -1 and perhaps a name.
type dimProto struct {
	Size int
	Name string
}

// decodeModel decodes a ModelProto.
func decodeModel(message []byte) (*modelProto, error) {
	d := newDecoder()
	m := &modelProto{Functions: map[functionID]*functionProto{}}
	for f := range d.Fields(message) {
		switch f.Number {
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

func (d *decoder) domain(f frontend.WireField) string {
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

func (d *decoder) function(message []byte) (id functionID, function *functionProto) {
	function = &functionProto{}
	body := &function.Body
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			id.Name = d.Text(f)
		case 4:
			body.Inputs = append(body.Inputs, valueInfoProto{Name: d.Text(f)})
		case 5:
			body.Outputs = append(body.Outputs, valueInfoProto{Name: d.Text(f)})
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

func (d *decoder) graph(message []byte) *graphProto {
	if d.depth++; d.depth > maxNesting {
		d.Failf("graphs are nested more than %d deep", maxNesting)
	}
	g := &graphProto{}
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

func (d *decoder) node(message []byte) *nodeProto {
	n := &nodeProto{}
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

func (d *decoder) value(message []byte) (v valueInfoProto) {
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

func (d *decoder) tensorType(message []byte, v *valueInfoProto) {
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			v.Type = dataType(d.Integer(f))
		case 2:
			v.Dims = []dimProto{}
			for dim := range d.Fields(d.Bytes(f)) {
				v.Dims = append(v.Dims, d.dim(d.Bytes(dim)))
			}
		}
	}
}

func (d *decoder) dim(message []byte) dimProto {
	dim := dimProto{Size: -1}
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
