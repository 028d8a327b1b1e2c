package autotune

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// beliefs predicts what an option will do, from the trials so far. It knows nothing of decisions but their text, and takes
// the logarithm of an option's time for a sum over its phrases. From "tile 6x2, packed" to "tile 4x3, packed" that changes by
//
//	effect("tile 4x3") - effect("tile 6x2")
//
// Each effect has a part for all decisions of a kind, and one for the layer alone. So what wins in one layer is soon tried
// in the others, and of many options that differ only in a phrase that has made no difference, few are tried.
// This is Bayesian linear regression with independent Gaussian weights, which each trial updates.
type beliefs map[feature]gaussian

// feature is a phrase in the options of one kind. The empty phrase stands for any change from the present option.
type feature struct{ kind, layer, phrase string }

type gaussian struct{ mean, variance float64 }

// These are logarithms of times, so 0.05 is about 5%.
const (
	phraseSpread = 0.04  // of either part of an effect, before any trial
	trialSpread  = 0.03  // of what phrases do not explain, with the noise of timing
	modelTrust   = 0.5   // the share of a difference between estimates that is believed
	rankPenalty  = 0.005 // for each doubling of an option's place in the cost model's order
	worstOutcome = 0.3   // a trial beyond this says no more about its phrases
)

func (b beliefs) of(f feature) gaussian {
	return cmp.Or(b[f], gaussian{0, phraseSpread * phraseSpread})
}

// term is a feature that an option gains, with the sign 1, or loses.
type term struct {
	feature
	sign float64
}

func terms(d *decision, option string) []term {
	layer := cmp.Or(cmp.Or(d.Layers...), d.Key)
	all := []term{{feature{d.Kind, layer, ""}, 1}}
	add := func(changed []string, sign float64) {
		for _, phrase := range changed {
			all = append(all, term{feature{d.Kind, "", phrase}, sign}, term{feature{d.Kind, layer, phrase}, sign})
		}
	}
	add(phrases(option, d.chosen), 1)
	add(phrases(d.chosen, option), -1)
	return all
}

// phrases returns those of an option that another lacks.
func phrases(option, other string) (own []string) {
	theirs := strings.Split(other, ", ")
	for phrase := range strings.SplitSeq(option, ", ") {
		if !slices.Contains(theirs, phrase) {
			own = append(own, phrase)
		}
	}
	return own
}

// prior returns what the cost model expects of an option.
func prior(d *decision, option string) float64 {
	n := slices.Index(d.Options, option)
	expected := rankPenalty * math.Log2(float64(2+n))
	if d.Estimates != nil && d.Estimates[0] > 0 {
		expected += modelTrust * math.Log(d.Estimates[n]/d.Estimates[0])
	}
	return expected
}

// predict returns the logarithm of an option's time over that of the chosen one.
func (b beliefs) predict(d *decision, option string) gaussian {
	g := gaussian{prior(d, option), trialSpread * trialSpread}
	for _, t := range terms(d, option) {
		effect := b.of(t.feature)
		g.mean, g.variance = g.mean+t.sign*effect.mean, g.variance+effect.variance
	}
	return g
}

// learn shares the error of a prediction among its effects, the least certain taking most.
func (b beliefs) learn(d *decision, option string, outcome float64) {
	predicted := b.predict(d, option)
	miss := max(-worstOutcome, min(worstOutcome, outcome)) - predicted.mean
	for _, t := range terms(d, option) {
		effect := b.of(t.feature)
		share := effect.variance / predicted.variance
		b[t.feature] = gaussian{effect.mean + t.sign*share*miss, effect.variance * (1 - share)}
	}
}

// improvement returns the expected share of the time that is saved, given that a loser is not kept.
func (g gaussian) improvement() float64 {
	spread := math.Sqrt(g.variance)
	z := -g.mean / spread
	return spread * (z*math.Erfc(-z/math.Sqrt2)/2 + math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
}
