package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Pipelinable returns the chains of two to limit kernels that start at the given one, and suit Pipeline:
// every access uses either all of a chain's axes or none.
func (u *Unit) Pipelinable(first, limit int) (chains []Chain) {
	var c Chain
	for end := first + 1; end <= min(first+limit, len(u.Kernels)); end++ {
		kernels, k := u.Kernels[first:end], u.Kernels[end-1]
		if k.Kind.IsOrdered() || k.Loop != nil || k.Phase != kernels[0].Phase || overwritesInput(kernels) || u.IsSetup(k) || u.appends(k) {
			break
		}
		if axes := Without(k.Axes, k.Selectors()...); len(kernels) == 1 {
			c = NewChain(k, axes)
		} else if c = c.Extend(k, axes); len(c.Axes[0]) > 0 {
			chains = append(chains, c.byUsers()...)
		} else {
			break
		}
	}
	return chains
}

// appends reports whether k adds rows to a stream's state. The next kernel reads all its rows, so a pipeline
// would keep next to nothing in the cache, and would leave the threads only the heads to share.
func (u *Unit) appends(k *Kernel) bool {
	return slices.ContainsFunc(k.Stores, func(s Store) bool { return u.Bases[s.Tensor] != nil })
}

// overwritesInput reports whether the last of the kernels updates a parameter that an earlier one reads.
func overwritesInput(kernels []*Kernel) bool {
	last := len(kernels) - 1
	return slices.ContainsFunc(kernels[last].Stores, func(s Store) bool {
		return s.Tensor.Role() == ir.Param && (&Unit{Kernels: kernels[:last]}).Readers()[s.Tensor] > 0
	})
}

// byUsers returns a chain for each set of c's axes that the same accesses use.
func (c Chain) byUsers() (chains []Chain) {
	users := make([][]bool, len(c.Axes[0]))
	for n, k := range c.Kernels {
		for _, access := range k.Accesses() {
			for position, v := range c.Axes[n] {
				users[position] = append(users[position], access.Uses(v))
			}
		}
	}
	for position := range users {
		var alike []int
		for other := range users {
			if slices.Equal(users[other], users[position]) {
				alike = append(alike, other)
			}
		}
		if alike[0] == position {
			chains = append(chains, c.only(alike))
		}
	}
	return chains
}

// MayOverhang reports whether the last block may be short: whether what lies beyond the first axis is stored nowhere.
func (c Chain) MayOverhang() bool {
	for n, k := range c.Kernels {
		for _, s := range k.Stores {
			beyond := s.Access().Substitute(map[*ir.Var]ir.Index{c.Axes[n][0]: ir.Fixed(c.Axes[n][0].Extent())})
			if !beyond.Inside().Is(0) {
				return false
			}
		}
	}
	return true
}

// Private returns the tensors that only the chain reads. readers comes from Unit.Readers.
func (u *Unit) Private(c Chain, readers map[*ir.Tensor]int) map[*ir.Tensor]bool {
	inside, private := (&Unit{Kernels: c.Kernels}).Readers(), map[*ir.Tensor]bool{}
	for _, k := range c.Kernels {
		for _, s := range k.Stores {
			if u.IsFree(s.Tensor) && inside[s.Tensor] == readers[s.Tensor] {
				private[s.Tensor] = true
			}
		}
	}
	return private
}

// Pipeline puts a chain into a parallel loop over blocks of the given size. Its
// private tensors shrink to one block, so that they stay in a core's cache.
//
//	s[i<512, j] = sum(k) q[i, k] * w[j, k]          for t<16, in parallel:
//	top[i<512] = max(j) s[i, j]               =>      s[i<32, j] = sum(k) q[32*t+i, k] * w[j, k]
//	                                                  top[32*t+i] = max(j) s[i, j]
func (u *Unit) Pipeline(c Chain, block int, private map[*ir.Tensor]bool) {
	length, rows := ir.ShapeOf(c.Axes[0]).Len(), ir.Fixed(block)
	loop := &ir.Loop{Step: ir.NewVarBelow("t", length.CeilDiv(block))}
	if c.IsLimited() && block > 1 { // the last block ends with the rows
		rows = rows.Min(length.Sub(loop.Step.Index().Times(block)))
	}
	u.Parallel[loop] = true
	shrunk := map[*ir.Tensor]*ir.Tensor{}
	for n, k := range c.Kernels {
		within := ir.NewVarBelow("i", rows)
		// shrink returns a private tensor's access with the chain's axes as one.
		shrink := func(a Access) Access {
			var at []ir.Index
			var shape ir.Shape
			for d, i := range a.At {
				switch slices.IndexFunc(c.Axes[n], func(v *ir.Var) bool { return v.Index().Equal(i) }) {
				case -1:
					at, shape = append(at, i), append(shape, a.Tensor.Length(d))
				case 0:
					at, shape = append(at, within.Index()), append(shape, ir.Fixed(block))
				}
			}
			if shrunk[a.Tensor] == nil {
				shrunk[a.Tensor] = ir.NewShaped(ir.Computed, a.Tensor.Name(), a.Tensor.DType(), shape)
			}
			return Access{shrunk[a.Tensor], at}
		}
		k.Rewrite(func(e *ir.Expr) *ir.Expr {
			if !private[e.Tensor()] {
				return e
			}
			a := shrink(AccessOf(e))
			return a.Tensor.AtOr(e.Number(), a.At...)
		})
		for j, s := range k.Stores {
			if private[s.Tensor] {
				a := shrink(s.Access())
				k.Stores[j].Tensor, k.Stores[j].At = a.Tensor, a.At
			}
			u.pipelined[k.Stores[j].Tensor] = loop
		}
		position := loop.Step.Index().Times(block).Add(within.Index())
		k.Substitute(Digits(position, c.Axes[n]))
		k.replaceVars(c.Axes[n], within)
		k.Loop = loop
	}
	for _, t := range shrunk {
		u.Local[t] = true
	}
}
