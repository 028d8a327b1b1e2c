package latte_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

// compilations reads a model's log.
type compilations struct {
	mu   sync.Mutex
	text strings.Builder
}

func (c *compilations) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(line)
}

func (c *compilations) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

func (c *compilations) option() latte.Option {
	return latte.WithLogger(slog.New(slog.NewTextHandler(c, nil)))
}
func (c *compilations) count() int { return strings.Count(c.String(), "msg=compiling ") }

func (c *compilations) want(t *testing.T, count int) {
	t.Helper()
	if c.count() != count {
		t.Errorf("%d compilations, want %d:\n%s", c.count(), count, c)
	}
}

// alongTime gives a softmax along an axis that varies, which is wrong if it takes in anything beyond the call's length.
const alongTime = "inputs: {x: [-1]}\nlayers: [{name: y, type: softmax}]"

// series returns a call of alongTime, and its result.
func series(items, length int) (inputs latte.Tensors, want []float64) {
	x := latte.Values[float32](rows(items * length)["x"])[:items*length]
	for row := range slices.Chunk(x, max(length, 1)) {
		sum := 0.0
		for _, v := range row {
			sum += math.Exp(float64(v))
		}
		for _, v := range row {
			want = append(want, math.Exp(float64(v))/sum)
		}
	}
	return latte.Tensors{"x": latte.NewTensor(x, items, length)}, want
}

func runSeries(t *testing.T, model *latte.Model, items, length int) {
	t.Helper()
	inputs, want := series(items, length)
	outputs, err := model.Run(t.Context(), inputs)
	ok(t, err)
	if near(t, fmt.Sprint(items, "x", length), outputs["y"].Floats(), want); !slices.Equal(outputs["y"].Shape(), []int{items, length}) {
		t.Errorf("%dx%d gives %v", items, length, outputs["y"])
	}
}

var seriesRanges = latte.WithRanges("x", latte.Range{Least: 1, Most: 3}, latte.Range{Least: 1, Most: 40})

func TestDeclaredRanges(t *testing.T) {
	test := func(t *testing.T, _ string, options []latte.Option) {
		log := &compilations{}
		model := closed(t, must(load(t, alongTime, options...).Compile(t.Context(), seriesRanges, latte.WithStrictShapes(), log.option())))
		must(model.Run(t.Context(), latte.Tensors{"x": latte.NewTensor(slices.Repeat([]float32{float32(math.NaN())}, 120), 3, 40)}))
		for _, size := range [][2]int{{2, 7}, {1, 1}, {3, 40}, {3, 17}} {
			runSeries(t, model, size[0], size[1])
		}
		for _, size := range [][2]int{{1, 41}, {4, 1}, {1, 0}} {
			inputs, _ := series(size[0], size[1])
			_, err := model.Run(t.Context(), inputs)
			if testenv.WantError(t, err, `"x"`, "1..3x1..40"); !errors.Is(err, latte.ErrBadInput) {
				t.Errorf("this is not ErrBadInput: %v", err)
			}
		}
		log.want(t, 1)
	}
	test(t, "c", nil)
	onGPUs(t, test)
}

func TestCallsOfAnySizeInARangeAllocateNothing(t *testing.T) {
	model := closed(t, must(load(t, alongTime).Compile(t.Context(), seriesRanges)))
	runSeries(t, model, 1, 1)
	var inputs, outputs []latte.Tensors
	for length := 1; length <= 40; length++ {
		in, _ := series(2, length)
		inputs, outputs = append(inputs, in), append(outputs, latte.Tensors{"y": latte.NewTensor(make([]float32, 2*length), 2, length)})
	}
	next := 0
	if allocations := testing.AllocsPerRun(39, func() { ok(t, model.RunInto(t.Context(), inputs[next], outputs[next])); next++ }); allocations != 0 {
		t.Errorf("%v allocations a call", allocations)
	}
	testenv.WantError(t, model.RunInto(t.Context(), inputs[4], outputs[6]), `output "y" is float32[2 5]`)
}

func TestRangesGrowFromTheCalls(t *testing.T) {
	log := &compilations{}
	model := closed(t, must(load(t, alongTime).Compile(t.Context(), log.option())))
	for _, length := range []int{12, 12, 40, 1, 512, 3, 12, 200} {
		runSeries(t, model, 1, length)
	}
	log.want(t, 2)
	for _, length := range []int{513, 2000, 9, 4096} {
		runSeries(t, model, 1, length)
	}
	log.want(t, 3)
}

func TestWhatTakesASizeForAConstantIsCompiledForEach(t *testing.T) {
	var built ensemble.Net
	built.Input("x", ir.F32, -1)
	built.Add("last", ensemble.LayerFunc(func(s *ensemble.Scope, in []*ir.Tensor) (*ir.Tensor, error) {
		x := in[0]
		return s.Map("last", []int{x.Dim(0)}, func(i []ir.Index) *ir.Expr { return x.At(i[0], ir.Fixed(x.Dim(1)-1)) }), nil
	}))
	var warnings []string
	net := closed(t, must(latte.New(&built, latte.WithWarnings(func(w string) { warnings = append(warnings, w) }), seriesRanges)))
	model := closed(t, must(net.Compile(t.Context())))
	for _, length := range []int{3, 5} {
		inputs, _ := series(1, length)
		near(t, "last", must(model.Run(t.Context(), inputs))["last"].Floats(), inputs["x"].Floats()[length-1:])
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], `layer "last"`) {
		t.Errorf("the warnings are %q", warnings)
	}
	_, err := net.WriteBundle(t.Context(), t.TempDir())
	testenv.WantError(t, err, "cannot take these ranges", `layer "last"`)
}

func TestInferenceNeedsNoLabelOfOpenLength(t *testing.T) {
	net := load(t, "inputs: {label: [-1], x: [-1]}\nlayers: [{name: y, type: relu, from: x}, {type: mse_loss, from: [y, label]}]")
	x := latte.NewTensor([]float32{-1, 2, 3}, 1, 3)
	var log compilations
	ranged := closed(t, must(net.Compile(t.Context(), log.option(), latte.WithRanges("x", latte.Range{Least: 1, Most: 2}, latte.Range{Least: 1, Most: 8}))))
	log.want(t, 1)
	for _, model := range []*latte.Model{ranged, closed(t, must(net.Compile(t.Context())))} {
		near(t, "y", must(model.Run(t.Context(), latte.Tensors{"x": x}))["y"].Floats(), []float64{0, 2, 3})
		_, err := model.Run(t.Context(), latte.Tensors{"label": x})
		if testenv.WantError(t, err, `"x"`, "given"); !errors.Is(err, latte.ErrBadInput) {
			t.Errorf("the call is not blamed for %v", err)
		}
	}
	near(t, "y, beside a label", must(ranged.Run(t.Context(), latte.Tensors{"x": x, "label": x}))["y"].Floats(), []float64{0, 2, 3})
	log.want(t, 1)
}

func TestBadRanges(t *testing.T) {
	net, span := load(t, classifier), func(least, most int) latte.Range { return latte.Range{Least: least, Most: most} }
	for want, options := range map[string][]latte.Option{
		`no input "X"`:                        {latte.WithRanges("X", span(1, 2), span(3, 3))},
		"5..2 is no range":                    {latte.WithRanges("x", span(5, 2), span(3, 3))},
		"cannot have the shape 1..2x4":        {latte.WithRanges("x", span(1, 2), span(4, 4))},
		`"batch" is 1..2 for one axis, but 4`: {latte.WithRanges("x", span(1, 2), span(3, 3)), latte.WithShape("label", 4)},
	} {
		_, err := net.Compile(t.Context(), options...)
		testenv.WantError(t, err, "net.yaml", want)
	}
}
