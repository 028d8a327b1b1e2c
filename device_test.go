package latte_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/device/gpu"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
	"github.com/latte/latte/runtime"
)

// onGPUs gives a test each back end that has a device, with the options that choose it in float32.
func onGPUs(t *testing.T, test func(t *testing.T, backend string, options []latte.Option)) {
	t.Helper()
	for _, backend := range judge.Backends {
		t.Run(backend, func(t *testing.T) {
			judge.OpenDevice(t, backend, gpu.Options{})
			test(t, backend, []latte.Option{latte.WithBackend(backend), latte.WithPrecision("fp32")})
		})
	}
}

func TestTrainingMovesBetweenBackEnds(t *testing.T) {
	fit := func(t *testing.T, steps int, checkpoint string, options ...latte.Option) *latte.Trainer {
		tr := trainer(t, classifier, append(options, latte.WithTrainingData(rows(20)), latte.WithSteps(steps))...)
		if checkpoint != "" {
			ok(t, tr.Resume(checkpoint))
		}
		must(tr.Fit(t.Context()))
		return tr
	}
	want := params(fit(t, 12, ""))
	onGPUs(t, func(t *testing.T, _ string, options []latte.Option) {
		path := filepath.Join(t.TempDir(), "checkpoint.safetensors")
		fit(t, 3, "", latte.WithCheckpoints(path, 0))
		fit(t, 9, path, append(options, latte.WithCheckpoints(path, 0))...)
		near(t, "the weights", params(fit(t, 12, path)), want)
	})
}

func TestLargeBatchesThatAreCopiedAheadTrainAlike(t *testing.T) {
	testenv.Long(t)
	options := []latte.Option{latte.WithTrainingData(rows(5000)), latte.WithBatch(1000), latte.WithSteps(8)}
	host := trainer(t, classifier, options...)
	must(host.Fit(t.Context()))
	onGPUs(t, func(t *testing.T, _ string, gpu []latte.Option) {
		tr := trainer(t, classifier, slices.Concat(options, gpu)...)
		must(tr.Fit(t.Context()))
		near(t, "the weights", params(tr), params(host))
	})
}

func TestABatchOf65536(t *testing.T) {
	onGPUs(t, func(t *testing.T, _ string, options []latte.Option) {
		const items = 65536
		model, x := closed(t, must(load(t, classifier, options...).Compile(t.Context(), latte.WithBatch(items)))), rows(items)["x"]
		near(t, "y", must(model.Run(t.Context(), first(x, items)))["y"].Floats(), classify(trainer(t, classifier), x))
	})
}

func buffer(t *testing.T, device *runtime.Device, values latte.Tensor) *runtime.Buffer {
	b := closed(t, must(device.NewBuffer(values.DType(), values.Shape()...)))
	copy(must(b.Host(runtime.Write)).Bytes(), values.Bytes())
	return b
}

func TestBuffersStayOnTheDevice(t *testing.T) {
	onGPUs(t, func(t *testing.T, backend string, options []latte.Option) {
		device, x := must(runtime.OpenDevice(backend, 0)), rows(4)["x"]
		model := closed(t, must(load(t, classifier, options...).CompileOnDevice(t.Context(), latte.WithBatch(4))))
		inputs, outputs := latte.Buffers{"x": buffer(t, device, x)}, latte.Buffers{"y": closed(t, must(device.NewBuffer(ir.F32, 4, 2)))}
		if backend == "cuda" {
			inputs["x"] = must(device.Adopt(must(inputs["x"].Pointer(runtime.Read)), ir.F32, 4, 3))
		}
		for range 3 {
			ok(t, model.Run(t.Context(), inputs, outputs))
		}
		near(t, "y", must(outputs["y"].Host(runtime.Read)).Floats(), classify(trainer(t, classifier), x))
		if up, down := device.Copies(); up != 1 || down != 1 {
			t.Errorf("%d uploads and %d downloads, want one of each", up, down)
		}

		added := latte.Buffers{}
		ok(t, model.Run(t.Context(), inputs, added))
		near(t, "an added y", must(closed(t, added["y"]).Host(runtime.Read)).Floats(), must(outputs["y"].Host(runtime.Read)).Floats())

		testenv.WantError(t, model.Run(t.Context(), nil, outputs), `input "x" is needed`)
		testenv.WantError(t, model.Run(t.Context(), outputs, outputs), `"y"`)
		testenv.WantError(t, model.Run(t.Context(), inputs, inputs), `has no output "x"`)
		testenv.WantError(t, model.Run(t.Context(), latte.Buffers{"x": outputs["y"]}, outputs), `input "x"`, "[4 3]", "[4 2]")
		if ok(t, model.Close()); !errors.Is(model.Run(t.Context(), inputs, outputs), latte.ErrClosed) {
			t.Error("a closed model ran")
		}
	})
}

func TestAnIndexOnTheDeviceIsChecked(t *testing.T) {
	const lookUp = "inputs: {word: {shape: [], dtype: int64}}\nlayers: [{name: table, type: embedding, count: 5, units: 2}]"
	onGPUs(t, func(t *testing.T, backend string, options []latte.Option) {
		model := closed(t, must(load(t, lookUp, options...).CompileOnDevice(t.Context())))
		word := buffer(t, must(runtime.OpenDevice(backend, 0)), latte.NewTensor([]int64{7}, 1))
		must(word.Pointer(runtime.Read | runtime.Write))
		testenv.WantError(t, model.Run(t.Context(), latte.Buffers{"word": word}, latte.Buffers{}), `"table"`, "7 is out of range")
	})
}

func TestANamedBackEndFailsWhereAutoFallsBack(t *testing.T) {
	var warnings []string
	net := load(t, classifier, latte.WithDevice(999), latte.WithWarnings(func(w string) { warnings = append(warnings, w) }))
	for _, backend := range judge.Backends {
		if _, err := net.Compile(t.Context(), latte.WithBackend(backend)); err == nil {
			t.Errorf("%s has a device 999", backend)
		}
	}
	closed(t, must(net.Compile(t.Context(), latte.WithBackend("auto"))))
	if said := strings.Join(warnings, "\n"); !strings.Contains(said, "not using cuda: ") || !strings.Contains(said, "not using opencl: ") {
		t.Errorf("the warnings were %q", warnings)
	}
	_, err := net.CompileOnDevice(t.Context())
	testenv.WantError(t, err, "needs the cuda or the opencl back end")
}

func TestEachBackEndListsADeviceOrAProblem(t *testing.T) {
	var backends []string
	for _, d := range latte.Devices(t.Context()) {
		if backends = append(backends, d.Backend); (d.Name == "" || d.Memory == 0) && d.Problem == "" {
			t.Errorf("%+v says too little", d)
		}
	}
	if want := []string{"cuda", "opencl", "c"}; !slices.Equal(slices.Compact(backends), want) {
		t.Errorf("got %v, want %v", backends, want)
	}
}
