package ops_test

import (
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/frontend/ops"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// The tests of package ensemble compare the layers with PyTorch. These cover what only the importers use.

type bench struct {
	*ir.Builder
	t *testing.T
}

func newBench(t *testing.T) bench { return bench{ir.NewBuilder(&ir.Program{}, ir.F64), t} }

func tensor(values []float64, shape ...int) *ir.Tensor {
	return ir.NewConstant("given", ir.F64, array.Bytes(values), shape...)
}

// signal is one channel of one item.
func signal(values ...float64) *ir.Tensor { return tensor(values, 1, 1, len(values)) }

func (b bench) values(y *ir.Tensor, err error) []float64 {
	b.t.Helper()
	if err == nil {
		err = b.Program().Verify()
	}
	if err != nil {
		b.t.Fatal(err)
	}
	values, err := ir.NewEvaluator(b.Program(), func(*ir.Tensor) []float64 { return nil }).Values(y)
	if err != nil {
		b.t.Fatal(err)
	}
	return values
}

func (b bench) want(got []float64, want ...float64) {
	b.t.Helper()
	if !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) < 1e-9 }) {
		b.t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachSourceKeepsItsCeilRule(t *testing.T) {
	b := newBench(t)
	for rounding, want := range map[ops.Rounding]int{ops.Floor: 16, ops.Ceil: 16, ops.CeilCaffe: 17} {
		w := ops.Window{Kernel: []int{1}, Stride: []int{2}, Rounding: rounding}
		if got := len(b.values(ops.MaxPool(b.Builder, signal(make([]float64, 32)...), w))); got != want {
			t.Errorf("rounding %d gives %d outputs, want %d", rounding, got, want)
		}
	}
}

func TestDivisors(t *testing.T) {
	b, x := newBench(t), signal(6, 6, 6)
	w := ops.Window{Kernel: []int{3}, Stride: []int{2}, PadBefore: []int{1}, Rounding: ops.Ceil}
	b.want(b.values(ops.AvgPool(b.Builder, x, w, ops.CountInput)), 6, 6)
	b.want(b.values(ops.AvgPool(b.Builder, x, w, ops.CountPadded)), 4, 6)
	b.want(b.values(ops.AvgPool(b.Builder, x, w, ops.CountKernel)), 4, 4)
}

func TestPoolIndices(t *testing.T) {
	b, x, w := newBench(t), tensor([]float64{1, 9, 2, 3, 4, 5, 0, 0, 0, 7, 0, 8}, 1, 2, 2, 3), ops.Window{Kernel: []int{2}}
	b.want(b.values(ops.MaxPoolIndices(b.Builder, x, w, false)), 1, 1, 9, 11)
	b.want(b.values(ops.MaxPoolIndices(b.Builder, x, w, true)), 2, 2, 7, 11)
}

func TestUnequalPads(t *testing.T) {
	b, x, weight := newBench(t), signal(1, 2, 3), signal(1, 10)
	b.want(b.values(ops.Conv(b.Builder, x, weight, nil, ops.Window{PadAfter: []int{1}}, 1)), 21, 32, 3)
	b.want(b.values(ops.ConvTranspose(b.Builder, x, weight, nil, ops.Window{PadBefore: []int{1}, PadAfter: []int{-1}}, 1)), 12, 23, 30, 0)
	_, err := ops.Conv(b.Builder, x, weight, nil, ops.Window{Stride: []int{0}}, 1)
	testenv.WantError(t, err, "stride [0] is outside 1 to")
}

func TestVectorsAndReductions(t *testing.T) {
	b, matrix, vector := newBench(t), tensor([]float64{1, 2, 3, 4}, 2, 2), tensor([]float64{1, 10}, 2)
	b.want(b.values(ops.MatMul(b.Builder, matrix, vector)), 21, 43)
	b.want(b.values(ops.MatMul(b.Builder, vector, matrix)), 31, 42)
	b.want(b.values(ops.MatMul(b.Builder, vector, vector)), 101)
	b.want(b.values(ops.Reduce(b.Builder, ir.Product, matrix, []int{-2}, true)), 3, 8)
	b.want(b.values(ops.Mean(b.Builder, matrix, []int{1}, false)), 1.5, 3.5)
	b.want(b.values(ops.RMSNorm(b.Builder, tensor([]float64{1, -7}, 2), ops.Norm{Weight: vector}, 0)), 0.2, -14)
	b.want(b.values(ops.InstanceNorm(b.Builder, signal(1, 5), ops.Norm{})), -1, 1)
	_, err := ops.Reduce(b.Builder, ir.Sum, matrix, []int{1, -1}, false)
	testenv.WantError(t, err, "name one axis twice")
}

func TestResize(t *testing.T) {
	b, x := newBench(t), signal(0, 10, 20, 30)
	resize := func(size int, r ops.Resampling) []float64 {
		r.Shape = ir.Dims(1, 1, size)
		return b.values(ops.Resize(b.Builder, x, r))
	}
	b.want(resize(2, ops.Resampling{}), 0, 20)
	b.want(resize(2, ops.Resampling{Nearest: "round_prefer_ceil"}), 10, 30)
	b.want(resize(1, ops.Resampling{Mode: "linear", Coordinates: "pytorch_half_pixel"}), 0)
	b.want(resize(2, ops.Resampling{Mode: "linear", Antialias: true}), 6.25, 23.75)
	b.want(resize(2, ops.Resampling{Mode: "linear", Antialias: true, ExcludeOutside: true}), 50.0/7, 160.0/7)
	crop := ops.Resampling{Mode: "linear", Coordinates: "tf_crop_and_resize", Region: []float64{0, 0, 0.5, 1, 1, 1.5}, Extrapolation: -1}
	b.want(resize(3, crop), 15, 30, -1)
}

func TestUpscalingByWholeFactorsDoesNotGather(t *testing.T) {
	for _, mode := range []string{"nearest", "linear", "cubic"} {
		b := newBench(t)
		b.values(ops.Resize(b.Builder, signal(1, 2, 3, 4), ops.Resampling{Shape: ir.Dims(1, 1, 12), Mode: mode}))
		for _, read := range b.Program().Stages[0].Reads() {
			if read.DType() == ir.I64 {
				t.Errorf("%s reads its subscripts from %q", mode, read.Tensor().Name())
			}
		}
	}
}

func TestRecurrenceOptions(t *testing.T) {
	b, same := newBench(t), func(x *ir.Expr) *ir.Expr { return x }
	run := func(x *ir.Tensor, r ops.Recurrence) []float64 {
		r.Activations = []ops.Activation{same, same, same}
		states, err := ops.Recur(b.Builder, x, r)
		return append(b.values(states.Sequence, err), b.values(states.Hidden, err)...)
	}
	column := func(values ...float64) *ir.Tensor { return tensor(values, len(values), 1) }
	steps, one := tensor([]float64{1, 2, 3}, 3, 1, 1), tensor([]float64{1}, 1, 1, 1)
	rnn := ops.Recurrence{InputWeight: column(1), HiddenWeight: column(10), InitialHidden: column(5), Lengths: tensor([]float64{2}, 1)}
	b.want(run(steps, rnn), 51, 512, 0, 512)
	rnn.Reverse = true
	b.want(run(steps, rnn), 521, 52, 0, 521)
	rnn.Clip = 60
	b.want(run(steps, rnn), 60, 52, 0, 60)

	// i = 1 + 2*1, f = 3 + 2*100, g = 4, c = 203*2 + 3*4 and o = 2 + 418*10.
	lstm := ops.Recurrence{
		Cell: ops.LSTM, Order: []int{0, 2, 3, 1}, InputWeight: column(1, 2, 3, 4), HiddenWeight: column(0, 0, 0, 0),
		InitialCell: column(2), Peepholes: tensor([]float64{1, 10, 100}, 3),
	}
	b.want(run(one, lstm), 4182*418, 4182*418)

	// z = 0.5 and r = 3. n is 3*2*10 + 1 with the reset first, and 3*(2*10 + 1) with it last.
	gru := ops.Recurrence{
		Cell: ops.GRU, Order: []int{1, 0, 2}, InputWeight: column(0.5, 3, 0), HiddenWeight: column(0, 0, 10),
		HiddenBias: tensor([]float64{0, 0, 1}, 3), InitialHidden: column(2),
	}
	b.want(run(one, gru), 31.5, 31.5)
	gru.LinearBeforeReset = true
	b.want(run(one, gru), 32.5, 32.5)
}
