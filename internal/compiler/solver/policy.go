package solver

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// Policy says how the learning rate changes with the step t, which counts from 0.
//
//	fixed      lr
//	step       lr * gamma^floor(t/every)
//	multistep  lr * gamma^(how many of at are <= t)
//	exp        lr * gamma^t
//	inv        lr * (1 + gamma*t)^-power
//	poly       lr * (1 - t/steps)^power
//	sigmoid    lr / (1 + exp(-gamma*(t - every)))
//	cosine     min_lr + (lr - min_lr) * (1 + cos(pi*t/steps))/2
type Policy struct {
	Type  string   `yaml:"type,omitempty"`
	Gamma *float64 `yaml:"gamma,omitempty"`
	Every int      `yaml:"every,omitempty"`
	At    []int    `yaml:"at,flow,omitempty"`
	Power *float64 `yaml:"power,omitempty"`
	// Steps is the length of a poly or cosine policy. 0 means that of the whole run.
	Steps int     `yaml:"steps,omitempty"`
	MinLR float64 `yaml:"min_lr,omitempty"`
	// Warmup multiplies any policy by (t+1)/Warmup during that many first steps.
	Warmup int `yaml:"warmup,omitempty"`
}

var policies = map[string]struct{ needs, takes []string }{
	"fixed":     {},
	"step":      {needs: []string{"gamma", "every"}},
	"multistep": {needs: []string{"gamma", "at"}},
	"exp":       {needs: []string{"gamma"}},
	"inv":       {needs: []string{"gamma", "power"}},
	"poly":      {needs: []string{"power"}, takes: []string{"steps"}},
	"sigmoid":   {needs: []string{"gamma", "every"}},
	"cosine":    {takes: []string{"steps", "min_lr"}},
}

func (p *Policy) kind() string { return strings.ToLower(cmp.Or(p.Type, "fixed")) }

func (p *Policy) validate() error {
	policy, known := policies[p.kind()]
	if !known {
		return unknown("policy.type", p.Type, slices.Sorted(maps.Keys(policies)))
	}
	gamma := or(p.Gamma, 0)
	if p.kind() == "sigmoid" {
		gamma = math.Abs(gamma) // A falling sigmoid has a negative gamma.
	}
	options := []option{
		{key: "gamma", given: p.Gamma != nil, value: gamma},
		{key: "every", given: p.Every != 0, value: float64(p.Every)},
		{key: "at", given: len(p.At) > 0, value: float64(slices.Min(append([]int{0}, p.At...)))},
		{key: "power", given: p.Power != nil, value: or(p.Power, 0)},
		{key: "steps", given: p.Steps != 0, value: float64(p.Steps)},
		{key: "min_lr", given: p.MinLR != 0, value: p.MinLR},
		{key: "warmup", value: float64(p.Warmup)},
	}
	for _, o := range options {
		if !o.given && slices.Contains(policy.needs, o.key) {
			return &KeyError{"policy." + o.key, "is needed by the " + p.kind() + " policy"}
		}
	}
	return checkOptions("policy.", p.kind(), slices.Concat(policy.needs, policy.takes), options)
}

// Rate returns the learning rate at a step of a run that has total steps.
func (c *Config) Rate(step, total int) float64 {
	rate := c.Policy.apply(c.lr(), step, total)
	if step < c.Policy.Warmup {
		rate *= float64(step+1) / float64(c.Policy.Warmup)
	}
	if c.Schedule != nil {
		rate *= c.Schedule(step, total)
	}
	return rate
}

func (p *Policy) apply(lr float64, step, total int) float64 {
	t, gamma, power := float64(step), or(p.Gamma, 0), or(p.Power, 0)
	done := min(1, t/float64(cmp.Or(p.Steps, total, math.MaxInt)))
	switch p.kind() {
	case "step":
		return lr * math.Pow(gamma, float64(step/p.Every))
	case "multistep":
		for _, at := range p.At {
			if at <= step {
				lr *= gamma
			}
		}
	case "exp":
		return lr * math.Pow(gamma, t)
	case "inv":
		return lr * math.Pow(1+gamma*t, -power)
	case "poly":
		return lr * math.Pow(1-done, power)
	case "sigmoid":
		return lr / (1 + math.Exp(-gamma*(t-float64(p.Every))))
	case "cosine":
		return p.MinLR + (lr-p.MinLR)*(1+math.Cos(math.Pi*done))/2
	}
	return lr
}
