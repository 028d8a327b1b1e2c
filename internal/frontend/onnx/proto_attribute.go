package onnx

// attributeKind is the type of an attribute, numbered as in the file.
type attributeKind int

// The kinds of attribute that operators read.
const (
	floatKind attributeKind = iota + 1
	intKind
	stringKind
	tensorKind
	graphKind
	floatsKind
	intsKind
	stringsKind
)

// String describes the kind, with an article.
func (k attributeKind) String() string {
	if k < floatKind || k > stringsKind {
		return "of another kind"
	}
	return [...]string{"a float", "an integer", "a string", "a tensor", "a graph",
		"a list of floats", "a list of integers", "a list of strings"}[k-floatKind]
}

// attributeProto is an AttributeProto. A single number or string is a list of one.
type attributeProto struct {
	Name    string
	Kind    attributeKind
	Floats  []float64
	Ints    []int
	Strings []string
	Tensor  *tensorProto
	Graph   *graphProto
	// Reference names the attribute of the enclosing function that this one stands for.
	Reference string
}

func (d *decoder) attribute(message []byte) *attributeProto {
	a := &attributeProto{}
	var implied attributeKind // The oldest files do not state the kind.
	for f := range d.Fields(message) {
		switch f.Number {
		case 1:
			a.Name = d.Text(f)
		case 2, 7:
			a.Floats = d.AppendFloats(a.Floats, f)
		case 3, 8:
			a.Ints = d.AppendInts(a.Ints, f)
		case 4, 9:
			a.Strings = append(a.Strings, d.Text(f))
		case attributeTensor:
			a.Tensor = d.tensor(d.Bytes(f))
		case attributeGraph:
			a.Graph = d.graph(d.Bytes(f))
		case 20:
			a.Kind = attributeKind(d.Integer(f))
		case 21:
			a.Reference = d.Text(f)
		}
		if kind := attributeKind(f.Number - 1); kind >= floatKind && kind <= stringsKind {
			implied = kind
		}
	}
	if a.Kind == 0 {
		a.Kind = implied
	}
	d.complete(a)
	return a
}

// complete supplies the zero that a writer may leave out.
func (d *decoder) complete(a *attributeProto) {
	switch {
	case a.Reference != "":
	case a.Kind == floatKind:
		a.Floats = append(a.Floats, 0)[:1]
	case a.Kind == intKind:
		a.Ints = append(a.Ints, 0)[:1]
	case a.Kind == stringKind:
		a.Strings = append(a.Strings, "")[:1]
	case a.Kind == tensorKind && a.Tensor == nil, a.Kind == graphKind && a.Graph == nil:
		d.Failf("attribute %q is %s, but holds none", a.Name, a.Kind)
	}
}
