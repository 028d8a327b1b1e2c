package solver

import "cmp"

// Regimen holds the keys of a Config that are the same for every type of solver, and that choose which weights a run ends with.
type Regimen struct {
	// Accumulate is the number of batches whose mean gradient makes one step.
	Accumulate int `yaml:"accumulate,omitempty"`
	// EMA is the decay of a moving average of the weights, or 0 for none.
	EMA float64 `yaml:"ema,omitempty"`

	// ValidateEvery is the number of steps between validations. 0 means an epoch.
	ValidateEvery int `yaml:"validate_every,omitempty"`
	// Monitor names the score by which one validation is better than another. Maximize
	// says whether more is better, which by default holds for an accuracy alone.
	Monitor  string `yaml:"monitor,omitempty"`
	Maximize *bool  `yaml:"maximize,omitempty"`
	KeepBest bool   `yaml:"keep_best,omitempty"`
	// Patience is the number of validations in a row without a better score that end the run, or 0 for no limit.
	Patience int `yaml:"patience,omitempty"`
}

// Or returns r, with the keys that it leaves out taken from other.
func (r Regimen) Or(other Regimen) Regimen {
	if r.Monitor == "" || r.Monitor == other.Monitor {
		r.Monitor, r.Maximize = other.Monitor, cmp.Or(r.Maximize, other.Maximize)
	}
	r.Accumulate, r.EMA = cmp.Or(r.Accumulate, other.Accumulate), cmp.Or(r.EMA, other.EMA)
	r.ValidateEvery, r.Patience = cmp.Or(r.ValidateEvery, other.ValidateEvery), cmp.Or(r.Patience, other.Patience)
	r.KeepBest = r.KeepBest || other.KeepBest
	return r
}

// Batches returns the number of batches in a step.
func (r Regimen) Batches() int { return max(r.Accumulate, 1) }

func (r Regimen) options() []option {
	return []option{
		{key: "accumulate", value: float64(r.Accumulate), below: maxCount}, {key: "ema", value: r.EMA, below: 1},
		{key: "validate_every", value: float64(r.ValidateEvery), below: maxCount}, {key: "patience", value: float64(r.Patience), below: maxCount},
	}
}
