package ensemble_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func TestImport(t *testing.T) {
	read := func(pattern string) []byte {
		paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", "onnx", "mnist"), pattern))
		succeed(t, err)
		data, err := os.ReadFile(paths[0])
		succeed(t, err)
		return data
	}
	floats := func(pattern string) []float64 {
		values, err := format.DecodeNPY(read(pattern))
		succeed(t, err)
		return slices.Repeat(values.Floats(), 2)
	}
	net, model, dir := oneLayer("a: [1, 28, 28]", `import, file: m.onnx, frozen: "*er8*"`), read("model.onnx"), t.TempDir()
	testenv.Write(t, dir, "m.onnx", model)
	onDisk, err := netfile.Read(testenv.Write(t, dir, "net.yaml", net))
	succeed(t, err)
	embedded := &ensemble.Net{}
	embedded.Input("a", ir.F32, 1, 28, 28)
	embedded.Add("y", ensemble.Import{File: "d/m.onnx", FS: fstest.MapFS{"d/m.onnx": {Data: model}}}).Freeze("*er8*")
	for _, net := range []*ensemble.Net{onDisk.Net, embedded} {
		l, err := tryNet(t, net, frontend.Request{Batch: 2, Training: true})
		succeed(t, err)
		wantNear(t, "y", l.output(feed{"a": floats("in/*.npy")}), floats("want/*.npy"), 1e-4)
		for _, p := range l.Params {
			if p.Trained == strings.Contains(p.Tensor.Name(), "er8") || !p.Stored {
				t.Errorf("%s: trained is %v and stored is %v", p.Tensor.Name(), p.Trained, p.Stored)
			}
		}
	}
}
