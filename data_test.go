package latte_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

const tableNet = `
inputs: {x: [1], kind: {shape: [], dtype: int64}}
layers: [{name: y, type: dense, units: 2}, {type: softmax_loss, from: [y, kind]}]
solver: {batch: 2}
data:
  train: {x: {file: t.csv, scale: 2, standardize: true}, kind: {file: t.csv, columns: kind}}
  test: {x: t.csv, kind: {file: t.csv, columns: kind}}
`

func TestFilesArePreparedAndTensorsAreNot(t *testing.T) {
	dir := t.TempDir()
	table := testenv.Write(t, dir, "t.csv", "mass,kind\n10,cat\n30,dog\n")
	first, second := filepath.Join(dir, "first.safetensors"), filepath.Join(dir, "second.safetensors")
	ok(t, trainer(t, tableNet, latte.WithDataDir(dir)).Save(first))

	net := load(t, tableNet, latte.WithDataDir(dir), latte.WithWeights(first))
	rows := latte.Tensors{"x": must(net.ReadInput("x", table, latte.Preparation{})), "kind": must(net.ReadInput("kind", table, latte.Preparation{}))}
	near(t, "the table", rows["x"].Floats(), []float64{-1, 1})
	fromFile, fromTensors := must(net.Evaluate(t.Context())), must(net.Evaluate(t.Context(), latte.WithTestData(rows)))
	near(t, "the loss", []float64{fromTensors.Loss}, []float64{fromFile.Loss})

	ok(t, closed(t, must(net.NewTrainer(t.Context(), latte.WithTrainingData(rows)))).Save(second))
	if got := must(net.Labels(latte.WithWeights(second)))["kind"]; !slices.Equal(got, []string{"cat", "dog"}) {
		t.Errorf("after training on tensors the labels are %q", got)
	}
}
