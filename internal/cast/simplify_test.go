package cast

import (
	"strings"
	"testing"
)

func TestSimplify(t *testing.T) {
	counter, y := Name("row"), Name("y")
	store := Assign(Index(y, counter), "=", Name("task"))
	for want, body := range map[string][]Stmt{
		"y[0] = task;": {
			Declare("const long", "block", Binary("%", Name("task"), Int(1))), Pragma("GCC unroll 4"),
			For("row", Binary("*", Name("block"), Int(6)), Binary("+", Name("block"), Int(1)), 1, store),
		},
		"for (long row = 0; row < 2; row++) { y[row] = task; }": {Declare("const long", "row", Int(7)), Assign(y, "+=", Int(0)), For("row", Int(0), Int(2), 1, store)},
		"row++) { if (task) { continue; }":                      {For("row", Int(0), Int(1), 1, If(Name("task"), Continue(), nil), store)},
		"long row = 1; y[row] = task;":                          {Declare("long", "row", Int(1)), store},
	} {
		function := &File{items: []item{{stmt: headed{Name("f()"), Seq(body...)}, names: []Expr{Name("f")}}}}
		text, err := Print(function.Simplify("f"), C)
		if got := strings.Join(strings.Fields(text), " "); err != nil || !strings.Contains(got, want) || strings.Contains(got, "block") || strings.Contains(got, "pragma") {
			t.Errorf("got %q (%v), want %q in it", got, err, want)
		}
	}
}

func TestADialectRespellsPragmas(t *testing.T) {
	text, err := Print(&File{items: []item{{stmt: Pragma("GCC unroll 4")}}}, Dialect{Words: map[string]string{"GCC": ""}})
	if err != nil || text != "#pragma unroll 4\n" {
		t.Errorf("got %q (%v)", text, err)
	}
}
