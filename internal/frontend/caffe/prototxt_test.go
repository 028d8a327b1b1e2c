package caffe

import (
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

const tour = `# a comment
name: 'it\'s ' "\x41\101\0é\u00e9#"; dim: [1, 0x10, -010], dim: 4
rate: -1.5e-2f on: True mode: 1
inner { kind: MAX } inner: < kind: AVE > inner [{}, {kind: 0}] none: []`

func TestEveryFormOfTheSyntax(t *testing.T) {
	m, err := parsePrototxt("f", tour)
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, inner := range m.Messages("inner") {
		kinds = append(kinds, inner.Enum("kind", "none", "MAX", "AVE"))
	}
	for what, ok := range map[string]bool{
		"strings":  m.String("name") == "it's AA\x00éé#",
		"integers": slices.Equal(m.Ints("dim"), []int{1, 16, -8, 4}),
		"floats":   m.Float("rate", 0) == -0.015,
		"bools":    m.Bool("on", false),
		"enums":    m.Enum("mode", "", "CPU", "GPU") == "GPU" && slices.Equal(kinds, []string{"MAX", "AVE", "none", "MAX"}),
		"defaults": m.Message("absent").Int("size", 7) == 7,
	} {
		if !ok {
			t.Errorf("%s were misread", what)
		}
	}
	if err := m.Finish(); err != nil {
		t.Error(err)
	}
}

func TestSyntaxErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a {\n b { c: 1 }":                 `f:1:3: the "{" of "a" is never closed`,
		"a { }\n }":                        `f:2:2: "}" closes nothing`,
		"a { b: 1 >":                       `f:1:10: ">" does not close the "{" on line 1`,
		"a 1":                              `f:1:3: expected ":" or "{" after "a", but found "1"`,
		"a:":                               `f:1:3: expected a value for "a", but found the end of the file`,
		"a: 0,5":                           `f:1:6: expected a field's name, but found "5"`,
		"a: [1 2]":                         `f:1:7: expected "," or "]"`,
		"a: \"b\nc\"":                      "f:1:4: the string is not closed on its line",
		`a: "C:\data"`:                     "f:1:7: unknown escape",
		`a: "\xff"`:                        "f:1:4: the string is not valid UTF-8",
		"a: “b”":                           "f:1:4: unexpected '“': strings take straight quotes",
		"a:" + strings.Repeat("'b'", 2000): "longer than the limit of 1024 bytes",
		"// a":                             "f:1:1: unexpected '/': comments start with #",
		strings.Repeat("a{", 1e6):          "f:1:66: messages are nested deeper than the limit of 32",
	} {
		_, err := parsePrototxt("f", text)
		testenv.WantError(t, err, want)
	}
}

func TestFieldErrors(t *testing.T) {
	for text, want := range map[string]string{
		"size: 3.7":             `f:1: size is "3.7", but must be a whole number`,
		"size: 4294967296":      "fits 32 bits",
		`size: "3"`:             `size is the string "3", but must be a whole number`,
		"size {}":               "size is a message, but",
		"size: 1\nsize: 1":      "f:2: size is given twice, first on line 1",
		"name: data":            "must be a string in quotes",
		"inner { rate: nan }":   `f:1: part: rate is "nan", but must be a finite number`,
		"inner {\n rates: 1 }":  `f:2: part: unknown or unsupported field "rates" (did you mean "rate"?)`,
		"inner { pool: MEAN }":  "must be one of MAX, AVE",
		"inner: 1":              "must be a message in braces",
		"idle { a {} } what: 1": `field "what"`,
	} {
		m, err := parsePrototxt("f", text)
		if err != nil {
			t.Fatal(err)
		}
		m.Int("size", 0)
		m.String("name")
		m.Ignore("idle")
		inner := m.Message("inner")
		inner.Label = "part"
		inner.Float("rate", 0)
		inner.Enum("pool", "", "MAX", "AVE")
		testenv.WantError(t, m.Finish(), want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	dir := t.TempDir()
	m, err := readPrototxt(testenv.Write(t, dir, "a", "\ufeff# c\r\na:\u00a01\r\n"))
	if err != nil || m.Int("a", 0) != 1 {
		t.Errorf("a byte order mark, CRLF and a no-break space were misread: %v", err)
	}
	_, err = readPrototxt(testenv.Write(t, dir, "b", strings.Repeat(" ", maxPrototxtBytes+1)))
	testenv.WantError(t, err, "larger than the limit")
}

func FuzzPrototxt(f *testing.F) {
	f.Add(tour)
	f.Fuzz(func(t *testing.T, text string) {
		switch m, err := parsePrototxt("f", text); {
		case err != nil && !strings.HasPrefix(err.Error(), "f:"):
			t.Errorf("the error has no position: %v", err)
		case err == nil && !m.Same(m):
			t.Error("a message differs from itself")
		}
	})
}
