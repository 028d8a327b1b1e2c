package engine

import (
	"slices"

	"github.com/latte/latte/internal/frontend"
)

// witness is a batch size that shows whether items depend on each other, which a batch of one cannot.
const witness = 3

// Smaller returns the net at the sizes that serve any batch together with own, which is the net as base
// settles it. If they do not all provably compute the same for each item, it returns false.
func Smaller(net variantNet, base frontend.Request, own *frontend.Graph) (smaller []*frontend.Graph, independent bool) {
	if !slices.ContainsFunc(net.Inputs(), frontend.Input.Batched) {
		return nil, false
	}
	v, prover := newSource(net, base), frontend.NewItemProver()
	want, independent := v.prove(prover, own, own.Items())
	if !independent {
		return nil, false
	}
	sizes := slices.DeleteFunc(slices.Clone(ladder), func(size int) bool { return size >= own.Items() })
	for _, size := range append(sizes, witness) {
		g, _, err := v.lower(v.resize(v.request(nil), size))
		if err != nil {
			return nil, false
		}
		if got, proved := v.prove(prover, g, size); !proved || got != want {
			return nil, false
		}
		smaller = append(smaller, g)
	}
	return smaller[:len(sizes)], true
}
