package main

import (
	"math"
	"reflect"
	"slices"

	cgen "github.com/latte/latte/codegen/c"
	"github.com/latte/latte/internal/compiler/kernel"
)

// score says how well a model ranks the options that were measured. Each figure is a mean over the decisions.
type score struct {
	// disorder is the time lost by picking the model's favourite of two options, on average over all pairs.
	// regret is that lost by picking its favourite of all. Both are logarithms, so 0.05 is about 5%.
	disorder, regret float64
	trials           int
}

// judge scores one decision. With times of 1.0, 0.9 and 1.2, in the model's order, only the first two are the wrong
// way round. So the regret is log(1.0/0.9), and the disorder a third of that. Options that the model no longer offers come last.
func judge(d kernel.Decision, ratios map[string]float64) score {
	place := func(option string) int {
		if n := slices.Index(d.Options, option); n >= 0 {
			return n
		}
		return len(d.Options)
	}
	s, first, least := score{trials: len(ratios) - 1}, math.MaxInt, math.Inf(1)
	for option, ratio := range ratios {
		first, least = min(first, place(option)), min(least, ratio)
	}
	for option, ratio := range ratios {
		if place(option) == first {
			s.regret = max(s.regret, math.Log(ratio/least))
		}
		for other, faster := range ratios {
			if faster < ratio && place(option) <= place(other) {
				s.disorder += math.Log(ratio/faster) / float64(len(ratios)*(len(ratios)-1)/2)
			}
		}
	}
	return s
}

func scoreOf(samples []*sample, costs cgen.Costs) (mean score) {
	count := 0.0
	for _, s := range samples {
		decisions, _ := s.decisions(costs) // One that does not arise has no options, which is the worst order.
		for key, ratios := range s.ratios {
			one := judge(decisions[key], ratios)
			mean, count = score{mean.disorder + one.disorder, mean.regret + one.regret, mean.trials + one.trials}, count+1
		}
	}
	return score{mean.disorder / max(count, 1), mean.regret / max(count, 1), mean.trials}
}

// leastGain is the share of the loss that a change must take off. A constant that the data says little about keeps its value.
const leastGain = 0.01

func fit(samples []*sample, passes int) cgen.Costs {
	return descend(cgen.DefaultCosts(), passes, func(costs cgen.Costs) float64 {
		s := scoreOf(samples, costs)
		return s.disorder + s.regret
	})
}

// descend scales one constant at a time, by smaller factors in each pass. A ranking has no gradient to follow.
func descend(costs cgen.Costs, passes int, loss func(cgen.Costs) float64) cgen.Costs {
	least := loss(costs)
	for factor := 2.0; passes > 0; factor, passes = math.Sqrt(factor), passes-1 {
		for n := range reflect.TypeOf(costs).NumField() {
			for _, scale := range []float64{factor, 1 / factor} {
				for {
					changed := costs
					field := reflect.ValueOf(&changed).Elem().Field(n)
					field.SetFloat(scale * field.Float())
					now := loss(changed)
					if now >= (1-leastGain)*least {
						break
					}
					costs, least = changed, now
				}
			}
		}
	}
	return costs
}
