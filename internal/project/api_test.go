package project

import (
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/testenv"
)

var update = flag.Bool("update", false, "record the present API in api/latte.txt")

// TestAPI fails if a recorded line no longer holds. Additions are compatible.
func TestAPI(t *testing.T) {
	path, present := filepath.Join(testenv.Root(t), "api", "latte.txt"), presentAPI(t)
	if *update {
		testenv.Write(t, filepath.Dir(path), filepath.Base(path), strings.Join(present, "\n")+"\n")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range without(recorded, present) {
		t.Errorf("incompatible change to %s", line)
	}
	if added := without(present, recorded); len(added) > 0 {
		t.Logf("not yet promised; record with go test ./internal/project -run API -update:\n%s", strings.Join(added, "\n"))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func presentAPI(t *testing.T) (lines []string) {
	var public []string
	for _, p := range list(t, "./...") {
		if folder := local(p.ImportPath); p.Name != "main" && !strings.Contains("/"+folder+"/", "/internal/") && layerOf(folder) != "programs" {
			public = append(public, p.ImportPath)
		}
	}
	exports := map[string]string{}
	for _, p := range list(t, append([]string{"-export", "-deps"}, public...)...) {
		exports[p.ImportPath] = p.Export
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range public {
		p, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, features(p)...)
	}
	lines = withoutCompilersMethods(t, lines)
	slices.Sort(lines)
	return lines
}

// withoutCompilersMethods drops the methods of package ir's aliases that their comments do not list.
func withoutCompilersMethods(t *testing.T, lines []string) []string {
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(testenv.Root(t), "ir", "ir.go"), nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	comments := map[string]string{}
	for _, declaration := range file.Decls {
		if d, ok := declaration.(*ast.GenDecl); ok && d.Tok == token.TYPE {
			comments[d.Specs[0].(*ast.TypeSpec).Name.Name] = d.Doc.Text()
		}
	}
	method := regexp.MustCompile(`^ir: method \*?(\w+)(\.\w+\()`)
	return slices.DeleteFunc(lines, func(line string) bool {
		m := method.FindStringSubmatch(line)
		return m != nil && comments[m[1]] != "" && !strings.Contains(comments[m[1]], m[2])
	})
}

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
		if types.Comparable(t) {
			r.add("type", name, "is comparable")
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
		{"x int", "renamed int", false}, {"A int", "A, B, c int", false}, {"const C", "func H() {}; const C", false},
		{"x int", "x int64", true}, {"A int", "B int", true}, {"A int", "A int; b []int", true}, {"(T) M", "(*T) M", true},
		{"F()", "F(); E()", true}, {"C = 1", "C = 2", true}, {"...int", "[]int", true}, {"func G", "func g", true},
	} {
		if lost := without(api(before), api(strings.Replace(before, change.from, change.to, 1))); len(lost) > 0 != change.breaks {
			t.Errorf("%s to %s loses %q", change.from, change.to, lost)
		}
	}
}
