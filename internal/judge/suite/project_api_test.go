package suite

import (
	"flag"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

var update = flag.Bool("update", false, "record the present API in api/latte.txt")

const record = "api/latte.txt"

// TestAPI holds the code to the record, and the record to that of the latest release.
func TestAPI(t *testing.T) {
	root, present := testenv.Root(t), presentAPI(t)
	if *update {
		testenv.Write(t, root, record, strings.Join(present, "\n")+"\n")
	}
	text, err := os.ReadFile(filepath.Join(root, record))
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range apiProblems(present, splitLines(text), releasedAPI(t, root)) {
		t.Error(problem)
	}
}

func splitLines(text []byte) []string { return strings.Split(strings.TrimSpace(string(text)), "\n") }

// releasedAPI returns the record at the latest tag of a version, if the folder has one.
func releasedAPI(t *testing.T, root string) []string {
	git := testenv.Tool(t, "git")
	tag, err := exec.Command(git, "-C", root, "describe", "--tags", "--abbrev=0", "--match=v[0-9]*").Output()
	if err != nil {
		return nil
	}
	return splitLines(output(t, exec.Command(git, "-C", root, "show", splitLines(tag)[0]+":./"+record)))
}

func apiProblems(present, recorded, released []string) (problems []string) {
	for _, line := range without(slices.Concat(recorded, without(released, recorded)), present) {
		problems = append(problems, "incompatible change to "+line)
	}
	for _, line := range without(present, recorded) {
		problems = append(problems, "not yet recorded (go test ./internal/judge/suite -run API -update): "+line)
	}
	for _, line := range present {
		if strings.Contains(line, "internal/") {
			problems = append(problems, "names an internal type: "+line)
		}
	}
	return problems
}

func TestRecordingAgainDoesNotHideABrokenPromise(t *testing.T) {
	repository := t.TempDir()
	git := func(args ...string) {
		identity := []string{"-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}
		output(t, exec.Command(testenv.Tool(t, "git"), append(identity, args...)...))
	}
	testenv.Write(t, repository, record, "p: func F()\np: func G()\n")
	git("init", "-q")
	git("add", ".")
	git("commit", "-qm", "Record")
	now := []string{"p: func F()"}
	if problems := apiProblems(now, now, releasedAPI(t, repository)); problems != nil {
		t.Errorf("before a release: %q", problems)
	}
	git("tag", "v1.0.0")
	if problems := apiProblems(now, now, releasedAPI(t, repository)); !slices.Equal(problems, []string{"incompatible change to p: func G()"}) {
		t.Errorf("after a release: %q", problems)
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
