package pb

// Kind is the type of an attribute, numbered as in the file.
type Kind int

// The kinds of attribute that operators read.
const (
	FloatKind Kind = iota + 1
	IntKind
	StringKind
	TensorKind
	GraphKind
	FloatsKind
	IntsKind
	StringsKind
)

// String describes the kind, with an article.
func (k Kind) String() string {
	if k < FloatKind || k > StringsKind {
		return "of another kind"
	}
	return [...]string{"a float", "an integer", "a string", "a tensor", "a graph",
		"a list of floats", "a list of integers", "a list of strings"}[k-FloatKind]
}

// Attribute is an AttributeProto. A single number or string is a list of one.
type Attribute struct {
	Name    string
	Kind    Kind
	Floats  []float64
	Ints    []int
	Strings []string
	Tensor  *Tensor
	Graph   *Graph
	// Reference names the attribute of the enclosing function that this one stands for.
	Reference string
}

func (d *decoder) attribute(message []byte) *Attribute {
	a := &Attribute{}
	var implied Kind // The oldest files do not state the kind.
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
			a.Kind = Kind(d.Integer(f))
		case 21:
			a.Reference = d.Text(f)
		}
		if kind := Kind(f.Number - 1); kind >= FloatKind && kind <= StringsKind {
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
func (d *decoder) complete(a *Attribute) {
	switch {
	case a.Reference != "":
	case a.Kind == FloatKind:
		a.Floats = append(a.Floats, 0)[:1]
	case a.Kind == IntKind:
		a.Ints = append(a.Ints, 0)[:1]
	case a.Kind == StringKind:
		a.Strings = append(a.Strings, "")[:1]
	case a.Kind == TensorKind && a.Tensor == nil, a.Kind == GraphKind && a.Graph == nil:
		d.Failf("attribute %q is %s, but holds none", a.Name, a.Kind)
	}
}
