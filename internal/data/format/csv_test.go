package format

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func decode(t *testing.T, content string, options CSVOptions) *csvTable {
	t.Helper()
	table, err := decodeCSV(nil, "t.csv", []byte(content), options)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return table
}

var csvSpellings = map[string]string{
	"bare":            "1.5,-2\n1234.5,4\n",
	"header":          "a,b\n1.5,-2\n1234.5,4",
	"Windows":         "\ufeffa,b\r\n\r\n1.5,-2\r\n,\r\n1234.5,4\r\n\r\n",
	"tabs":            "a\tb\n1.5\t-2\n1234.5\t4\n",
	"aligned":         "  a      b\n  1.5   -2\n1234.5\t 4 \n",
	"padded":          "a, b\n 1.5 ,\t-2\n \"1234.5\" ,\t4\n",
	"decimal commas":  "1,5;-2,0\n1234,5;4,0\n",
	"German":          "a;b\n1,5;−2\n1.234,5;4\n",
	"French":          "a;b\n1,5;-2\n1\u202f234,5;4\n",
	"quoted commas":   "a,b\n\"1,5\",-2\n\"1234,5\",4\n",
	"thousands":       "a,b\n1.5,-2\n\"1,234.5\",+4e0\n",
	"title":           "Results of 2024\n\na,b\n1.5,-2\n1234.5,4\n",
	"title alone":     "Results\n1.5,-2\n1234.5,4\n",
	"padded title":    "Results;\n;\na;b\n1.5;-2\n1234.5;4\n",
	"padded, alone":   "Results,\n,\n1.5,-2\n1234.5,4\n",
	"Excel's hint":    "sep=:\na:b\n1.5:-2\n1234.5:4\n",
	"comments":        "# a,b\n1.5,-2\n# it's \"odd\n1234.5,4\n",
	"pandas index":    ",a,b\n0,1.5,-2\n1,1234.5,4\n",
	"trailing commas": "a,b\n1.5,-2,\n1234.5,4,\n",
	"folded header":   "\"a\n\"\"x\"\"\",b\n1.5,-2\n1234.5,4\n",
}

func TestCSVSpellings(t *testing.T) {
	for name, content := range csvSpellings {
		if got := decode(t, content, CSVOptions{}).Values; fmt.Sprint(got.Shape, got.Floats()) != "[2 2] [1.5 -2 1234.5 4]" {
			t.Errorf("%s: got %v %v", name, got.Shape, got.Floats())
		}
	}
}

func TestCSVOptions(t *testing.T) {
	const pets = "Kind,body mass,age\ndog,9,3\ncat,NA,5\ndog,5,true\n"
	for _, c := range []struct {
		content string
		options CSVOptions
		want    string
	}{
		{pets, CSVOptions{Columns: []string{"kind"}, Classes: true}, "[1 0 1] []"},
		{pets, CSVOptions{Columns: []string{"1"}, Classes: true, Labels: []string{"dog", "cat"}}, "[0 1 0] []"},
		{pets, CSVOptions{Columns: []string{"-1", "Kind"}, OneHot: []string{"Kind"}}, "[3 0 1 5 1 0 1 0 1] []"},
		{pets, CSVOptions{Columns: []string{"body_mass..age"}, Missing: "mean"}, "[9 3 7 5 5 1] []"},
		{pets, CSVOptions{Exclude: []string{"Kind"}, Missing: "-1"}, "[9 3 -1 5 5 1] []"},
		{pets, CSVOptions{Columns: []string{"2"}, Missing: "drop"}, "[9 0 5] [1]"},
		{"name,\nsea lion,\ncat,\n", CSVOptions{Classes: true}, "[1 0] []"},
		{"b\né\nb\ne\u0301\nB\n", CSVOptions{Classes: true}, "[1 2 1 2 0] []"},
		{"1\n0\n", CSVOptions{Classes: true, Labels: []string{"no", "yes"}}, "[1 0] []"},
		{"1\n-1\n", CSVOptions{Classes: true, Labels: []string{"-1", "1"}}, "[1 0] []"},
		{"1,234;5\n", CSVOptions{Decimal: ","}, "[1.234 5] []"},
		{"1,5\n2,5\n", CSVOptions{Delimiter: ";"}, "[1.5 2.5] []"},
		{"0,1,2\n3,4,5\n", CSVOptions{Header: new(true)}, "[3 4 5] []"},
		{"0,1,2\n3,4,5\n", CSVOptions{Header: new(false)}, "[0 1 2 3 4 5] []"},
	} {
		if table := decode(t, c.content, c.options); fmt.Sprint(table.Values.Floats(), table.Dropped) != c.want {
			t.Errorf("%q with %+v: got %v %v, want %s", c.content, c.options, table.Values.Floats(), table.Dropped, c.want)
		}
	}
}

func TestSchemaCarriesOver(t *testing.T) {
	schema := decode(t, "kind,mass\ndog,9\ncat,5\n", CSVOptions{OneHot: []string{"kind"}, Missing: "mean"}).Schema
	for _, content := range []string{"note,mass,kind\nx,NA,dog\n", "dog,7\n"} {
		if got := decode(t, content, CSVOptions{Schema: schema}).Values.Floats(); !slices.Equal(got, []float64{0, 1, 7}) {
			t.Errorf("%q: got %v", content, got)
		}
	}
	reordered := decode(t, "mass,kind\n7,dog\n", CSVOptions{Columns: []string{"1..2"}, Schema: schema})
	if got := reordered.Values.Floats(); !slices.Equal(got, []float64{0, 1, 7}) {
		t.Errorf("a range in another order gave %v", got)
	}
	_, err := decodeCSV(nil, "t.csv", []byte("kind,mass\ndogs,1\n"), CSVOptions{Schema: schema})
	testenv.WantError(t, err, `t.csv:2: column 1 (kind): "dogs" is none of the 2 known categories (did you mean "dog"?)`)
}

func TestBytesStayBytes(t *testing.T) {
	if got := decode(t, "0,255\n", CSVOptions{}).Values.DType; got != ir.U8 {
		t.Errorf("got %v", got)
	}
}

func TestCSVErrors(t *testing.T) {
	var identifiers strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&identifiers, "id%d\n", i)
	}
	for _, c := range []struct {
		content string
		options CSVOptions
		want    string
	}{
		{"a,b\n1,2\n\n3,\n", CSVOptions{}, `t.csv:4: column 2 (b): missing value ""`},
		{"1,\n3,4\n5,6\n", CSVOptions{}, `t.csv:1: column 2: missing value`},
		{"a\n1\n\"\"\n2\n", CSVOptions{}, `t.csv:3: column 1 (a): missing value`},
		{"a,b\n#N/A,2\n", CSVOptions{}, `missing value "#N/A"`},
		{"a,b\n1,2\n3,inf\n", CSVOptions{}, `t.csv:3: column 2 (b): "inf" is not a finite number`},
		{"a;b\n1,5;2.5\n", CSVOptions{}, `whose decimal mark is ","`},
		{"a;b\n1,234;2\n", CSVOptions{}, `"1,234" could be a fraction or thousands`},
		{"a;b\n1.234;2\n", CSVOptions{}, `"1.234" could be a fraction or thousands`},
		{"1,x\n3,4\n5,6\n", CSVOptions{}, "t.csv:1: this line could be a header or a row"},
		{"0,1,2\n3,4,5\n", CSVOptions{}, "could be a header or a row"},
		{"1\n3,4\n5,6\n", CSVOptions{}, "t.csv:1: the row has 1 fields, but the table has 2 columns"},
		{"1,2\n3,4,5\n6,7\n", CSVOptions{}, "t.csv:2: the row has 3 fields"},
		{"a,b\n1,2\n\"3,4\n", CSVOptions{}, "t.csv:3: a quote is never closed"},
		{"a,b\n", CSVOptions{}, "no rows"},
		{"mass,b\n1,2\n", CSVOptions{Columns: []string{"mas"}}, `no column "mas" (did you mean "mass"?)`},
		{"a,a\n1,2\n", CSVOptions{Columns: []string{"a"}}, `2 columns are named "a"`},
		{"1,2\n", CSVOptions{Columns: []string{"a"}}, "no header was found"},
		{"1,2\n", CSVOptions{Columns: []string{"0"}}, "count from 1 to 2"},
		{"1,2\n", CSVOptions{Columns: []string{"2..1"}}, "runs backwards"},
		{"1,2\n", CSVOptions{Missing: "zero"}, "use error, drop, mean or a number"},
		{"y\n1\nl\n2\n3\n", CSVOptions{Classes: true}, `t.csv:3: column 1 (y): "l" is text, but line 2 has the number 1`},
		{"y\ncat\nCat\n", CSVOptions{Classes: true}, `has both "Cat" and "cat"`},
		{identifiers.String(), CSVOptions{OneHot: []string{"1"}}, "past the limit of 16777216"},
		{strings.Repeat(",", maxColumns), CSVOptions{Delimiter: ","}, "limit of 1048576 columns"},
	} {
		_, err := decodeCSV(nil, "t.csv", []byte(c.content), c.options)
		testenv.WantError(t, err, c.want)
	}
}

func TestLines(t *testing.T) {
	table := decode(t, "a,b\n1,2\n3,4\n\n# note\n5,\"6\n\"\n7,8\n9,0\n", CSVOptions{})
	for row, want := range []int{2, 3, 6, 8, 9} {
		if got := table.Line(row); got != want {
			t.Errorf("row %d is on line %d, want %d", row, got, want)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for name, row := range map[string]string{"points": "-1.2345,0.5,1234.56,7\n", "commas": "-1,2345;0,5;1234,56;7\n", "bytes": "0,0,128,255\n"} {
		content := []byte(strings.Repeat(row, 100_000))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(content)))
			for b.Loop() {
				if _, err := decodeCSV(nil, "t.csv", content, CSVOptions{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func FuzzCSV(f *testing.F) {
	for _, content := range csvSpellings {
		f.Add(content, "", "", false)
		f.Add(content, "a..2", "mean", true)
	}
	f.Fuzz(func(t *testing.T, content, column, missing string, oneHot bool) {
		options := CSVOptions{Columns: strings.Fields(column), Missing: missing, Classes: len(content)%2 == 0}
		if oneHot {
			options.OneHot = []string{"1"}
		}
		if table, err := decodeCSV(nil, "t.csv", []byte(content), options); err == nil && (table.Values.Len() == 0 || table.Line(table.Values.Shape[0]-1) > 1+len(content)) {
			t.Errorf("got shape %v", table.Values.Shape)
		}
	})
}
