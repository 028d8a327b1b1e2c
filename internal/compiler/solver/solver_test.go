package solver

import (
	"math"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	var c Config
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &c); err != nil {
		t.Fatal(err)
	}
	return &c
}

// descend starts every parameter at 1, and gives it the gradients of one row at each step.
func descend(t *testing.T, c *Config, params []*frontend.Param, gradients [][]float64) map[string][]float64 {
	t.Helper()
	program, states := c.Program(params, ir.F64)
	if err := program.Verify(); err != nil {
		t.Fatal(err)
	}
	values := map[string][]float64{}
	for _, state := range states {
		values[state.Name()] = []float64{0}
	}
	for _, p := range params {
		values[p.Tensor.Name()] = []float64{1}
	}
	for step, row := range gradients {
		for k, p := range params {
			values[GradientName(p.Tensor.Name())] = row[k : k+1]
		}
		ev := ir.NewEvaluator(program, func(tensor *ir.Tensor) []float64 {
			if x, ok := c.Scalar(tensor.Name(), step, len(gradients)); ok {
				return []float64{x}
			}
			return values[tensor.Name()]
		})
		for _, u := range program.Updates {
			if _, err := ev.Values(u.Value); err != nil {
				t.Fatal(err)
			}
		}
		for _, u := range program.Updates {
			values[u.Target.Name()], _ = ev.Values(u.Value)
		}
	}
	return values
}

func param(name string, rate, decay float64) *frontend.Param {
	return &frontend.Param{Tensor: ir.NewTensor(ir.Param, name, ir.F64, 1), Trained: true, Rate: rate, Decay: decay}
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) < 1e-7) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Each case takes two steps from w = 1, with the gradients 4 and then -3.
func TestTwoSteps(t *testing.T) {
	sqrt := math.Sqrt
	adam2 := 0.1 * (0.06 / 0.19) / sqrt((0.999*0.016+0.009)/0.001999)
	delta1 := sqrt(1.0/9) * 4
	for text, want := range map[string]float64{
		"lr: 0.1":                1 - 0.4 + 0.3,
		"lr: 0.1, momentum: 0.5": 1 - 0.4 - (0.2 - 0.3),
		"lr: 0.1, momentum: 0.5, policy: {type: exp, gamma: 0.5}":           1 - 0.4 - (0.2 - 0.15),
		"lr: 0.1, weight_decay: 2":                                          0.4 - 0.1*(-3+0.8),
		"lr: 0.1, weight_decay: 2, regularization: L1":                      0.4 - 0.1*(-3+2),
		"lr: 0.1, clip_value: 3.5":                                          1 - 0.35 + 0.3,
		"type: nesterov, lr: 0.1, momentum: 0.5":                            1 - 1.5*0.4 - (1.5*-0.1 - 0.5*0.4),
		"type: adagrad, lr: 0.1":                                            1 - 0.1 + 0.3/5,
		"type: adagrad, lr: 0.1, lr_decay: 1, initial_accumulator_value: 9": 1 - 0.4/5 + 0.15/sqrt(34),
		"type: rmsprop": 1 - 0.04/0.4 + 0.03/sqrt(0.99*0.16+0.09),
		"type: rmsprop, lr: 0.1, alpha: 0.5, centered: true, momentum: 0.5": 1 - 0.1*2 - 0.1*(1-3/sqrt(8.5-0.25)),
		"type: adadelta, rho: 0.5, eps: 1":                                  1 - delta1 + 3*sqrt((delta1*delta1/2+1)/9.5),
		"type: Adam, lr: 0.1":                                               0.9 - adam2,
		"type: adam, lr: 0.1, betas: [0, 0], amsgrad: true":                 0.9 + 0.3/4,
		"type: adamw, lr: 0.1":                                              (0.999-0.1)*0.999 - adam2,
	} {
		c := parse(t, text)
		if err := c.Validate(); err != nil {
			t.Fatal(err)
		}
		near(t, text, descend(t, c, []*frontend.Param{param("w", 1, 1)}, [][]float64{{4}, {-3}})["w"][0], want)
	}
}

func TestFactorsAndGlobalNorm(t *testing.T) {
	frozen := param("c", 1, 1)
	frozen.Trained = false
	params := []*frontend.Param{param("a", 2, 0), param("b", 1, 3), frozen}
	got := descend(t, parse(t, "lr: 0.1, weight_decay: 0.1, clip_norm: 1"), params, [][]float64{{3, 4, 100}})
	near(t, "a", got["a"][0], 1-0.2*0.6)
	near(t, "b", got["b"][0], 1-0.1*(0.8+0.3))
	near(t, "frozen", got["c"][0], 1)
	got = descend(t, parse(t, "lr: 0.1, clip_norm: 6"), params, [][]float64{{3, 4, 100}, {0, 0, 0}})
	near(t, "below the limit", got["b"][0], 0.6)
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[string]float64{
		"{type: fixed}":                               2,
		"{type: cosine}":                              1,
		"{type: cosine, steps: 5, min_lr: 0.5}":       0.5,
		"{type: step, gamma: 0.5, every: 4}":          0.5,
		"{type: multistep, gamma: 0.5, at: [10, 11]}": 1,
		"{type: exp, gamma: 0.5}":                     2.0 / 1024,
		"{type: inv, gamma: 0.3, power: 0.5}":         1,
		"{type: poly, power: 2}":                      0.5,
		"{type: sigmoid, gamma: -1, every: 9}":        2 / (1 + math.E),
		"{warmup: 22}":                                1,
	} {
		c := parse(t, "lr: 2, policy: "+policy)
		if err := c.Validate(); err != nil {
			t.Fatal(err)
		}
		near(t, policy, c.Rate(10, 20), want)
	}
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		"type: adamm":                      `type "adamm" is unknown|adamw`,
		"lr: -1":                           "lr is -1",
		"lr: .nan":                         "lr is NaN",
		"momentum: 9":                      "momentum is 9|below 1",
		"type: adam, momentum: 0.9":        "momentum is no option of adam|betas",
		"type: adam, betas: [0.9]":         "two numbers",
		"epochs: 1, steps: 2":              "keep one",
		"batch: -4":                        "batch is -4",
		"regularization: l3":               "l1, l2",
		"policy: {type: linear}":           `policy.type "linear" is unknown`,
		"policy: {type: step, gamma: 0.1}": "policy.every is needed",
		"policy: {type: cosine, gamma: 1}": "policy.gamma is no option of cosine",
	} {
		testenv.WantError(t, parse(t, text).Validate(), strings.Split(want, "|")...)
	}
}
