package gpu

import (
	"slices"

	"github.com/latte/latte/codegen/internal/emit"
	"github.com/latte/latte/internal/cast"
	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/ir"
)

// This file runs a link of a recurrence on tensor cores. Its teams are whole warps, which keep their weights as the left
// fragments of mma.sync. A patch is 16 columns by 8 rows. The order of terms is free, so lane 4*g+q has a quad of them:
//
//	weights: columns g and g+8, terms 4*q to 4*q+3     state: row g, the same terms     sums: columns g and g+8, rows 2*q and 2*q+1
const (
	patchColumns, patchRows, patchTerms = 16, 8, 16
	patchSums                           = patchColumns * patchRows / warp // of each lane
	// In cycles: how long mma.sync keeps its core, and the time to its result.
	mmaCycles, mmaLatency = 8, 32
)

// factorsOf returns the weight and the state in a sum of their products, or nils.
func factorsOf(k *kernel.Kernel, rows []*ir.Var) (weight, state *ir.Expr) {
	if !k.IsProduct() || k.Reductions[0].Body.DType() != ir.F32 {
		return nil, nil
	}
	factors := k.Reductions[0].Body.Args()
	for n, weight := range factors {
		state := factors[1-n]
		if !weight.Uses(k.Loop.Step) && !slices.ContainsFunc(rows, weight.Uses) && !slices.ContainsFunc(kernel.Without(k.Axes, rows...), state.Uses) {
			return weight, state
		}
	}
	return nil, nil
}

// patches returns how many patches a team has across the columns and down the rows, and through how many terms each of its warps takes them.
func (r *recurrence) patches(l link) (across, down, deep int) {
	teams := r.cluster * r.threads / warp / l.size
	return kernel.CeilDiv(l.columns, patchColumns*teams), kernel.CeilDiv(r.block, patchRows), kernel.CeilDiv(l.terms, patchTerms*l.size)
}

// products returns how many times mma.sync runs for the terms of a patch.
func (r *recurrence) products() int {
	if r.narrow {
		return 1
	}
	return 2
}

// coreWork is laneWork for a link on tensor cores.
func (r *recurrence) coreWork(l link) (w linkWork) {
	across, down, deep := r.patches(l)
	products := across * down * deep * r.products()
	w = linkWork{
		loads: down * deep * emit.Quad, instructions: products * mmaCycles, latency: deep * r.products() * mmaLatency,
		registers: across * (deep*r.products()*emit.Quad + down*patchSums), length: products,
	}
	if l.size > 1 {
		w.loads, w.latency = w.loads+2*r.sums(l), w.latency+exchangeCycles/2
	}
	return w
}

// lane returns the thread's g and q, and its warp's number in its team.
func (s *stepWriter) lane(l link) (g, q, member ir.Index) {
	return s.thread.Mod(warp).Div(emit.Quad), s.thread.Mod(emit.Quad), s.worker.Div(warp).Mod(l.size)
}

// patchColumn returns the thread's column in one half of one of its team's patches.
func (s *stepWriter) patchColumn(l link, patch, half ir.Index) ir.Index {
	g, _, _ := s.lane(l)
	first := patch.Times(s.cluster * s.threads / warp / l.size).Add(s.worker.Div(warp * l.size)).Times(patchColumns)
	return first.Add(half.Times(patchColumns / 2)).Add(g)
}

// patchPlace returns the row in the block and the column of one of a lane's sums.
func (s *stepWriter) patchPlace(l link, sum ir.Index) (row, column ir.Index) {
	across, down, _ := s.patches(l)
	_, q, _ := s.lane(l)
	digits := ir.Unflatten(sum, []int{across, down, 2, 2})
	return digits[1].Times(patchRows).Add(q.Times(2)).Add(digits[3]), s.patchColumn(l, digits[0], digits[2])
}

// quadOf returns the lane's terms of a factor, at one depth of its warp, as the words that mma.sync takes.
func (s *stepWriter) quadOf(l link, factor *ir.Expr, row, column ir.Index, depth int) (words []cast.Expr) {
	_, q, member := s.lane(l)
	p, terms := s.pointAt(l, row.Mod(s.block), column.Mod(l.columns)), make([]*ir.Expr, emit.Quad)
	for n := range terms {
		term := member.Plus(depth * l.size).Times(patchTerms).Add(q.Times(emit.Quad)).Plus(n)
		value := factor.Substitute(join(p, at(term.Mod(l.terms), l.kernel.Over)))
		terms[n] = ir.Select(emit.Below(term, ir.Fixed(l.terms)), value, ir.Const(ir.F32, 0))
	}
	s.LoadQuads(terms...)
	for n := 0; n < len(terms); n += 2 / s.products() {
		word := cast.Call("tf32_word", s.Value(terms[n]).Expr)
		if s.narrow {
			word = cast.Call("bf16_word", s.Value(terms[n]).Expr, s.Value(terms[n+1]).Expr)
		}
		words = append(words, word)
	}
	return words
}

// declareWeights loads a link's fragments of weights, and returns their names by patch, depth and product.
func (s *stepWriter) declareWeights(l link) (names []string) {
	across, _, deep := s.patches(l)
	for patch := range across {
		for depth := range deep {
			low := s.quadOf(l, l.weight, ir.Index{}, s.patchColumn(l, ir.Fixed(patch), ir.Fixed(0)), depth)
			high := s.quadOf(l, l.weight, ir.Index{}, s.patchColumn(l, ir.Fixed(patch), ir.Fixed(1)), depth)
			for n := 0; n < len(low); n += 2 {
				names = append(names, s.Name("weights"))
				s.Statement(cast.DeclareArray("const uint32_t", names[len(names)-1], emit.Quad, cast.List(low[n], high[n], low[n+1], high[n+1])))
			}
		}
	}
	return names
}

// multiply returns one warp's part in each of a lane's sums.
func (s *stepWriter) multiply(l link) (parts []*ir.Expr) {
	across, down, deep := s.patches(l)
	g, _, _ := s.lane(l)
	sums, narrow := s.Name("sums"), cast.Bool(s.narrow)
	s.Statement(cast.DeclareArray("float", sums, s.sums(l), cast.List(emit.Number(0))))
	for depth := range deep {
		for row := range down {
			words := s.quadOf(l, l.state, g.Plus(row*patchRows), ir.Index{}, depth)
			for n := range s.products() {
				for patch := range across {
					to := cast.Binary("+", cast.Name(sums), emit.Number((patch*down+row)*patchSums))
					weights := cast.Name(s.fragments[l.kernel][(patch*deep+depth)*s.products()+n])
					s.Statement(cast.Do(cast.Call("mma", narrow, to, weights, words[2*n], words[2*n+1])))
				}
			}
		}
	}
	for n := range s.sums(l) {
		parts = append(parts, s.Foreign(ir.F32, cast.Index(cast.Name(sums), emit.Number(n))))
	}
	return parts
}

// addWarps adds up the parts of a team's warps through shared memory, and deals the sums to the warps in turn.
func (s *stepWriter) addWarps(l link, parts []*ir.Expr) (sums []*ir.Expr) {
	if l.size == 1 {
		return parts
	}
	_, _, member := s.lane(l)
	cells, _ := s.shared(0, ir.F32, len(parts), s.threads) // declared within the step, so that no load leaves it
	for n, part := range parts {
		s.Store(kernel.Store{Tensor: cells, At: []ir.Index{ir.Fixed(n), s.thread}, Value: part})
	}
	s.synchronise()
	for first := 0; first < len(parts); first += l.size {
		sum := ir.Const(ir.F32, 0)
		for other := range l.size {
			sum = sum.Add(cells.At(member.Plus(first).Mod(len(parts)), s.thread.Add(member.Times(-warp)).Plus(other*warp)))
		}
		sums = append(sums, s.Fix(sum))
	}
	s.synchronise()
	return sums
}
