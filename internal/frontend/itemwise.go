package frontend

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"

	"github.com/latte/latte/internal/ir"
)

// This file proves that a program treats each item of a batch alone, and all alike.
//
// It rewrites the program as one for a single, arbitrary item. That fails if a stage
// reads another item, or uses the item's position. Two batch sizes can stand in for each
// other only if they leave the same program, which rules out any use of the size itself.
// The analysis is conservative: a program that it rejects may still be independent.

// ItemSignature identifies what a program computes for one item, among those that one Prover has seen.
type ItemSignature [sha256.Size]byte

// ItemProver gives equal variables and tensors to the programs that it sees, so that they can be compared.
type ItemProver struct {
	vars   map[[2]int]*ir.Var
	shared map[string]*ir.Tensor
}

// NewItemProver returns a Prover, for one goroutine at a time.
func NewItemProver() *ItemProver {
	return &ItemProver{vars: map[[2]int]*ir.Var{}, shared: map[string]*ir.Tensor{}}
}

// Prove reports whether each item of p's outputs depends on the same item of the batched
// inputs and on no other. All of those hold the items along their first axes.
func (pr *ItemProver) Prove(p *ir.Program, batched []*ir.Tensor, items int) (ItemSignature, bool) {
	a := &analysis{
		ItemProver: pr, items: items, item: ir.NewVar("item", items), stages: p.Definitions(), batched: map[*ir.Tensor]bool{},
		layouts: map[*ir.Tensor]layout{}, splits: map[*ir.Stage]layout{}, tensors: map[*ir.Tensor]*ir.Tensor{},
		expanded: map[ir.Key]*ir.Expr{},
	}
	for _, t := range batched {
		if items < 1 || t.Rank() == 0 || t.Dim(0) != items {
			return ItemSignature{}, false
		}
		a.batched[t], a.layouts[t] = true, layout{inner: 1}
	}
	a.spread(p.Stages)
	sum := sha256.New()
	for _, output := range p.Outputs {
		t := output.Tensor
		l, known := a.layouts[t]
		if !known || t.Rank() == 0 || items > 1 && l != (layout{inner: t.Dim(0) / items}) {
			return ItemSignature{}, false
		}
		_, _ = fmt.Fprintln(sum, output.Name, a.canonical(t).Name())
	}
	for next := 0; next < len(a.pending) && !a.failed; next++ {
		a.describe(sum, a.stages[a.pending[next]])
	}
	return ItemSignature(sum.Sum(nil)), !a.failed
}

// canonical returns the prover's tensor for one item of t. Computed tensors are numbered as they are met.
func (a *analysis) canonical(t *ir.Tensor) *ir.Tensor {
	if a.tensors[t] != nil {
		return a.tensors[t]
	}
	shape, name := t.Shape(), t.Name()
	if l, known := a.layouts[t]; known && a.items > 1 {
		shape[l.axis] /= a.items
	} else if a.batched[t] && !known {
		a.failed = true
	}
	switch t.Role() {
	case ir.Computed:
		name, a.pending = fmt.Sprint(len(a.pending)), append(a.pending, t)
	case ir.Constant:
		name = fmt.Sprintf("%x", sha256.Sum256(t.Data()))
	}
	name = fmt.Sprint(t.Role(), t.DType(), shape, name)
	if a.shared[name] == nil {
		a.shared[name] = ir.NewTensor(ir.Param, name, t.DType(), shape...)
	}
	a.tensors[t] = a.shared[name]
	return a.tensors[t]
}

// describe writes what a stage does for the current item.
func (a *analysis) describe(sum hash.Hash, s *ir.Stage) {
	split, divided := a.splits[s]
	values := map[*ir.Var]ir.Index{}
	var extents []int
	for position, v := range s.Vars() {
		if divided && position == split.axis {
			extents = append(extents, v.Extent()/a.items)
			values[v] = a.join(a.variable(position, v.Extent()/a.items), split)
		} else {
			extents = append(extents, v.Extent())
			values[v] = a.variable(position, v.Extent())
		}
	}
	one := s.Substitute(values).Rewrite(a.read)
	a.failed = a.failed || one.Body.Uses(a.item)
	_, _ = fmt.Fprintln(sum, s.Kind, s.Reducer, s.Along, extents, s.Loop != nil, s.Loop != nil && s.Loop.Reverse, one.Body.Key())
	if s.Kind == ir.Scatter {
		for _, i := range a.subscripts(s.Out, one.Target) {
			a.failed = a.failed || i.Uses(a.item)
			_, _ = fmt.Fprintln(sum, i.Key())
		}
	}
}

func (a *analysis) variable(position, extent int) ir.Index {
	key := [2]int{position, extent}
	if a.vars[key] == nil {
		a.vars[key] = ir.NewVar("v", extent)
	}
	return a.vars[key].Index()
}

// read rewrites a read as one of the current item. What is merely repeated for each
// item, such as a zero state, is looked through, since its size depends on the batch.
func (a *analysis) read(e *ir.Expr) *ir.Expr {
	if e.Op() != ir.OpRead || a.shared[e.Tensor().Name()] == e.Tensor() {
		return e
	}
	t, at := e.Tensor(), e.Indices()
	var value *ir.Expr
	switch s, size := a.stages[t], t.DType().Size(); {
	case s != nil && s.Kind == ir.Map && s.Loop == nil && !a.batched[t]:
		if a.expanded[e.Key()] == nil {
			a.expanded[e.Key()] = s.Body.Substitute(ir.Bind(s.Axes, at)).Rewrite(a.read)
		}
		value = a.expanded[e.Key()]
	case t.Role() == ir.Constant && bytes.Equal(t.Data()[size:], t.Data()[:len(t.Data())-size]):
		value = t.At(make([]ir.Index, t.Rank())...)
		a.failed = a.failed || value.Op() != ir.OpConst
	default:
		return a.canonical(t).AtOr(e.Number(), a.subscripts(t, at)...)
	}
	return ir.Select(ir.Inside(at, t.Shape()), value, ir.Const(t.DType(), e.Number()))
}

func (a *analysis) subscripts(t *ir.Tensor, at []ir.Index) []ir.Index {
	l, known := a.layouts[t]
	if !known || a.items == 1 {
		return at
	}
	at = slices.Clone(at)
	var own bool
	at[l.axis], own = a.within(at[l.axis], l)
	a.failed = a.failed || !own
	return at
}
