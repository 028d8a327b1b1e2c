package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestDigitsFromInitToPicture(t *testing.T) {
	t.Chdir(t.TempDir())
	lattec(t, 0, "init")
	_, stderr := lattec(t, exitFailure, "init")
	wantText(t, stderr, "exists already")
	trained := lattecJSON(t, "train", "digits", "-o", "w.safetensors")
	wantPositive(t, trained, "loss", "steps", "seconds", "items_per_second")
	if accuracy, _ := trained["accuracy"].(float64); accuracy < 0.97 {
		t.Errorf("the accuracy is %v", accuracy)
	}
	if tested := lattecJSON(t, "eval", "digits", "--weights", "w.safetensors"); tested["accuracy"] != trained["accuracy"] {
		t.Errorf("eval gave %v, and train %v", tested, trained)
	}

	// One test row, as a table, a picture, an IDX file and a ready array, gives one answer.
	lines := strings.Split(read(t, "digits/test.csv"), "\n")
	cells, picture, ready := strings.Split(lines[1], ","), image.NewGray(image.Rect(0, 0, 8, 8)), array.New(ir.F32, 1, 1, 8, 8)
	for i := range picture.Pix {
		level, _ := strconv.Atoi(cells[i])
		picture.Pix[i] = uint8(level)
		ready.Set(i, float64(level)/16)
	}
	var encoded bytes.Buffer
	if err := errors.Join(png.Encode(&encoded, picture), format.WriteNPYFile("row.npy", ready)); err != nil {
		t.Fatal(err)
	}
	want, _ := lattec(t, 0, "run", "digits", "--weights", "w.safetensors", "--top", "1", "--input", "row.npy")
	wantText(t, want, "class "+cells[64])
	for name, content := range map[string]string{
		"row.csv": lines[0] + "\n" + lines[1], "row.png": encoded.String(), "row.idx": "\x00\x00\x08\x03\x00\x00\x00\x01\x00\x00\x00\x08\x00\x00\x00\x08" + string(picture.Pix),
	} {
		if got, _ := lattec(t, 0, "run", "digits", "--weights", "w.safetensors", "--top", "1", "--input", "image="+testenv.Write(t, ".", name, content)); got != want {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}

// writeTable writes a net that tells two kinds of fruit by a weight far from 0, and moves to its folder.
func writeTable(t *testing.T) {
	t.Chdir(t.TempDir())
	table := "kind,grams\n"
	for i := range 8 {
		table += fmt.Sprintf("melon,%d\napple,%d\n", 1100+i, 1000+i)
	}
	testenv.Write(t, ".", "fruit.csv", table)
	testenv.Write(t, ".", "melons.csv", "grams,kind\n1090,melon\n1110,melon\n")
	testenv.Write(t, ".", "net.yaml", `
inputs: {x: [-1], kind: {shape: [], dtype: int64}}
layers:
  - {name: y, type: dense, units: 2}
  - {type: softmax_loss, from: [y, kind]}
  - {type: accuracy, from: [y, kind]}
solver: {lr: 0.5, momentum: 0.5, batch: 4, epochs: 5}
data:
  train: {x: {file: fruit.csv, columns: grams, standardize: true}, kind: {file: fruit.csv, columns: kind}}
  test: {x: {file: melons.csv, columns: grams, standardize: true}, kind: {file: melons.csv, columns: kind}}`)
}

func TestLabelsAndScalingStayWithTheWeights(t *testing.T) {
	writeTable(t)
	lattec(t, 0, "train", "net.yaml", "-o", "w.safetensors", "--log", "log")
	if lines := strings.Split(read(t, "log/log.csv"), "\n"); len(lines) != 22 || !strings.HasSuffix(lines[20], ",1") {
		t.Errorf("the log is %q", lines)
	}
	wantText(t, read(t, "log/plot.svg"), "Accuracy")
	if err := os.Remove("fruit.csv"); err != nil {
		t.Fatal(err)
	}
	if tested := lattecJSON(t, "eval", "net.yaml", "--weights", "w.safetensors"); tested["accuracy"] != 1.0 {
		t.Errorf("got %v", tested)
	}
	if stdout, _ := lattec(t, 0, "run", "net.yaml", "--weights", "w.safetensors", "--input", "melons.csv"); strings.Count(stdout, "melon") != 2 {
		t.Errorf("got %q", stdout)
	}
	_, stderr := lattec(t, exitFailure, "run", "net.yaml", "--input", "melons.csv")
	wantText(t, stderr, "is standardized")
}

// interrupter cancels a command when it first reports a step.
type interrupter struct {
	bytes.Buffer
	cancel func()
}

func (i *interrupter) Write(text []byte) (int, error) {
	if bytes.HasPrefix(text, []byte("step ")) {
		i.cancel()
	}
	return i.Buffer.Write(text)
}

func TestInterruptAndResume(t *testing.T) {
	writeTable(t)
	lattec(t, 0, "train", "net.yaml", "-o", "straight.safetensors")
	ctx, cancel := context.WithCancel(t.Context())
	stderr := &interrupter{cancel: cancel}
	if code := execute(ctx, []string{"train", "net.yaml", "-o", "w.safetensors", "--resume"}, io.Discard, stderr); code != exitFailure {
		t.Errorf("exit %d", code)
	}
	wantText(t, stderr.String(), "no checkpoint", "stopped after step 1", "interrupted")
	lattec(t, 0, "train", "net.yaml", "-o", "w.safetensors", "--resume", "--steps", "7")
	lattec(t, 0, "train", "net.yaml", "-o", "w.safetensors", "--resume")
	if read(t, "w.safetensors") != read(t, "straight.safetensors") {
		t.Error("the resumed run ended with other weights")
	}
}

func TestTrainingLosesNoFile(t *testing.T) {
	writeTable(t)
	testenv.Write(t, ".", "w.safetensors", "good weights")
	for flags, want := range map[string]string{
		"-o w.safetensors --lr 1e39": "diverged", "-o w.safetensors --resume": "cannot resume",
		"-o net.yaml": "the model's own file", "-o absent/w.safetensors": "cannot write", "-o w.onnx": "imports 0 ONNX models",
	} {
		_, stderr := lattec(t, exitFailure, append([]string{"train", "net.yaml"}, strings.Fields(flags)...)...)
		wantText(t, stderr, want)
	}
	if files, _ := filepath.Glob("*"); len(files) != 4 || read(t, "w.safetensors") != "good weights" {
		t.Errorf("the folder now holds %q", files)
	}
}

func TestFineTunedONNX(t *testing.T) {
	model := testenv.Shared(t, "cases", "onnx", "mnist", "model.onnx")
	t.Chdir(t.TempDir())
	if err := errors.Join(format.WriteNPYFile("x.npy", array.Of(slices.Repeat([]float32{1}, 784), 1, 1, 28, 28)), format.WriteNPYFile("label.npy", array.Of([]int64{4}, 1))); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, ".", "net.yaml", fmt.Sprintf(`
inputs: {x: [1, 28, 28], label: {shape: [], dtype: int64}}
layers: [{name: y, type: import, file: %q}, {type: softmax_loss, from: [y, label]}]
solver: {lr: 0.01, batch: 1, steps: 20}
data: {train: {x: x.npy, label: label.npy}}`, model))
	lattec(t, 0, "train", "net.yaml", "-o", "tuned.onnx")
	for file, tuned := range map[string]bool{model: false, "tuned.onnx": true} {
		if stdout, _ := lattec(t, 0, "run", file, "--input", "x.npy", "--top", "1"); strings.Contains(stdout, "class 4") != tuned {
			t.Errorf("%s gave %q", file, stdout)
		}
	}
}
