package kernel

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Decision is a point at which a back end picks one of several ways to compute the same thing.
type Decision struct {
	Kind string // such as "algorithm" or "contraction"
	Key  string // the same for the same computation in any model
	// FormerKey, if not empty, is the key in records whose CPU keys left out the layouts of stores.
	FormerKey string
	Options   []string // best first, by the cost model
	// Estimates holds the model's cycles for each option, give or take a term that all share. It is empty if the options are not Estimated.
	Estimates []float64
	Layers    []string
}

// Estimated is an option that the cost model has put a price on.
type Estimated interface{ Estimate() float64 }

// Among returns the option that tuning records hold for d, or "".
func (d Decision) Among(records map[string]string) string {
	return cmp.Or(records[d.Key], records[d.FormerKey])
}

// Chooser returns one of a decision's options. Anything else, and a nil Chooser, stands for the first.
type Chooser func(Decision) string

// Choose lets choose pick among candidates, which are in the cost model's order. describe is called only if there is a Chooser.
func Choose[T fmt.Stringer](choose Chooser, kind string, layers []string, describe func() string, candidates []T) T {
	if choose == nil || len(candidates) == 1 {
		return candidates[0]
	}
	d := Decision{Kind: kind, Key: Digest(kind + describe()), Layers: layers}
	for _, candidate := range candidates {
		d.Options = append(d.Options, candidate.String())
		if priced, ok := any(candidate).(Estimated); ok {
			d.Estimates = append(d.Estimates, priced.Estimate())
		}
	}
	return candidates[max(0, slices.Index(d.Options, choose(d)))]
}

// Decider makes a back end's decisions about the kernels of a unit.
type Decider struct {
	Unit   *Unit
	Choose Chooser
	Device string // all about the device and its use that a good schedule depends on
}

// Decide picks one of the ways to run k, which are in the cost model's order. given holds earlier choices that the kernel does not show.
func Decide[T fmt.Stringer](d Decider, k *Kernel, kind string, options []T, given ...any) T {
	choose := Noting(d.Choose, k)
	withFormerKey := func(decision Decision) string {
		decision.FormerKey = Digest(kind + d.describe(k, k.Accesses()[len(k.Stores):]) + fmt.Sprint(given...))
		return choose(decision)
	}
	if choose == nil {
		return options[0]
	}
	return Choose(withFormerKey, kind, k.Layers, func() string { return d.Describe(k) + fmt.Sprint(given...) }, options)
}

// Describe returns all that the best schedule of k depends on.
func (d Decider) Describe(k *Kernel) string { return d.describe(k, k.Accesses()) }

func (d Decider) describe(k *Kernel, accesses []Access) string {
	text := d.Device + " " + k.String()
	for _, a := range accesses {
		text += fmt.Sprint(d.Unit.Layout(a.Tensor), d.Unit.IsConstant(a.Tensor))
	}
	return text
}

// Noting returns a Chooser that also adds each decision's key to the kernels that
// it shapes, so that the tuner can tell which launches' times to judge it by.
func Noting(choose Chooser, kernels ...*Kernel) Chooser {
	if choose == nil {
		return nil
	}
	return func(d Decision) string {
		for _, k := range kernels {
			k.Decisions = append(slices.Clip(k.Decisions), d.Key)
		}
		return choose(d)
	}
}

// Digest returns a short name for a text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
