package engine

import (
	"maps"
	"slices"

	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/serve"
)

// This file serves a batch in parts, where its items are provably independent. No range has room for every batch,
// so this is what bounds the memory of a large one, and what lets a bundle of fixed shapes take any.

// ladder holds the batch sizes that are compiled to serve all others.
var ladder = []int{64, 16, 4, 1}

// split covers a batch with the sizes that provably compute the same for each item. It returns nil if
// the batch is to be compiled as it is.
func (v *variants) split(r frontend.Request, whole *frontend.Graph) (parts []serve.Part) {
	items := r.Batch
	if items <= 1 || items == v.own || slices.Contains(ladder, items) {
		return nil
	}
	prover := frontend.NewItemProver()
	want, independent := v.prove(prover, whole, items)
	if !independent {
		return nil
	}
	sizes := append([]int{v.own}, ladder...)
	slices.SortFunc(sizes, func(a, b int) int { return b - a })
	graphs := map[int]*frontend.Graph{}
	sizes = slices.DeleteFunc(slices.Compact(sizes), func(size int) bool {
		if size == 0 || size > items {
			return true
		}
		g, err := v.lower(v.resize(r, size))
		if err != nil {
			return true
		}
		got, independent := v.prove(prover, g, size)
		graphs[size] = g
		return !independent || got != want
	})
	if len(sizes) > 0 {
		serve.Split(items, sizes, func(size, first int) {
			parts = append(parts, v.part(graphs[size], r, first, items))
		})
	}
	return parts
}

func (v *variants) prove(prover *frontend.ItemProver, g *frontend.Graph, items int) (frontend.ItemSignature, bool) {
	var inputs []*ir.Tensor
	declared := v.job.Net.Source.Inputs()
	if HasCounts(g.Program) {
		return frontend.ItemSignature{}, false // A count is of the whole batch.
	}
	for _, t := range g.Inputs {
		if slices.ContainsFunc(declared, func(in frontend.Input) bool { return in.Name == t.Name() && in.Batched() }) {
			if slices.Contains(g.Specialised, t.Name()) {
				return frontend.ItemSignature{}, false
			}
			inputs = append(inputs, t)
		}
	}
	return prover.Prove(g.Program, inputs, items)
}

// resize returns r for another batch size.
func (v *variants) resize(r frontend.Request, items int) frontend.Request {
	r.Batch, r.Shapes, r.Values = items, maps.Clone(r.Shapes), maps.Clone(r.Values)
	for _, in := range v.job.Net.Source.Inputs() {
		if shape := r.Shapes[in.Name]; in.Batched() && len(shape) > 0 {
			r.Shapes[in.Name] = append([]int{items}, shape[1:]...)
			delete(r.Values, in.Name)
		}
	}
	return r
}

// witness is a batch size that shows whether items depend on each other, which a batch of one cannot.
const witness = 3

// smaller returns the net at the sizes that serve any batch together with own, which is the net as the job
// settles it. If they do not all provably compute the same for each item, it returns false.
func (v *variants) smaller(own *frontend.Graph) (smaller []*frontend.Graph, independent bool) {
	if !slices.ContainsFunc(v.job.Net.Source.Inputs(), frontend.Input.Batched) {
		return nil, false
	}
	prover := frontend.NewItemProver()
	want, independent := v.prove(prover, own, own.Items())
	if !independent {
		return nil, false
	}
	sizes := slices.DeleteFunc(slices.Clone(ladder), func(size int) bool { return size >= own.Items() })
	for _, size := range append(sizes, witness) {
		g, err := v.lower(v.resize(v.request(nil), size))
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
