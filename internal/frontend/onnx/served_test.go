package onnx_test

import (
	"fmt"
	"log/slog"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/frontend/onnx"
	"github.com/latte/latte/internal/judge/testenv"
)

// This file serves models whose sizes vary, as a user's program does.

func succeed[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

// serve compiles a graph, and returns its log too.
func serve(t *testing.T, graph [][]byte, options ...latte.Option) (*latte.Net, *latte.Model, *strings.Builder) {
	log := &strings.Builder{}
	net := succeed(latte.Load(testenv.Write(t, t.TempDir(), "m.onnx", model(17, graph...)), options...))
	m := succeed(net.Compile(t.Context(), latte.WithLogger(slog.New(slog.NewTextHandler(log, nil)))))
	t.Cleanup(func() { _, _ = m.Close(), net.Close() })
	return net, m, log
}

func row32(values ...float32) latte.Tensor { return latte.NewTensor(values, len(values)) }

func wantTensor(t *testing.T, got latte.Tensor, want string) {
	t.Helper()
	if text := fmt.Sprint(got, got.Floats()); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

// decoding masks the past and the new values together, whose length is that of the mask.
var decoding = [][]byte{
	input("x", onnx.TypeFloat, -2), input("past", onnx.TypeFloat, -2), input("mask", onnx.TypeFloat, -2),
	node("all = Concat past x", intAttr("axis", 0)), node("y = Mul all mask"), outputs("y"),
}

func TestCheckTakesTheInferenceOfANetWithCounts(t *testing.T) {
	var warning string
	net, _, _ := serve(t, [][]byte{input("x", onnx.TypeFloat, 5), node("at = NonZero x"), node("y = Gather x at"), outputs("y")})
	findings := succeed(net.Check(t.Context(), latte.WithWarnings(func(message string) { warning = message })))
	if len(findings) != 1 || findings[0].Error != 0 || !strings.Contains(warning, "only inference") {
		t.Errorf("got %+v, and the warning %q", findings, warning)
	}
}

func TestAPastThatGrowsFromNothing(t *testing.T) {
	_, m, log := serve(t, decoding)
	past, mask := row32(), []float32{}
	for _, x := range [][]float32{{1, 2}, {3}, {4}, {5}} {
		for range x {
			mask = append(mask, 2)
		}
		past = succeed(m.Run(t.Context(), latte.Tensors{"x": row32(x...), "past": past, "mask": row32(mask...)}))["y"]
	}
	if wantTensor(t, past, "float32[5] [16 32 24 16 10]"); strings.Count(log.String(), "msg=compiled") != 3 {
		t.Errorf("want one compilation at the start, one for the prompt and one for the tokens:\n%s", log)
	}
	// What the general code does not take is still right.
	wantTensor(t, succeed(m.Run(t.Context(), latte.Tensors{"x": row32(1), "past": row32(2, 3), "mask": row32(5)}))["y"], "float32[3] [10 15 5]")
}

func TestABundleKeepsTheRangeOfASizeThatFollowsFromOthers(t *testing.T) {
	net, _, _ := serve(t, decoding, latte.WithRanges("x", latte.Range{Least: 0, Most: 2}),
		latte.WithRanges("past", latte.Range{Least: 0, Most: 3}), latte.WithRanges("mask", latte.Range{Least: 0, Most: 4}))
	dir := t.TempDir()
	succeed(net.WriteBundle(t.Context(), dir))
	m := succeed(bundle.Open(dir))
	defer func() { _ = m.Close() }()
	run := func(x, past, mask int) (bundle.Tensors, error) {
		all := []float32{1, 2, 3, 4, 5}
		return m.Run(t.Context(), latte.Tensors{"x": row32(all[:x]...), "past": row32(all[:past]...), "mask": row32(all[:mask]...)})
	}
	wantTensor(t, succeed(run(1, 3, 4))["y"], "float32[4] [1 4 9 4]")
	wantTensor(t, succeed(run(0, 0, 0))["y"], "float32[0] []")
	_, err := run(2, 3, 5)
	testenv.WantError(t, err, `"mask"`, "0..4")
	_, err = run(1, 1, 3)
	testenv.WantError(t, err, `"mask" has shape [3], but needs [2]`)
}

func TestOutputsOfACountedSize(t *testing.T) {
	graph := [][]byte{input("x", onnx.TypeFloat, -1), node("y = NonZero x"), outputs("y")}
	for _, most := range []int{4, 9} {
		net, m, log := serve(t, graph, latte.WithRanges("x", latte.Range{Least: 4, Most: most}))
		results := latte.Tensors{}
		for want, x := range map[string]latte.Tensor{
			"int64[1 2] [1 3]": row32(0, 7, 0, 7), "int64[1 0] []": row32(0, 0, 0, 0), "int64[1 4] [0 1 2 3]": row32(1, 1, 1, 1),
		} {
			if err := m.RunInto(t.Context(), latte.Tensors{"x": x}, results); err != nil {
				t.Fatal(err)
			}
			wantTensor(t, results["y"], want)
		}
		if strings.Count(log.String(), "msg=compiled") != 1 {
			t.Errorf("a value has made it compile:\n%s", log)
		}
		dir, scratch := t.TempDir(), t.TempDir()
		succeed(net.WriteBundle(t.Context(), dir))
		program, x := filepath.Join(scratch, "run"), filepath.Join(scratch, "x.npy")
		if err := format.WriteNPYFile(x, array.Of([]float32{5, 0, 0, 5}, 4)); err != nil {
			t.Fatal(err)
		}
		build := append(succeed(filepath.Glob(filepath.Join(dir, "*.c"))), filepath.Join(dir, "example", "main.c"), "-Wall", "-Wextra", "-o", program, "-lm", "-lpthread")
		printed := succeed(exec.Command(testenv.Tool(t, "cc"), build...).CombinedOutput())
		printed = append(printed, succeed(exec.Command(program, filepath.Join(dir, "weights.safetensors"), x).Output())...)
		if string(printed) != "y\n0 3 \n" {
			t.Errorf("C printed %q", printed)
		}
	}
}

// These all go wrong if they take the bound for the length, or see what a longer call has left.
func TestWhatDependsOnALengthUsesTheCalls(t *testing.T) {
	graph := [][]byte{
		input("x", onnx.TypeFloat, -2), node("h = Neg x"), ints("end", -1), ints("start", math.MinInt64), ints("axis", 0), ints("pads", 1, 2),
		node("mean = ReduceMean h"), node("d = Sub h mean"), node("squares = Mul d d"), node("variance = ReduceMean squares"),
		node("last = Gather h end"), node("reversed = Slice h end start axis end"), node("reflected = Pad h pads", stringAttr("mode", "reflect")),
		outputs("mean variance last reversed reflected"),
	}
	_, m, log := serve(t, graph, latte.WithRanges("x", latte.Range{Least: 3, Most: 40}), latte.WithStrictShapes())
	succeed(m.Run(t.Context(), latte.Tensors{"x": row32(slices.Repeat([]float32{float32(math.NaN())}, 40)...)}))
	got := succeed(m.Run(t.Context(), latte.Tensors{"x": row32(-1, -2, -4, -5)}))
	for name, want := range map[string]string{
		"mean": "float32[1] [3]", "variance": "float32[1] [2.5]", "last": "float32[1] [5]",
		"reversed": "float32[4] [5 4 2 1]", "reflected": "float32[7] [2 1 2 4 5 4 2]",
	} {
		wantTensor(t, got[name], want)
	}
	if strings.Count(log.String(), "msg=compiled") != 1 {
		t.Errorf("want one compilation:\n%s", log)
	}
}

func TestTheEndsOfARange(t *testing.T) {
	graph := [][]byte{input("x", onnx.TypeFloat, -2), node("h = Abs x"), node("total = ReduceSum h"), outputs("h total")}
	_, m, _ := serve(t, graph, latte.WithRanges("x", latte.Range{Least: 0, Most: 17}), latte.WithStrictShapes())
	x := slices.Repeat([]float32{-1}, 18)
	for _, n := range []int{17, 0, 1} {
		got := succeed(m.Run(t.Context(), latte.Tensors{"x": row32(x[:n]...)}))
		wantTensor(t, got["total"], fmt.Sprintf("float32[1] [%d]", n))
		wantTensor(t, got["h"], fmt.Sprintf("float32[%d] %v", n, slices.Repeat([]int{1}, n)))
	}
	_, err := m.Run(t.Context(), latte.Tensors{"x": row32(x...)})
	testenv.WantError(t, err, `"x"`, "0..17")
}
