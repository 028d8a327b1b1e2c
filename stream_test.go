package latte_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/tensor"
)

const streamedNeurons = `
class Gated(Neuron):
    def forward(self):
        z = sigmoid(self.gate)
        self.value = (1 - z) * self.last + z * self.input

class Mix(Neuron):
    weight = Param(like="last")

    def forward(self):
        self.value = tanh(self.fed + sum(self.weight[i] * self.last[i] for i in indices(self.last)))

class Taps(Neuron):
    weight = Param(like="inputs")

    def forward(self):
        self.value = sum(self.weight[i] * self.inputs[i] for i in indices(self.inputs))

class Decay(Neuron):
    def forward(self):
        self.value = sum(exp(0.1 * (s - self.t)) * self.k[s] * self.q for s in range(self.t + 1))

class Near(Neuron):
    def score(self, w):
        return -sum(abs(self.q[i] - self.k[w, i]) for i in range(8)) if self.t + w >= 4 else -inf

    def forward(self):
        top = max(self.score(w) for w in range(5))
        self.value = sum(exp(self.score(w) - top) * self.v[w] for w in range(5)) / sum(exp(self.score(w) - top) for w in range(5))
`

const causalAttention = "{name: y, type: attention, heads: 2, key_heads: 1, causal: true, rotary: true}"

// causalLayers holds nets from x, which has 8 values at each position, to y.
var causalLayers = map[string]string{
	"attention":   causalAttention,
	"window":      "{type: positions, count: 60}, {name: y, type: attention, heads: 2, causal: true, window: 5}",
	"lstm":        "{type: lstm, units: 6}, {name: y, type: gru, units: 8}",
	"convolution": `{name: y, type: ensemble, neuron: Taps, shape: {t: 23, o: 5}, connect: {inputs: "x[t-4:t+1:2, :]"}, share: {weight: [t]}}`,
	"gated": `{name: u, type: dense, units: 8, last_axis: true},
		{name: y, type: ensemble, neuron: Gated, shape: {t: 23, d: 8}, connect: {gate: "x[t, d]", input: "u[t-1, d]", last: "y[t-1, d]"}}`,
	"two back": `{name: h, type: ensemble, neuron: Mix, shape: {t: 23, o: 8}, connect: {fed: "x[t, o]", last: "y[t-2:t, :]"}, share: {weight: [t]}},
		{name: y, type: layer_norm}`,
	"own decay":  `{name: y, type: ensemble, neuron: Decay, shape: {t: 23, d: 8}, connect: {q: "x[t, d]", k: "x[:, d]"}}`,
	"own window": `{name: y, type: ensemble, neuron: Near, shape: {t: 23, e: 8}, connect: {q: "x[t, :]", k: "x[t-4:t+1, :]", v: "x[t-4:t+1, e]"}}`,
}

const streamLength = 23

func causalNet(t testing.TB, layers string, options ...latte.Option) *latte.Net {
	dir := t.TempDir()
	testenv.Write(t, dir, "neurons.py", streamedNeurons)
	yaml := fmt.Sprintf("neurons: neurons.py\ninputs: {x: [%d, 8]}\nlayers: [%s]\noutputs: [y]", streamLength, layers)
	return closed(t, must(latte.Load(testenv.Write(t, dir, "net.yaml", strings.ReplaceAll(yaml, "\t", " ")), options...)))
}

func sequence(seed uint64, items int) latte.Tensor {
	random, x := rand.New(rand.NewPCG(seed, 1)), make([]float32, items*streamLength*8)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	return latte.NewTensor(x, items, streamLength, 8)
}

// positions returns those of each item from first up to end.
func positions(x latte.Tensor, first, end int) latte.Tensor {
	shape, part := x.Shape(), []float32{}
	for item := range slices.Chunk(latte.Values[float32](x), shape[1]*shape[2]) {
		part = append(part, item[first*shape[2]:end*shape[2]]...)
	}
	return latte.NewTensor(part, shape[0], end-first, shape[2])
}

type feeder interface {
	Feed(ctx context.Context, inputs, outputs latte.Tensors) error
	Position() int
}

// follows feeds a stream the next positions of x, so many at a time, and expects those of y.
func follows(t *testing.T, s feeder, x, y latte.Tensor, counts ...int) {
	t.Helper()
	for _, count := range counts {
		first, outputs := s.Position(), latte.Tensors{}
		if err := s.Feed(t.Context(), latte.Tensors{"x": positions(x, first, first+count)}, outputs); err != nil {
			t.Error(err)
			return
		}
		near(t, fmt.Sprint(count, " from ", first), outputs["y"].Floats(), positions(y, first, first+count).Floats())
	}
}

func wholeRun(t *testing.T, net *latte.Net, x latte.Tensor) latte.Tensor {
	inputs := latte.Tensors{"x": x}
	return must(closed(t, must(net.Compile(t.Context(), latte.WithExample(inputs)))).Run(t.Context(), inputs))["y"]
}

var shortChunks = latte.WithStreams(latte.Streams{Chunk: 4})

func TestAStreamEqualsAWholeRun(t *testing.T) {
	for name, layers := range causalLayers {
		t.Run(name, func(t *testing.T) {
			x := sequence(1, 2)
			y := wholeRun(t, causalNet(t, layers), x)
			test := func(t *testing.T, _ string, options []latte.Option) {
				s := closed(t, closed(t, must(causalNet(t, layers, options...).Compile(t.Context(), shortChunks, latte.WithBatch(2)))).NewStream())
				nothing := latte.NewTensor(slices.Repeat([]float32{float32(math.NaN())}, x.Len()), x.Shape()...)
				ok(t, s.Feed(t.Context(), latte.Tensors{"x": nothing}, latte.Tensors{}))
				s.Reset()
				follows(t, s, x, y, 1, 1, 0, 3, 1, 9)
				clone := closed(t, must(s.Clone()))
				follows(t, s, x, y, 8)
				follows(t, clone, x, y, 2, 1, 5)
			}
			if test(t, "c", nil); name == "gated" || testenv.IsThorough() && (name == "attention" || name == "two back" || name == "window") {
				onGPUs(t, test)
			}
		})
	}
}

func TestFeedLastAndRewind(t *testing.T) {
	net, x := causalNet(t, causalAttention), sequence(1, 2)
	y := wholeRun(t, net, x)
	s, outputs := closed(t, must(net.Compile(t.Context(), shortChunks, latte.WithBatch(2)))).NewStream(), latte.Tensors{}
	for _, end := range []int{9, 15} {
		ok(t, s.FeedLast(t.Context(), latte.Tensors{"x": positions(x, s.Position(), end)}, outputs))
		near(t, "the last", outputs["y"].Floats(), positions(y, end-1, end).Floats())
	}
	ok(t, s.Feed(t.Context(), latte.Tensors{"x": positions(sequence(2, 2), 0, 5)}, latte.Tensors{}))
	testenv.WantError(t, s.Rewind(21), "20", "21")
	ok(t, s.Rewind(11))
	follows(t, s, x, y, 1, 11)
}

func TestAStateThatDoesNotGrow(t *testing.T) {
	for _, name := range []string{"lstm", "convolution", "own window"} {
		s := closed(t, must(causalNet(t, causalLayers[name]).Compile(t.Context(), shortChunks, latte.WithBatch(2)))).NewStream()
		inputs, outputs := latte.Tensors{"x": sequence(1, 2)}, latte.Tensors{}
		for s.Position() < 10_000 {
			ok(t, s.Feed(t.Context(), inputs, outputs))
		}
		testenv.WantError(t, s.Rewind(5), "does not keep every position")
	}
}

func TestStreamsInManyGoroutines(t *testing.T) {
	net := causalNet(t, causalAttention)
	model := closed(t, must(net.Compile(t.Context(), shortChunks, latte.WithBatch(2))))
	var all sync.WaitGroup
	for seed := range uint64(12) {
		x := sequence(seed, 2)
		y := must(model.Run(t.Context(), latte.Tensors{"x": x}))["y"]
		all.Go(func() {
			s := model.NewStream()
			follows(t, s, x, y, 5, 1, 1)
			cancelled, cancel := context.WithCancel(t.Context())
			if cancel(); !errors.Is(s.Feed(cancelled, latte.Tensors{"x": x}, latte.Tensors{}), context.Canceled) || s.Position() != 7 {
				t.Errorf("a cancelled feed leads to position %d", s.Position())
			}
			follows(t, s, x, y, 1, 15)
			ok(t, s.Close())
		})
	}
	all.Wait()
}

func TestASteadyFeedAllocatesNothing(t *testing.T) {
	s := closed(t, must(causalNet(t, causalAttention).Compile(t.Context(), shortChunks, latte.WithBatch(2)))).NewStream()
	for _, count := range []int{1, 7} {
		inputs, outputs := latte.Tensors{"x": positions(sequence(1, 2), 0, count)}, latte.Tensors{}
		if allocations := testing.AllocsPerRun(20, func() { ok(t, s.Feed(t.Context(), inputs, outputs)) }); allocations != 0 {
			t.Errorf("%v allocations a feed of %d", allocations, count)
		}
	}
}

func TestStreamErrors(t *testing.T) {
	for layers, words := range map[string][]string{
		"{name: y, type: attention, heads: 2}":                     {`"y"`, "looks ahead"},
		"{name: y, type: lstm, units: 4, bidirectional: true}":     {`"y"`, "looks ahead"},
		"{name: a, type: softmax, axis: 0}, {name: y, type: relu}": {`"a"`, "looks ahead"},
		"{name: y, type: lstm, units: 4, last: true}":              {`"y"`, "the length of the whole input"},
		"{name: y, type: dense, units: 4}":                         {`"y"`, "cannot be a stream"},
		`{name: y, type: ensemble, neuron: Taps, shape: {t: 23}, connect: {inputs: "x[t-1:t+2, :]"}, share: {weight: [t]}}`: {`"y"`, "looks ahead"},
	} {
		_, err := causalNet(t, layers).Compile(t.Context(), shortChunks)
		testenv.WantError(t, err, words...)
	}
	model := must(causalNet(t, causalLayers["window"]).Compile(t.Context(), shortChunks, latte.WithShape("x", 2, 23, 8), latte.WithStrictShapes()))
	s, inputs := model.NewStream(), latte.Tensors{"x": sequence(1, 2)}
	feed := func(inputs latte.Tensors) error { return s.Feed(t.Context(), inputs, latte.Tensors{}) }
	testenv.WantError(t, feed(latte.Tensors{"x": sequence(1, 3)}), `"x"`, "outside the range")
	ok(t, errors.Join(feed(inputs), feed(inputs)))
	testenv.WantError(t, feed(inputs), "46", "bound of 60")
	testenv.WantError(t, feed(latte.Tensors{"x": sequence(1, 3)}), `"x"`, "[3 23 8]")
	testenv.WantError(t, feed(latte.Tensors{"z": inputs["x"]}), `"x"`)
	ok(t, model.Close())
	if _, err := s.Clone(); !errors.Is(err, latte.ErrClosed) || !errors.Is(feed(inputs), latte.ErrClosed) {
		t.Errorf("a stream outlives its model: %v", err)
	}
	ok(t, s.Close())
}

const streamInC = `
#include "s.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    size_t packed = s_packed_bytes(), work = s_workspace_bytes(1), state = s_state_bytes();
    static char weights[S_WEIGHTS_BYTES] __attribute__((aligned(8)));
    static float x[23][8], y[23][8];
    void *workspace = malloc(work);
    s_model model;
    s_stream first, second;
    if (!fread(weights, sizeof weights, 1, fopen("weights.safetensors", "rb")) || !fread(x, sizeof x, 1, stdin)) return 1;
    if (s_init(&model, weights, sizeof weights, malloc(packed), packed, workspace, work)) return 2;
    if (s_open(&first, malloc(state), state) || s_open(&second, (char *)malloc(state + 4) + 4, state)) return 3;
    if (s_feed(&model, workspace, work, 1, &first, 5, 0, x[0], y[0]) != S_BAD_COUNT) return 4;
    if (s_feed(&model, workspace, work, 1, &first, 3, 0, x[0], y[0]) || s_copy(&second, &first)) return 5;
    if (s_feed(&model, workspace, work, 1, &first, 4, 1, x[3], y[6])) return 6;
    for (int t = 3; t < 23; t++)
        if (s_feed(&model, workspace, work, 1, t < 7 ? &second : &first, 1, 0, x[t], t == 6 ? y[22] : y[t])) return 7;
    return !fwrite(y, sizeof y, 1, stdout);
}
`

func TestABundleOfStreamsNeedsNoLength(t *testing.T) {
	dir, x := filepath.Join(t.TempDir(), "bundle"), sequence(1, 1)
	must(load(t, "inputs: {x: [-1, 8]}\nlayers: [{name: y, type: identity}]").WriteBundle(t.Context(), dir, shortChunks))
	model := closed(t, must(bundle.Open(dir)))
	follows(t, closed(t, model.NewStream()), x, x, 1, 9)
	_, err := model.Run(t.Context(), latte.Tensors{"x": x})
	testenv.WantError(t, err, "a stream of the bundle takes it")
	testenv.WantError(t, closed(t, model.NewStream()).Feed(t.Context(), latte.Tensors{"x": sequence(1, 2)}, latte.Tensors{}), "1xNx8")
}

func TestAQuantisedBundleStreams(t *testing.T) {
	testenv.Long(t)
	testenv.Unoptimised(t)
	net := causalNet(t, `{name: h, type: ensemble, neuron: Gated, shape: {t: 23, d: 16}, connect: {gate: "x[t, d % 8]", input: "x[t-1, 0]", last: "h[t-1, d]"}},
		{name: y, type: dense, units: 8, last_axis: true}`, latte.WithPrecision("int8"), latte.WithFloatLayers("h"))
	dir, x := filepath.Join(t.TempDir(), "s"), sequence(1, 1)
	must(net.WriteBundle(t.Context(), dir, shortChunks))
	model := closed(t, must(bundle.Open(dir)))
	follows(t, closed(t, model.NewStream()), x, must(model.Run(t.Context(), latte.Tensors{"x": x}))["y"], 1, 6)
}

func TestABundleStreams(t *testing.T) {
	net, dir, x := causalNet(t, "{type: gru, units: 8}, "+causalAttention), filepath.Join(t.TempDir(), "s"), sequence(1, 1)
	must(net.WriteBundle(t.Context(), dir, shortChunks, latte.WithPrefix("s")))
	model := closed(t, must(bundle.Open(dir)))
	y := must(model.Run(t.Context(), latte.Tensors{"x": x}))["y"]
	follows(t, closed(t, model.NewStream()), x, y, 1, 6, 16)

	testenv.Write(t, dir, "user.c", streamInC)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "cc -w *.c -lm -lpthread -o user && ./user")
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(x.Bytes()), t.Output()
	near(t, "from C", must(tensor.FromBytes(y.DType(), must(cmd.Output()), y.Shape()...)).Floats(), y.Floats())
}
