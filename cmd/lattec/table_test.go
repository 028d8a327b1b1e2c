package main

import (
	"archive/zip"
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestPenguinsExample(t *testing.T) {
	example := filepath.Join(testenv.Root(t), "examples", "penguins")
	weights, birds := filepath.Join(t.TempDir(), "w.safetensors"), filepath.Join(example, "birds.csv")
	_, stderr := lattec(t, 0, "train", example, "--data-dir", testenv.Shared(t, "tables"), "-o", weights)
	wantText(t, stderr, "11 of 344 rows lack a value")

	// From here on the names and the scaling can come only from the weights.
	stdout, _ := lattec(t, 0, "run", example, "--weights", weights, "--input", birds)
	wantText(t, stdout, "item 0  Adelie", "item 1  Chinstrap", "item 2  Gentoo")

	gap := testenv.Write(t, t.TempDir(), "gap.csv", strings.Replace(read(t, birds), "3950", "NA", 1))
	stdout, stderr = lattec(t, 0, "run", example, "--weights", weights, "--input", gap)
	wantText(t, stdout, "item 0  Adelie", "item 1  (none)", "item 2  Gentoo")
	wantText(t, stderr, "1 of 3 rows lack a value", "gap.csv:3")
}

func TestTrainingSparesItsSources(t *testing.T) {
	writeTable(t)
	for _, table := range []string{"fruit.csv", "melons.csv"} {
		_, stderr := lattec(t, exitFailure, "train", "net.yaml", "-o", table)
		wantText(t, stderr, "it holds the net's data")
		wantText(t, read(t, table), "grams")
	}
	_, stderr := lattec(t, exitFailure, "train", "net.yaml", "-o", testenv.Write(t, ".", "neurons.py", "# mine"))
	wantText(t, stderr, "a file of another kind")
}

func TestScalingFollowsTheWeights(t *testing.T) {
	t.Chdir(t.TempDir())
	writeNet := func(scaling string) {
		testenv.Write(t, ".", "net.yaml", `
inputs: {x: [1], y: [1]}
layers: [{name: seen, type: relu}, {type: dense, units: 1}, {name: loss, type: mse_loss, from: [seen, y]}]
outputs: [seen]
solver: {batch: 1}
data:
  train: {x: {file: t.csv, columns: x`+scaling+`}, y: {file: t.csv, columns: y}}
  test: {x: {file: t.csv, columns: x}, y: {file: t.csv, columns: y}}`)
	}
	testenv.Write(t, ".", "t.csv", "x,y\n30,14\n")
	wantScaled := func(model ...string) (warnings string) {
		t.Helper()
		stdout, _ := lattec(t, 0, append([]string{"eval", "--json"}, model...)...)
		wantText(t, stdout, `"loss":0,`)
		stdout, warnings = lattec(t, 0, append([]string{"run", "--input", "t.csv"}, model...)...)
		wantText(t, stdout, "  14\n")
		return warnings
	}
	writeNet(", scale: 0.5, mean: 1")
	wantScaled("net.yaml")
	lattec(t, 0, "train", "net.yaml", "-o", "w.safetensors")

	writeNet("")
	wantText(t, wantScaled("net.yaml", "--weights", "w.safetensors"), "the weights were trained with another")
	lattec(t, 0, "build", "net.yaml", "--weights", "w.safetensors", "-o", "bundle")
	wantScaled("bundle")
	stdout, _ := lattec(t, 0, "run", "bundle", "--input", "t.csv", "--scale", "2")
	wantText(t, stdout, "  60\n")
}

func TestRunFindsItsColumns(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		training, columns string
		tables            []string
	}{
		{"9,1,2\n", "", []string{"9,3,5\n", "3,5\n"}},
		{"9,1,2\n", ", columns: 2..3", []string{"9,3,5\n", "3,5\n"}},
		{"y,a,b\n9,1,2\n", ", columns: [2, 3]", []string{"b,y,a\n5,9,3\n", "a,b\n3,5\n", "3,5\n"}},
	} {
		testenv.Write(t, ".", "t.csv", c.training)
		testenv.Write(t, ".", "net.yaml", `
inputs: {x: [2], y: [1]}
layers: [{name: seen, type: relu}, {name: z, type: dense, units: 1}, {type: mse_loss, from: [z, y]}]
outputs: [seen]
solver: {batch: 1}
data: {train: {x: {file: t.csv`+c.columns+`}, y: {file: t.csv, columns: 1}}}`)
		lattec(t, 0, "train", "net.yaml", "-o", "w.safetensors")
		for _, table := range c.tables {
			stdout, _ := lattec(t, 0, "run", "net.yaml", "--weights", "w.safetensors", "--input", testenv.Write(t, ".", "in.csv", table))
			wantText(t, stdout, "  3 5\n")
		}
	}
}

func TestRunReadsTheArrayThatTheNetNames(t *testing.T) {
	t.Chdir(t.TempDir())
	var archive bytes.Buffer
	members := zip.NewWriter(&archive)
	for name, values := range map[string][]float32{"rows.npy": {3, -4}, "others.npy": {5, 6}} {
		member, err := members.Create(name)
		if err == nil {
			err = format.WriteNPYFile(name, array.Of(values, 1, 2))
		}
		if err == nil {
			_, err = member.Write([]byte(read(t, name)))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := members.Close(); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, ".", "data.npz", archive.Bytes())
	testenv.Write(t, ".", "net.yaml", "inputs: {x: [2]}\nlayers: [relu]\ndata: {train: {x: {file: data.npz, key: rows}}}")
	stdout, _ := lattec(t, 0, "run", "net.yaml", "--input", "data.npz")
	wantText(t, stdout, "  3 0\n")
}
