// Package kernel groups stages into kernels, and has the transformations of
// kernels that every back end needs: layouts, splitting and merging of loops,
// copies of operands, and the recognition of contractions.
package kernel

import (
	"fmt"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// Kernel is a loop nest. The points of Axes are independent of one another.
// What happens at each depends on Kind:
//
//	ir.Map      the Stores
//	ir.Reduce   the Reductions, across Over; then the Stores, which read their results
//	ir.Scatter  for each point of Over in order, Reducer combines the one Store into its tensor
//	ir.Scan     along the one variable of Over, the Store gets the running Reducer of its value
//	ir.Sort     along the one variable of Over, the Store gets the positions that order its value
//	ir.Streamed as ir.Reduce, with the reductions of Stream inside
//	ir.Sweep    along the one variable of Over, the Stores; a Result is what its Body was one step before, or Start
//
// All values of a point are computed before any is stored, since a kernel may
// overwrite a parameter that it reads. A store outside its tensor is dropped.
// No variable has extent 1. Expressions, and the limits of variables, may also use the step of Loop.
type Kernel struct {
	Kind       ir.Kind
	Reducer    ir.Reducer
	Axes, Over []*ir.Var
	Reductions []Reduction
	Stores     []Store
	Loop       *ir.Loop
	Phase      int
	Layers     []string
	Decisions  []string // see Noting
	Stream     *Stream  // if Kind is ir.Streamed
	// Schedule is how the back end will run it, once that is decided.
	Schedule fmt.Stringer
	// Parts, if there are any, are the kernels that this one stands for; see Union.
	Parts []*Kernel

	walked walk
}

// Reduction combines Body across a kernel's Over.
type Reduction struct {
	Result   *ir.Tensor // a scalar that stands for the result, and has no memory
	Reducer  ir.Reducer
	Body     *ir.Expr
	Position ir.Index // what ArgMax and ArgMin report
	Start    *ir.Expr // a constant, in a Sweep
}

// Store writes one element.
type Store struct {
	Tensor *ir.Tensor
	At     []ir.Index
	Value  *ir.Expr
}

// Access is a read or a store.
type Access struct {
	Tensor *ir.Tensor
	At     []ir.Index
}

// Uses reports whether a subscript depends on v.
func (a Access) Uses(v *ir.Var) bool {
	return slices.ContainsFunc(a.At, func(i ir.Index) bool { return i.Uses(v) })
}

// Inside returns whether the access is within its tensor.
func (a Access) Inside() *ir.Expr { return a.Tensor.Inside(a.At) }

// Substitute replaces variables in a.
func (a Access) Substitute(values map[*ir.Var]ir.Index) Access {
	at := make([]ir.Index, len(a.At))
	for d, i := range a.At {
		at[d] = i.Substitute(values)
	}
	return Access{a.Tensor, at}
}

// AccessOf returns the access of an ir.OpRead.
func AccessOf(read *ir.Expr) Access { return Access{read.Tensor(), read.Indices()} }

// Access returns where s writes.
func (s Store) Access() Access { return Access{s.Tensor, s.At} }

// Substitute replaces variables in s.
func (s Store) Substitute(values map[*ir.Var]ir.Index) Store {
	return Store{s.Tensor, s.Access().Substitute(values).At, s.Value.Substitute(values)}
}

// Clone returns a kernel that can be changed without changing k.
func (k *Kernel) Clone() *Kernel {
	c := *k
	c.Axes, c.Over, c.Reductions, c.Stores = slices.Clone(k.Axes), slices.Clone(k.Over), slices.Clone(k.Reductions), slices.Clone(k.Stores)
	if k.Stream != nil {
		c.Stream = new(*k.Stream)
		c.Stream.Inner = slices.Clone(k.Stream.Inner)
	}
	return &c
}

// Substitute replaces variables in k's expressions. The caller changes Axes and Over to match.
func (k *Kernel) Substitute(values map[*ir.Var]ir.Index) {
	for n, r := range k.Reductions {
		k.Reductions[n].Body, k.Reductions[n].Position = r.Body.Substitute(values), r.Position.Substitute(values)
	}
	for n, s := range k.Stores {
		k.Stores[n] = s.Substitute(values)
	}
	for _, e := range k.Stream.expressions() {
		*e = (*e).Substitute(values)
	}
}

// Rewrite applies ir.Expr.Rewrite to k's reductions and stored values.
func (k *Kernel) Rewrite(rule func(*ir.Expr) *ir.Expr) {
	for n, r := range k.Reductions {
		k.Reductions[n].Body = r.Body.Rewrite(rule)
	}
	for n, s := range k.Stores {
		k.Stores[n].Value = s.Value.Rewrite(rule)
	}
	for _, e := range k.Stream.expressions() {
		*e = (*e).Rewrite(rule)
	}
}

// Replace puts another expression in the place of old, throughout k.
func (k *Kernel) Replace(old, replacement *ir.Expr) { k.Rewrite(replacing(old, replacement)) }

// Replace returns e with another expression in the place of old.
func Replace(e, old, replacement *ir.Expr) *ir.Expr { return e.Rewrite(replacing(old, replacement)) }

func replacing(old, replacement *ir.Expr) func(*ir.Expr) *ir.Expr {
	return func(node *ir.Expr) *ir.Expr {
		if node.Key() == old.Key() {
			return replacement
		}
		return node
	}
}

// Walk visits each distinct node of k's expressions once.
func (k *Kernel) Walk(visit func(*ir.Expr)) {
	for _, e := range k.walk().nodes {
		visit(e)
	}
}

// walk returns what is under k's expressions as they are now.
func (k *Kernel) walk() *walk {
	roots := make([]*ir.Expr, 0, 8)
	for _, e := range k.Stream.expressions() {
		roots = append(roots, *e)
	}
	for _, r := range k.Reductions {
		roots = append(roots, r.Body)
	}
	for _, s := range k.Stores {
		if roots = append(roots, s.Value); k.Kind == ir.Scatter {
			for _, i := range s.At {
				roots = append(roots, ir.Value(i))
			}
		}
	}
	if !slices.EqualFunc(roots, k.walked.roots, func(a, b *ir.Expr) bool { return a.Key() == b.Key() }) {
		k.walked = walk{roots: slices.Clone(roots), nodes: ir.Nodes(roots...)}
		for _, e := range k.walked.nodes {
			if e.Op() == ir.OpRead && !k.IsResult(e) {
				k.walked.reads = append(k.walked.reads, e)
			}
		}
	}
	return &k.walked
}

// walk remembers the nodes under some expressions: schedulers ask for them again and again.
type walk struct{ roots, nodes, reads []*ir.Expr }

// Reads returns k's distinct reads of memory, which the caller must not change.
func (k *Kernel) Reads() []*ir.Expr { return slices.Clip(k.walk().reads) }

// IsResult reports whether e stands for the result of one of k's reductions.
func (k *Kernel) IsResult(e *ir.Expr) bool {
	return slices.ContainsFunc(k.Reductions, func(r Reduction) bool { return r.Result == e.Tensor() }) || k.Stream.isScore(e)
}

// Accesses returns k's stores, and then its reads.
func (k *Kernel) Accesses() []Access {
	reads := k.Reads()
	accesses := make([]Access, 0, len(k.Stores)+len(reads))
	for _, s := range k.Stores {
		accesses = append(accesses, s.Access())
	}
	for _, read := range reads {
		accesses = append(accesses, AccessOf(read))
	}
	return accesses
}

// Sizes returns the sizes that k needs.
func (k *Kernel) Sizes() (sizes []*ir.Size) {
	for _, part := range k.Parts {
		sizes = ir.UniteSizes(sizes, part.Sizes())
	}
	for _, root := range k.walk().roots {
		sizes = ir.UniteSizes(sizes, root.Sizes())
	}
	indices := ir.ShapeOf(k.Vars())
	if k.Loop != nil {
		indices = append(indices, k.Loop.Step.Size())
	}
	for _, s := range k.Stores {
		sizes, indices = ir.UniteSizes(sizes, s.Tensor.Sizes()), append(indices, s.At...)
	}
	for _, i := range indices {
		sizes = ir.UniteSizes(sizes, i.Sizes())
	}
	return sizes
}

// Arguments returns the tensors that k touches, each once. It writes the first few. Those of its sizes come last.
func (k *Kernel) Arguments() (tensors []*ir.Tensor, writes int) {
	seen := map[*ir.Tensor]bool{}
	for n, access := range k.Accesses() {
		if !seen[access.Tensor] {
			seen[access.Tensor], tensors = true, append(tensors, access.Tensor)
		}
		if n < len(k.Stores) {
			writes = len(tensors)
		}
	}
	for _, size := range k.Sizes() {
		if !seen[size.Tensor()] {
			tensors = append(tensors, size.Tensor())
		}
	}
	return tensors, writes
}

// Vars returns Axes and then Over.
func (k *Kernel) Vars() []*ir.Var { return slices.Concat(k.Axes, k.Over) }

// IsOrdered reports whether the result depends on the order of Over by more than rounding.
func (k *Kernel) IsOrdered() bool {
	return k.Kind.IsOrdered() || slices.ContainsFunc(k.Reductions, func(r Reduction) bool { return r.Reducer.IsArg() })
}

// Selectors returns the axes that pick among the options of an ir.OpChoose.
// Back ends unroll them, so that the options can share their work.
func (k *Kernel) Selectors() []*ir.Var {
	chosen := map[*ir.Var]bool{}
	k.Walk(func(e *ir.Expr) {
		if e.Op() == ir.OpChoose {
			for _, v := range e.Indices()[0].Vars() {
				chosen[v] = true
			}
		}
	})
	return slices.DeleteFunc(slices.Clone(k.Axes), func(v *ir.Var) bool { return !chosen[v] })
}

// Evaluations returns how often k computes something, if what it shares across
// the unrolled axes is computed once. uses says which variables that thing depends on.
func (k *Kernel) Evaluations(uses func(*ir.Var) bool, unrolled []*ir.Var) int {
	vars := append(make([]*ir.Var, 0, 16), k.Axes...)
	if slices.ContainsFunc(k.Over, uses) {
		vars = append(vars, k.Over...)
	}
	return ir.Volume(slices.DeleteFunc(vars, func(v *ir.Var) bool { return slices.Contains(unrolled, v) && !uses(v) }))
}

// FLOPs estimates k's floating-point operations, and those on the bytes of words. A transcendental function counts as one.
func (k *Kernel) FLOPs() int64 {
	if k.Stream != nil {
		return k.Stream.flops(k)
	}
	total, selectors := int64(len(k.Reductions))*int64(ir.Volume(k.Vars())), k.Selectors()
	k.Walk(func(e *ir.Expr) {
		switch {
		case e.Op().IsDot():
			total += map[ir.DType]int64{ir.I32: 7, ir.F32: 3}[e.DType()] * int64(k.Evaluations(e.Uses, selectors))
		case e.Op().IsMath() && e.DType().IsFloat():
			total += int64(k.Evaluations(e.Uses, selectors))
		}
	})
	return total
}

// Share returns the share of k's points that a call has. FLOPs and Traffic count them all.
func (k *Kernel) Share(call ir.Sample) float64 {
	return float64(call.Volume(k.Vars()...)) / float64(max(ir.Volume(k.Vars()), 1))
}

// Reach returns the most elements that one of k's accesses can touch.
func (k *Kernel) Reach(a Access) int { return min(a.Tensor.Len(), ir.Volume(UsedBy(a, k.Vars()))) }

// Dominant returns the first of some of k's accesses that reach the most elements.
func (k *Kernel) Dominant(accesses []Access) Access {
	return slices.MaxFunc(accesses, func(a, b Access) int { return k.Reach(a) - k.Reach(b) })
}

// Traffic returns the bytes of the tensors that k touches, or of the part that one launch can reach.
func (k *Kernel) Traffic() int64 {
	return k.traffic(func(t *ir.Tensor) int { return t.DType().Size() }, ir.Volume)
}

func (k *Kernel) traffic(elementBytes func(*ir.Tensor) int, count func([]*ir.Var) int) int64 {
	touched := map[*ir.Tensor]int{}
	for _, access := range k.Accesses() {
		t := access.Tensor
		touched[t] = min(t.Len(), touched[t]+min(t.Len(), count(UsedBy(access, k.Vars()))))
		if t.IsLimited() {
			touched[t] = min(touched[t], count(ir.NewVars("i", t.Lengths())))
		}
	}
	var bytes int64
	for t, elements := range touched {
		bytes += int64(elements) * int64(elementBytes(t))
	}
	return bytes
}
