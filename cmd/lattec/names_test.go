package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestHostileNamesStayText(t *testing.T) {
	names := []string{`a"); */ #include`, "int", "../x", "größe", `%s\`}
	quoted := make([]any, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%q", name)
	}
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "x.csv", "1,0\n0,1\n")
	testenv.Write(t, ".", "net.yaml", fmt.Sprintf(`
inputs: {x: [2]}
layers:
  - {name: %[1]s, type: dense, units: 2}
  - {name: %[2]s, type: tanh}
  - {name: %[3]s, type: dense, units: 2}
  - {name: %[4]s, type: relu}
  - {name: %[5]s, type: mse_loss, from: [%[4]s, x]}
outputs: [%[1]s, %[2]s, %[3]s, %[4]s]
solver: {lr: 0.1, batch: 2, steps: 2}
data: {train: {x: x.csv}, test: {x: x.csv}}`, quoted...))

	lattecJSON(t, "train", "net.yaml", "-o", "w.safetensors")
	for _, layer := range []string{names[0], names[2]} {
		openArray(t, "w.safetensors", layer+".weight")
	}
	run := []string{"run", "net.yaml", "--weights", "w.safetensors", "--input", "x=x.csv"}
	printed := lattecJSON(t, run...)
	text, _ := json.Marshal(printed)
	for _, name := range names[:4] {
		key, _ := json.Marshal(name)
		wantText(t, string(text), string(key))
	}

	lattec(t, 0, append(run, "-o", "out")...)
	var written []string
	err := fs.WalkDir(os.DirFS("."), ".", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".npy" {
			written = append(written, filepath.Dir(path))
		}
		return err
	})
	if err != nil || !slices.Equal(written, slices.Repeat([]string{"out"}, 4)) {
		t.Errorf("the outputs went to %q (error: %v), want four in out", written, err)
	}
}
