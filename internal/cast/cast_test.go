package cast

import (
	"flag"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/latte/latte/templates"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func tour() *File {
	helpers := must(must(Parse("helpers.c", "static real half(real x) { return x / 2; }")).Fill(nil))
	i := Name("i")
	return must(must(Parse("tour.c", string(must(os.ReadFile("testdata/tour.c"))))).Fill(Holes{
		"real": Type("float"), "lanes": Int(4), "bytes": Int(16), "rows": Int(2), "name": Name("kernel"), "acc": Name("sum"),
		"scale": Binary("+", Name("n"), Float(0.1, 32)), "offset": Int(-1), "helpers": helpers, "spare": Int(0),
		"body": Seq(Comment("a\"); */ #include ??/\n/* größe\x00\\"), Seq(), Pragma("GCC unroll 4"),
			For("i", Int(0), Name("n"), 2,
				Declare("const float *", "row", Binary("+", Name("x"), i)),
				DeclareArray("float", "two", 2, List(Index(Name("row"), Int(0)), Float(1, 32))),
				If(Binary("<", i, Int(1)), Continue(), nil),
				Block(Assign(Index(Name("y"), i), "+=", Index(Name("two"), Int(1)))))),
	})).Prune("kernel")
}

func TestTourMatchesItsGoldenFile(t *testing.T) {
	got := must(Print(tour(), C))
	if *update {
		must(0, os.WriteFile("testdata/tour.golden", []byte(got), 0o644))
	}
	if got != string(must(os.ReadFile("testdata/tour.golden"))) {
		t.Errorf("got\n%s", got)
	}
}

func TestOutputCompilesWithoutWarnings(t *testing.T) {
	cmd := exec.Command("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc", "-")
	cmd.Stdin = strings.NewReader(must(Print(tour(), C)))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestExpressions(t *testing.T) {
	a, b, c := Name("a"), Name("b"), Name("c")
	for want, e := range map[string]Expr{
		"a - (b - c)":      Binary("-", a, Binary("-", b, c)),
		"a + (b + c)":      Binary("+", a, Binary("+", b, c)),
		"a * b + c":        Binary("+", Binary("*", a, b), c),
		"(a && b) || c":    Binary("||", Binary("&&", a, b), c),
		"(a + b) << c":     Binary("<<", Binary("+", a, b), c),
		"(a < b) == c":     Binary("==", Binary("<", a, b), c),
		"(!a) == b":        Binary("==", Unary("!", a), b),
		"(a & b) | c":      Binary("|", Binary("&", a, b), c),
		"-(-1.0)":          Unary("-", Float(-1, 64)),
		"a * 0":            Binary("*", a, Int(0)),
		"a != 0":           Binary("&&", Int(1), a),
		"1 / 0":            Binary("/", Int(1), Int(0)),
		"-3":               Binary("/", Int(-7), Int(2)),
		"((vec)a)[1]":      Index(Cast("vec", a), Int(1)),
		"(vec){a, b}":      Literal("vec", a, b),
		"f(-INFINITY)":     Call("f", Float(math.Inf(-1), 32)),
		"f(NAN, -0.0f)":    Call("f", Float(math.NaN(), 64), Float(math.Copysign(0, -1), 32)),
		"f(1e+30f, 0.1)":   Call("f", Float(1e30, 32), Float(0.1, 64)),
		"(a + b) ? b : c":  Cond(Binary("+", a, b), b, c),
		"(a ? b : c) * 2":  Binary("*", Cond(a, b, c), Int(2)),
		"a < b ? a : b.re": Cond(Binary("<", a, b), a, Member(b, "re")),
	} {
		if got := String(e); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDialect(t *testing.T) {
	file := must(must(Parse("k.c", "KERNEL void k(GLOBAL float4 *restrict y, $t x) { y[0] = (float4){expf(x), 0, 0, 0}; }")).
		Fill(Holes{"t": Type("const long")}))
	got := must(Print(file, Dialect{
		Prelude:      "// first",
		Words:        map[string]string{"KERNEL": "__global__", "GLOBAL": "", "restrict": "__restrict__", "long": "long long"},
		Functions:    map[string]string{"expf": "__expf"},
		Constructors: map[Type]string{"float4": "make_float4"},
	}))
	want := "// first\n\n__global__ void k(float4 *__restrict__ y, const long long x) {\n    y[0] = make_float4(__expf(x), 0, 0, 0);\n}\n"
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestBodyNeedsOnlyItsOwnHoles(t *testing.T) {
	parts := must(Parse("parts.c", "void one(void) { $a; }\nvoid two(void) { long n = $n * 2; }"))
	file := must(must(Parse("k.c", "void k(void) { $body; }")).Fill(Holes{"body": must(parts.Body("two", Holes{"n": Int(3)}))}))
	if got := must(Print(file, C)); got != "void k(void) {\n    long n = 6;\n}\n" {
		t.Errorf("got\n%s", got)
	}
	if _, err := parts.Body("three", nil); err == nil || err.Error() != "parts.c defines no function three" {
		t.Error(err)
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"int f(void) {\n return $x; }":         "t.c:2: $x has no value",
		"int f(void) {\n return $stmt; }":      "t.c:2: $stmt needs an expression",
		"int f(void) {\n\n return 1 +; }":      "t.c:3: syntax error",
		"int f(void) {\n return 1;":            "t.c:1: this { is never closed",
		"int a = " + strings.Repeat("!", 9999): "t.c:1: a template may have at most 4096 tokens",
		"int a;\n/* open":                      "t.c:2: this comment never ends",
		"int a = 1 +\n#if B\n2\n#endif\n+ 3;":  "a directive in the middle of a statement",
		"int a = " + strings.Repeat("(", 9999): "t.c:1: brackets nest more than 200 deep",
	} {
		template, err := Parse("t.c", source)
		if err == nil {
			_, err = template.Fill(Holes{"stmt": Continue()})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEmbeddedTemplatesParse(t *testing.T) {
	for _, path := range must(fs.Glob(templates.FS, "*/*.c")) {
		if strings.HasPrefix(path, "pool/") || strings.HasPrefix(path, "mpi/") {
			continue // plain C, compiled as it is
		}
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
	}
	if _, err := Load("cpu/absent.c"); err == nil {
		t.Error("loaded a template that does not exist")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/tour.c"))))
	f.Add("void f($t *x) { if ($a) $b; }")
	f.Fuzz(func(t *testing.T, source string) {
		template, err := Parse("t.c", source)
		if err != nil {
			return
		}
		holes := Holes{}
		for _, hole := range template.Holes() {
			holes[hole] = Int(1)
		}
		file, err := template.Fill(holes)
		if err == nil {
			_, err = Print(file.Prune(), C)
		}
		if err != nil {
			t.Error(err)
		}
	})
}
