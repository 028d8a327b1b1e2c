package caffe_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/caffe"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

const header = `input: "x" input_shape { dim: [2, 4, 32, 32] }` + "\n"

// layer is one that reads x, on the second line of a net.
func layer(kind, rest string) string {
	return header + fmt.Sprintf(`layer { name: "y" type: %q bottom: "x" top: "y" %s }`, kind, rest) + "\n"
}

func read(t *testing.T, text string) (*caffe.Model, error) {
	return caffe.Read(testenv.Write(t, t.TempDir(), "net.prototxt", text), caffe.Options{})
}

func lower(file *netfile.File, err error) (*frontend.Graph, error) {
	if err != nil {
		return nil, err
	}
	source, err := ensemble.Source(file.Net)
	if err != nil {
		return nil, err
	}
	return source.Lower(frontend.Request{Float: ir.F32})
}

func lowerText(t *testing.T, text string) (*frontend.Graph, error) {
	model, err := read(t, text)
	if err != nil {
		return nil, err
	}
	return lower(model.File())
}

func TestOutputShapes(t *testing.T) {
	for text, want := range map[string][]int{
		layer("Pooling", "pooling_param { kernel_size: 1 stride: 2 }"):                   {1, 4, 17, 17},
		layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }"):                   {1, 4, 16, 16},
		layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }"): {1, 4, 15, 15},
		layer("Pooling", "pooling_param { kernel_h: 3 kernel_w: 5 }"):                    {1, 4, 30, 28},
		layer("Permute", "permute_param { order: [0, 2, 3, 1] }"):                        {1, 32, 32, 4},
		layer("InnerProduct", "inner_product_param { num_output: 3 axis: 2 }"):           {1, 4, 3},
		layer("Reshape", "reshape_param { shape { dim: [0, 2, -1, 0] } }"):               {1, 2, 64, 32},
		layer("Reshape", "reshape_param { shape { dim: [2, -1] } }"):                     {1, 4096},
		layer("Reshape", "reshape_param { axis: 2 shape { dim: [8, -1] } }"):             {1, 4, 8, 128},
	} {
		if got := must(lowerText(t, text))(t).Outputs[0].Tensor.Shape(); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", text, got, want)
		}
	}
}

func TestFillers(t *testing.T) {
	// The weight is [100, 4, 5, 5]: 100 inputs for each output, and 2500 outputs for each input.
	for filler, want := range map[string]struct{ mean, variance float64 }{
		``:                                      {0, 0},
		`value: 2`:                              {2, 0},
		`type: "uniform" min: 1 max: 4`:         {2.5, 0.75},
		`type: "gaussian" mean: 1 std: 0.1`:     {1, 0.01},
		`type: "gaussian" sparse: 50`:           {0, 0.5},
		`type: "xavier" std: 9`:                 {0, 1.0 / 100},
		`type: "xavier" variance_norm: AVERAGE`: {0, 1.0 / 1300},
		`type: "msra" variance_norm: FAN_OUT`:   {0, 2.0 / 2500},
		`type: "msra"`:                          {0, 2.0 / 100},
	} {
		g := must(lowerText(t, layer("Convolution", "convolution_param { num_output: 100 kernel_size: 5 weight_filler {"+filler+"} }")))(t)
		var mean, variance float64
		values := must(g.Params[0].Initial(0))(t).Floats()
		for _, v := range values {
			mean, variance = mean+v/float64(len(values)), variance+(v-want.mean)*(v-want.mean)/float64(len(values))
		}
		if math.Abs(mean-want.mean) > 0.05*math.Sqrt(want.variance)+1e-9 || math.Abs(variance-want.variance) > 0.1*want.variance {
			t.Errorf("{%s} has mean %v and variance %v, want %v", filler, mean, variance, want)
		}
	}
	g := must(lowerText(t, layer("Deconvolution", `convolution_param { num_output: 1 kernel_size: 4 weight_filler { type: "bilinear" } }`)))(t)
	if got, want := must(g.Params[0].Initial(0))(t).Floats()[16:22], []float64{1.0 / 16, 3.0 / 16, 3.0 / 16, 1.0 / 16, 3.0 / 16, 9.0 / 16}; !slices.Equal(got, want) {
		t.Errorf("a bilinear kernel starts %v, want %v", got, want)
	}
}

const staged = `
layer { name: "d" type: "ImageData" top: "data" top: "label" include { phase: TRAIN }
  transform_param { crop_size: 8 mirror: true scale: 0.5 mean_value: [10, 20, 30] } image_data_param { source: "a.txt" batch_size: 16 } }
layer { name: "d" type: "Data" top: "data" top: "label" include { phase: TEST stage: "first" } data_param { source: "b" batch_size: 1 } }
layer { name: "d" type: "Python" top: "data" top: "label" include { phase: TEST stage: "second" } }
layer { name: "data" type: "ReLU" bottom: "data" top: "data" }
layer { name: "null" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 2 weight_filler { type: "msra" } } }
layer { type: "Accuracy" bottom: "fc" bottom: "label" top: "top2" accuracy_param { top_k: 2 } include { min_level: 1 } }
layer { type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" }`

func TestSolverWithItsNet(t *testing.T) {
	dir := t.TempDir()
	testenv.Write(t, dir, "net.prototxt", staged)
	solver := testenv.Write(t, dir, "solver.prototxt", `net: "models/mine/net.prototxt" type: "Adam" base_lr: 1e-3 momentum: 0.9 iter_size: 2
clip_gradients: 10 max_iter: 50 lr_policy: "multistep" gamma: 0.1 stepvalue: 10 stepvalue: 20 snapshot: 5
test_state { stage: "first" level: 1 } test_state { stage: "second" }`)
	model := must(caffe.Read(solver, caffe.Options{Train: map[string]string{"data": "x.npy"}}))(t)
	const want = `# layer "d" on line 2: pictures are not mirrored or cropped at random
# data.train names Caffe's own databases, which lattec does not read: name other files for ["label"]
version: 1
inputs:
  data: [3, 8, 8]
  label: {shape: [], dtype: int64}
layers:
  - {name: data_2, type: relu, from: data}
  - {name: "null", type: dense, units: 2, init: {weight: {type: kaiming, fan: in}, bias: 0}}
  - {name: accuracy, type: accuracy, from: ["null", label], top_k: 2}
  - {name: softmaxwithloss, type: softmax_loss, from: ["null", label]}
outputs: [{name: fc, from: "null"}]
solver:
  type: adam
  lr: 0.001
  betas: [0.9, 0.999]
  eps: 1e-08
  clip_norm: 5
  batch: 32
  steps: 50
  policy: {type: multistep, gamma: 0.1, at: [10, 20]}
data:
  train:
    data: {file: x.npy, scale: 0.5, mean: [5, 10, 15]}
    label: {file: a.txt}
`
	if got := strings.ReplaceAll(string(must(model.YAML())(t)), "'null'", `"null"`); got != want {
		t.Errorf("the net.yaml is\n%s", got)
	}
}

func TestErrors(t *testing.T) {
	const product = "inner_product_param { num_output: 2 } "
	second := func(kind, rest string) string {
		return fmt.Sprintf(`layer { name: "z" type: %q top: "z" %s }`, kind, rest)
	}
	solver := func(fields string) string { return "net_param {" + layer("ReLU", "") + "}\n" + fields }
	for text, want := range map[string]string{
		"":                        "net.prototxt:1: the net has no layer",
		"leyer {}":                `net.prototxt:1: unknown or unsupported field "leyer" (did you mean "layer"?)`,
		`input: "x" input_dim: 1`: "needs one input_shape or four input_dim",
		"layers { layer {} }":     "upgrade_net_proto_text",
		layer("", ""):             `net.prototxt:2: layer "y": it has no type`,

		layer("Relu", "") + second("PriorBox", "") + second("PriorBox", ""): "not supported:\n" +
			`  "Relu" (did you mean "ReLU"?): 1 of them, first "y" on line 2` + "\n" + `  "PriorBox": 2 of them, first "z" on line 3`,
		layer("ReLU", "") + "layers { type: RELU }":                                 "mixes layer with the old",
		layer("ReLU", "") + second("ReLU", `bottom: "z"`):                           `:3: layer "z" (ReLU): bottom "z" is no input, and no top of an earlier layer`,
		layer("ReLU", `bottom: "x"`):                                                "it has 2 bottoms, but takes 1",
		layer("ReLU", "loss_weight: 1"):                                             "only on loss layers",
		layer("ReLU", "include {} exclude {}"):                                      "include or exclude rules, not both",
		layer("ReLU", "param {}"):                                                   "but only 0 parameters",
		layer("Convolution", "convolution_param { num_output: 2 }"):                 "convolution_param needs kernel_size",
		layer("Convolution", "convolution_param { num_output: 2 kernelsize: 1 }"):   `"kernelsize" in convolution_param (did you mean "kernel_size"?)`,
		layer("Convolution", "convolution_param { num_output: 2 kernel_size: 99 }"): `net.prototxt:2: layer "y" (conv): a window of [99 99]`,
		layer("Convolution", "convolution_param { num_output: 2 kernel_h: 1 }"):     "must be given together",
		layer("Pooling", "pooling_param { pool: STOCHASTIC }"):                      "STOCHASTIC pooling is not supported",
		layer("LRN", "lrn_param { local_size: 4 }"):                                 "must be odd",
		layer("Concat", "concat_param { axis: 0 }"):                                 "axis is 0, the batch's",
		layer("Reshape", "reshape_param { shape { dim: [8, -1] } }"):                "must keep the batch",
		layer("Permute", "permute_param { order: [1, 0] }"):                         "must start with the batch",
		layer("Slice", `top: "w" slice_param { slice_point: [1, 2] }`):              "2 tops need 1 slice points",
		layer("Slice", `top: "v" top: "w"`):                                         "cannot be cut into 3 equal parts",
		layer("PReLU", `prelu_param { filler { type: "ball" } }`):                   `filler type "ball" is not supported`,

		layer("InnerProduct", product+`param { name: "w" lr_mult: 1 }`) + second("InnerProduct", product+`bottom: "x" param { name: "w" lr_mult: 2 }`): "lr_mult 2 here, but 1",
		layer("ReLU", "include { phase: TRAIN }") + layer("TanH", "include { phase: TEST }")[len(header):] + second("ReLU", `bottom: "y"`):             "both phases must share",

		`base_lr: 1 net: "gone"`:                  `cannot find the net "gone"`,
		`base_lr: 1 net: "net.prototxt"`:          "is a solver, but",
		solver("max_iter: 1"):                     "has no base_lr",
		solver("base_lr: -1"):                     "net.prototxt:4: base_lr is -1",
		solver(`base_lr: 1 lr_policy: "step"`):    "stepsize is needed by the step policy",
		solver(`base_lr: 1 lr_policy: "plateau"`): `lr_policy "plateau" is unknown`,
		solver(`base_lr: 1 type: "LBFGS"`):        `type "lbfgs" is unknown`,
		solver("base_lr: 1 wieght_decay: 1"):      `did you mean "weight_decay"`,
	} {
		_, err := lowerText(t, text)
		testenv.WantError(t, err, want)
	}
}

// checkConversion demands that a model and its net.yaml lower to the same program, or both fail.
func checkConversion(t *testing.T, model *caffe.Model) error {
	text := must(model.YAML())(t)
	direct, err := lower(model.File())
	converted, convertedErr := lower(netfile.Parse("net.yaml", text))
	if (err == nil) != (convertedErr == nil) || err == nil && direct.Program.String() != converted.Program.String() {
		t.Errorf("the prototxt (%v) and its net.yaml (%v) differ:\n%s", err, convertedErr, text)
	}
	return err
}

func TestCaffesOwnNets(t *testing.T) {
	paths := must(filepath.Glob(testenv.Shared(t, "nets", "caffe") + "/*.prototxt"))(t)
	if len(paths) == 0 {
		t.Fatal("there are no nets")
	}
	for _, path := range paths {
		var o caffe.Options
		if strings.HasPrefix(filepath.Base(path), "lenet") {
			o.Shapes = map[string][]int{"data": {1, 1, 28, 28}}
		}
		must(0, checkConversion(t, must(caffe.Read(path, o))(t)))(t)
	}
}

func FuzzTranslate(f *testing.F) {
	f.Add(staged)
	for _, path := range must(filepath.Glob("testdata/*.prototxt"))(f) {
		f.Add(string(must(os.ReadFile(path))(f)))
	}
	f.Fuzz(func(t *testing.T, text string) {
		net, err := caffe.ParsePrototxt("f", text)
		if err != nil {
			return
		}
		var solver *caffe.Message
		if net.Has("net_param") {
			solver, net = net, net.Message("net_param")
		}
		if model, err := caffe.Translate(net, solver, caffe.Options{}); err == nil {
			_ = checkConversion(t, model)
		}
	})
}

func TestDocsListEveryLayerType(t *testing.T) {
	docs := string(must(os.ReadFile(filepath.Join(testenv.Root(t), "docs", "caffe.md")))(t))
	for _, name := range caffe.Types() {
		if !strings.Contains(docs, "`"+name+"`") {
			t.Errorf("docs/caffe.md lacks %s", name)
		}
	}
}
