package latte_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/bundle"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func first(x latte.Tensor, n int) latte.Tensors {
	return latte.Tensors{"x": latte.NewTensor(latte.Values[float32](x)[:3*n], n, 3)}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestManyGoroutinesWithMixedBatches(t *testing.T) {
	tr := trainer(t, classifier)
	model, x := closed(t, must(tr.Model(t.Context()))), rows(100)["x"]
	want := classify(tr, x)
	serve := func(callsEach int) {
		var callers sync.WaitGroup
		for caller := range 64 {
			callers.Go(func() {
				for call := 0; call < callsEach && !t.Failed(); call++ {
					n := (caller+call*7)%100 + 1
					outputs, err := model.Run(t.Context(), first(x, n))
					if err != nil {
						t.Error(err)
						return
					}
					near(t, strconv.Itoa(n), outputs["y"].Floats(), want[:2*n])
				}
			})
		}
		callers.Wait()
	}
	serve(30)
	before := liveHeap()
	serve(1570)
	if grown := liveHeap() - before; grown > 500_000 {
		t.Errorf("100,000 calls grew the heap by %d bytes", grown)
	}
	if threads := pprof.Lookup("threadcreate").Count(); threads > 20+3*runtime.NumCPU() {
		t.Errorf("the process has made %d threads", threads)
	}
}

// Alone a call has every thread, and in a crowd only its own.
func TestManyGoroutinesGetTheBitsThatOneDoes(t *testing.T) {
	const long = "inputs: {x: [3000]}\nlayers: [{type: dense, units: 200}, {name: y, type: softmax}]"
	model := closed(t, must(load(t, long).Compile(t.Context(), latte.WithBatch(4), latte.WithThreads(4))))
	inputs := latte.Tensors{"x": latte.NewTensor(latte.Values[float32](rows(4000)["x"]), 4, 3000)}
	want := must(model.Run(t.Context(), inputs))["y"].Bytes()
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 10 {
				if !bytes.Equal(must(model.Run(t.Context(), inputs))["y"].Bytes(), want) {
					t.Error("a call among others gave other bits")
				}
			}
		})
	}
	callers.Wait()
}

func TestCloseDuringRun(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	tr, x := trainer(t, classifier), rows(20)["x"]
	want := classify(tr, x)
	for round := range 5 {
		model := must(tr.Model(t.Context()))
		var callers sync.WaitGroup
		for caller := range 64 {
			callers.Go(func() {
				for call := 0; ; call++ {
					if caller == 0 && call == round*10 {
						ok(t, model.Close())
					}
					n := 1 + (caller+call)%20
					outputs, err := model.Run(t.Context(), first(x, n))
					if err != nil {
						if !errors.Is(err, latte.ErrClosed) {
							t.Error(err)
						}
						return
					}
					near(t, "y", outputs["y"].Floats(), want[:2*n])
					runtime.Gosched()
				}
			})
		}
		callers.Wait()
		ok(t, model.Close())
	}
}

func TestSteadyCallAllocatesNothing(t *testing.T) {
	model := closed(t, must(load(t, classifier).Compile(t.Context())))
	for _, n := range []int{1, 21} {
		inputs, outputs := first(rows(n)["x"], n), latte.Tensors{}
		run := func() { ok(t, model.RunInto(t.Context(), inputs, outputs)) }
		run()
		if allocations := testing.AllocsPerRun(200, run); allocations != 0 {
			t.Errorf("batch %d: %v allocations a call", n, allocations)
		}
	}
}

// meanOfBatch gives every item the mean over the batch, so its batches must never be split.
func meanOfBatch(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
	x := in[0]
	return s.Reduce("mean", ir.Sum, x.Shape(), []int{x.Dim(0)}, func(_, k []ir.Index) *ir.Expr {
		return x.At(k[0]).Div(ir.Num(float64(x.Dim(0))))
	}), nil
}

func TestDependentItemsAreNotSplit(t *testing.T) {
	var built ensemble.Net
	built.Input("x", ir.F32)
	built.Add("y", ensemble.LayerFunc(meanOfBatch))
	model := closed(t, must(closed(t, must(latte.New(&built))).Compile(t.Context())))
	outputs := must(model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor([]float32{1, 2, 3, 4, 10}, 5)}))
	near(t, "mean", outputs["y"].Floats(), []float64{4, 4, 4, 4, 4})
}

func TestLoadRunAndCloseDoesNotGrow(t *testing.T) {
	path, inputs := testenv.Write(t, t.TempDir(), "net.yaml", "inputs: {x: [3]}\nlayers: [{type: dense, units: 2}]"), first(rows(1)["x"], 1)
	usage := func(cycles int) (mappings, files, goroutines int) {
		for range cycles {
			net := must(latte.Load(path))
			model := must(net.Compile(t.Context()))
			ok(t, net.Close()) // The model outlives it.
			must(model.Run(t.Context(), inputs))
			ok(t, model.Close())
		}
		maps, _ := os.ReadFile("/proc/self/maps")
		open, _ := os.ReadDir("/dev/fd")
		return strings.Count(string(maps), "\n"), len(open), runtime.NumGoroutine()
	}
	mappings, files, goroutines := usage(20)
	if m, f, g := usage(1000); m > mappings+40 || f > files+4 || g > goroutines+4 {
		t.Errorf("mappings, files and goroutines went from %d, %d, %d to %d, %d, %d", mappings, files, goroutines, m, f, g)
	}
}

func TestBadCalls(t *testing.T) {
	net := load(t, classifier)
	model, x := closed(t, must(net.Compile(t.Context()))), first(rows(1)["x"], 1)
	blamed := func(err error) error {
		if err != nil && !errors.Is(err, latte.ErrBadInput) {
			t.Errorf("this is not ErrBadInput: %v", err)
		}
		return err
	}
	run := func(inputs latte.Tensors) error { _, err := model.Run(t.Context(), inputs); return blamed(err) }
	testenv.WantError(t, run(nil), `input "x" is needed`)
	testenv.WantError(t, run(latte.Tensors{"label": rows(1)["label"]}), `input "x" is needed`)
	testenv.WantError(t, run(latte.Tensors{"X": x["x"]}), `no input "X"`, `did you mean "x"`)
	testenv.WantError(t, run(latte.Tensors{"x": latte.NewTensor(make([]float32, 4), 1, 4)}), `"x"`, "[1 4]")
	testenv.WantError(t, run(latte.Tensors{"x": {}}), `"x"`)
	testenv.WantError(t, blamed(model.RunInto(t.Context(), x, latte.Tensors{"y": x["x"]})), `output "y" is float32[1 2]`)
	testenv.WantError(t, blamed(model.RunInto(t.Context(), x, latte.Tensors{"Y": x["x"]})), `no output "Y"`, `["y"]`)
	inPlace := latte.Tensors{"y": latte.NewTensor(latte.Values[float32](x["x"])[1:], 1, 2)}
	testenv.WantError(t, blamed(model.RunInto(t.Context(), x, inPlace)), `output "y" shares memory with input "x"`)
	testenv.WantError(t, blamed(model.RunInto(t.Context(), x, nil)), "a map for the outputs")
	ok(t, run(latte.Tensors{"x": latte.NewTensor([]float64{1, 2, 3}, 1, 3)}))

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, n := range []int{1, 9} {
		if _, err := model.Run(cancelled, first(rows(n)["x"], n)); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled call gave %v", err)
		}
	}
	ok(t, net.Close())
	if _, err := net.Compile(t.Context()); !errors.Is(err, latte.ErrClosed) {
		t.Errorf("compiling a closed net gave %v", err)
	}
}

func TestIndexOutOfRange(t *testing.T) {
	model := closed(t, must(load(t, `
inputs: {x: {shape: [2], dtype: int64}}
layers: [{name: table, type: embedding, count: 7, units: 2}]`).Compile(t.Context())))
	_, err := model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor([]int64{3, 7}, 1, 2)})
	testenv.WantError(t, err, `layer "table"`, " 7 is out of range", "0 to 6")
	_, err = model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor([]float32{3, 1.5}, 1, 2)})
	testenv.WantError(t, err, "cannot hold", "1.5")
}

func TestWeightsAreMatched(t *testing.T) {
	net, path := load(t, "inputs: {x: [3]}\nlayers: [{name: y, type: dense, units: 2}]"), filepath.Join(t.TempDir(), "w.safetensors")
	weight, bias := array.Of([]float64{1, 2, 3, 4, 5, 6}, 2, 3), array.Of([]float32{10, 20}, 2)
	var warnings string
	compile := func(with func(string) latte.Option, tensors map[string]array.Array) (*latte.Model, error) {
		warnings = ""
		ok(t, storage.WriteSafetensorsFile(path, tensors, nil))
		return net.Compile(t.Context(), with(path), latte.WithWarnings(func(w string) { warnings += w }))
	}
	model := closed(t, must(compile(latte.WithWeights, map[string]array.Array{"y.weight": weight, "y.bias": bias, "y.num_batches_tracked": bias})))
	testenv.WantError(t, errors.New(warnings), `no use for "y.num_batches_tracked"`)

	_, err := compile(latte.WithWeights, map[string]array.Array{"y.weight": weight, "y.biases": bias})
	testenv.WantError(t, err, path, `no weights for "y.bias"`, `did you mean "y.biases"`)
	_, err = compile(latte.WithWeights, map[string]array.Array{"net.y.weight": weight, "net.y.bias": bias})
	testenv.WantError(t, err, `no weights for "y.weight", "y.bias", but has "net.y.bias", "net.y.weight"`)
	_, err = compile(latte.WithWeights, map[string]array.Array{"y.weight": bias, "y.bias": bias})
	testenv.WantError(t, err, path, `"y.weight" has shape [2]`, "[2 3]")
	_, err = compile(latte.WithPartialWeights, map[string]array.Array{"other": bias})
	testenv.WantError(t, err, "none of the model's parameters")
	closed(t, must(compile(latte.WithPartialWeights, map[string]array.Array{"y.weight": weight})))
	testenv.WantError(t, errors.New(warnings), `"y.bias", so they are random`)

	// The file has been replaced meanwhile, and the model still has its own.
	outputs := must(model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor([]float32{1, 0, -2}, 1, 3)}))
	near(t, "y", outputs["y"].Floats(), []float64{5, 12})
}

func TestTooBigForMemory(t *testing.T) {
	net := load(t, "inputs: {x: [900000]}\nlayers: [{name: y, type: dense, units: 900000}, {type: mse_loss, from: [y, x]}]")
	_, err := net.Compile(t.Context())
	testenv.WantError(t, err, "net.yaml", "GB of memory")
	_, err = net.NewTrainer(t.Context())
	testenv.WantError(t, err, "net.yaml", "GB of memory")
}

// Weights of this size pass through memory only while they are packed.
func TestLargeWeightsFromEverySource(t *testing.T) {
	const wide = "inputs: {x: [300]}\nlayers: [{name: a, type: dense, units: 300}, {name: b, type: dense, units: 300}]"
	tr, dir, x := trainer(t, wide), t.TempDir(), latte.NewTensor(latte.Values[float32](rows(400)["x"]), 4, 300)
	want, plain, double := dense(tr, "b", dense(tr, "a", x.Floats())), filepath.Join(dir, "f32"), filepath.Join(dir, "f64")
	ok(t, tr.Save(plain))
	ok(t, trainer(t, wide, latte.WithWeights(plain), latte.WithPrecision("fp64")).Save(double))
	for _, path := range []string{"", plain, double} {
		model := closed(t, must(load(t, wide).Compile(t.Context(), latte.WithWeights(path), latte.WithBatch(4))))
		near(t, "weights "+path, must(model.Run(t.Context(), latte.Tensors{"x": x}))["b"].Floats(), want)
	}
}

func TestSlipsAreErrors(t *testing.T) {
	net := load(t, classifier)
	_, err := latte.New(nil)
	testenv.WantError(t, err, "nil")
	_, err = net.Build(t.Context(), latte.Mode(5))
	testenv.WantError(t, err, "Mode(5)")
	_, err = net.WriteBundle(t.Context(), "")
	testenv.WantError(t, err, "the name of a folder")
	if _, err = bundle.Open(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("opening no folder gave %v", err)
	}
	batch := rows(4)
	batch["X"] = batch["x"]
	_, err = trainer(t, classifier).Step(t.Context(), batch)
	testenv.WantError(t, err, `no input "X"`)
}
