package ensemble_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/compiler"
	"github.com/latte/latte/internal/device/cpu"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/internal/plan"
)

const recurrentNeurons = `
class Gated(Neuron):
    rate = Param(init=normal(0, 1))

    def forward(self):
        self.value = sigmoid(self.rate) * self.last + tanh(self.input)

class Mixed(Neuron):
    weight = Param(like="last")

    def forward(self):
        self.value = tanh(self.input + sum(self.weight[i] * self.last[i] for i in indices(self.last)))

class Largest(Neuron):
    def forward(self):
        self.value = self.input - 0.5 * max(self.last[i] for i in indices(self.last))

class ByHand(Neuron):
    def forward(self):
        self.value = sin(self.last) + self.input

    def backward(self):
        self.grad_last += self.grad * cos(self.last)
        self.grad_input += self.grad

class Iterated(Neuron):
    def forward(self):
        self.value = self.last
        for j in range(17):
            self.value = 0.9 * self.value + 0.1 * sin(self.value + self.input)

class Replay(Neuron):
    def forward(self):
        for s in range(self.t + 1):
            self.value = 0.5 * self.value + self.input[s]

class Nested(Neuron):
    w = Param(shape=[32])

    def forward(self):
        for s in range(20):
            for j in range(32):
                self.value = tanh(self.value * self.w[j] + self.input[s, j])

class InSum(Neuron):
    w = Param(shape=[32])

    def forward(self):
        for s in range(20):
            v = 0.0
            for j in range(32):
                v = tanh(v * self.w[j] + self.input[s, j])
            self.value += v
`

// readNet lowers a net.yaml that has a file of neurons beside it, for training in a float type.
func readNet(t *testing.T, neurons, text string, float ir.DType) (lowered, error) {
	t.Helper()
	dir := t.TempDir()
	testenv.Write(t, dir, "neurons.py", neurons)
	file, err := netfile.Read(testenv.Write(t, dir, "net.yaml", "neurons: neurons.py\n"+text))
	if err != nil {
		return lowered{}, err
	}
	return tryNet(t, file.Net, frontend.Request{Float: float, Batch: 2, Training: true})
}

func recurrentNet(t *testing.T, float ir.DType, item string, layers ...string) lowered {
	t.Helper()
	l, err := readNet(t, recurrentNeurons, "inputs: {x: "+item+"}\nlayers:\n- "+strings.Join(layers, "\n- "), float)
	succeed(t, err)
	return l
}

// link is an ensemble of a random cycle. It reads the one before it at its own step, and any of them some steps back.
type link struct {
	neuron, features string
	source           int
	lag, window      int
	follower         string // a built-in layer, or ""
}

// randomCycle writes one random net in two ways: with recurrent connections, and with layers for each step.
type randomCycle struct {
	links       []link
	steps, back int
	fill        float64
}

func newRandomCycle(seed int) randomCycle {
	random := rand.New(rand.NewPCG(uint64(seed), 3))
	c := randomCycle{links: make([]link, 1+random.IntN(3)), steps: 2 + random.IntN(6), back: 2*(seed%2) - 1, fill: float64(random.IntN(2)) / 2}
	for n := range c.links {
		l := link{neuron: []string{"Gated", "ByHand", "Iterated", "Mixed", "Mixed", "Largest"}[random.IntN(6)], features: "d"}
		l.source, l.lag, l.follower = random.IntN(len(c.links)), 1+random.IntN(3), []string{"", "", "tanh", "layer_norm"}[random.IntN(4)]
		if l.neuron == "Mixed" || l.neuron == "Largest" {
			l.window, l.features = 1+random.IntN(3), []string{"d", ":", "d-1:d+2"}[random.IntN(3)]
		}
		c.links[n] = l
	}
	c.links[0].source = len(c.links) - 1
	return c
}

// first returns how far from the current step the window of a link starts.
func (c randomCycle) first(l link) int { return min(c.back*l.lag, c.back*(l.lag+max(l.window, 1)-1)) }

// layers returns the layers of the n'th link, with the given steps and sources. Their names end in the suffix.
func (c randomCycle) layers(n int, suffix string, steps int, input, last, at string) []string {
	l, share, tie := c.links[n], map[string]string{"Gated": "rate: [t]", "Mixed": "weight: [t]"}[c.links[n].neuron], ""
	if l.window > 0 {
		at = fmt.Sprintf("%s:%[1]s+%d", at, l.window)
	}
	if suffix != "" {
		tie = ", tie: %s"
	}
	tied := func(name string) string { return strings.ReplaceAll(tie, "%s", fmt.Sprint(name, n)) }
	return []string{
		fmt.Sprintf(`{name: e%d%s, type: ensemble, neuron: %s, shape: {t: %d, d: 3}, connect: {input: "%s", last: "%s[%s, %s]"}, share: {%s}, fill: %v%s}`,
			n, suffix, l.neuron, steps, input, last, at, l.features, share, c.fill, tied("e")),
		fmt.Sprintf("{name: h%d%s, type: %s%s}", n, suffix, map[bool]string{true: "identity", false: l.follower}[l.follower == ""], tied("h")),
	}
}

func (c randomCycle) recurrent() (layers []string) {
	input := "x[t, d]"
	for n, l := range c.links {
		layers = append(layers, c.layers(n, "", c.steps, input, fmt.Sprint("h", l.source), fmt.Sprintf("t%+d", c.first(l)))...)
		input = fmt.Sprintf("h%d[t, d]", n)
	}
	return layers
}

// unrolled joins, for each link at each step, the steps that it reads. Those outside are read from beyond x, which gives the fill.
func (c randomCycle) unrolled() (layers []string) {
	layers = append(layers, fmt.Sprintf(`{name: outside, type: ensemble, neuron: ByHand, shape: {t: 1, d: 3}, connect: {last: "zero[0, 0]", input: "x[-1, d]"}, fill: %v}`, c.fill),
		"{name: zero, type: power, scale: 0, from: x}")
	name := func(link, step int) string {
		switch {
		case step < 0 || step >= c.steps:
			return "outside"
		case step == max(0, c.back*(c.steps-1)):
			return fmt.Sprint("h", link)
		}
		return fmt.Sprintf("h%d_%d", link, step)
	}
	for count := range c.steps {
		step := max(0, c.back*(c.steps-1)) - c.back*count
		input := fmt.Sprintf("x[%d, d]", step)
		for n, l := range c.links {
			var seen []string
			for k := range max(l.window, 1) + 1 { // concat takes at least two
				seen = append(seen, name(l.source, step+c.first(l)+min(k, max(l.window, 1)-1)))
			}
			window := fmt.Sprintf("w%d_%d", n, step)
			layers = append(layers, fmt.Sprintf("{name: %s, type: concat, from: [%s]}", window, strings.Join(seen, ", ")))
			layers = append(layers, c.layers(n, strings.TrimPrefix(name(n, step), fmt.Sprint("h", n)), 1, input, window, "0")...)
			input = name(n, step) + "[0, d]"
		}
	}
	var all []string
	for step := range c.steps {
		all = append(all, name(len(c.links)-1, step))
	}
	return append(layers, fmt.Sprintf("{type: concat, from: [%s]}", strings.Join(all, ", ")))
}

// withGradients returns the program of a net's first output and its gradients, and values for it that depend only on the names.
func (l lowered) withGradients() (*ir.Program, judge.Values, []*ir.Tensor) {
	l.t.Helper()
	slices.SortFunc(l.Params, func(a, b *frontend.Param) int { return strings.Compare(a.Tensor.Name(), b.Tensor.Name()) })
	l.Program.Outputs = []ir.Output{{Name: "y", Tensor: l.Outputs[0].Tensor}}
	values, wrt := l.randomValues()
	both, err := judge.WithGradients(l.Program, l.Outputs[0].Tensor, wrt)
	succeed(l.t, err)
	return both, values, wrt
}

func TestRandomRecurrencesMatchTheirUnrolledForms(t *testing.T) {
	const seeds, compiled = 80, 6
	host, err := judge.CPU(cpu.Options{})
	succeed(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			c := newRandomCycle(seed)
			item := fmt.Sprintf("[%d, 3]", c.steps)
			l := recurrentNet(t, ir.F64, item, c.recurrent()...)
			both, values, wrt := l.withGradients()
			unrolled, _, _ := recurrentNet(t, ir.F64, item, c.unrolled()...).withGradients()
			judge.Equivalent(t, unrolled, both, values)
			succeed(t, judge.Gradients(l.Program, l.Outputs[0].Tensor, wrt, values))
			if seed < compiled {
				succeed(t, host.Agree(both, values, 1e-10))
			}
		})
	}
}

// trainingPlan compiles a net's output and gradients, short of the C compiler.
func trainingPlan(t *testing.T, item string, layers ...string) *plan.Plan {
	t.Helper()
	host, err := judge.CPU(cpu.Options{Threads: 2})
	succeed(t, err)
	both, _, _ := recurrentNet(t, ir.F32, item, layers...).withGradients()
	planned, err := compiler.Compile(both, host.Backend, host.Options)
	succeed(t, err)
	return planned
}

func TestIndependentRowsNeedNoLoopOfLaunches(t *testing.T) {
	var launches []int
	for _, item := range []string{"[300, 40]", "[3000, 40]"} {
		planned := trainingPlan(t, item,
			`{name: v, type: ensemble, neuron: Gated, connect: {input: "x[t, d]", last: "y[t-1, d]"}, share: {rate: [t]}}`,
			`{name: y, type: ensemble, neuron: ByHand, connect: {input: "v[t, d]", last: "y[t-2, d]"}}`)
		if launches = append(launches, len(planned.Launches)); len(planned.Loops) > 0 || len(planned.Launches) > 12 {
			t.Errorf("items of %s take %d loops and %v launches", item, len(planned.Loops), launches)
		}
	}
}

func TestTheGatesOfACellShareAKernel(t *testing.T) {
	for _, cell := range []string{"rnn", "lstm", "gru"} {
		planned := trainingPlan(t, "[30, 16]", "{type: "+cell+", units: 32}")
		for _, loop := range planned.Loops {
			if launches := loop.End - loop.First; !loop.Parallel && launches > 2 {
				t.Errorf("a step of %s takes %d launches, want a product and at most one more", cell, launches)
			}
		}
	}
}

func TestALongInnerLoopTakesFewKernels(t *testing.T) {
	for _, neuron := range []string{"Nested", "InSum"} {
		planned := trainingPlan(t, "[20, 32]", "{type: ensemble, neuron: "+neuron+", shape: {o: 16}, connect: {input: x}}")
		source := 0
		for _, k := range planned.Kernels {
			source += len(k.Source)
		}
		if len(planned.Launches) > 16 || source > 200_000 {
			t.Errorf("%s takes %d launches, and %d bytes of C", neuron, len(planned.Launches), source)
		}
	}
}

func TestRecurrenceInGo(t *testing.T) {
	var net ensemble.Net
	net.Input("x", ir.F32, 4)
	net.Add("h", ensemble.Ensemble{
		Neuron:      func(c *ensemble.Cell) *ir.Expr { return c.Field("next").At().Mul(ir.Num(2)).Add(c.Field("input").At()) },
		Connect:     []ensemble.Connection{{Field: "next", To: "h[t+1]"}, {Field: "input", To: "x[t]"}},
		Elementwise: true, Fill: 1,
	})
	l, err := tryNet(t, &net, frontend.Request{})
	succeed(t, err)
	wantNear(t, "h", l.output(feed{"x": {1, 0, 0, 1}}), []float64{25, 12, 6, 3}, 0)
}

func TestReplayingWorksWithAHint(t *testing.T) {
	l := recurrentNet(t, ir.F64, "[20]", `{name: h, type: ensemble, neuron: Replay, shape: {t: 20}, connect: {input: x}}`)
	wantNear(t, "h", l.output(feed{"x": slices.Repeat([]float64{8}, 40)})[:3], []float64{8, 12, 14}, 0)
	if len(l.Warnings) != 1 || !strings.Contains(l.Warnings[0], `neurons.py:34 replays`) || !strings.Contains(l.Warnings[0], `{last: "h[t-1]"}`) {
		t.Errorf("the warnings are %q", l.Warnings)
	}
}

func TestRefusedCycles(t *testing.T) {
	const head = "inputs: {x: [6, 3]}\nlayers:\n- {name: h, type: ensemble, neuron: Mixed, shape: {t: 6, d: 3}, connect: {input: 'x[t, d]', last: '%s'}}\n%s"
	for _, c := range []struct{ last, rest, want string }{
		{"h[t, :]", "", `no step back breaks the cycle: to make it a recurrence, have an ensemble on it read an earlier step, as in connect: {last: "h[t-1, d]"}`},
		{"h[t-1:t+1, d]", "", "no step back"},
		{"h[t-1:t+2:2, d]", "", "no step back"},
		{"h[:, d]", "", "no step back"},
		{"y[t-1, :]", "- {name: y, type: softmax}", `layer "y" (softmax): it is on a cycle through h, y, but it mixes the positions`},
		{"y[t-1, :]", "- {name: y, type: lstm, units: 3}", `layer "y" (lstm): it is on a cycle through h, y, but it has a loop of its own`},
		{"y[t-1, :]", "- {name: y, type: ensemble, neuron: ByHand, connect: {input: 'h[t, d]', last: 'y[t+1, d]'}}", "both earlier and later"},
		{"y[t-1, :]", "- {name: y, type: add, from: [h, z]}\n- {name: z, type: tanh}", "cycle: y reads z reads y"},
		{"y[t-1, :]", "- {name: y, type: ensemble, neuron: ByHand, shape: {t: 'y.shape[0]'}, connect: {input: h}}", "its shape depends on"},
		{"y[t, :]", "- {name: y, type: ensemble, neuron: Gated, border: clamp, connect: {input: 'x[t, d]', last: 'h[t-1, d]'}}", "the border of y is clamp"},
		{"x[x[t], :]", "", `as in {table: "x[:]", at: "x[o]"}, and read self.table[self.at]`},
	} {
		_, err := readNet(t, recurrentNeurons, fmt.Sprintf(head, c.last, c.rest), ir.F32)
		testenv.WantError(t, err, "net.yaml:", c.want)
	}
}
