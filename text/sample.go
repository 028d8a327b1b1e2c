package text

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how tokens are drawn, and when to stop. Its zero value takes the likeliest token until the model ends its text.
type Sampling struct {
	// Temperature divides the logits. At 0 the likeliest token is taken, and the next three fields do nothing.
	Temperature float64
	// TopK, if not 0, keeps only so many of the likeliest tokens. Of those, TopP keeps the fewest whose probabilities add up to it.
	TopK int
	TopP float64
	// Seed decides the draws.
	Seed uint64

	// MaxTokens, if not 0, is the most tokens that are generated.
	MaxTokens int
	// Stop ends the text just before the first of these that it would contain.
	Stop []string
	// IgnoreEnd goes on past a token that ends the text.
	IgnoreEnd bool
}

func (s *Sampling) check() error {
	switch {
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 0):
		return fmt.Errorf("the temperature is %v, but must be finite and at least 0", s.Temperature)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return fmt.Errorf("top-p is %v, but must be from 0 to 1", s.TopP)
	case s.TopK < 0 || s.MaxTokens < 0:
		return fmt.Errorf("top-k is %d and the most tokens are %d, but neither may be negative", s.TopK, s.MaxTokens)
	case slices.Contains(s.Stop, ""):
		return errors.New("a stop string is empty")
	}
	return nil
}

// sampler draws the tokens of one text.
type sampler struct {
	Sampling
	random  *rand.Rand
	choices []choice // kept from token to token, for its memory
}

// choice is a token with its logit, and later with its weight.
type choice struct {
	id    int
	value float64
}

func newSampler(s Sampling) *sampler {
	return &sampler{Sampling: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
}

func likelierFirst(a, b choice) int { return cmp.Or(cmp.Compare(b.value, a.value), a.id-b.id) }

func (s *sampler) draw(logits []float32) (int, error) {
	best, highest := 0, float32(math.Inf(-1))
	for id, logit := range logits {
		if !(logit <= highest) {
			if best, highest = id, logit; math.IsNaN(float64(logit)) {
				break
			}
		}
	}
	if !(math.Abs(float64(highest)) <= math.MaxFloat32) {
		return 0, fmt.Errorf("the model gives token %d the logit %v", best, highest)
	} else if s.Temperature == 0 {
		return best, nil
	}
	choices, total := s.top(logits), 0.0
	for i, c := range choices {
		choices[i].value = math.Exp((c.value - float64(highest)) / s.Temperature)
		total += choices[i].value
	}
	if s.TopP > 0 && s.TopP < 1 {
		choices, total = nucleus(choices, total, s.TopP)
	}
	left := s.random.Float64() * total
	for _, c := range choices {
		if left -= c.value; left < 0 {
			return c.id, nil
		}
	}
	return best, nil // Rounding has left a little over.
}

// top returns the TopK likeliest tokens. It sorts only when it holds twice as many, and then knows a floor for the rest.
func (s *sampler) top(logits []float32) []choice {
	k, floor := min(cmp.Or(s.TopK, len(logits)), len(logits)), math.Inf(-1)
	trim := func() {
		slices.SortFunc(s.choices, likelierFirst)
		s.choices, floor = s.choices[:k], s.choices[k-1].value
	}
	s.choices = s.choices[:0]
	for id, logit := range logits {
		if float64(logit) > floor {
			if s.choices = append(s.choices, choice{id, float64(logit)}); len(s.choices) == 2*k {
				trim()
			}
		}
	}
	if len(s.choices) > k {
		trim()
	}
	return s.choices
}

// nucleus returns the fewest choices that have a share of the total weight, and their own total. Those below
// an even part of the remainder cannot add up to the remainder, and so are dropped unsorted.
func nucleus(choices []choice, total, share float64) (_ []choice, kept float64) {
	floor := (1 - share) * total / float64(len(choices))
	choices = slices.DeleteFunc(choices, func(c choice) bool { return c.value < floor })
	slices.SortFunc(choices, likelierFirst)
	for i, c := range choices {
		if kept += c.value; kept >= share*total {
			return choices[:i+1], kept
		}
	}
	return choices, kept
}
