package netfile_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/judge/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/net.schema.json")

const samplePath = "testdata/version1.yaml"

func readText(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// outline reads and lowers a net, and lists each layer with its sources and then the parameters. Frozen ones end in !.
func outline(text string) (string, error) {
	file, err := netfile.Parse("net.yaml", []byte(text))
	if err != nil {
		return "", err
	}
	source, err := ensemble.Source(file.Net)
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	g, err := source.Lower(frontend.Request{Batch: 2, Training: true})
	if err != nil {
		return "", err
	}
	var words []string
	for _, layer := range g.Layers {
		words = append(words, layer.Name+"<"+strings.Join(layer.From, ","))
	}
	for _, p := range g.Params {
		words = append(words, fmt.Sprint(p.Tensor.Name(), p.Tensor.Shape(), map[bool]string{false: "!"}[p.Trained]))
	}
	return strings.Join(words, " "), nil
}

func wantOutline(t *testing.T, text, want string) {
	t.Helper()
	if got, err := outline(text); err != nil || got != want {
		t.Errorf("for\n%s\ngot  %s (error %v)\nwant %s", text, got, err, want)
	}
}

func TestVersion1(t *testing.T) {
	file, err := netfile.Read(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	s, train := file.Solver, file.Train
	got := fmt.Sprintln(file.Name, *s.LR, s.Batch, s.Shuffled(), s.Policy.Every, train["image"].Scale, train["label"].File)
	if want := "sample 0.001 16 false 100 [0.0625] labels.npy\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	wantOutline(t, readText(t, samplePath), "stem<image body.0.conv<stem body.0.1<body.0.conv body.0.sum<body.0.conv,stem "+
		"body.1.conv<body.0.sum body.1.1<body.1.conv body.1.sum<body.1.conv,body.0.sum body<body.1.sum "+
		"max_pool<body logits<max_pool softmax_loss<logits,label accuracy<logits,label stem.weight[6 1 3 3] stem.bias[6] "+
		"body.0.conv.weight[6 6 3 3] body.0.conv.bias[6] body.1.conv.weight[6 6 3 3] body.1.conv.bias[6] logits.weight[10 96] logits.bias[10]")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "inputs:\n  n: [3]\nlayers:\n  - name: y\n    type: dense\n    units: 10\n    bias: false\n  - type: relu\n"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for _, text := range []string{
		clean,
		"\ufeff" + replace("\n", "\r\n\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		replace("  ", "\t"),
		replace("\n  ", "\n\t"),
		replace(": ", ":\t"),
		replace(" ", "\u00a0"),
		"---\n" + clean + "---\n",
		replace("relu", "ReLU", "dense", "Dense", "false", "No"),
		replace("type: relu", "relu", "[3]", "3"),
		replace("10", "010"),
		replace("10", `"1e1"`),
		replace("units: 10", "<<: &shared {units: 10, bias: true}"),
	} {
		wantOutline(t, text, "y<n relu<y y.weight[10 3]")
	}
}

func TestBlocks(t *testing.T) {
	const head = `
inputs: {a: [2], b: [2]}
blocks:
  tower: [{name: d, type: dense, units: 2, bias: false}, relu]
  join: {inputs: [p, q], layers: [{type: add, from: [p, q]}]}
  outer: {args: {n: }, layers: [{name: t, type: tower}, {type: dense, from: t.d, units: $n, bias: false}]}
layers: `
	for layers, want := range map[string]string{
		"[tower, {type: tower, frozen: true}]":                     "tower.d<a tower.1<tower.d tower_2.d<tower.1 tower_2.1<tower_2.d tower.d.weight[2 2] tower_2.d.weight[2 2]!",
		"[{name: l, type: tower}, {type: tower, from: b, tie: l}]": "l.d<a l.1<l.d l<l.1 tower.d<b tower.1<tower.d l.d.weight[2 2]",
		"[{type: join, from: [a, b], repeat: 2}]":                  "join.0.0<a,b join.1.0<join.0.0,b",
		"[{type: outer, n: 5}]":                                    "outer.t.d<a outer.t.1<outer.t.d outer.t<outer.t.1 outer.1<outer.t.d outer.t.d.weight[2 2] outer.1.weight[5 2]",
	} {
		wantOutline(t, head+layers, want)
	}
	for layers, want := range map[string]string{
		"[outer]":                          "n is required",
		"[join]":                           "it takes from: [p, q], but is given 1",
		"[{type: outer, n: 1, repaet: 2}]": `(did you mean "repeat"?)`,
		"[{type: outer, n: 1.5}]":          `units is "1.5", but must be a whole number`,
		"[{type: tower, init: zeros}]":     "a block takes no init",
		"[towr]":                           `(did you mean "tower"?)`,
	} {
		_, err := outline(head + layers)
		testenv.WantError(t, err, "net.yaml:7: layer ", want)
	}
}

func TestBadFiles(t *testing.T) {
	const head, net = "inputs: {x: [4]}\nlayers:\n", "inputs: {x: [4]}\nlayers: [relu]\n"
	for text, want := range map[string]string{
		"":                               "net.yaml:1: the file is empty",
		"\x00\x01\x02\x00":               "net.yaml: not a text file",
		"```yaml":                        "net.yaml:1: not valid YAML at \"```yaml\"",
		"- a":                            "net.yaml:1: the file is a list, but must be a mapping",
		"inputs: {x: [4]}":               "net.yaml:1: layers is required",
		head:                             "net.yaml:2: layers must be a list",
		head + "- {type: Linear}":        `unknown type "Linear" (did you mean "dense"?)`,
		head + "- {name: a, type: rleu}": `net.yaml:3: layer "a": unknown type "rleu" (did you mean "relu"?)`,
		head + "- name: a\n  type: dense\n  unit: 3":                       `net.yaml:5: layer "a" (dense): unknown key "unit" (did you mean "units"?)`,
		head + "- {type: dense, units:3}":                                  "put a space after the colon",
		head + "- {type: dense}":                                           "net.yaml:3: layer 1 (dense): units is required",
		head + "- {type: dense, units: 3.7}":                               `units is "3.7", but must be a whole number`,
		head + "- {type: dense, units: 1e30}":                              "must be a whole number",
		head + "- {type: dense, units: }":                                  "units is empty",
		head + "- {type: dense, units: 0}":                                 "units is 0, but must be at least 1",
		head + "- {type: dense, units: 1, bias: 2}":                        "must be true or false",
		head + "- {type: dense, units: 1, init: xaver}":                    `(did you mean "xavier"?)`,
		head + "- {type: dense, units: 1, init: {type: normal, low: 1}}":   "normal takes no low",
		head + "- {type: dropout, rate: .nan}":                             "rate is NaN",
		head + "- {type: relu, from: []}":                                  "from is an empty list",
		head + "- {units: 3}":                                              "net.yaml:3: layer 1 has no type",
		head + "- type: relu\n  type: tanh":                                `net.yaml:4: key "type" is given twice, first on line 3`,
		head + "- {type: relu\n- {type: tanh}":                             "from line 3",
		head + "- {name: a, type: relu, from: b}\n- {name: b, type: tanh}": `net.yaml:3: layer "a" (relu): it is part of a cycle: a reads b reads a`,
		"inputs: {x: {shape: [4], dtype: int8}}\nlayers: [relu]":           `net.yaml:1: input "x": dtype: unknown dtype "int8"`,
		"inputs: {x: [0]}\nlayers: [relu]":                                 `net.yaml:1: input "x": shape [0]`,
		net + "output: x":                                                  `net.yaml:3: unknown key "output" (did you mean "outputs"?)`,
		net + "outputs: [rellu]":                                           `net.yaml:3: the outputs name "rellu", which is no input or layer (did you mean "relu"?)`,
		net + "version: 2\nnew: 1":                                         "net.yaml:3: the file has version 2",
		net + "neurons: absent.py":                                         "net.yaml:3: neurons: open absent.py",
		net + "---\n" + net:                                                "a second YAML document",
		net + "solver:\n  lr: 0,01":                                        `net.yaml:4: solver: lr is "0,01", but must be a number`,
		net + "solver:\n  batch: 0":                                        "net.yaml:4: solver: batch is 0",
		net + "solver:\n  lr: 1\n  policy: {type: exp, gamma: -1}":         "net.yaml:5: solver: policy.gamma is -1",
		net + "data:\n  train: {z: z.npy}":                                 `net.yaml:4: data: "z" is no input`,
		net + "data:\n  train: {x: {scale: 2}}":                            `net.yaml:4: data: input "x" needs a file`,
		net + "data:\n  train: {x: {file: f, scael: 2}}":                   `net.yaml:4: data: train: unknown key "scael" (did you mean "scale"?)`,
		net + "blocks: {relu: [tanh]}":                                     "a name that no layer type has",
		head + "- a\nblocks: {a: [b], b: [a]}":                             `block "a" uses itself`,
		net + "solver:\n    policy:\n\ttype: fixed":                        "net.yaml:5: the meaning depends on the width of a tab",
	} {
		_, err := outline(text)
		testenv.WantError(t, err, want)
	}
}

func TestLimits(t *testing.T) {
	aliases, blocks := "a0: &a0 [x, x]\n", "inputs: {x: [1]}\nlayers: [{type: b40, v: 1}]\nblocks:\n  b0: {args: {v: 0}, layers: [relu]}\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		blocks += fmt.Sprintf("  b%d: {args: {v: 0}, layers: [{type: b%d, v: [$v, $v]}]}\n", i+1, i)
	}
	for text, want := range map[string]string{
		aliases:      "expand to more than the limit",
		blocks:       "expand to more than the limit",
		"a: &a [*a]": "an alias holds itself",
		strings.Repeat("[", 100) + strings.Repeat("]", 100):                        "nested deeper than the limit",
		strings.Repeat(" ", 4<<20+1):                                               "larger than the limit of 4194304 bytes",
		"inputs: {x: [1]}\nblocks: {b: [relu]}\nlayers: [{type: b, repeat: 1e15}]": "more than the limit",
	} {
		_, err := outline(text)
		testenv.WantError(t, err, "net.yaml:", want)
	}
}

func TestNeuronsAreBesideTheNet(t *testing.T) {
	dir := t.TempDir()
	path := testenv.Write(t, dir, "m/net.yaml", "neurons: n.py\ninputs: {x: [1]}\nlayers: [relu]")
	_, err := netfile.Read(path)
	testenv.WantError(t, err, "m/net.yaml:1: neurons: open ", "m/n.py")
	testenv.Write(t, dir, "m/n.py", "")
	if _, err := netfile.Read(path); err != nil {
		t.Error(err)
	}
}

func TestSchemaInDocsIsCurrent(t *testing.T) {
	path := filepath.Join(testenv.Root(t), "docs", "net.schema.json")
	if *update {
		testenv.Write(t, filepath.Dir(path), filepath.Base(path), netfile.Schema())
	}
	if !bytes.Equal([]byte(readText(t, path)), netfile.Schema()) {
		t.Error("docs/net.schema.json is out of date: run go test ./internal/frontend/netfile -update")
	}
}

func TestDocsListEveryLayerAndOption(t *testing.T) {
	docs := readText(t, filepath.Join(testenv.Root(t), "docs", "layers.md"))
	for _, name := range frontend.LayerTypes.Names() {
		var row string
		for line := range strings.Lines(docs) {
			if cells := strings.Split(line, "|"); len(cells) > 2 && strings.Contains(cells[1], "`"+name+"`") {
				row += line
			}
		}
		if row == "" {
			t.Errorf("docs/layers.md has no row for %s", name)
		}
		for _, f := range frontend.OptionsOf(frontend.LayerTypes.Type(name)) {
			if !strings.Contains(row, "`"+f.Key+"`") {
				t.Errorf("docs/layers.md lacks the option %s of %s", f.Key, name)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readText(f, samplePath))
	for _, name := range frontend.LayerTypes.Names() {
		layer := "type: " + name
		for _, field := range frontend.OptionsOf(frontend.LayerTypes.Type(name)) {
			if field.Required {
				layer += ", " + field.Key + ": 2"
			}
		}
		f.Add("inputs: {x: [2, 4]}\nlayers: [{" + layer + "}]")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") && strings.Contains(text, "/") || strings.Contains(text, "neurons") {
			t.Skip("it could name any file on the machine")
		}
		if _, err := outline(text); err != nil && (!strings.HasPrefix(err.Error(), "net.yaml:") || strings.Contains(err.Error(), "panicked")) {
			t.Errorf("the error is not a located one: %v", err)
		}
	})
}
