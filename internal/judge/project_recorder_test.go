package judge

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// recorder lists what a package promises, a line for each thing that a program could depend on.
type recorder struct {
	pkg   *types.Package
	lines []string
}

func features(p *types.Package) []string {
	r := &recorder{pkg: p}
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) {
			r.object(p.Scope().Lookup(name))
		}
	}
	return r.lines
}

func (r *recorder) add(words ...string) {
	r.lines = append(r.lines, r.path(r.pkg)+": "+strings.Join(words, " "))
}

func (*recorder) path(p *types.Package) string {
	if p.Path() == module {
		return p.Name()
	}
	if p.Path() == module+"/internal/ir" { // Package ir has aliases of the same names.
		return p.Name()
	}
	return strings.TrimPrefix(p.Path(), module+"/")
}

// spell leaves out the names of parameters, which are free to change.
func (r *recorder) spell(t types.Type) string {
	s, isFunction := t.(*types.Signature)
	if !isFunction {
		return types.TypeString(t, r.path)
	}
	tuple := func(vars *types.Tuple, variadic bool) string {
		var parts []string
		for v := range vars.Variables() {
			parts = append(parts, r.spell(v.Type()))
		}
		if last := len(parts) - 1; variadic {
			parts[last] = "..." + strings.TrimPrefix(parts[last], "[]")
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	return "func" + r.typeParameters(s.TypeParams()) + tuple(s.Params(), s.Variadic()) + strings.TrimSuffix(" "+tuple(s.Results(), false), " ()")
}

func (r *recorder) typeParameters(list *types.TypeParamList) string {
	var parts []string
	for p := range list.TypeParams() {
		parts = append(parts, p.Obj().Name()+" "+r.spell(p.Constraint()))
	}
	if parts == nil {
		return ""
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func (r *recorder) object(o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		r.add("const", o.Name(), r.spell(o.Type()), "=", o.Val().ExactString())
	case *types.Var:
		r.add("var", o.Name(), r.spell(o.Type()))
	case *types.Func:
		r.add("func", o.Name()+strings.TrimPrefix(r.spell(o.Type()), "func"))
	case *types.TypeName:
		t := types.Unalias(o.Type())
		named, _ := t.(*types.Named)
		// The members of an internal type are promised through its alias.
		if o.IsAlias() && (named == nil || !strings.Contains(t.String(), "internal/")) {
			r.add("type", o.Name(), "=", r.spell(t))
			return
		}
		r.members(o.Name()+r.typeParameters(named.TypeParams()), named)
	}
}

func (r *recorder) members(name string, t *types.Named) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		r.add("type", name, "struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				r.add("field", name+"."+field.Name(), r.spell(field.Type()))
			}
		}
	case *types.Interface:
		r.add("type", name, "interface", r.demands(underlying))
	default:
		r.add("type", name, r.spell(underlying))
	}
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			m, onValue := method.Obj(), receiver == types.Type(t)
			if m.Exported() && (onValue || types.NewMethodSet(t).Lookup(m.Pkg(), m.Name()) == nil) {
				r.add("method", map[bool]string{false: "*"}[onValue]+name+"."+m.Name()+strings.TrimPrefix(r.spell(m.Type()), "func"))
			}
		}
	}
}

// demands lists an interface's methods in one line, since a new one breaks the types that implement it.
func (r *recorder) demands(t *types.Interface) string {
	if !t.IsMethodSet() {
		return strings.TrimPrefix(r.spell(t), "interface")
	}
	var names []string
	for m := range t.Methods() {
		if !m.Exported() {
			return "that no other package can implement"
		}
		names = append(names, m.Name())
	}
	return "{" + strings.Join(names, ", ") + "}"
}

func TestWhatCountsAsIncompatible(t *testing.T) {
	const before = "type T struct{ A int }; func (T) M(x int) {}; type I interface{ F() }; const C = 1; func G(...int) {}"
	api := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", "package p; "+source, 0)
		if err != nil {
			t.Fatal(err)
		}
		p, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return features(p)
	}
	for _, change := range []struct {
		from, to string
		breaks   bool
	}{
		{"x int", "renamed int", false}, {"A int", "A, B int; c []int", false}, {"const C", "func H() {}; const C", false},
		{"x int", "x int64", true}, {"A int", "B int", true}, {"(T) M", "(*T) M", true},
		{"F()", "F(); E()", true}, {"C = 1", "C = 2", true}, {"...int", "[]int", true}, {"func G", "func g", true},
	} {
		if lost := without(api(before), api(strings.Replace(before, change.from, change.to, 1))); len(lost) > 0 != change.breaks {
			t.Errorf("%s to %s loses %q", change.from, change.to, lost)
		}
	}
}
