package judge

import (
	"flag"
	"go/importer"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

var update = flag.Bool("update", false, "record the present API in api/latte.txt")

// The record is of the present API. The release's is a copy that never changes, so that no history or tag is needed.
const record, releaseRecord = "api/latte.txt", "api/release-8b5402b.txt"

// irMethods lists the promised methods of package ir's aliases. Their others are the compiler's own.
var irMethods = map[string]string{
	"DType":   "IsFloat MarshalText Size String UnmarshalText",
	"Reducer": "String",
	"Tensor":  "At AtOr DType Dim Len Name Rank Shape",
	"Index":   "Add Div Mod Plus String Sub Times",
	"Expr": `Abs Add And Atan Cast Ceil Cos DType Div Equal Erf Exp Expm1 Floor Index Less LessEq Log Log1p
		Max Min Mul Neg Not Or Pow Rem Round Sigmoid Sign Sin Sqrt StopGradient String Sub Tanh`,
}

// unpromised matches what is exported only for the module's own packages.
var unpromised = regexp.MustCompile(`^(codegen/|ensemble: func Source\()`)

// TestAPI holds the code to the record, and to that of the release.
func TestAPI(t *testing.T) {
	root, present := testenv.Root(t), presentAPI(t)
	if *update {
		testenv.Write(t, root, record, strings.Join(present, "\n")+"\n")
	}
	read := func(name string) []string {
		text, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	for _, problem := range apiProblems(present, read(record), read(releaseRecord)) {
		t.Error(problem)
	}
}

func TestRecordingAgainDoesNotHideABrokenPromise(t *testing.T) {
	now, released := []string{"p: func F()"}, []string{"p: func F()", "p: func G()"}
	if problems := apiProblems(now, now, released); !slices.Equal(problems, []string{"incompatible change to p: func G()"}) {
		t.Errorf("the problems are %q", problems)
	}
}

func apiProblems(present, recorded, released []string) (problems []string) {
	for _, line := range without(slices.Concat(recorded, without(released, recorded)), present) {
		problems = append(problems, "incompatible change to "+line)
	}
	for _, line := range without(present, recorded) {
		problems = append(problems, "not yet recorded (go test ./internal/judge -run API -update): "+line)
	}
	for _, line := range present {
		if strings.Contains(line, "internal/") {
			problems = append(problems, "names an internal type: "+line)
		}
	}
	return problems
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func presentAPI(t *testing.T) (lines []string) {
	var public []string
	for _, p := range list(t, "./...") {
		if folder := local(p.ImportPath); p.Name != "main" && !strings.Contains("/"+folder+"/", "/internal/") && layerOf(folder) < len(layers)-1 {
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
	lines = slices.DeleteFunc(lines, func(line string) bool { return unpromised.MatchString(line) || compilersOwn(line) })
	slices.Sort(lines)
	return lines
}

var irMethod = regexp.MustCompile(`^ir: method \*?(\w+)\.(\w+)\(`)

func compilersOwn(line string) bool {
	m := irMethod.FindStringSubmatch(line)
	return m != nil && irMethods[m[1]] != "" && !slices.Contains(strings.Fields(irMethods[m[1]]), m[2])
}
