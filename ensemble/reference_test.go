package ensemble_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

// reference is a line of the file that testdata/pytorch.py writes.
type reference struct {
	Layer, Net  string
	Training    bool
	Given, Want map[string]struct {
		Shape  []int
		Values []float64
	}
}

func references(t *testing.T) []reference {
	t.Helper()
	data, err := os.ReadFile("testdata/pytorch.jsonl")
	succeed(t, err)
	var all []reference
	for line := range bytes.Lines(data) {
		var r reference
		succeed(t, json.Unmarshal(line, &r))
		all = append(all, r)
	}
	return all
}

func TestLayersMatchPyTorch(t *testing.T) {
	for _, r := range references(t) {
		t.Run(r.Layer, func(t *testing.T) {
			l, given := lowerYAML(t, r.Net, frontend.Request{Float: ir.F64, Batch: 2, Training: r.Training}), feed{}
			for name, stored := range r.Given {
				given[name] = stored.Values
				if strings.HasPrefix(name, "y.") && !slices.Equal(l.parameter(name).Tensor.Shape(), stored.Shape) {
					t.Errorf("%s has shape %v, want %v", name, l.parameter(name).Tensor.Shape(), stored.Shape)
				}
			}
			results := map[string]*ir.Tensor{"y": l.Outputs[0].Tensor}
			for _, u := range l.Program.Updates {
				results[u.Target.Name()] = u.Value
			}
			if len(results) != len(r.Want) || len(l.Params)+len(l.Inputs) != len(given) {
				t.Fatalf("%d results and %d parameters do not match PyTorch's", len(results), len(l.Params))
			}
			for name, want := range r.Want {
				if !slices.Equal(results[name].Shape(), want.Shape) {
					t.Fatalf("%s has shape %v, want %v", name, results[name].Shape(), want.Shape)
				}
				wantNear(t, name, l.evaluate(results[name], given), want.Values, 1e-8)
			}
		})
	}
}

func TestWholeNetsMatchTheirCases(t *testing.T) {
	for _, group := range []string{"core", "layers"} {
		nets, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", group), "*", "net.yaml"))
		succeed(t, err)
		for _, path := range nets {
			t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { checkCaseFolder(t, filepath.Dir(path)) })
		}
	}
}

func checkCaseFolder(t *testing.T, dir string) {
	read := func(elem ...string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, filepath.Join(elem...)))
		succeed(t, err)
		return data
	}
	want, err := format.DecodeNPY(read("want", "y.npy"))
	succeed(t, err)
	weights, err := storage.DecodeSafetensors(read("weights.safetensors"))
	succeed(t, err)
	l, given := lowerYAML(t, string(read("net.yaml")), frontend.Request{Batch: want.Shape[0]}), feed{}
	for _, input := range l.Inputs {
		values, err := format.DecodeNPY(read("in", input.Name()+".npy"))
		succeed(t, err)
		given[input.Name()] = values.Floats()
	}
	for _, p := range l.Params {
		values, err := weights.Array(p.Tensor.Name())
		succeed(t, err)
		given[p.Tensor.Name()] = values.Floats()
	}
	wantNear(t, "y", l.output(given), want.Floats(), 1e-5)
}
