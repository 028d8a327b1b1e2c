package passes

import (
	"math/big"
	"slices"

	"github.com/latte/latte/internal/ir"
)

const (
	// Reads get one term between them if they are more than manyReads, or if they are at
	// least severalReads and their gradients, each computed alone, have more than manyNodes.
	severalReads, manyReads, manyNodes = 4, 16, 400
	// maxStoredAdjoints is the most elements that are stored for one stage.
	maxStoredAdjoints = 1 << 27
)

// family is reads of one tensor that one scatter serves. It has a member at each point of over; some may be zero.
type family struct {
	of       *ir.Tensor
	over     []*ir.Var
	target   []ir.Index
	adjoints []*ir.Expr
}

// reroll returns the terms for the reads of a stage. An unrolled loop reads a tensor many times, and the gradient
// of each read repeats most of the loop. So one stage computes them all, and one term for each tensor loops again:
//
//	y[i] = f(f(f(x[i], w[0]), w[1]), w[2])    =>    adjoints[i, j<3] = choose(j, g0, g1, g2)
//	                                                d(w) = scatter sum(i, j<3) to [j] adjoints[i, j]
func (d *differentiator) reroll(s *ir.Stage, reads []readAdjoint) (terms []term) {
	families := familiesOf(reads, d.inLoop)
	var stored []*ir.Expr
	for _, f := range families {
		if len(f.over) > 0 {
			stored = append(stored, f.adjoints...)
		}
	}
	var table *ir.Tensor
	if len(stored) > 0 && ir.Volume(s.Vars()) <= maxStoredAdjoints/len(stored) {
		member := ir.NewVar("j", len(stored))
		axes := append(s.Vars(), member)
		table = d.b.Add(s.Out.Name()+".adjoints", ir.ShapeOf(axes), ir.Stage{Axes: axes, Body: ir.Choose(member.Index(), stored...), Layer: s.Layer})
	}
	first := 0
	for _, f := range families {
		member := ir.Flatten(ir.Indices(f.over), ir.Extents(f.over))
		value := ir.Choose(member, f.adjoints...)
		if table != nil && len(f.over) > 0 {
			value, first = table.At(append(ir.Indices(s.Vars()), member.Plus(first))...), first+len(f.adjoints)
		}
		scatter := ir.Stage{Kind: ir.Scatter, Over: slices.Concat(s.Vars(), f.over), Target: f.target, Body: value.Cast(f.of.DType()), Layer: s.Layer}
		terms = append(terms, term{f.of, scatter})
	}
	return terms
}

// familiesOf puts reads a constant distance apart on grids, and lists the rest of each tensor. Others stay alone.
// Reads of the loop at hand are listed together only at one step, so that the gradient keeps the steps apart.
func familiesOf(reads []readAdjoint, inLoop map[*ir.Tensor]bool) (families []family) {
	type kinship struct {
		tensor *ir.Tensor
		key    ir.Key
	}
	apart := func(r readAdjoint) kinship {
		at := slices.Clone(r.read.Indices())
		for d, i := range at {
			at[d] = i.Plus(-i.Offset())
		}
		return kinship{r.read.Tensor(), r.read.Tensor().At(at...).Key()}
	}
	atStep := func(r readAdjoint) (k kinship) {
		if k.tensor = r.read.Tensor(); inLoop[k.tensor] {
			k.key = r.read.Indices()[0].Key()
		}
		return k
	}
	joined := map[*ir.Expr]bool{}
	for _, way := range []struct {
		kinship func(readAdjoint) kinship
		join    func([]readAdjoint) (family, bool)
	}{{apart, onGrid}, {atStep, listed}} {
		for _, group := range groupBy(keep(reads, func(r readAdjoint) bool { return !joined[r.read] }), way.kinship) {
			if !areWorthJoining(group) {
				continue
			}
			if f, ok := way.join(group); ok {
				families = append(families, f)
				for _, r := range group {
					joined[r.read] = true
				}
			}
		}
	}
	for _, r := range reads {
		if !joined[r.read] {
			families = append(families, family{r.read.Tensor(), nil, r.read.Indices(), []*ir.Expr{r.masked()}})
		}
	}
	return families
}

// groupBy returns the items that share each key, in the order of their first ones.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	positions := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, known := positions[k]; !known {
			positions[k], groups = len(groups), append(groups, nil)
		}
		groups[positions[k]] = append(groups[positions[k]], item)
	}
	return groups
}

func areWorthJoining(reads []readAdjoint) bool {
	if len(reads) < severalReads || len(reads) > manyReads {
		return len(reads) > manyReads
	}
	nodes := 0
	for _, r := range reads {
		nodes += len(ir.Nodes(r.masked()))
	}
	return nodes > manyNodes
}

// onGrid joins reads whose subscripts differ by constants, if they fill half of a grid. The target is then affine.
func onGrid(reads []readAdjoint) (family, bool) {
	t := reads[0].read.Tensor()
	f, places := family{of: t}, make([]int, len(reads))
	for d, i := range reads[0].read.Indices() {
		low, high, spacing := i.Offset(), i.Offset(), new(big.Int)
		for _, r := range reads {
			offset := r.read.Indices()[d].Offset()
			low, high = min(low, offset), max(high, offset)
			spacing.GCD(nil, nil, spacing, big.NewInt(int64(offset-i.Offset())))
		}
		stride := max(1, int(spacing.Int64()))
		v := ir.NewVar("j", (high-low)/stride+1)
		f.over, f.target = append(f.over, v), append(f.target, i.Plus(low-i.Offset()).AddTimes(v.Index(), stride))
		for n, r := range reads {
			places[n] = places[n]*v.Extent() + (r.read.Indices()[d].Offset()-low)/stride
		}
	}
	if ir.Volume(f.over) > 2*len(reads) {
		return f, false
	}
	f.adjoints = slices.Repeat([]*ir.Expr{ir.Const(t.DType(), 0)}, ir.Volume(f.over))
	for n, r := range reads {
		f.adjoints[places[n]] = f.adjoints[places[n]].Add(r.masked())
	}
	return f, true
}

// listed joins any reads of a tensor. Where their subscripts differ, the target chooses among them.
func listed(reads []readAdjoint) (family, bool) {
	member := ir.NewVar("j", len(reads))
	f := family{of: reads[0].read.Tensor(), over: []*ir.Var{member}}
	for _, r := range reads {
		f.adjoints = append(f.adjoints, r.masked())
	}
	for d := range f.of.Rank() {
		subscripts := make([]*ir.Expr, len(reads))
		for n, r := range reads {
			subscripts[n] = ir.Value(r.read.Indices()[d])
		}
		f.target = append(f.target, ir.Choose(member.Index(), subscripts...).Index())
	}
	return f, true
}
