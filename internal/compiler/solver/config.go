// Package solver turns gradients into new weights. It adds the update to a
// program as ordinary stages, so that the compiler fuses it like anything else.
package solver

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Config is the solver section of a net file. A nil option takes its default.
type Config struct {
	Type    string   `yaml:"type,omitempty"`
	LR      *float64 `yaml:"lr,omitempty"`
	Batch   int      `yaml:"batch,omitempty"`
	Epochs  int      `yaml:"epochs,omitempty"`
	Steps   int      `yaml:"steps,omitempty"`
	Shuffle *bool    `yaml:"shuffle,omitempty"`
	Policy  Policy   `yaml:"policy,omitempty"`
	// Schedule, which only Go can set, multiplies the policy's rate.
	Schedule func(step, total int) float64 `yaml:"-"`
	Regimen  `yaml:",inline"`

	WeightDecay *float64 `yaml:"weight_decay,omitempty"`
	// Regularization is "l2", which decays by w, or "l1", which decays by sign(w).
	Regularization string `yaml:"regularization,omitempty"`
	// ClipValue bounds each element of the gradient, and then ClipNorm the L2 norm of all of it.
	ClipValue float64 `yaml:"clip_value,omitempty"`
	ClipNorm  float64 `yaml:"clip_norm,omitempty"`

	Momentum           float64   `yaml:"momentum,omitempty"`
	Betas              []float64 `yaml:"betas,flow,omitempty"`
	Eps                *float64  `yaml:"eps,omitempty"`
	Alpha              *float64  `yaml:"alpha,omitempty"`
	Rho                *float64  `yaml:"rho,omitempty"`
	LRDecay            float64   `yaml:"lr_decay,omitempty"`
	InitialAccumulator float64   `yaml:"initial_accumulator_value,omitempty"`
	AMSGrad            bool      `yaml:"amsgrad,omitempty"`
	Centered           bool      `yaml:"centered,omitempty"`
}

// DefaultBatch is the batch size of a Config that names none.
const DefaultBatch = 32

// KeyError is a fault in one key of a Config, so that a reader can add its line.
type KeyError struct {
	Key     string // such as "lr" or "policy.gamma"
	Problem string
}

func (e *KeyError) Error() string { return "solver: " + e.Key + " " + e.Problem }

// Kind returns the solver's type in lower case.
func (c *Config) Kind() string { return strings.ToLower(cmp.Or(c.Type, "sgd")) }

// BatchSize returns the number of items in a batch.
func (c *Config) BatchSize() int { return cmp.Or(c.Batch, DefaultBatch) }

// Shuffled reports whether each epoch takes the items in a new order.
func (c *Config) Shuffled() bool { return or(c.Shuffle, true) }

// TotalSteps returns how long training lasts. With neither epochs nor steps, that is one epoch.
func (c *Config) TotalSteps(stepsPerEpoch int) int {
	return cmp.Or(c.Steps, max(c.Epochs, 1)*stepsPerEpoch)
}

func (c *Config) method() method { return methods[c.Kind()] }
func (c *Config) lr() float64    { return or(c.LR, c.method().lr) }
func (c *Config) decay() float64 { return or(c.WeightDecay, c.method().decay) }
func (c *Config) eps() float64   { return or(c.Eps, c.method().eps) }

func (c *Config) betas() (first, second float64) {
	if len(c.Betas) == 2 {
		return c.Betas[0], c.Betas[1]
	}
	return 0.9, 0.999
}

func or[T any](option *T, otherwise T) T {
	if option == nil {
		return otherwise
	}
	return *option
}

// Validate reports the first key that is out of range or means nothing to this type of solver, as a *KeyError.
func (c *Config) Validate() error {
	m, known := methods[c.Kind()]
	switch {
	case !known:
		return unknown("type", c.Type, slices.Sorted(maps.Keys(methods)))
	case c.Epochs != 0 && c.Steps != 0:
		return &KeyError{"steps", "and epochs are both given: keep one"}
	case c.Betas != nil && len(c.Betas) != 2:
		return &KeyError{"betas", "takes two numbers, such as [0.9, 0.999]"}
	case !slices.Contains([]string{"", "l1", "l2"}, strings.ToLower(c.Regularization)):
		return unknown("regularization", c.Regularization, []string{"l1", "l2"})
	}
	beta1, beta2 := c.betas()
	common := []option{
		{key: "lr", value: c.lr()}, {key: "weight_decay", value: c.decay()},
		{key: "batch", value: float64(c.Batch), below: maxCount},
		{key: "epochs", value: float64(c.Epochs), below: maxCount}, {key: "steps", value: float64(c.Steps)},
		{key: "clip_value", value: c.ClipValue}, {key: "clip_norm", value: c.ClipNorm},
	}
	own := []option{
		{key: "momentum", given: c.Momentum != 0, value: c.Momentum, below: 1},
		{key: "betas", given: c.Betas != nil, value: beta1, below: 1},
		{key: "betas", given: c.Betas != nil, value: beta2, below: 1},
		{key: "eps", given: c.Eps != nil, value: c.eps()},
		{key: "alpha", given: c.Alpha != nil, value: or(c.Alpha, 0), below: 1},
		{key: "rho", given: c.Rho != nil, value: or(c.Rho, 0), below: 1},
		{key: "lr_decay", given: c.LRDecay != 0, value: c.LRDecay},
		{key: "initial_accumulator_value", given: c.InitialAccumulator != 0, value: c.InitialAccumulator},
		{key: "amsgrad", given: c.AMSGrad}, {key: "centered", given: c.Centered},
	}
	return cmp.Or(checkOptions("", c.Kind(), m.options, slices.Concat(common, c.options(), own)), c.Policy.validate())
}

const maxCount = 1 << 31

// option is one numeric key, which must be finite and not negative.
type option struct {
	key   string
	given bool // set only for keys that some types refuse
	value float64
	below float64 // 0: no upper limit
}

func checkOptions(prefix, kind string, accepted []string, options []option) error {
	for _, o := range options {
		switch key := prefix + o.key; {
		case o.given && !slices.Contains(accepted, o.key):
			return &KeyError{key, fmt.Sprintf("is no option of %s, which takes %s", kind, cmp.Or(strings.Join(accepted, ", "), "none"))}
		case !(o.value >= 0) || math.IsInf(o.value, 0):
			return &KeyError{key, fmt.Sprintf("is %v, but must be finite and not negative", o.value)}
		case o.below > 0 && o.value >= o.below:
			return &KeyError{key, fmt.Sprintf("is %v, but must be below %.0f", o.value, o.below)}
		}
	}
	return nil
}

func unknown(key, value string, known []string) error {
	return &KeyError{key, fmt.Sprintf("%q is unknown: use one of %s", value, strings.Join(known, ", "))}
}
