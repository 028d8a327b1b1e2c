package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// lattec runs a command line, and fails the test unless it exits with the code.
func lattec(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, notes bytes.Buffer
	if got := execute(t.Context(), args, &out, &notes); got != code {
		t.Fatalf("lattec %s: exit %d, want %d\n%s", strings.Join(args, " "), got, code, &notes)
	}
	return out.String(), notes.String()
}

func lattecJSON(t *testing.T, args ...string) (result object) {
	t.Helper()
	stdout, _ := lattec(t, 0, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), &result); err != nil {
		t.Fatalf("%v in %q", err, stdout)
	}
	return result
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	testenv.WantError(t, errors.New(text), parts...)
}

func wantPositive(t *testing.T, result object, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value, _ := result[key].(float64); !(value > 0) {
			t.Errorf("%s is %v", key, result[key])
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"":                                    "no command",
		"trian digits":                        "train",
		"train":                               "takes one model",
		"build digits --mode fit":             "infer, train",
		"build digits --backend tpu":          "cuda",
		"build digits --threads 0":            "from 1",
		"build digits --shape 1x2":            "NAME=1x3x224x224",
		"build digits --colour":               "unknown flag",
		"train digits --epoch 2":              `did you mean "--epochs"?`,
		"train digits --batch-size=2":         `did you mean "--batch"?`,
		"train digits -o w.caffemodel":        "end the name in .safetensors",
		"train digits -o w --checkpoint ./w":  "the same file",
		"convert model.onnx":                  "takes a Caffe prototxt",
		"eval digits --weights=":              "--weights is empty",
		"train digits --checkpoint-every=-1s": "negative",
		"bench gemm --shape 4x4x4 --dtype f64 --precision fp32": "cannot have",
		"bench gemm --shape 4x4":                                "MxNxK",
		"bench digits --dtype f64":                              "--precision",
		"train digits --ema 1":                                  "between 0 and 1",
		"build digits --torch":                                  "needs -o DIR",
		"train digits --resume":                                 "--checkpoint",
		"train digits --epochs 1 --steps 1":                     "not both",
		"run digits --input image=":                             "NAME=FILE",
		"bench digits --time -1s":                               "above zero",
		"completion":                                            "bash, zsh",
		"completion tcsh":                                       "tcsh",
		"build digits --context 5":                              "text model",
		"eval hf:owner/name":                                    "--text",
		"cache purge":                                           "purge",
	} {
		stdout, stderr := lattec(t, exitUsage, strings.Fields(line)...)
		if wantText(t, stderr, want, "--help"); stdout != "" {
			t.Errorf("%q printed %q", line, stdout)
		}
	}
}

func TestFailures(t *testing.T) {
	t.Chdir(t.TempDir())
	testenv.Write(t, ".", "typo.yaml", "inputs: {x: [2]}\nlayers:\n  - {type: rellu}\n")
	testenv.Write(t, ".", "net.txt", "")
	testenv.Write(t, ".", "one.yaml", "inputs: {x: [1]}\nlayers: [relu]\n")
	testenv.Write(t, ".", "x.csv", "1\n")
	testenv.Write(t, ".", "plain.yaml", "inputs: {x: [2]}\nlayers: [{type: relu}]\n")
	for line, want := range map[string]string{
		"build absent.yaml":                    "absent.yaml",
		"run absent":                           "absent: no such file or folder",
		"run one.yaml -i x.csv --mean 1,2":     "only one channel",
		"build net.txt":                        ".onnx",
		"build typo.yaml":                      "typo.yaml:3",
		"build plain.yaml --shape y=1x2":       `no input "y"`,
		"build plain.yaml --precision tf32":    "use fp32 or fp64",
		"build plain.yaml --weights typo.yaml": "typo.yaml",
		"train plain.yaml":                     "no loss layer",
		"eval plain.yaml":                      "no loss or accuracy layer",
		"run plain.yaml":                       `input "x" is needed`,
		"run plain.yaml --input x=absent.npy":  "absent.npy",
		"train digits --data-dir nowhere":      "nowhere/train.csv",
	} {
		_, stderr := lattec(t, exitFailure, strings.Fields(line)...)
		wantText(t, stderr, want)
	}
}

func TestPanicIsAnInternalError(t *testing.T) {
	defer func(saved []func(*cli) *cobra.Command) { commands = saved }(commands)
	commands = append(commands, func(*cli) *cobra.Command {
		return &cobra.Command{Use: "crash", Run: func(*cobra.Command, []string) { panic("broken") }}
	})
	_, stderr := lattec(t, exitFailure, "crash")
	wantText(t, stderr, "internal error: broken")
}

func TestBuildBenchAndCheck(t *testing.T) {
	net := testenv.Write(t, t.TempDir(), "net.yaml", `
inputs: {x: [-1], label: {shape: [], dtype: int64}}
layers:
  - {name: "a\"); */ größe", type: dense, units: 3}
  - {type: softmax_loss, from: ["a\"); */ größe", label]}`)
	stdout, _ := lattec(t, 0, "build", net, "--shape", "x=2x5")
	wantText(t, stdout, "batch 2", "größe", "2x3", "kernels", "memory")
	if built := lattecJSON(t, "build", net, "--shape", "x=2x5"); built["parameters"] != 18.0 || built["flops"] != 66.0 {
		t.Errorf("got %v", built)
	}
	timed := lattecJSON(t, "bench", net, "--shape", "x=2x5", "--mode", "train", "--profile", "--time", "1ms")
	wantPositive(t, timed, "median_ms", "gflops")
	wantText(t, fmt.Sprint(timed["profile"]), "größe", "schedule", "gb_per_second")
	if product := lattecJSON(t, "bench", "gemm", "--shape", "3x4x5", "--dtype", "f64", "--time", "1ms"); product["flops"] != 120.0 || product["precision"] != "fp64" {
		t.Errorf("got %v", product)
	}
	stdout, _ = lattec(t, 0, "check", net, "--shape", "x=2x5")
	wantText(t, stdout, "gradient of x", "finite differences", "reference evaluator")
}

func TestSmallCommands(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", filepath.Join(t.TempDir(), "cache"))
	for line, want := range map[string]string{
		"version": "lattec ", "devices": "threads", "schema": "$schema", "completion bash": "__start_lattec",
		"__complete build --mode ": "train", "__complete tune ": ":0\n", // The directive 0 offers files.
	} {
		stdout, _ := lattec(t, 0, strings.Split(line, " ")...)
		wantText(t, stdout, want)
	}
	lattec(t, 0, "build", testenv.Write(t, t.TempDir(), "net.yaml", "inputs: {x: [2]}\nlayers: [{type: relu}]"))
	_, stderr := lattec(t, 0, "cache", "clean", "cpus")
	wantText(t, stderr, `nothing of the kind "cpus" (did you mean "cpu"?)`)
	wantPositive(t, lattecJSON(t, "cache", "clean"), "entries", "bytes")
	if left := lattecJSON(t, "cache")["entries"]; left != 0.0 {
		t.Errorf("%v entries are left", left)
	}
}
