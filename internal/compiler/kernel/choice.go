package kernel

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Decision is a point at which a back end picks one of several ways to compute the same thing.
type Decision struct {
	Kind    string   // such as "algorithm" or "contraction"
	Key     string   // the same for the same computation in any model
	Options []string // best first, by the cost model
	Layers  []string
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
	}
	return candidates[max(0, slices.Index(d.Options, choose(d)))]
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
