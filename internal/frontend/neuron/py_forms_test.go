package neuron_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
)

// outline describes each reduction by its axes and the operation at the root of its body.
func (m *model) outline() []string {
	var lines []string
	for _, s := range m.stages(ir.Reduce) {
		lines = append(lines, fmt.Sprint(s.Reducer, ir.Extents(s.Axes), ir.Extents(s.Over), s.Body.Op()))
	}
	return lines
}

func TestLoopsBecomeReductions(t *testing.T) {
	for name, c := range map[string]struct{ body, want []string }{
		"a negated sum": {
			[]string{"for i in indices(self.long): self.value -= abs(self.long[i] - self.own)"}, []string{"sum [3 5] [20] abs"},
		},
		"nested loops": {
			[]string{"for r in range(3):", "  for c in range(4): self.value += self.grid[r, c] * self.own"}, []string{"sum [3 5] [3 4] *"},
		},
		"nested loops under if": {
			[]string{"for r in range(3):", "  if self.x[r] > 0:", "    for c in range(4): self.value += self.grid[r, c]"},
			[]string{"sum [3] [3 4] select"},
		},
		"softmax": {
			[]string{
				"top = self.x[0]", "for v in self.x: top = max(top, v)", "total = 0", "for v in self.x: total += exp(v - top)",
				"self.value = exp(self.own - top) / total",
			},
			[]string{"max [3] [5] read", "sum [3] [5] exp"},
		},
		"two accumulators, and a name used again": {
			[]string{"v, p = 0, 1", "for u in self.long:", "  if u > 0:", "    v = u * u", "    p *= v", "  self.value += u", "self.value += p"},
			[]string{"sum [3] [20] read", "product [3] [20] select"},
		},
		"a counter": {
			[]string{"k = 0", "for r, c in indices(self.grid):", "  self.value += self.long[k] * self.grid[r, c]", "  k += 1"},
			[]string{"sum [3] [3 4] *"},
		},
		"an earlier sum": {
			[]string{"s = sum(self.long)", "for v in self.x: self.value += s if v > 0 else 0"},
			[]string{"sum [3] [20] read", "sum [3] [5] select"},
		},
		"a maximum written with if": {
			[]string{"for v in self.long:", "  if v > self.value: self.value = v"}, []string{"max [3] [20] select"},
		},
		"an unused sum": {[]string{"s = sum(self.long)", "self.value = 0"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := build(t, forward(c.body...), "N", standard())
			if got := m.outline(); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if slices.ContainsFunc(m.Program.Stages, func(s *ir.Stage) bool { return s.Loop != nil }) {
				t.Error("a stage runs in a sequential loop")
			}
		})
	}
}

func TestALongRecurrenceIsNotUnrolled(t *testing.T) {
	m := build(t, forward("h = self.own", "for i in range(1000000): h = tanh(h + self.long[i % 20])", "self.value = h"), "N", standard())
	if stages := m.Program.Stages; len(stages) != 2 || stages[0].Loop == nil {
		t.Errorf("want a loop of one stage, and the result; got\n%v", m.Program)
	}
}

func TestTiesGoToTheFirstArgument(t *testing.T) {
	for update, winner := range map[string]int{
		"max(top, v)": 0, "min(top, v)": 0, "max(v, top)": 19, "min(v, top)": 19, "v if v > top else top": 0, "v if v <= top else top": 19,
	} {
		for initial, want := range map[string]int{"self.long[7]": map[int]int{0: 7, 19: 19}[winner], "self.long[0]": winner} {
			m := build(t, forward("top = "+initial, "for v in self.long: top = "+update, "self.value = top"), "N", standard())
			clear(m.values["long"])
			expected := make([]float64, 20)
			expected[want] = 5
			wantClose(t, update+" from "+initial, m.gradients()["long"][:20], expected, 0)
		}
	}
}

func TestTheBranchNotTakenGivesNoNaN(t *testing.T) {
	for _, body := range [][]string{
		{"self.value = sqrt(self.own) if self.own > 0 else 0"},
		{"if self.own > 0:", "  for v in self.long: self.value += v * sqrt(self.own)"},
		{"for v in self.long:", "  if v > 0: self.value += log(v)"},
		{"if self.own > 0:", "  for v in self.long: self.value = tanh(self.value) + v * sqrt(self.own)"},
	} {
		for name, gradient := range build(t, forward(body...), "N", standard()).gradients() {
			if slices.ContainsFunc(gradient, math.IsNaN) {
				t.Errorf("%q: the gradient of %s is %v", body, name, gradient)
			}
		}
	}
}

func TestWindows(t *testing.T) {
	for _, c := range []struct {
		to, border, value string
		want              []float64
	}{
		{"x[o-2]", "", "self.w", []float64{-9, -9, 1, 2, 3}},
		{"x[o-2]", "clamp", "self.w", []float64{1, 1, 1, 2, 3}},
		{"x[o-2]", "reflect", "self.w", []float64{3, 2, 1, 2, 3}},
		{"x[3*o]", "reflect", "self.w", []float64{1, 4, 3, 2, 5}},
		{"x[100*o]", "clamp", "self.w", []float64{1, 5, 5, 5, 5}},
		{"x[o//2 + o%2]", "", "self.w", []float64{1, 2, 2, 3, 3}},
		{"x[x.shape[0]-1-o]", "", "self.w", []float64{5, 4, 3, 2, 1}},
		{"x[::-1]", "", "self.w[self.o]", []float64{5, 4, 3, 2, 1}},
		{"x[::2]", "", "self.w[self.o]", []float64{1, 3, 5, -9, -9}},
		{"x[1:3]", "", "self.w[self.o - 1]", []float64{-9, 2, 3, -9, -9}},
		{"x[1:3]", "clamp", "self.w[self.o - 1]", []float64{-9, 2, 3, -9, -9}},
		{"x[o-1:o+2]", "", "sum(self.w)", []float64{-6, 6, 9, 12, 0}},
		{"x[...]", "", "self.w[int(self.own) * 2 - 3]", []float64{-9, 2, 4, -9, -9}},
		{"x", "clamp", "self.w[int(self.own) * 2 - 3]", []float64{1, 2, 4, 5, 5}},
		{"x[:2]", "", "self.w[int(self.own) - 1]", []float64{1, 2, -9, -9, -9}},
		{"x", "", "self.w[int(self.own * 1e30)] + self.w[int(self.own * nan)]", []float64{-18, -18, -18, -18, -18}},
		{"x", "", "self.table[self.o - 1] + self.table[int(self.own)]", []float64{7, 7, 7, 0, 0}},
		{"label", "", "self.w - 1 + self.o", []float64{-1, 0, 1, 2, 3}},
	} {
		e := standard()
		e.Connect, e.Fill, e.Border = append(e.Connect, ensemble.Connection{Field: "w", To: c.to}), -9, c.border
		m := build(t, forward("self.value = "+c.value)+"    table = Param(shape=[2])\n", "N", e)
		copy(m.values["x"], []float64{1, 2, 3, 4, 5})
		m.values["y.table"] = slices.Repeat([]float64{7}, 10)
		wantClose(t, fmt.Sprint(c), m.evaluate(m.out)[:5], c.want, 0)
	}
}

func TestBackwardReplacesEveryGradient(t *testing.T) {
	e := standard()
	e.Connect, e.Share = append(e.Connect, ensemble.Connection{Field: "near", To: "x[o:o+2]"}), map[string][]string{"w": {"o"}}
	m := build(t, `
class N(Neuron):
    w = Param(like="near")
    def forward(self):
        self.kept = sum(self.long)
        self.value = self.own * self.grid[0, 0]
    def backward(self):
        for i in range(-1, 3):
            self.grad_near[i] += self.grad * (i + 1)
            self.grad_w[i] -= 1
        if self.o == 0:
            self.grad_own += self.kept + self.value
        h = 1
        for i in indices(self.long):
            self.grad_long[i] += h
            h = -h
`, "N", e)
	copy(m.values["x"], []float64{2, 0, 0, 0, 0})
	m.values["long"], m.values["grid"][0] = slices.Repeat([]float64{1}, 20*batch), 3
	got := m.gradients()
	wantClose(t, "x", got["x"][:5], []float64{1 + 20 + 6, 3, 3, 3, 3}, 0)
	wantClose(t, "w", got["y.w"], []float64{-5 * batch, -5 * batch}, 0)
	wantClose(t, "long", got["long"], slices.Repeat([]float64{5, -5}, 10*batch), 0)
	wantClose(t, "grid", got["grid"], make([]float64, 12*batch), 0)
}

func TestRandomNumbers(t *testing.T) {
	e := standard()
	e.Shape[0].Size = 2000
	for value, want := range map[string][]float64{
		"random()": {0.5, 1.0 / 12}, "uniform(-3, 3)": {0, 3}, "normal(1, 2)": {1, 4},
		"random() - random()": {0, 2.0 / 12}, "sum(random() for _ in range(12))": {6, 1},
	} {
		m := build(t, forward("self.value = "+value), "N", e)
		drawn, mean, variance := m.evaluate(m.out), 0.0, 0.0
		for _, x := range drawn {
			mean, variance = mean+x/float64(len(drawn)), variance+(x-want[0])*(x-want[0])/float64(len(drawn))
		}
		wantClose(t, value, []float64{mean, variance / want[1]}, []float64{want[0], 1}, 0.05)
		if !slices.Equal(drawn, m.evaluate(m.out)) {
			t.Errorf("%s differs for one seed", value)
		}
		if m.values[ir.SeedInput][0]++; slices.Equal(drawn, m.evaluate(m.out)) {
			t.Errorf("%s is the same for two seeds", value)
		}
	}
}

func TestTraining(t *testing.T) {
	for training, want := range map[bool]float64{true: 1, false: 2} {
		g, err := lower(forward("self.value = 1 if self.training else 2"), "N", standard(), frontend.Request{Training: training})
		if err != nil || !g.Program.Stages[0].Body.Is(want) {
			t.Errorf("training %v: want the constant %v, got %v, %v", training, want, g, err)
		}
	}
}

func TestParamsAndArgs(t *testing.T) {
	e := standard()
	e.Args, e.Share = map[string]float64{"count": 3, "gain": 2}, map[string][]string{"b": {"o"}}
	m := build(t, `
class N(Neuron):
    count = 1
    gain = 0.5
    a = Param(shape=[count, grid.shape[1]], init=gain / 4, rate_factor=2, decay_factor=0)
    b = Param(like="grid", init=uniform(5, 6))
    c = Param(like="long")
    d = Param()
    def forward(self):
        self.value = self.gain * len(range(self.count))
`, "N", e)
	wantClose(t, "the value", m.evaluate(m.out)[:1], []float64{6}, 0)
	for n, want := range []struct {
		declared  string
		low, high float64
	}{
		{"y.a[5 3 4] 2 0", 0.5, 0.5}, {"y.b[3 4] 1 1", 5, 6}, {"y.c[5 20] 1 1", -1 / math.Sqrt(20), 1 / math.Sqrt(20)}, {"y.d[5] 1 1", 0, 0},
	} {
		p := m.Params[n]
		if got := fmt.Sprint(p.Tensor.Name(), p.Tensor.Shape(), p.Rate, p.Decay); got != want.declared {
			t.Errorf("got %s, want %s", got, want.declared)
		}
		initial, err := p.Initial(1)
		if err != nil {
			t.Fatal(err)
		}
		values := initial.Floats()
		if low, high := slices.Min(values), slices.Max(values); low < want.low || high > want.high || high-low < (want.high-want.low)/2 {
			t.Errorf("%s is drawn from %v to %v", want.declared, low, high)
		}
	}
}
