package latte_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/judge/testenv"
)

func TestInspectFindsTheOpenSizes(t *testing.T) {
	net := load(t, "inputs: {x: [3, -1, -1]}\nlayers: [{name: c, type: conv, filters: 4, kernel: 3}, {name: y, type: avg_pool, global: true}]")
	o := must(net.Inspect())
	if got := fmt.Sprint(o.Operators, o.Weights); got != "map[avg_pool:1 conv:1] [{c.weight float32 [4 3 3 3] 432} {c.bias float32 [4] 16}]" {
		t.Error(got)
	}
	for name, want := range map[string]string{"y": "[-1 4 1 1]", "c": "[-1 4 -1 -1]"} {
		if got := must(net.Outputs(latte.WithOutputs(name))); len(got) != 1 || got[0].Name != name || fmt.Sprint(got[0].Shape) != want {
			t.Errorf("%s is %v, want %s", name, got, want)
		}
	}
	_, err := net.Outputs(latte.WithOutputs("C"))
	testenv.WantError(t, err, "net.yaml", `no output or layer "C"`, `did you mean "c"`)
}

func TestLoadFromAnFSAndCut(t *testing.T) {
	tr, dir, x := trainer(t, classifier), t.TempDir(), rows(1)["x"]
	ok(t, tr.Save(filepath.Join(dir, "w.safetensors")))
	testenv.Write(t, dir, "net.yaml", classifier)
	inMemory := fstest.MapFS{}
	for _, name := range []string{"w.safetensors", "net.yaml"} {
		inMemory[name] = &fstest.MapFile{Data: must(os.ReadFile(filepath.Join(dir, name)))}
	}
	for _, files := range []fs.FS{inMemory, os.DirFS(dir)} {
		net := closed(t, must(latte.LoadFS(files, "net.yaml", latte.WithWeightsFS(files, "w.safetensors"), latte.WithSeed(5))))
		outputs := must(closed(t, must(net.Compile(t.Context(), latte.WithOutputs("hidden")))).Run(t.Context(), latte.Tensors{"x": x}))
		if near(t, "hidden", outputs["hidden"].Floats(), dense(tr, "hidden", x.Floats())); len(outputs) != 1 {
			t.Errorf("the outputs are %v", outputs)
		}
		_, err := latte.LoadFS(files, "other.onnx")
		testenv.WantError(t, err, "other.onnx")
	}
}
