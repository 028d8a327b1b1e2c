package cast

import "strings"

// function is what callers may ask of a function's definition.
type function struct {
	body       Stmt
	result     phrase
	parameters []parameter
	static     bool
}

type parameter struct {
	name  string
	of    Expr
	sizes []Expr
}

// Signature describes a function that is not static. Its types have the file's plain typedefs spelt out.
type Signature struct {
	Name       string
	Result     Type
	Parameters []Parameter
}

// Parameter is one parameter of a function.
type Parameter struct {
	Name  string
	Type  Type   // an array has the type of a pointer to its elements
	Sizes []Expr // of an array's axes, outermost first
}

// Signatures describes the functions that are not static, with holes spelt as "$name".
func (t *Template) Signatures() []Signature { return (&File{t.items}).Signatures() }

// Signatures describes the functions that are not static, in order.
func (f *File) Signatures() []Signature {
	var signatures []Signature
	typedefs := Dialect{Words: map[string]string{}}
	resolve := func(of Expr) Type {
		p := printer{Dialect: typedefs}
		of.print(&p)
		return Type(strings.Join(strings.Fields(string(p.out)), " "))
	}
	for _, it := range f.items {
		if it.alias != nil {
			typedefs.Words[String(it.names[0])] = string(resolve(it.alias))
		}
		if it.function == nil || it.function.static {
			continue
		}
		s := Signature{Name: String(it.names[0]), Result: resolve(it.function.result)}
		for _, p := range it.function.parameters {
			s.Parameters = append(s.Parameters, Parameter{p.name, resolve(p.of), p.sizes})
		}
		signatures = append(signatures, s)
	}
	return signatures
}

// ParameterList returns what fills the hole in "void f($parameters)". Sizes are ignored.
func ParameterList(parameters ...Parameter) Type {
	declarations := make([]string, len(parameters))
	for n, p := range parameters {
		declarations[n] = strings.Replace(string(p.Type)+" "+p.Name, "* "+p.Name, "*"+p.Name, 1)
	}
	return Type(strings.Join(declarations, ", "))
}
