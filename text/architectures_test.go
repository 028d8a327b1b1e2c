package text

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/engine"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// sentence is the text that record.py gives each model.
const sentence = "the cat sat on the mat, and the other cats didn't"

// modelCase has the last row that transformers gives for the sentence.
type modelCase struct {
	Name      string
	IDs, Last []float64
	// A language model also has its loss on the sentence, and the likeliest tokens after it.
	Loss   float64
	Greedy []int
}

func recordedModel(t *testing.T, name string) modelCase {
	cases := recorded[[]modelCase](t, "models.json")
	return cases[slices.IndexFunc(cases, func(c modelCase) bool { return c.Name == name })]
}

// wantRecorded has the reference evaluator run the net at path on the sentence.
func wantRecorded(t *testing.T, path string, c modelCase) *frontend.Graph {
	t.Helper()
	net, shapes := must(engine.Open(path, engine.OpenOptions{})), map[string][]int{}
	defer func() { succeed(t, net.Close()) }()
	for _, in := range net.Source.Inputs() {
		shapes[in.Name] = []int{1, len(c.IDs)}
	}
	g := must(net.Source.Lower(frontend.Request{Float: ir.F64, Shapes: shapes}))
	values := map[string][]float64{idsInput: c.IDs, maskInput: slices.Repeat([]float64{1}, len(c.IDs)), typesInput: make([]float64, len(c.IDs))}
	for _, p := range g.Params {
		values[p.Tensor.Name()] = must(p.Initial(0)).Floats()
	}
	got := must(ir.NewEvaluator(g.Program, func(t *ir.Tensor) []float64 {
		if t.Role() == ir.Input || t.Role() == ir.Param {
			return values[t.Name()]
		}
		return nil
	}).Values(g.Outputs[0].Tensor))
	wantClose(t, path, got[len(got)-len(c.Last):], c.Last, 2e-5)
	return g
}

func TestArchitecturesComputeWhatTransformersDoes(t *testing.T) {
	for _, c := range recorded[[]modelCase](t, "models.json") {
		wantRecorded(t, "testdata/"+c.Name, c)
	}
}

func TestImportTakesACheckpoint(t *testing.T) {
	net := func(keys string) string {
		return testenv.Write(t, t.TempDir(), "net.yaml", fmt.Sprintf(
			"inputs: {input_ids: {shape: [-1], dtype: int64}}\nblocks: {decoder: [relu]}\nlayers:\n  - {type: import, file: %q, %s}\n",
			must(filepath.Abs("testdata/qwen2")), keys))
	}
	g := wantRecorded(t, net("name: base, frozen: true"), recordedModel(t, "qwen2"))
	if p := g.Params[0]; p.Tensor.Name() != "base.words.weight" || p.Trained || !p.Stored {
		t.Errorf("the first parameter is %s: %+v", p.Tensor.Name(), p)
	}
	summary := must(must(latte.Load(net("name: base, output: words"))).Build(t.Context(), latte.Train, latte.WithShape(idsInput, 2, 3)))
	if summary.Parameters != 296*16 {
		t.Errorf("up to the embedding there are %d parameters", summary.Parameters)
	}
	for keys, want := range map[string]string{"name: a, output: pool": `no layer "pool"`, "frozen: true": "needs a name", "name: a, from: [input_ids, input_ids]": "is given 2"} {
		_, err := latte.Load(net(keys))
		testenv.WantError(t, err, "net.yaml:4", want)
	}
}

func TestImportTakesAConvertedModel(t *testing.T) {
	dir := t.TempDir()
	succeed(t, Convert(t.Context(), "testdata/qwen2", filepath.Join(dir, "own")))
	net := func(name, file string) string {
		return testenv.Write(t, dir, name, "inputs: {input_ids: {shape: [-1], dtype: int64}}\nlayers: [{name: base, type: import, file: "+file+"}]\n")
	}
	wantRecorded(t, net("net.yaml", "own"), recordedModel(t, "qwen2"))
	_, err := latte.Load(net("net.yaml", `"hf:owner/name"`))
	testenv.WantError(t, err, "lattec convert hf:owner/name")
	net("own/net.yaml", "own")
	_, err = latte.Load(net("net.yaml", "own"))
	testenv.WantError(t, err, "cannot import another")
}

func TestWhatWouldBeWrongIsRefusedByName(t *testing.T) {
	for config, want := range map[string]string{
		`"model_type": "mamba"`: `"mamba" is not supported`,
		`"model_type": "bert", "position_embedding_type": "relative_key"`:          `position_embedding_type is "relative_key"`,
		`"model_type": "bert", "hidden_act": "mish"`:                               `hidden_act is "mish"`,
		`"model_type": "bert", "hidden_size": "1}\nneurons: x.py"`:                 "hidden_size",
		`"model_type": "bert", "num_hidden_layers": 0`:                             "num_hidden_layers is 0",
		`"model_type": "gpt2", "scale_attn_by_inverse_layer_idx": true`:            "scale_attn_by_inverse_layer_idx",
		`"model_type": "gpt2", "architectures": ["GPT2ForSequenceClassification"]`: "architectures",
		`"model_type": "llama", "rope_scaling": {"type": "yarn"}`:                  `rope_scaling.type is "yarn"`,
		`"model_type": "llama", "head_dim": 96`:                                    "head_dim is 96",
		`"model_type": "llama", "quantization_config": {"bits": 4}`:                "quantization_config",
		`"model_type": "qwen2", "use_sliding_window": true`:                        "use_sliding_window",
	} {
		_, err := latte.Load(copyOf(t, "bert", map[string]string{"config.json": "{" + config + "}"}))
		testenv.WantError(t, err, "config.json", want)
	}
}

func TestWeightsThatDoNotFitAreNamed(t *testing.T) {
	config := string(must(os.ReadFile("testdata/llama/config.json")))
	for old, c := range map[string][2]string{
		`"num_hidden_layers": 2`:   {`"num_hidden_layers": 3`, `has no "layers.2.input_layernorm.weight"`},
		`"num_key_value_heads": 2`: {`"num_key_value_heads": 4`, "has shape [32 16], but config.json describes [48 16]"},
	} {
		err := Convert(t.Context(), copyOf(t, "llama", map[string]string{"config.json": strings.Replace(config, old, c[0], 1)}), t.TempDir())
		testenv.WantError(t, err, "model.safetensors", c[1])
	}
}

func FuzzConfig(f *testing.F) {
	for _, c := range recorded[[]modelCase](f, "models.json") {
		f.Add(must(os.ReadFile("testdata/" + c.Name + "/config.json")))
	}
	f.Fuzz(func(_ *testing.T, config []byte) {
		if c, err := netfile.DescribeCheckpoint(config); err == nil {
			_, _ = netfile.Parse(c.Path(), c.YAML)
		}
	})
}
