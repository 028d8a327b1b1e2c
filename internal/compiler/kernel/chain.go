package kernel

import (
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Chain is a run of kernels that can be taken through block by block: at each
// value of some of their axes, a kernel needs only what the earlier ones made
// at that value. Every access uses either all of those axes or none.
type Chain struct {
	First   int // its position among the unit's kernels
	Kernels []*Kernel
	Axes    [][]*ir.Var // for each kernel, with the same extents
}

// Length returns how many values the chain's axes have together.
func (c Chain) Length() int { return ir.Volume(c.Axes[0]) }

// thread is one axis, followed from kernel to kernel.
type thread []*ir.Var

// Chains returns the chains of two to limit kernels that start at the given one.
func (u *Unit) Chains(first, limit int) []Chain {
	var chains []Chain
	var threads []thread
	for end := first + 1; end <= min(first+limit, len(u.Kernels)); end++ {
		kernels, k := u.Kernels[first:end], u.Kernels[end-1]
		if k.Kind.IsOrdered() || k.Loop != nil || k.Phase != kernels[0].Phase || overwritesInput(kernels) || u.IsSetup(k) {
			break
		}
		if len(kernels) == 1 {
			for _, v := range k.Axes {
				if !slices.Contains(k.Selectors(), v) {
					threads = append(threads, thread{v})
				}
			}
			continue
		}
		if threads = follow(kernels, threads); len(threads) == 0 {
			break
		}
		chains = append(chains, bundle(Chain{First: first, Kernels: kernels}, threads)...)
	}
	return chains
}

// overwritesInput reports whether the last of the kernels updates a parameter that an earlier one reads.
func overwritesInput(kernels []*Kernel) bool {
	last := len(kernels) - 1
	return slices.ContainsFunc(kernels[last].Stores, func(s Store) bool {
		return s.Tensor.Role() == ir.Param && (&Unit{Kernels: kernels[:last]}).Readers()[s.Tensor] > 0
	})
}

// follow extends the threads into the last of the kernels, and drops those that do not go on.
func follow(kernels []*Kernel, threads []thread) (followed []thread) {
	earlier, k := kernels[:len(kernels)-1], kernels[len(kernels)-1]
	reads, selectors := k.Reads(), k.Selectors()
	for _, t := range threads {
		if next := t.next(earlier, k, reads); next != nil && !slices.Contains(selectors, next) {
			followed = append(followed, append(slices.Clone(t), next))
		}
	}
	return followed
}

// next returns the one axis of k that stands where t does in all its reads of what the earlier kernels store, or nil.
func (t thread) next(earlier []*Kernel, k *Kernel, reads []*ir.Expr) (next *ir.Var) {
	for n, source := range earlier {
		for _, s := range source.Stores {
			for _, read := range reads {
				if read.Tensor() != s.Tensor {
					continue
				}
				v := k.axisAt(read, slices.IndexFunc(s.At, t[n].Index().Equal))
				if v == nil || v.Extent() != t[n].Extent() || next != nil && next != v {
					return nil
				}
				next = v
			}
		}
	}
	return next
}

// axisAt returns the axis of k that is subscript d of a read, and no other subscript of it, or nil. d may be -1.
func (k *Kernel) axisAt(read *ir.Expr, d int) *ir.Var {
	at := read.Indices()
	for _, v := range k.Axes {
		if d >= 0 && slices.IndexFunc(at, v.Index().Equal) == d && !slices.ContainsFunc(at[d+1:], v.Index().Equal) {
			return v
		}
	}
	return nil
}

// bundle returns a chain for each set of threads that the same accesses use.
func bundle(base Chain, threads []thread) (chains []Chain) {
	users := make([][]bool, len(threads))
	for n, k := range base.Kernels {
		for _, access := range k.Accesses() {
			for j, t := range threads {
				users[j] = append(users[j], access.Uses(t[n]))
			}
		}
	}
	for j := range threads {
		same := func(other []bool) bool { return slices.Equal(other, users[j]) }
		if slices.IndexFunc(users, same) < j {
			continue
		}
		c := base
		c.Axes = make([][]*ir.Var, len(c.Kernels))
		for i, t := range threads {
			for n := range c.Axes {
				if same(users[i]) {
					c.Axes[n] = append(c.Axes[n], t[n])
				}
			}
		}
		chains = append(chains, c)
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
func (u *Unit) Pipeline(c Chain, block int, private map[*ir.Tensor]bool) {
	loop := &ir.Loop{Step: ir.NewVar("t", CeilDiv(c.Length(), block))}
	u.Parallel[loop] = true
	shrunk := map[*ir.Tensor]*ir.Tensor{}
	for n, k := range c.Kernels {
		within := ir.NewVar("i", block)
		// shrink returns a private tensor's access with the chain's axes as one.
		shrink := func(a Access) Access {
			var at []ir.Index
			var shape []int
			for d, i := range a.At {
				switch slices.IndexFunc(c.Axes[n], func(v *ir.Var) bool { return v.Index().Equal(i) }) {
				case -1:
					at, shape = append(at, i), append(shape, a.Tensor.Dim(d))
				case 0:
					at, shape = append(at, within.Index()), append(shape, block)
				}
			}
			if shrunk[a.Tensor] == nil {
				shrunk[a.Tensor] = ir.NewTensor(ir.Computed, a.Tensor.Name(), a.Tensor.DType(), shape...)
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
		k.Substitute(ir.Bind(c.Axes[n], ir.Unflatten(position, ir.Extents(c.Axes[n]))))
		k.replaceVars(c.Axes[n], within)
		k.Loop = loop
	}
	for _, t := range shrunk {
		u.Local[t] = true
	}
}
