package latte_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
)

// summing has a weight that is large enough to be copied only while it is packed, and a bias that is kept.
const summing = "inputs: {x: [256]}\nlayers: [{name: y, type: dense, units: 256}]"

type arrays = map[string]array.Array

func filled(value float32, shape ...int) array.Array {
	return array.Of(slices.Repeat([]float32{value}, array.Array{Shape: shape}.Len()), shape...)
}

func writeWeights(t *testing.T, dir, name string, weights arrays) string {
	path := filepath.Join(dir, name)
	ok(t, storage.WriteSafetensorsFile(path, weights, nil))
	return path
}

func ones(rows int) latte.Tensors {
	return latte.Tensors{"x": latte.NewTensor(slices.Repeat([]float32{1}, rows*256), rows, 256)}
}

func collect(warnings *[]string) latte.Option {
	return latte.WithWarnings(func(message string) { *warnings = append(*warnings, message) })
}

func TestSeveralFilesOfWeights(t *testing.T) {
	dir, net := t.TempDir(), load(t, summing)
	weight := writeWeights(t, dir, "a.safetensors", arrays{"y.weight": filled(1, 256, 256)})
	bias := writeWeights(t, dir, "b.safetensors", arrays{"y.bias": filled(2, 256)})
	other := writeWeights(t, dir, "c.safetensors", arrays{"y.bias": filled(3, 256)})
	wrapped := writeWeights(t, dir, "d.safetensors", arrays{"module.y.bias": filled(4, 256)})
	index := func(shard string) string {
		return testenv.Write(t, dir, filepath.Base(shard)+".index.json", `{"metadata": {"total_size": 1}, "weight_map": {"y.weight": "a.safetensors", "y.bias": "`+shard+`"}}`)
	}
	for _, c := range []struct {
		files   []string
		want    float64
		warning string
	}{
		{[]string{weight, bias}, 258, ""},
		{[]string{weight, wrapped}, 260, ""},
		{[]string{index("b.safetensors")}, 258, ""},
		{[]string{index("b.safetensors"), other}, 259, other + `: replaces the values that an earlier file has for "y.bias"`},
	} {
		var warnings []string
		model := closed(t, must(net.Compile(t.Context(), latte.WithWeights(c.files[0]), latte.WithMoreWeights(c.files[1:]...), collect(&warnings))))
		if got := must(model.Run(t.Context(), ones(1)))["y"].Floats()[0]; got != c.want || strings.Join(warnings, "\n") != c.warning {
			t.Errorf("%v: got %v and %q", c.files, got, warnings)
		}
	}
	for path, want := range map[string]string{
		index("absent"): `shard "absent"`, index("d.safetensors"): `it lacks "y.bias"`, index("../up"): "outside",
		testenv.Write(t, dir, "config.json", "{}"): "no weight_map", weight: `no weights for "y.bias"`,
	} {
		_, err := net.Compile(t.Context(), latte.WithWeights(path))
		testenv.WantError(t, err, path, want)
	}
}

var damages = map[string]func(path string) error{
	"cut short": func(path string) error { return os.Truncate(path, 0) },
	"overwritten": func(path string) error {
		content, err := os.ReadFile(path)
		clear(content[len(content)/8:])
		return errors.Join(err, os.WriteFile(path, content, 0))
	},
}

func TestWeightsThatChangeWhileServed(t *testing.T) {
	for name, damage := range damages {
		path := writeWeights(t, t.TempDir(), "w.safetensors", arrays{"y.weight": filled(1, 256, 256), "y.bias": filled(2, 256)})
		net, dir := load(t, summing, latte.WithWeights(path)), t.TempDir()
		must(net.WriteBundle(t.Context(), dir, latte.WithBatch(4)))
		model, bundled := closed(t, must(net.Compile(t.Context()))), closed(t, must(bundle.Open(dir)))
		must(bundled.Run(t.Context(), ones(1)))
		ok(t, errors.Join(damage(path), damage(filepath.Join(dir, "weights.safetensors"))))
		for _, rows := range []int{1, 4, 64, 1} {
			compiled, compiledErr := model.Run(t.Context(), ones(rows))
			stored, storedErr := bundled.Run(t.Context(), ones(rows))
			for i, err := range []error{compiledErr, storedErr} {
				if err == nil {
					near(t, name, []latte.Tensors{compiled, stored}[i]["y"].Floats(), slices.Repeat([]float64{258}, rows*256))
				} else if rows == 1 || !errors.Is(err, storage.ErrChanged) {
					t.Errorf("%s, %d rows: %v", name, rows, err)
				}
			}
		}
	}
}

func TestONNXFileThatChangesWhileServed(t *testing.T) {
	content := must(os.ReadFile(testenv.Shared(t, "reported", "weights_two_shards", "model.onnx")))
	for name, damage := range damages {
		path := testenv.Write(t, t.TempDir(), "model.onnx", content)
		net := closed(t, must(latte.Load(path)))
		model := closed(t, must(net.Compile(t.Context())))
		inputs := latte.Tensors{"x": must(net.ReadInput("x", testenv.Shared(t, "reported", "weights_two_shards", "in", "x.npy"), latte.Preparation{}))}
		before := must(model.Run(t.Context(), inputs))
		ok(t, damage(path))
		near(t, name, must(model.Run(t.Context(), inputs))["y"].Floats(), before["y"].Floats())
		_, err := net.Compile(t.Context())
		testenv.WantError(t, err, path, "changed")
	}
}

func TestSettingsBesideATieAreWarnedOf(t *testing.T) {
	const tied = "inputs: {x: [3]}\nlayers:\n  - {name: a, type: dense, units: 3, %s}\n  - {name: b, type: dense, units: 3, tie: {weight: a}, frozen: true}"
	for owner, want := range map[string]bool{"frozen: false": true, "frozen: true": false} {
		var warnings []string
		closed(t, must(load(t, strings.Replace(tied, "%s", owner, 1), collect(&warnings)).Compile(t.Context())))
		if got := strings.Contains(warnings[0], "net.yaml:4: layer \"b\": `frozen` has no effect on its weight, which is tied to a.weight"); got != want {
			t.Errorf("with %s: %q", owner, warnings)
		}
	}
}
